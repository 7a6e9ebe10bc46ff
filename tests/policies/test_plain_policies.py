"""The policies that count, or read who spoke and what a tool returned."""

import pytest

from autogen_policies import (
    Budget,
    DoneWhen,
    Handoff,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Spoke,
    StopWhen,
    Timeout,
    ToolDone,
    ToolFailed,
    replay,
)
from tests.policies.helpers import TASK, ask, ending, results, say, talk

WITH_A_TOOL = [TASK, ask("search"), results("3 hits"), say("agent", "Found them."), say("critic", "Good.")]
CODE = "```python\nprint(1)\n```"


def test_max_messages_counts_the_task_and_results():
    assert ending(WITH_A_TOOL, MaxMessages(3)) == ("fuse", "max_messages", 2)
    assert ending(WITH_A_TOOL, MaxMessages(1)) == ("fuse", "max_messages", 0)


def test_max_turns_counts_only_replies():
    outcome = replay(WITH_A_TOOL, MaxTurns(2))
    assert (outcome.reason.index, outcome.reason.details, outcome.turns) == (3, {"limit": 2, "observed": 2}, 2)


def test_an_executors_output_is_no_turn():
    chat = talk(CODE, "exitcode: 0 (execution succeeded)\nCode output: 1", "It is 1.")
    assert ending(chat, MaxTurns(2)) == ("fuse", "max_turns", 3)


@pytest.mark.parametrize("limit", [MaxMessages, MaxTurns, MaxToolCalls, Timeout])
def test_none_disables_a_limit(limit):
    assert replay(WITH_A_TOOL, limit(None)).status == "ended"


def test_max_tool_calls_allows_n_and_stops_at_the_batch_that_would_pass_it():
    chat = [TASK, ask("a", "b"), results("1", "2"), ask("a", "b"), results("1", "2")]
    assert ending(chat, MaxToolCalls(3)) == ("fuse", "max_tool_calls", 3)
    assert replay(chat, MaxToolCalls(4)).status == "ended"


def test_max_tool_calls_can_count_one_tool():
    chat = [TASK, ask("read", "pay"), results("1", "2"), ask("read"), results("1"), ask("pay")]
    assert ending(chat, MaxToolCalls(1, tool="pay")) == ("fuse", "max_tool_calls", 5)


def test_a_runnable_block_is_a_call_and_a_displayed_one_is_not():
    assert ending(talk(CODE, "```yaml\na: 1\n```", CODE), MaxToolCalls(1)) == ("fuse", "max_tool_calls", 3)


def test_tool_done_answers_with_that_tools_first_good_output():
    chat = [TASK, ask("read", "submit"), results("ok", "Error: busy"), ask("read", "submit"), results("ok", "id 7")]
    outcome = replay(chat, ToolDone("submit"))
    assert (outcome.reason.code, outcome.reason.index, outcome.answer) == ("tool_done", 4, "id 7")


def test_a_tool_that_returns_nothing_has_an_empty_answer():
    assert replay([TASK, ask("submit", content="Sending."), results("")], ToolDone("submit")).answer == ""


@pytest.mark.parametrize("output", ["[guard] Not run: over the limit", "[guard] Interrupted: out of time"])
def test_a_call_that_the_guard_answered_neither_succeeded_nor_failed(output):
    assert replay([TASK, ask("submit"), results(output)], ToolDone("submit") | ToolFailed()).status == "ended"


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Error: no such city", True),
        ("requests.ConnectionError: reset", True),
        ("Traceback (most recent call last):\n  ...", True),
        ('{"error": "denied"}', True),
        ('{"error": null, "rows": 3}', False),
        ("Errors found: 0", False),
        ("The log holds the line Error: disk full", False),
    ],
)
def test_tool_failed_reads_the_usual_forms_of_failure(output, failed):
    assert replay([TASK, ask("look"), results(output)], ToolFailed()).status == ("fuse" if failed else "ended")


def test_tool_failed_can_mind_one_tool():
    chat = [TASK, ask("a", "b"), results("Error: x", "ok"), ask("a", "b"), results("ok", "Error: y")]
    reason = replay(chat, ToolFailed("b")).reason
    assert (reason.index, reason.details) == (4, {"tool": "b", "error": "Error: y"})


def test_code_that_exits_with_an_error_is_a_failed_tool():
    chat = talk(CODE, "exitcode: 1 (execution failed)\nCode output: boom")
    assert ending(chat, ToolFailed()) == ("fuse", "tool_failed", 2)


def test_handoff_stops_before_the_target_speaks():
    outcome = replay([*talk("Draft.", "Ready for you."), say("admin", "Thanks.")], Handoff("admin"))
    assert (outcome.reason.code, outcome.reason.index, outcome.answer) == ("handoff", 2, "Ready for you.")
    assert len(outcome.messages) == 3


def test_a_turn_that_only_runs_tools_is_no_handoff():
    assert replay(WITH_A_TOOL, Handoff("executor")).status == "ended"


def test_spoke_waits_for_a_reply_that_is_not_a_tool_call():
    outcome = replay(WITH_A_TOOL, Spoke("admin", "executor", "agent"))
    assert (outcome.reason.code, outcome.reason.index, outcome.answer) == ("spoke", 3, "Found them.")


def test_a_name_may_be_given_as_the_function_that_bears_it():
    def submit(): ...

    assert ToolDone(submit) == ToolDone("submit")


def test_a_predicate_gets_text_as_content_and_may_return_anything_truthy():
    policy = DoneWhen(lambda message: message["content"].count("Found"))
    assert ending(WITH_A_TOOL, policy) == ("success", "done_when", 3)


def test_the_task_can_blow_a_fuse_but_is_never_a_success():
    assert ending(WITH_A_TOOL, DoneWhen(bool)) == ("success", "done_when", 1)
    assert ending(WITH_A_TOOL, StopWhen(bool)) == ("fuse", "stop_when", 0)


def test_a_predicate_that_edits_its_message_changes_no_transcript():
    assert replay(WITH_A_TOOL, StopWhen(dict.clear)).messages == WITH_A_TOOL


def test_a_predicate_that_raises_is_not_swallowed():
    with pytest.raises(KeyError, match="score"):
        replay(WITH_A_TOOL, DoneWhen(lambda message: message["score"]))


def test_an_async_predicate_never_passes_for_true():
    async def never(message):
        return False

    with pytest.raises(TypeError, match="async"):
        DoneWhen(never)
    with pytest.raises(TypeError, match="async"):
        replay(WITH_A_TOOL, DoneWhen(lambda message: never(message)))


def test_a_recording_has_no_clock():
    assert replay(WITH_A_TOOL, Timeout(1e-9)).status == "ended"


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize(
    ("limit", "index"),
    [
        ({"tokens": 240}, 2),
        ({"tokens": 241}, 3),
        ({"prompt_tokens": 100}, 1),
        ({"completion_tokens": 50}, 3),
        ({"calls": 4}, 4),
    ],
)
def test_a_replayed_budget_stops_once_a_total_has_reached_its_limit(limit, index, hard):
    chat = [TASK, *[say("writer", "More.", usage={"prompt_tokens": 100, "completion_tokens": 20})] * 9]
    assert ending(chat, Budget(**limit, hard=hard)) == ("fuse", "budget", index)
