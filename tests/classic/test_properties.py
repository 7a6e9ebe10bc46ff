"""Laws that hold for any team. Seeded, so that a failure repeats."""

import json
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autogen_policies import (
    Budget,
    Guard,
    Handoff,
    JsonDone,
    Keyword,
    Loop,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Spoke,
    Timeout,
    ToolDone,
    ToolFailed,
    ToolLoop,
    replay,
)
from autogen_policies.testing import Reply, ScriptedModel, ToolCall, tool_call
from tests.rig import Rig, ending

seeded = settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

answers = st.sampled_from(
    [
        "Working on it.",
        " ",
        "Done. TERMINATE",
        "Do not TERMINATE.",
        '{"status": "complete"}',
        tool_call("search", query="same"),
        tool_call("search", query="same"),
        tool_call("search", query="fail"),
        Reply("Both. TERMINATE", calls=(ToolCall("search", {"query": "a"}), ToolCall("search", {"query": "b"}))),
    ]
)
scripts = st.tuples(*[st.lists(answers, min_size=1, max_size=4)] * 2)
fuses = st.one_of(
    st.sampled_from([Loop(), ToolLoop(), ToolLoop(repeats=2), ToolFailed()]),
    *(st.integers(1, 8).map(kind) for kind in (MaxMessages, MaxTurns, MaxToolCalls)),
)
successes = st.sampled_from([Keyword(), Keyword(by="bob"), JsonDone(), ToolDone("search"), Spoke("bob")])
policies = st.recursive(
    fuses | successes | fuses.map(lambda fuse: fuse.nudge()) | st.just(Handoff("bob").watch()),
    lambda inner: st.one_of(
        st.builds(lambda a, b: a | b, inner, inner),
        st.builds(lambda a, b: a & b, inner, inner),
        inner.map(lambda policy: policy.watch()),
    ),
    max_leaves=4,
)


def play(policy, scripts, *, in_group, is_async=False, attaches=True):
    """The outcome, the requests and the initiator's history, with the random ids of calls blanked."""

    def search(query: str) -> str:
        return str(1 / (query != "fail"))

    with ScriptedModel() as model:
        rig = Rig(model, is_async=is_async, attaches=attaches)
        guard = None if policy is None else Guard(policy)
        wiring = {} if attaches or in_group else {"is_termination_msg": guard}
        ann, bob = rig.agent("ann", scripts[0], **wiring), rig.agent("bob", scripts[1], **wiring)
        rig.tool(search, callers=[ann], executor=bob)
        rig.tool(search, callers=[bob], executor=ann)
        if in_group:
            result = rig.chat(ann, rig.group(guard, [ann, bob], max_round=12))
        else:
            if guard and attaches:
                guard.attach(ann, bob)
            result = rig.chat(ann, bob, max_turns=6)
    assert model.rejected == []
    return guard and guard.outcome, without_ids([r.body for r in model.requests]), without_ids(result.chat_history)


def without_ids(data):
    return json.loads(re.sub(r"call_[0-9a-f]{24}", "call", json.dumps(data)))


@seeded
@given(policy=policies, scripts=scripts, in_group=st.booleans())
def test_a_live_run_and_the_replay_of_its_transcript_agree(policy, scripts, in_group):
    live, _, _ = play(policy, scripts, in_group=in_group)
    again = replay(live.messages, policy)
    if live.reason.code in ("max_round", "autogen_max_turns"):
        # The answer to calls that AutoGen's cap cut off came after the live run's end.
        again = replay(live.messages[: live.reason.index + 1], policy)
        assert again.status == "ended"
    else:
        assert (again.status, again.reason) == (live.status, live.reason)
    assert (again.watched, again.partial) == (live.watched, live.partial)
    assert live.status != "success" or again.answer == live.answer


@seeded
@given(policy=policies, scripts=scripts, in_group=st.booleans(), attaches=st.booleans())
def test_sync_and_async_agree(policy, scripts, in_group, attaches):
    one, *seen = play(policy, scripts, in_group=in_group, attaches=attaches)
    other, *also_seen = play(policy, scripts, in_group=in_group, attaches=not attaches, is_async=True)
    assert (ending(one), one.usage, one.watched, seen) == (ending(other), other.usage, other.watched, also_seen)
    assert without_ids(one.messages) == without_ids(other.messages)


@seeded
@given(scripts=scripts, in_group=st.booleans(), is_async=st.booleans(), capped=st.booleans())
def test_a_guard_that_never_fires_changes_nothing_but_the_output_limit(scripts, in_group, is_async, capped):
    never = Keyword("NEVER") | Loop().watch() | MaxTurns(999) | Timeout(999) | Budget(usd=999, hard=capped)
    _, stock_requests, stock_history = play(None, scripts, in_group=in_group, is_async=is_async)
    _, requests, history = play(never, scripts, in_group=in_group, is_async=is_async)
    assert [request.pop("max_tokens", None) for request in requests] == [2048 if capped else None] * len(requests)
    assert requests == stock_requests
    # AutoGen's own cap can leave a call unanswered, which the guard puts right.
    assert history[: len(history) - bool(stock_history[-1].get("tool_calls"))] == stock_history
