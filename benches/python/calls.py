"""Times calls of the Python package and their baselines.

Given the store's URL, a plain Redis's URL and a prefix, it reads lines of a call's name and a time
in seconds. For each, it prints how many IDs a second that call gives.
"""

import asyncio
import sys
import time
import timeit
import uuid

import idlease
import redis

store, plain_redis, prefix, *ledger = sys.argv[1:]
client = idlease.Client(store, prefix=prefix, ledger=ledger[0] if ledger else None)
client.create_new("python-ids")
client.create_new("python-dated", format="OP2_{yyyyMM}_{seq:10}", timezone="UTC")
client.create_new("python-strict", strict=True)
ids, strict = client.sequence("python-ids"), client.sequence("python-strict")


async def await_many(sequence: idlease.Sequence) -> None:
    for _ in range(1000):
        await sequence.anext()


NAMES = {
    "ids": ids,
    "strict": strict,
    "dated": client.numbers("python-dated"),
    "uuid": uuid,
    "server": redis.Redis.from_url(plain_redis),
    "run": asyncio.new_event_loop().run_until_complete,
    "await_many": await_many,
}

# Each call's statement, and how many IDs that gives.
CALLS = {
    "next": ("ids.next()", 1),
    "number": ("dated.next()", 1),
    "take": ("ids.take(1000)", 1000),
    "anext": ("run(await_many(ids))", 1000),
    "strict": ("strict.next()", 1),
    "strict-anext": ("run(await_many(strict))", 1000),
    "uuid4": ("uuid.uuid4()", 1),
    "incr": ("server.incr('python')", 1),
}

for line in sys.stdin:
    name, seconds = line.split()
    statement, size = CALLS[name]
    timer = timeit.Timer(statement, globals=NAMES)
    calls, spent, end = 0, 0.0, time.monotonic() + float(seconds)
    while time.monotonic() < end:
        more = calls // 4 + 1
        calls, spent = calls + more, spent + timer.timeit(more)
    print(calls * size / spent, flush=True)
