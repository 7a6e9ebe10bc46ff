"""Nudges, the wrap-up, and going on after a stop."""

import json

import pytest

from autogen_policies import (
    Budget,
    Guard,
    Keyword,
    Loop,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Stall,
    Timeout,
    ToolLoop,
    WiringError,
    replay,
    restore,
)
from autogen_policies.testing import Fault, Reply, tool_call
from tests.rig import counting_search, ending, numbered

SEARCH = tool_call("search", query="AI safety")


def test_a_nudged_team_that_changes_course_succeeds(rig):
    search, queries = counting_search()
    policy = Keyword() | ToolLoop().nudge()
    guard = Guard(policy)
    rig.chat(*rig.searchers(guard, search, lambda request: "None. TERMINATE" if "new plan" in request.text else SEARCH))
    assert (*ending(guard.outcome), len(queries), rig.model.rejected) == ("success", "keyword", 7, 2, [])
    assert [(reason.code, reason.index) for reason in guard.outcome.nudges] == [("tool_loop", 5)]
    assert ending(replay(guard.outcome.messages, policy)) == ending(guard.outcome)


def test_a_nudged_team_that_goes_on_looping_gets_a_fresh_count_and_then_the_fuse(rig):
    search, queries = counting_search()
    guard = Guard(ToolLoop().nudge("Try another query."))
    rig.chat(*rig.searchers(guard, search))
    assert (*ending(guard.outcome), len(queries), rig.model.rejected) == ("fuse", "tool_loop", 11, 4, [])
    assert "Try another query." in rig.model.requests[-1].text


def test_each_stall_notice_reaches_the_model_and_keeps_its_place(rig):
    guard = Guard(Stall().nudge("Plan anew.", times=3))
    rig.chat(*rig.pair(guard, " ", user={"default_auto_reply": ""}))
    assert (guard.outcome.reason.code, len(guard.outcome.nudges)) == ("stall", 3)
    places = [
        [n for n, message in enumerate(request.messages) if "Plan anew." in message["content"]]
        for request in rig.model.requests
    ]
    assert len(places[-1]) == 3
    assert all(earlier == places[-1][: len(earlier)] for earlier in places)


@pytest.fixture
def executor(tmp_path):
    from autogen.coding import LocalCommandLineCodeExecutor

    return {"executor": LocalCommandLineCodeExecutor(work_dir=tmp_path), "last_n_messages": 4}


def test_refused_code_is_not_run_later_by_an_executor_that_looks_back(rig, executor, tmp_path):
    script = ["```sh\necho 1 >> ran\n```", "```sh\necho 2 >> ran\n```", "Thinking.", "It wrote 1 line. TERMINATE"]
    guard = Guard(Keyword() | MaxToolCalls(1))
    user = rig.agent("user", code_execution_config=executor, default_auto_reply="Go on.")
    manager = rig.group(guard, [user, rig.agent("coder", script)])
    rig.chat(user, manager)
    assert ending(guard.outcome) == ("fuse", "max_tool_calls", 3)
    rig.chat(user, manager, "Go on.", clear_history=False)
    assert (guard.outcome.answer, (tmp_path / "ran").read_text()) == ("It wrote 1 line.", "1\n")


def test_a_keyword_beside_code_waits_for_the_executor_only_if_there_is_one(rig, executor):
    script = ["```sh\necho hi\n```\nTERMINATE", "It ran. TERMINATE"]
    for user, index in (({}, 1), ({"code_execution_config": executor}, 3)):
        guard = Guard(Keyword())
        rig.chat(*rig.pair(guard, script, user=user))
        assert ending(guard.outcome) == ("success", "keyword", index)


def summing_up(otherwise):
    return lambda request: "Best so far. TERMINATE" if "has to end now" in request.text else otherwise


def test_the_wrap_up_has_no_tools_and_lands_in_partial(rig):
    search, queries = counting_search()
    guard = Guard(Keyword() | ToolLoop(), wrap_up="ann")
    result = rig.chat(*rig.searchers(guard, search, summing_up(SEARCH)))
    assert (*ending(guard.outcome), guard.outcome.partial) == ("fuse", "tool_loop", 5, "Best so far. TERMINATE")
    assert (rig.model.requests[-1].agent, "tools" in rig.model.requests[-1].body) == ("ann", False)
    assert result.chat_history[-1]["content"] == guard.outcome.messages[-1]["content"] == guard.outcome.partial
    assert (len(queries), rig.model.rejected) == (2, [])
    rig.assert_usage_is_the_bill(guard.outcome)


@pytest.mark.parametrize("words", [30, 9000])
@pytest.mark.parametrize(("unit", "cap"), [("tokens", 900), ("tokens", 6000), ("usd", 0.02), ("calls", 4)])
def test_the_wrap_up_is_reserved_from_a_hard_budget(rig, unit, cap, words):
    guard = Guard(Budget(**{unit: cap}), wrap_up="assistant")
    rig.chat(*rig.pair(guard, summing_up("word " * words)), summary_method="reflection_with_llm")
    assert (guard.outcome.reason.code, guard.outcome.partial) == ("budget", "Best so far. TERMINATE")
    bill = rig.model.bill
    assert bill.calls > 1
    assert (bill.usd() if unit == "usd" else getattr(bill, unit)) <= cap


