import itertools
import logging

import pytest

from autogen_policies import (
    Budget,
    BudgetExceededError,
    Guard,
    Handoff,
    Incomplete,
    JsonDone,
    Keyword,
    LoopDetectedError,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Spoke,
    ToolDone,
    ToolFailed,
    ToolLoop,
)
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.rig import counting_search, ending, numbered


def review(rig, policy, approves_on=3, objection="Needs work."):
    reviews = [objection] * (approves_on - 1) + ["APPROVE"] if approves_on else [objection]
    critic = [Reply(text, prompt_tokens=0, completion_tokens=120) for text in reviews]
    guard = Guard(policy)
    rig.writer_and_critic(guard, critic, numbered("Draft", prompt_tokens=0, completion_tokens=300), max_round=41)
    return guard.outcome


@pytest.mark.parametrize(
    ("policy", "critic", "expected"),
    [
        (Keyword("APPROVE", mode="substring"), {"objection": "I cannot APPROVE this yet."}, ("success", 2, 420)),
        (Keyword("APPROVE"), {"objection": "I cannot APPROVE this yet."}, ("success", 6, 1260)),
        (Keyword("APPROVE"), {"approves_on": 2}, ("success", 4, 840)),
        (Keyword("APPROVE"), {"approves_on": None}, ("fuse", 40, 8400)),
        (Keyword("APPROVE") | MaxTurns(10), {"approves_on": None}, ("fuse", 10, 2100)),
    ],
    ids=["premature", "signal", "early", "runaway", "bounded"],
)
def test_writer_and_critic(rig, policy, critic, expected):
    outcome = review(rig, policy, **critic)
    assert (outcome.status, outcome.reason.index, outcome.usage.tokens) == expected
    assert rig.model.bill.tokens == expected[2]


def test_a_watched_approval_is_listed_and_stops_nothing(rig):
    outcome = review(rig, Keyword("APPROVE").watch() | Budget(tokens=2000, hard=False))
    assert (*ending(outcome), outcome.usage.tokens) == ("fuse", "budget", 10, 2100)
    assert [(reason.code, reason.index) for reason in outcome.watched] == [("keyword", 6)]


def test_the_third_identical_search_is_refused_and_the_team_can_go_on(rig):
    search, queries = counting_search()
    guard = Guard(Keyword() | ToolLoop())
    script = lambda request: "Done. TERMINATE" if "Sum up" in request.text else tool_call("search", query="AI safety")  # noqa: E731
    user, manager = rig.searchers(guard, search, script)

    result = rig.chat(user, manager)

    assert ending(guard.outcome) == ("fuse", "tool_loop", 5)
    assert queries == ["AI safety"] * 2
    assert [request.agent for request in rig.model.requests] == [
        "selector", "ann", "selector", "bob", "selector", "ann",
    ]  # fmt: skip
    rig.assert_usage_is_the_bill(guard.outcome)
    assert result.chat_history[-1]["role"] == "tool"
    assert len(guard.outcome.messages) == len(manager.groupchat.messages) == 7
    assert str(guard.outcome).startswith('fuse: tool_loop at message 5: search(query="AI safety") 3 times; 6 calls')

    rig.chat(user, manager, "Sum up.", clear_history=False)

    assert (guard.outcome.answer, rig.model.rejected, len(queries)) == ("3 papers", [], 2)


def test_json_done_ignores_the_example_in_the_task_and_starts_afresh_each_run(rig):
    done = 'All checked.\n```json\n{"status": "complete", "score": 9}\n```'
    guard = Guard(JsonDone() | MaxTurns(4))
    user, writer = rig.agent("user"), rig.agent("writer", itertools.cycle(["Working.", done]))
    manager = rig.group(guard, [user, writer])
    for _ in range(3):
        result = rig.chat(user, manager, 'Reply {"status": "complete"} when you are done.')
        assert ending(guard.outcome) == ("success", "json_done", 3)
        assert guard.outcome.answer == {"status": "complete", "score": 9}
        assert (guard.outcome.usage.calls, len(guard.outcome.messages)) == (2, 4)
        assert result.chat_history[-1]["content"] == done
        assert guard.outcome_of(result) is guard.outcome


@pytest.mark.parametrize("seam", ["predicate", "selector", "hook"])
def test_any_one_seam_is_enough(either, seam):
    guard = Guard(Keyword() | MaxTurns(9))
    user, writer = either.agent("user"), either.agent("writer", ["Working.", "Done. TERMINATE"])
    method = guard.speaker_selection("auto") if seam == "selector" else "auto"
    chat = either.autogen.GroupChat([user, writer], [], max_round=20, speaker_selection_method=method)
    predicate = {"is_termination_msg": guard} if seam == "predicate" else {}
    manager = either.autogen.GroupChatManager(
        chat, llm_config=either.model.llm_config("selector", "writer"), **predicate
    )
    if seam == "hook":
        guard.register(writer)

    result = either.chat(user, manager)

    assert ending(guard.outcome) == ("success", "keyword", 2)
    assert [message["content"] for message in result.chat_history] == ["Do the task.", "Working.", "Done. TERMINATE"]
    assert either.model.bill.calls == 4


