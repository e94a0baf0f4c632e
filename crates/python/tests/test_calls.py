import asyncio
import datetime
import itertools
import pickle
import re
import threading
from pathlib import Path

import idlease
import pytest
import redis

UTC = datetime.timezone.utc


def test_ids_come_singly_in_batches_and_by_iteration(client):
    orders = client.sequence("orders")
    assert [orders.next(), next(orders), *orders.take(2)] == [1, 2, 3, 4]
    assert list(itertools.islice(orders, 2)) == [5, 6]
    assert orders.take(0) == []


def test_numbers_have_partitions_dates_and_can_be_read_back():
    client = idlease.Client.in_memory()
    client.set_time(datetime.datetime(2027, 1, 4, tzinfo=UTC))
    definition = {"format": "{partition}-{yyyyMM}-{seq:3}", "timezone": "UTC", "backdate": "9d"}
    client.ensure("invoice", **definition, strict=True, start=5)
    acme = client.numbers("invoice").partition("acme")
    assert [acme.peek(), acme.next(), next(acme)] == ["acme-202701-005"] * 2 + ["acme-202701-006"]
    assert acme.next(date=datetime.date(2026, 12, 31)) == "acme-202612-005"
    assert acme.take(2, date="2026-12-30") == ["acme-202612-006", "acme-202612-007"]
    number = client.numbers("invoice").parse("acme-202612-007")
    assert (number.partition, number.period, number.serial) == ("acme", "2026-12", 7)
    client.ensure("sale", format="{seq:6}", scrambled=True)
    sales = client.numbers("sale")
    assert sales.parse(sales.next()).serial == 1


def test_each_kind_of_error_has_its_exception(client, place):
    client.ensure("few", max=1)
    few = client.sequence("few")
    lone = idlease.Client(place["url"], prefix="lone" + place["prefix"])
    for kind, call in [
        (idlease.NotFoundError, client.sequence("absent").next),
        (idlease.ConflictError, lambda: client.ensure("few", max=2)),
        (idlease.ExhaustedError, lambda: few.take(2)),
        (idlease.InvalidError, lambda: few.take(-1)),
        (idlease.InvalidError, lambda: few.take(10**12)),
        (idlease.InvalidError, lambda: client.ensure("x", reset="weekly")),
        (idlease.InvalidError, lambda: client.numbers("few").next(date=datetime.datetime.now())),
        (idlease.InvalidError, lambda: idlease.Client("localhost:6379")),
        (idlease.NeedsFloorError, lambda: lone.ensure("orders")),
        (idlease.SetupError, idlease.Client(place["ledger"] + "-absent").connect),
    ]:
        with pytest.raises(kind) as raised:
            call()
        assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    with pytest.raises(TypeError, match="fromat"):
        client.ensure("x", fromat="{seq}")
    assert few.next() == 1
    client.close()
    for handle in (few, client.sequence("orders")):
        with pytest.raises(idlease.ClosedError):
            handle.next()


def test_a_floor_hook_is_asked_and_a_useless_answer_is_not_taken(place):
    answers, asked = [True, 1.5, 41], []

    def highest(request):
        asked.append((request.sequence, request.partition, request.period))
        return answers.pop(0)

    floors = {"tickets": highest}
    with idlease.Client(place["url"], prefix="lone" + place["prefix"], floors=floors) as client:
        client.ensure("tickets", partitioned=True)
        assert client.sequence("tickets").partition("a").next() > 41
    assert asked == [("tickets", "a", None)] * 3


def test_threads_share_a_handle(client):
    orders, taken = client.sequence("orders"), []
    work = [
        threading.Thread(target=lambda: taken.extend(itertools.islice(orders, 5000)))
        for _ in range(4)
    ]
    for thread in work:
        thread.start()
    for thread in work:
        thread.join()
    assert len(set(taken)) == 20_000


def test_tasks_await_ids_and_can_be_cancelled(client, place):
    async def main():
        await client.aensure("version", strict=True)
        versions = client.sequence("version")
        taken = await asyncio.gather(*(anext(versions) for _ in range(500)))
        assert sorted(taken) == list(range(1, 501))
        assert await client.numbers("version").apeek() == "501"

        # The loop goes on while a call waits for the store.
        redis.from_url(place["url"]).client_pause(500)
        first, second = (asyncio.ensure_future(versions.anext()) for _ in range(2))
        await asyncio.sleep(0.05)
        late = asyncio.ensure_future(versions.atake(100))
        await asyncio.sleep(0.05)
        late.cancel()
        assert sorted([await first, await second]) == [501, 502]
        assert await versions.anext() in (503, 603)
        async for order in client.sequence("orders"):
            return order

    assert asyncio.run(main()) == 1
    assert asyncio.run(client.sequence("orders").anext()) == 2


def test_the_manuals_first_examples_run(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = Path(__file__).parents[3]
    for page in ["README.md", "crates/python/README.md", "docs/python.md"]:
        code = re.findall(r"```python\n(.*?)```", (root / page).read_text(), re.DOTALL)[0]
        code = code.replace('"redis://127.0.0.1:6379"', f"{place['url']!r}")
        ledger = f"ledger={place['ledger']!r}, prefix={place['prefix']!r}"
        names = {}
        exec(re.sub(r'ledger="[^"]*"', ledger, code), names)
        assert names["order_id"] >= 1
