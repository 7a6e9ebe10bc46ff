"""What four processes on one $0.50 key are billed when Sentinels replace the primary under them.

Run from the repository's root, with the test extra: python -m benchmarks.failover [TRIALS]
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from autogen_policies.ledger.keeper import LEASE_SECONDS
from autogen_policies.testing import Reply, ScriptedModel
from tests.ledger.fleet import Fleet
from tests.ledger.servers import eventually
from tests.ledger.stores import SentinelStore

MAX_TOKENS = 1000
REPLY = Reply("Here is another draft.", completion_tokens=200, delay_seconds=1)


def planned(store):
    store.sentinels[-1].command("SENTINEL", "FAILOVER", "budgets")


FAILOVERS = {
    "primary killed": (lambda store: store.server.kill(), 1),
    "SENTINEL FAILOVER": (planned, 1),
    "SENTINEL FAILOVER, two replicas": (planned, 2),
}


def trial(fail_over, replicas, folder):
    with (
        ScriptedModel() as model,
        closing(SentinelStore(folder, replicas=replicas)) as store,
        closing(Fleet(model, folder, LEASE_SECONDS)) as fleet,
    ):
        fleet.start(store, [REPLY] * 4, max_output=MAX_TOKENS)
        eventually(lambda: model.bill.calls >= 40, seconds=120)
        began = time.monotonic()
        fail_over(store)
        eventually(store.replicas[0].is_primary)
        seconds, reasons = time.monotonic() - began, Counter(fleet.finish())
        # New runs use up whatever the new primary believes is left.
        fleet.start(store, [replace(REPLY, delay_seconds=0)], max_output=MAX_TOKENS)
        fleet.finish()
        return f"new primary after {seconds:.1f} s; billed ${model.bill.usd():.4f}; the 20 runs ended {dict(reasons)}"


def main(trials=3):
    for name, (fail_over, replicas) in FAILOVERS.items():
        for _ in range(int(trials)):
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name}: {trial(fail_over, replicas, Path(folder))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