def test_a_fuse_never_prompts_a_person(rig):
    guard = Guard(MaxTurns(1))
    person = rig.agent("person", human_input_mode="ALWAYS")
    rig.chat(person, rig.group(guard, [person, rig.agent("writer", "Draft.")]))
    assert ending(guard.outcome) == ("fuse", "max_turns", 1)


def test_a_handoff_ends_the_chat_before_the_person_is_prompted(rig):
    guard = Guard(Handoff("person"))
    person = rig.agent("person", human_input_mode="ALWAYS")
    rig.chat(person, rig.group(guard, [person, rig.agent("writer", "Which city?")]))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "handoff", 1, "Which city?")


def test_a_turn_that_only_runs_tools_is_no_handoff(rig):
    search, queries = counting_search()
    guard = Guard(Handoff("user"))
    script = [tool_call("search", query="x"), "Found three."]
    user, assistant = rig.pair(guard, script)
    rig.tool(search, callers=[assistant], executor=user)
    rig.chat(user, assistant)
    assert (guard.outcome.answer, queries) == ("Found three.", ["x"])


def test_none_of_a_batch_that_would_pass_the_limit_runs(rig):
    search, queries = counting_search()
    batch = Reply(calls=(ToolCall("search", {"query": "a"}), ToolCall("search", {"query": "b"})))
    guard = Guard(MaxToolCalls(3))
    rig.chat(*rig.searchers(guard, search, batch))
    assert (*ending(guard.outcome), queries) == ("fuse", "max_tool_calls", 3, ["a", "b"])
    assert len(guard.outcome.messages[-1]["tool_responses"]) == 2


def test_a_tool_that_returns_is_a_success_and_one_that_raises_is_not(rig):
    answers = iter([None, "42"])

    def search(query: str) -> str:
        return next(answers) or str(1 / 0)

    guard = Guard(ToolDone("search") | ToolFailed().watch())
    rig.chat(*rig.searchers(guard, search))
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "tool_done", 4, "42")
    assert [reason.index for reason in guard.outcome.watched] == [2]


def test_max_round_on_a_tool_call_is_a_fuse_and_leaves_a_valid_chat(rig):
    search, queries = counting_search()
    guard = Guard(Keyword())
    user, manager = rig.searchers(guard, search, max_round=2)
    rig.chat(user, manager, summary_method="reflection_with_llm")
    assert ending(guard.outcome) == ("fuse", "max_round", 1)
    rig.chat(user, manager, clear_history=False)
    assert (rig.model.rejected, queries) == ([], [])


def test_an_introduction_is_not_a_message(rig):
    guard = Guard(MaxMessages(3))
    manager, _ = rig.writer_and_critic(guard, send_introductions=True)
    assert guard.outcome.messages == manager.groupchat.messages
    assert len(guard.outcome.messages) == 3


def test_manual_selection_falls_back_on_the_next_agent(rig, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt="": "")
    guard = Guard(Spoke("critic"))
    rig.writer_and_critic(guard, select="manual")
    assert ending(guard.outcome) == ("success", "spoke", 2)


def test_a_fuse_has_no_answer_but_keeps_the_partial_work(rig):
    guard = Guard(Keyword() | MaxTurns(4))
    rig.writer_and_critic(guard, critic=" ")
    assert guard.outcome.partial == "Draft 2."
    with pytest.raises(Incomplete, match="max_turns"):
        guard.outcome.answer  # noqa: B018


def test_raises_turns_a_fuse_into_an_exception_once_the_chat_is_tidy(rig):
    stops = []
    guard = Guard(ToolLoop(), raises=True, on_stop=stops.append)
    user, manager = rig.searchers(guard, counting_search()[0])
    with pytest.raises(LoopDetectedError) as caught:
        rig.chat(user, manager)
    assert (caught.value.repeats, stops) == (3, [caught.value.outcome])
    assert "search" in str(caught.value.pattern)
    assert manager.groupchat.messages[-1]["role"] == "tool"


def test_a_budget_error_says_what_was_spent(rig):
    with pytest.raises(BudgetExceededError) as caught:
        rig.writer_and_critic(Guard(Budget(calls=3), raises=True))
    assert caught.value.spent.calls == rig.model.bill.calls == 3


def test_the_trace_has_a_line_for_each_message_and_none_of_its_text(rig, caplog):
    with caplog.at_level(logging.DEBUG, "autogen_policies"):
        rig.writer_and_critic(Guard(Keyword() | MaxTurns(2)))
    assert [record.getMessage() for record in caplog.records if record.name == "autogen_policies"] == [
        "message 0 from 'user': Keyword('TERMINATE'): go on; MaxTurns(2): go on",
        "message 1 from 'writer': Keyword('TERMINATE'): go on; MaxTurns(2): go on",
        "message 2 from 'critic': Keyword('TERMINATE'): go on; MaxTurns(2): max_turns",
    ]
