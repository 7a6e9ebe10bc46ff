"""Threads that build a process's first guards at once, as a threaded server's first requests do."""

import subprocess
import sys

PROGRAM = """
import threading, time
import autogen
from autogen_policies import Guard, Keyword, MaxTurns
from autogen_policies.classic import internals
from autogen_policies.testing import ScriptedModel

# Holds the first thread inside the set-up, until the others have come to it too.
check = internals.warn_if_doubtful
internals.warn_if_doubtful = lambda module: (time.sleep(0.2), check(module))
threads = [threading.Thread(target=Guard, args=[Keyword()]) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]

with ScriptedModel("Still working.") as model:
    user = autogen.ConversableAgent("user", human_input_mode="NEVER", default_auto_reply="Go on.")
    worker = autogen.ConversableAgent("worker", human_input_mode="NEVER", llm_config=model.llm_config())
    guard = Guard(Keyword() | MaxTurns(4)).attach(user, worker)
    user.initiate_chat(worker, message="Work.", silent=True, max_turns=10)
    print("RESULT", guard.outcome.reason.code, guard.outcome.usage.calls, model.bill.calls)
"""


def test_a_later_guard_sees_every_message():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.rpartition("RESULT")[2].split() == ["max_turns", "2", "2"]
