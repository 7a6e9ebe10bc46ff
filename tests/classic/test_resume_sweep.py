"""A chat that is stopped and resumed is the chat that was never stopped, wherever and however it is stopped."""

import itertools
import json
import re
import time

import pytest

from autogen_policies import Approve, Budget, Finished, Guard, Keyword, SharedBudget, Timeout
from autogen_policies.cli import main
from tests.classic import scenes
from tests.classic.scenes import SUMMARY_PROMPT, Stage

PLAIN = [scenes.pair, scenes.round_robin, scenes.auto, scenes.function]
COUNTED = [scenes.pair_with_max_turns, scenes.pair_with_a_reply_cap, scenes.group_with_max_turns]
NESTED = [scenes.nested, scenes.tool_that_opens_a_chat]
PATTERNS = [scenes.pattern, scenes.auto_pattern]
STOP_CODES = {
    "budget": "budget",
    "stop": "stop_requested",
    "pause": "paused",
    "timeout": "timeout",
    "approval": "approval_needed",
}


class Sweep:
    """Runs one scene whole, and then in legs that are each ended by a stop."""

    def __init__(self, rig, scene, monkeypatch, tmp_path):
        if scene in PATTERNS:
            rig.needs_ag2()
        self.stage, self.scene, self.model = Stage(rig), scene, rig.model
        self.store, self.skipped = f"sqlite:///{tmp_path}/spend.db", 0
        real = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: real() + self.skipped)
        guard = Guard(Keyword() | Finished())
        self.whole = self._trace(scenes.start(self.stage, guard, scene), guard.outcome)

    def check(self, way, allowances):
        """`allowances(stalls)` is how many steps the next leg may take, after so many legs that got nowhere."""
        bill, outcomes, checkpoint, stalls = self.model.bill, [], None, 0
        while True:
            guard = self._guard(way, allowances(stalls))
            if checkpoint is None:
                result = scenes.start(self.stage, guard, self.scene)
            else:
                approve = {call.id: True for call in outcomes[-1].pending}
                result = scenes.resume(self.stage, guard, self.scene, checkpoint, approve=approve)
            outcomes.append(guard.outcome)
            previous, checkpoint = checkpoint, guard.outcome.checkpoint()
            if guard.outcome.reason.code != STOP_CODES[way] and result.summary:
                break
            has_moved = previous is None or previous["state"]["position"] != checkpoint["state"]["position"]
            stalls = 0 if has_moved else stalls + 1
            assert stalls < 9, guard.outcome
        assert self._trace(result, outcomes[-1]) == self.whole
        assert [outcome.resumed_from for outcome in outcomes] == [None, *(each.run_id for each in outcomes[:-1])]
        assert sum(outcome.usage.tokens for outcome in outcomes) == self.model.bill.tokens - bill.tokens
        return len(outcomes)

    def _guard(self, way, steps):
        """A guard that ends its run in or after that many model calls and tools."""
        policy = {
            "budget": Budget(calls=steps),
            "stop": Budget(calls=99),
            "pause": SharedBudget(self.store, usd=99, key=f"leg-{len(self.model.requests)}-{time.time_ns()}"),
            "timeout": Timeout(1000, interrupt_tools=False),
            "approval": Approve(*["refund", "lookup"], code=self.scene is not scenes.pattern),
        }[way]
        taken, heard = itertools.count(1), itertools.count(1)

        def on_step():
            if next(taken) == steps and way == "stop":
                guard.stop()
            elif way == "pause" and next(heard) == steps:
                main(["pause", self.store, "--key", policy.key], standalone_mode=False)

        def on_event(event):
            # Between messages, since a call in flight would be abandoned or not, as a race fell out.
            if way == "timeout" and event.kind == "message" and next(heard) == steps:
                self.skipped += 2000

        guard = Guard(Keyword() | Finished() | policy, on_event=on_event)
        self.stage.on_step = on_step
        return guard

    def _trace(self, result, outcome):
        """What the chat did since the last trace, less the ids that the model made up."""
        requests = [(request.agent, plain(request.messages)) for request in self.model.requests]
        # A fuse is followed by a summary of the chat so far, and a nested chat starts again.
        summaries = [request for request in requests if SUMMARY_PROMPT in request[1]]
        asked = [request for request in requests if request not in summaries] + summaries[-1:]
        asked = [each for place, each in enumerate(asked) if each[0] != "inner" or each not in asked[:place]]
        ran, self.stage.ran = self.stage.ran, []
        self.model.requests.clear()
        assert self.model.rejected == []
        return {
            "requests": asked,
            "ran": sorted(ran) if self.stage.rig.is_async else ran,  # An async batch runs in no set order.
            "ending": (outcome.status, outcome.reason.code, outcome.reason.index),
            "answer": outcome.answer if outcome.status == "success" else None,
            "messages": plain(outcome.messages),
            "summary": result.summary,
            "history": plain(result.chat_history) if self.scene is not scenes.round_robin else None,
        }


def plain(messages):
    return re.sub(r"call_[0-9a-f]{24}", "id", json.dumps(messages, sort_keys=True))


@pytest.mark.parametrize("scene", PLAIN + COUNTED + NESTED + PATTERNS)
def test_stopped_at_every_step(either, scene, monkeypatch, tmp_path):
    sweep = Sweep(either, scene, monkeypatch, tmp_path)
    # AG2 is slow to build a pattern. A pause ends a run at the places where `stop` does.
    for way in ("budget", "stop", "approval") if scene in PATTERNS else STOP_CODES:
        if way != "approval" or sweep.whole["ran"]:
            assert sweep.check(way, lambda stalls: stalls + 1) > 1, way
    # Longer legs show what a resumed run carries past its first step.
    sweep.check("stop", lambda stalls: stalls + 3)
