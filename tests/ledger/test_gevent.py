"""Real gevent, which replaces threads and locks when it patches a process. Each case has a process of its own."""

import json
import subprocess
import sys

import pytest

from autogen_policies.testing import Reply

PROGRAM = """
import json, sys
import gevent.monkey

url, moment, llm_config = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
if moment == "first":
    gevent.monkey.patch_all()

from autogen_policies import Guard, MaxTurns, SharedBudget
from autogen_policies.ledger import keeper
from tests.ledger.teams import endless_group, talk

keeper.LEASE_SECONDS = 0.5
# There is room for two calls at once, so the third greenlet waits for the others.
policy = SharedBudget(url, usd=0.40) | MaxTurns(2)

def chat():
    guard = Guard(policy)
    talk(*endless_group(llm_config, guard), is_async=False)
    return guard.outcome.reason.code

Guard(policy)
if moment == "after a run":
    chat()
if moment != "first":
    gevent.monkey.patch_all()
greenlets = [gevent.spawn(chat) for _ in range(3)]
gevent.joinall(greenlets, raise_error=True)
print(json.dumps([each.value for each in greenlets]))
"""


@pytest.mark.parametrize("moment", ["first", "after a guard", "after a run"])
def test_three_greenlets_share_a_budget_whenever_gevent_patches(store, model, moment, pytestconfig):
    pytest.importorskip("gevent", reason="gevent is not installed")
    llm_config = model.llm_config("writer", Reply("More.", delay_seconds=0.2))
    command = [sys.executable, "-c", PROGRAM, store.url, moment, json.dumps(llm_config)]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines()[-1:] == [json.dumps(["max_turns"] * 3)], done.stderr
    balance = store.balance()
    assert (balance.settled.calls, float(balance.settled.usd)) == (model.bill.calls, model.bill.usd())
    assert (balance.held.calls, balance.expired.calls, balance.waiting) == (0, 0, 0)
