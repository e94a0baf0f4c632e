"""Awaiting a call of the Rust client, without a thread.

The client's own thread rings a bell, which is a socket that the event loop watches. Each call that
is waiting on that loop then looks whether it is done.
"""

import asyncio
import weakref

from idlease._native import _Bell, _Call


class _Waiters:
    """The calls that wait on one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = _Bell()
        self.futures: set[asyncio.Future[None]] = set()
        loop.add_reader(self.bell.fileno(), self.wake_all)

    def wake_all(self) -> None:
        self.bell.reset()
        for future in self.futures:
            if not future.done():
                future.set_result(None)


_by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiters] = (
    weakref.WeakKeyDictionary()
)


async def finish(call: _Call) -> object:
    """The call's result. Cancelling this withdraws the call."""
    if call.poll(None):
        return call.result()
    loop = asyncio.get_running_loop()
    waiters = _by_loop.get(loop) or _by_loop.setdefault(loop, _Waiters(loop))
    try:
        while not call.poll(waiters.bell):
            future = loop.create_future()
            waiters.futures.add(future)
            try:
                await future
            finally:
                waiters.futures.discard(future)
        return call.result()
    finally:
        call.withdraw()
