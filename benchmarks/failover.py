"""What four processes on one $0.50 key are billed when Sentinels replace the primary under them.

Run from the repository's root, with the test extra: python -m benchmarks.failover
"""

import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from autogen_policies.ledger.keeper import LEASE_SECONDS
from autogen_policies.testing import Reply, ScriptedModel
from tests.ledger.fleet import Fleet
from tests.ledger.stores import SentinelStore, eventually

REPLY = Reply("Here is another draft.", completion_tokens=200, delay_seconds=1)
TRIALS = 3


def planned(store, min_replicas=0):
    for server in (store.server, store.replica):
        server.command("CONFIG", "SET", "min-replicas-to-write", min_replicas)
    store.sentinels[0].command("SENTINEL", "FAILOVER", "budgets")


FAILOVERS = {
    "primary killed": lambda store: store.server.kill(),
    "SENTINEL FAILOVER": planned,
    "SENTINEL FAILOVER, min-replicas-to-write 1": lambda store: planned(store, min_replicas=1),
}


def takes_writes(server):
    return server.command("INFO").get("min_slaves_good_slaves", 1)


def trial(fail_over, folder):
    with (
        ScriptedModel() as model,
        closing(SentinelStore(folder, can_fail_over=True)) as store,
        closing(Fleet(model, folder, LEASE_SECONDS)) as fleet,
    ):
        fleet.start(store, [REPLY] * 4, max_output=200)
        eventually(lambda: model.bill.calls >= 40, seconds=120)
        began = time.monotonic()
        fail_over(store)
        eventually(lambda: store.replica.command("INFO")["role"] == "master")
        seconds, reasons = time.monotonic() - began, Counter(fleet.finish())
        eventually(lambda: takes_writes(store.replica), seconds=120)
        # New runs use up whatever the new primary believes is left.
        fleet.start(store, [replace(REPLY, delay_seconds=0)] * 2, max_output=200)
        fleet.finish()
        return f"new primary after {seconds:.1f} s; billed ${model.bill.usd():.4f}; the 20 runs ended {dict(reasons)}"


def main():
    for name, fail_over in FAILOVERS.items():
        for _ in range(TRIALS):
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name}: {trial(fail_over, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
