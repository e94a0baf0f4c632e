import concurrent.futures
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import redis


def test_tails_are_given_back_at_exit_and_when_a_client_is_dropped(run):
    assert run("print(orders.next())") == [1]
    assert run("print(orders.next()); del client, orders") == [2]
    assert run("print(orders.next())") == [3]


def test_forked_children_and_their_children_connect_again(run):
    ids = run("""
        import asyncio, multiprocessing, os, sys

        def take(_):
            return [orders.next(), *orders.take(3), asyncio.run(orders.anext())]

        print(*take(0), flush=True)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            for ids in pool.map(take, range(20)):
                print(*ids, flush=True)
        for _ in range(2):
            if os.fork():
                sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
            print(*take(0), flush=True)
    """)
    assert len(ids) == len(set(ids)) == 23 * 5


def test_a_fork_never_finds_sqlite_in_a_transaction(run, tmp_path):
    ids = run(f"""
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        store = idlease.Client("sqlite:{tmp_path}/store.db", init=True)
        store.ensure("version", strict=True)
        versions, is_over = store.sequence("version"), threading.Event()

        def work():
            while not is_over.wait(0.002):
                versions.next()

        worker = threading.Thread(target=work)
        worker.start()
        for _ in range(20):
            if os.fork() == 0:
                try:
                    print(versions.next(), flush=True)
                finally:
                    os._exit(0)
            os.wait()
        is_over.set()
        worker.join()
    """)
    assert len(set(ids)) == 20


def test_a_waiting_call_lets_other_threads_run_and_ends_on_ctrl_c(script, place):
    command = script("""
        import signal, sys, threading
        # A job in the background of a shell starts with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client.ensure("version", strict=True)
        versions = client.sequence("version")
        print(versions.next(), flush=True)
        sys.stdin.readline()
        threading.Timer(0.2, lambda: print("another thread ran", flush=True)).start()
        try:
            versions.next()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    """)
    store, pipe = redis.from_url(place["url"]), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as program:
        assert program.stdout.readline() == "1\n"
        store.client_pause(60_000, all=False)
        try:
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "another thread ran\n"
            program.send_signal(signal.SIGINT)
            assert program.stdout.readline() == "interrupted\n"
        finally:
            store.client_unpause()


def test_gunicorn_with_preload_and_eight_workers_repeats_nothing(script, tmp_path):
    application = """
        import os, time
        first = orders.next()

        def application(environ, start_response):
            time.sleep(0.005)
            start_response("200 OK", [])
            return [f"{os.getpid()} {orders.next()}".encode()]
    """
    script(application, name="shop")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", "8", "--bind", f"fd://{listener.fileno()}"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "shop:application"],
            cwd=tmp_path,
            env={**os.environ, "HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url, replies = f"http://127.0.0.1:{listener.getsockname()[1]}/", []
        try:
            with concurrent.futures.ThreadPoolExecutor(16) as pool:
                while len({pid for pid, _ in replies}) < 8 and len(replies) < 20_000:
                    ask = lambda _: opener.open(url, timeout=60).read().split()  # noqa: E731
                    replies += pool.map(ask, range(400))
        finally:
            server.terminate()
            server.wait()
    ids = [1, *(int(each) for _, each in replies)]
    assert len({pid for pid, _ in replies}) == 8
    assert len(set(ids)) == len(ids)


def test_the_manuals_django_model_gets_its_numbers(run, place, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    model = next(block for block in blocks if "django" in block)
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/models.py").write_text(model)
    assert run(f"""
        import django
        from django.conf import settings
        from django.core.management import call_command

        client.ensure("invoice", format="INV-{{seq:5}}")
        database = {{"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        settings.configure(
            INSTALLED_APPS=["shop"],
            DATABASES={{"default": database}},
            IDLEASE_STORE={place["url"]!r},
            IDLEASE_OPTIONS={{"ledger": {place["ledger"]!r}, "prefix": {place["prefix"]!r}}},
        )
        django.setup()
        call_command("makemigrations", "shop", verbosity=0)
        call_command("migrate", verbosity=0)
        from shop.models import Order
        first, second = Order.objects.create(), Order.objects.create()
        print(second.id - first.id, int(second.number[4:]) - int(first.number[4:]))
    """) == [1, 1]
