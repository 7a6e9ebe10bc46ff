"""`on_event`, and limits that count only some agents."""

import dataclasses

import pytest

from autogen_policies import Budget, Guard, Keyword, MaxTurns, ToolLoop, WiringError, replay
from autogen_policies.testing import Fault
from tests.rig import counting_search, ending


def kinds(events):
    return " ".join(event.kind for event in events)


def test_a_run_is_told_in_order_with_its_usage_so_far(rig):
    events, stops = [], []
    guard = Guard(Keyword(), on_event=events.append, on_stop=lambda _: stops.append(len(events)), tags={"tenant": "a"})
    rig.writer_and_critic(guard, "Good. TERMINATE")
    assert (kinds(events), stops) == ("started message call message call message ended", [7])
    assert [(event.speaker, event.index) for event in events[1:]] == [
        ("user", 0), ("writer", 1), ("writer", 1), ("critic", 2), ("critic", 2), ("critic", 2),
    ]  # fmt: skip
    assert [event.usage.calls for event in events] == [0, 0, 1, 1, 2, 2, 2]
    assert sum(event.call.usage.tokens for event in events if event.call) == rig.model.bill.tokens
    assert {(event.run_id, event.tags["tenant"]) for event in events} == {(guard.outcome.run_id, "a")}
    assert (events[-1].outcome, events[-1].usage) == (guard.outcome, guard.outcome.usage)
    assert [event.seconds for event in events] == sorted(event.seconds for event in events)
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[0].kind = "ended"


def test_a_warning_comes_before_the_cap(rig):
    events = []
    rig.writer_and_critic(Guard(Budget(calls=4, hard=False).watch() | Budget(calls=5), on_event=events.append))
    [warning] = [event for event in events if event.kind == "watched"]
    assert (warning.reason.code, warning.usage.calls, events[-1].usage.calls) == ("budget", 4, 5)


def test_nudges_and_refused_calls_are_told(rig):
    events = []
    rig.chat(*rig.searchers(Guard(ToolLoop().nudge(), on_event=events.append), counting_search()[0]))
    told = [event for event in events if event.kind in ("nudged", "refused")]
    assert kinds(told) == "nudged refused refused"
    assert [(event.reason.code, event.reason.details["tool"]) for event in told[1:]] == [("tool_loop", "search")] * 2
    assert {event.speaker for event in told} <= {"ann", "bob"}


def test_a_listener_that_raises_is_logged_and_the_others_and_the_run_go_on(rig, caplog):
    events = []
    guard = Guard(Keyword(), on_event=[lambda event: 1 / 0, events.append])
    rig.chat(*rig.pair(guard, "It is 4. TERMINATE"))
    assert (guard.outcome.answer, kinds(events)) == ("It is 4.", "started message call message ended")
    assert caplog.text.count("ZeroDivisionError") == 5


def test_a_listener_may_stop_the_run(rig):
    guard = Guard(MaxTurns(9), on_event=lambda event: event.usage.calls == 2 and guard.stop("seen enough"))
    rig.writer_and_critic(guard)
    assert (ending(guard.outcome), rig.model.bill.calls) == (("stopped", "stop_requested", 2), 2)


def test_a_run_that_fails_is_told_to_its_end(rig):
    events = []
    with pytest.raises(Exception, match="401"):
        rig.chat(*rig.pair(Guard(MaxTurns(9), on_event=events.append), Fault(401)))
    assert (kinds(events), events[-1].outcome.status) == ("started message failed ended", "error")


async def async_listener(event):
    pass


class AsyncListener:
    __call__ = async_listener


@pytest.mark.parametrize(
    "listener", ["print", async_listener, AsyncListener(), [print, None]], ids=lambda each: type(each).__name__
)
def test_what_is_not_a_listener_is_refused(listener):
    with pytest.raises(TypeError, match="on_event is"):
        Guard(MaxTurns(1), on_event=listener)


@pytest.mark.parametrize(("hard", "calls"), [(True, 5), (False, 4)])
def test_a_budget_by_an_agent_counts_only_its_calls(rig, hard, calls):
    guard = Guard(Budget(calls=2, by="critic", hard=hard))
    rig.writer_and_critic(guard)
    usage = guard.outcome.usage
    assert (guard.outcome.reason.code, usage.by_agent["critic"].calls, usage.calls) == ("budget", 2, calls)
    assert replay(guard.outcome.messages, guard.policy).reason.index == 4


def test_a_budget_by_an_agent_leaves_the_others_requests_alone(rig):
    rig.writer_and_critic(Guard(Budget(tokens=5000, by=["critic"]) | MaxTurns(2)))
    assert ["max_tokens" in request.body for request in rig.model.requests] == [False, True]


def test_a_budget_by_an_unknown_agent_raises_before_any_call(rig):
    with pytest.raises(WiringError, match="did you mean 'critic'"):
        rig.writer_and_critic(Guard(Budget(calls=2, by="critik")))
    assert rig.model.requests == []
