"""What a shared budget adds to one model call, beside a bare round trip to the same store.

Run: python benchmarks/ledger.py
"""

import shutil
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from decimal import Decimal
from importlib.util import find_spec

from autogen_policies.core.limits import Quote
from autogen_policies.ledger import ledger_at
from autogen_policies.ledger.address import parse_address
from autogen_policies.ledger.memory import Memory
from autogen_policies.ledger.shared_allowance import SharedAllowance

CALL = Quote(1000, 16_384, 16, prompt_usd=Decimal("0.0025"), usd_per_output_token=Decimal("0.00001"))
ROUNDS, REPEATS, IN_FLIGHT = 30, 50, 200


@contextmanager
def sqlite_store(folder):
    """The URL of a ledger, and one UPDATE that is committed and synced as a hold is."""
    with closing(sqlite3.connect(f"{folder}/bare.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t AS SELECT 0 AS n")
        yield f"sqlite:///{folder}/spend.db", lambda: db.execute("UPDATE t SET n = n + 1")


@contextmanager
def redis_store(folder):
    """The URL of a new server on loopback with persistence on, and one INCR."""
    import redis

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", folder, "--appendonly", "yes"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept connections" in line)
            with redis.Redis("127.0.0.1", port) as client:
                yield f"redis://127.0.0.1:{port}", lambda: client.incr("n")
        finally:
            server.kill()


def guarded_call(url, in_flight):
    """A hold and its settlement, on a key where `in_flight` other calls are held."""
    ledger, limits = ledger_at(parse_address(url)), {"usd": Decimal(1_000_000)}
    limit = SharedAllowance(ledger, f"{in_flight} in flight", None, limits, None, Memory())
    spent = CALL.amount(200)

    def call():
        assert limit.hold(CALL, time.sleep).settle(spent) is None

    call.paused = limit.paused
    call.in_flight = [limit.hold(CALL, time.sleep) for _ in range(in_flight)]
    return call


def microseconds(*operations):
    """The median wall time of each. They take turns, so that a busy machine slows them alike."""
    samples = [[] for _ in operations]
    for _ in range(ROUNDS):
        for operation, taken in zip(operations, samples, strict=True):
            for _ in range(REPEATS):
                began = time.perf_counter()
                operation()
                taken.append(time.perf_counter() - began)
    return [statistics.median(taken) * 1e6 for taken in samples]


def measure(name, store):
    with tempfile.TemporaryDirectory() as folder, store(folder) as (url, round_trip):
        calls = [guarded_call(url, in_flight) for in_flight in (0, IN_FLIGHT)]
        bare, alone, crowded, paused = microseconds(round_trip, *calls, calls[0].paused)
        for hold in calls[1].in_flight:
            hold.settle(CALL.amount(0))
    print(
        f"{name}: bare round trip {bare:.0f} us; hold plus settle {alone:.0f} us ({alone / bare:.1f}x); "
        f"with {IN_FLIGHT} calls in flight {crowded:.0f} us ({crowded / bare:.1f}x); check for a pause {paused:.0f} us"
    )


def main():
    measure("SQLite", sqlite_store)
    if shutil.which("redis-server") and find_spec("redis"):
        measure("Redis", redis_store)
    else:
        print("Redis: skipped; it needs redis-server and the redis package")


if __name__ == "__main__":
    main()