def test_there_is_no_wrap_up_after_a_success_or_past_the_deadline(rig):
    guard = Guard(Keyword(), wrap_up="assistant")
    rig.chat(*rig.pair(guard, "Done. TERMINATE"))
    guard = Guard(Timeout(0.5), wrap_up="assistant")
    rig.chat(*rig.pair(guard, Reply("Late.", delay_seconds=30)))
    assert not any("has to end now" in request.text for request in rig.model.requests)


def test_a_failed_wrap_up_is_logged_and_keeps_the_outcome(rig, caplog):
    guard = Guard(MaxTurns(1), wrap_up="assistant")
    rig.chat(*rig.pair(guard, ["Draft.", Fault(400)]))
    assert (*ending(guard.outcome), guard.outcome.partial) == ("fuse", "max_turns", 1, "Draft.")
    assert "the wrap-up failed" in caplog.text


@pytest.mark.parametrize(("name", "cure"), [("writr", "did you mean 'writer'"), ("user", "no model")])
def test_a_wrap_up_that_cannot_happen_raises_first(rig, name, cure):
    with pytest.raises(WiringError, match=cure):
        rig.writer_and_critic(Guard(MaxTurns(2), wrap_up=name))
    assert rig.model.requests == []


def test_going_on_counts_afresh_and_keeps_the_whole_transcript(rig):
    guard = Guard(MaxMessages(4) | Budget(calls=2))
    user, assistant = rig.pair(guard, numbered("Answer"))
    rig.chat(user, assistant)
    first = guard.outcome
    rig.chat(user, assistant, "More.", clear_history=False)
    assert (ending(first), ending(guard.outcome)) == (("fuse", "max_messages", 3), ("fuse", "max_messages", 7))
    assert guard.outcome.messages[:4] == first.messages


@pytest.mark.parametrize("kind", ["group", "pair"])
@pytest.mark.parametrize("kept", [7, 6], ids=["whole", "ending-on-a-call"])
def test_a_new_team_goes_on_from_saved_messages(rig, kind, kept):
    search, queries = counting_search()

    def build(guard):
        script = lambda request: "Summed up. TERMINATE" if "Sum up." in request.text else SEARCH  # noqa: E731
        if kind == "group":
            return rig.searchers(guard, search, script)
        user, assistant = rig.pair(guard, script)
        rig.tool(search, callers=[assistant], executor=user)
        return user, assistant

    first = Guard(ToolLoop())
    rig.chat(*build(first))
    saved = json.loads(json.dumps(first.outcome.messages))[:kept]

    second = Guard(Keyword() | Loop() | MaxMessages(5) | Budget(usd=1))
    user, other = build(second)
    restore(saved, user, other)
    rig.chat(user, other, "Sum up.", clear_history=False)

    assert (second.outcome.answer, len(queries), rig.model.rejected) == ("Summed up.", 2, [])
    assert second.outcome.messages[:kept] == saved
    roles = [message["role"] for message in rig.model.requests[-1].messages]
    assert roles == ["system", "user", *["assistant", "tool"] * 3, "user"]


def test_restore_refuses_what_it_cannot_load_and_changes_nothing(either):
    user, assistant = either.pair(Guard(MaxTurns(1)), "Hi.")
    either.chat(user, assistant)
    with pytest.raises(TypeError, match="list of message dicts"):
        restore('[{"content": "Hi."}]', user, assistant)
    with pytest.raises(WiringError, match="two agents"):
        restore([], user)
    assert len(user.chat_messages[assistant]) == 2


def test_autogens_own_resume_does_not_count_as_a_run(rig):
    stops = []
    guard = Guard(MaxTurns(2), on_stop=stops.append)
    writer, critic = rig.agent("writer", numbered("Draft")), rig.agent("critic", "Needs work.")
    manager = rig.group(guard, [writer, critic])
    if not hasattr(manager, "resume"):
        pytest.skip("this AutoGen has no resume")
    rig.chat(writer, manager)
    speaker, message = rig.call(manager, "resume", stops[0].messages, remove_termination_string=None, silent=True)
    rig.chat(speaker, manager, message, clear_history=False)
    assert [(outcome.turns, len(outcome.messages)) for outcome in stops] == [(2, 3), (2, 5)]


def test_a_notice_is_not_repeated_once_a_window_has_moved_past_it(rig):
    guard = Guard(MaxTurns(3).nudge("Plan anew.", times=1))
    user, assistant = rig.pair(guard, numbered("Answer"), user={"script": numbered("Question")})
    for agent in (user, assistant):
        agent.register_hook("process_all_messages_before_reply", lambda messages: messages[-2:])
        if "a_process_all_messages_before_reply" in agent.hook_lists:
            agent.register_hook("a_process_all_messages_before_reply", last_two)
    rig.chat(user, assistant)
    assert ["Plan anew." in request.text for request in rig.model.requests] == [False] * 3 + [True, True, False]


async def last_two(messages):
    return messages[-2:]
