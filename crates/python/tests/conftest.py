import os
import subprocess
import sys
import textwrap
import uuid

import idlease
import pytest


@pytest.fixture
def place(tmp_path):
    """The arguments of a client with a prefix and a ledger of its own, and a sequence."""
    place = {
        "url": os.environ["IDLEASE_TEST_REDIS"],
        "ledger": f"sqlite:{tmp_path}/ledger.db",
        "prefix": uuid.uuid4().hex,
    }
    with idlease.Client(**place, init=True) as client:
        client.ensure("orders")
    return place


@pytest.fixture
def client(place):
    with idlease.Client(**place) as client:
        yield client


@pytest.fixture
def script(place, tmp_path):
    """Writes a program that has `client` and `orders`, and returns the command that runs it."""

    def write(body, name="program"):
        head = f"import idlease\nclient = idlease.Client(**{place!r})\n"
        head += "orders = client.sequence('orders')\n"
        path = tmp_path / f"{name}.py"
        path.write_text(head + textwrap.dedent(body))
        return [sys.executable, str(path)]

    return write


@pytest.fixture
def run(script):
    """Runs such a program, which must say nothing on stderr, and returns the IDs that it prints."""

    def run(body):
        ended = subprocess.run(script(body), capture_output=True, text=True, timeout=120)
        assert (ended.returncode, ended.stderr) == (0, "")
        return [int(word) for word in ended.stdout.split()]

    return run
