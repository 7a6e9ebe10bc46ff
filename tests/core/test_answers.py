"""Which message is the answer. The conversations are model-written."""

import pickle

import pytest

from autogen_policies import (
    DoneWhen,
    Finished,
    Handoff,
    Incomplete,
    JsonDone,
    Keyword,
    Loop,
    MaxTurns,
    Settled,
    Spoke,
    ToolDone,
    WiringError,
    load_policy,
    replay,
    save_policy,
)
from autogen_policies.core.judge import Judge
from autogen_policies.core.stop import Stop
from autogen_policies.core.usage import LiveMeter
from autogen_policies.wording.progress import Progress
from tests.loops.kinds import STEPS
from tests.policies.answer_cases import ANSWERS, APPROVE, DRAFT, reviewed
from tests.policies.helpers import TASK, ask, ending, results, say, talk

CODE = "```python\nprint(1)\n```"
RAN = "exitcode: 0 (execution succeeded)\nCode output: 1"


@pytest.mark.parametrize("kind", ANSWERS)
def test_the_answer_is_the_deliverable(kind):
    for messages, policy, held in ANSWERS[kind]:
        outcome = replay(messages, policy)
        assert held in outcome.answer
        assert held in messages[outcome.reason.details["answer_index"]]["content"]


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_resumed_chat_has_the_answer_of_one_that_was_never_stopped(kind):
    messages, policy, _ = ANSWERS[kind][0]
    whole = replay(messages, policy | Finished())
    for stopped_at in range(1, whole.reason.index + 1):
        judge = Judge(policy | Finished(), progress=Progress(), meter=LiveMeter(), live=False, runs_code=False)
        for raw in messages[:stopped_at]:
            judge.record(raw)
        judge.resume()
        for raw in messages[stopped_at : whole.reason.index + 1]:
            judge.observe(raw)
        judge.end("ended", Stop("own_selector", ""), as_planned=True)
        assert judge.finish().answer == whole.answer


def going_on(history, messages, policy):
    judge = Judge(policy, progress=Progress(), meter=LiveMeter(), live=False)
    for raw in history:
        judge.record(raw)
    for raw in messages:
        judge.observe(raw)
    return judge.finish()


@pytest.mark.parametrize("policy", [APPROVE, APPROVE.answer_from("writer")], ids=repr)
@pytest.mark.parametrize("verdict", ["APPROVE", "Short and warm. APPROVE"])
def test_the_approval_of_a_saved_draft_answers_with_that_draft(policy, verdict):
    outcome = going_on(talk(DRAFT), [say("admin", "Carry on with the review."), say("critic", verdict)], policy)
    assert (outcome.answer, outcome.reason.details["answer_index"]) == (DRAFT, 1)


def test_a_new_task_is_not_answered_from_the_history():
    history = talk(f"Here is the script:\n{CODE}", RAN, "Here is the result: it prints one. TERMINATE")
    assert (
        going_on(history, [say("admin", "And in French?"), say("writer", "Un. TERMINATE")], Keyword()).answer == "Un."
    )


@pytest.mark.parametrize("last", ["TERMINATE", "Done. TERMINATE", "Sorry, I could not run it. TERMINATE"])
@pytest.mark.parametrize("report", ["[guard] Not run: it repeats.", "exitcode: 1 (execution failed)\nCode output: no"])
def test_the_stop_word_after_code_that_did_not_work_is_no_success(report, last):
    assert ending(talk(CODE, report, last), Keyword()) == ("ended", "no_answer", 3)


@pytest.mark.parametrize("policy", [Keyword(), Finished()], ids=repr)
@pytest.mark.parametrize(
    "words",
    [
        "I will write a script to count them.",
        "我将编写脚本来统计。",
        "Analyst, please count the late rows.",
        "I could not find it.",
    ],
)
def test_a_promise_or_an_order_is_no_answer(words, policy):
    assert ending(talk(words, "", "TERMINATE"), policy) == ("ended", "no_answer", 3)


@pytest.mark.parametrize(
    "reply",
    [
        "Yes.",
        "No.",
        "None",
        "Done.",
        "Try a soft brush.",
        "You should see a doctor.",
        "Please restart your router.",
        "Unfortunately, the shop is shut on Sundays.",
        "The key was not found.",
        "Small, but strong.",
        "Which city do you mean?",
        "Hello! How can I help you today?",
        "Thank you, and goodbye!",
    ],
)
def test_a_lone_reply_is_the_answer_however_it_is_worded(reply):
    assert replay(talk(reply), Finished()).answer == reply


@pytest.mark.parametrize(
    "excuse",
    [
        "",
        "It seems the file is not in the current folder.",
        "The script raised a FileNotFoundError on line 2.",
        "The file data.csv does not exist in the working directory. Please put it there and run the script again.",
        "El archivo no existe en el directorio.",
        "文件不存在，执行失败了。",
        "파일이 없어서 실행에 실패했습니다.",
    ],
)
def test_neither_an_excuse_for_failed_code_nor_the_steps_towards_it_are_an_answer(excuse):
    messages = [
        say("user", "Plot the sales in data.csv and tell me the best month."),
        say("planner", "Plan: the coder loads the file with pandas, and reports the maximum."),
        say("coder", "```sh\npip install pandas\n```"),
        say("user", "exitcode: 0 (execution succeeded)\nCode output: Successfully installed pandas-2.2.1"),
        say("coder", CODE),
        say("user", "exitcode: 1 (execution failed)\nCode output: line 2\nFileNotFoundError: data.csv"),
        say("coder", f"{excuse} TERMINATE"),
    ]
    assert ending(messages, Keyword()) == ("ended", "no_answer", 6)


@pytest.mark.parametrize(
    "promise",
    [
        "On it. The summary will be ready shortly.",
        "Sure, I can help with that. Give me a few minutes.",
        "I'm going to read the report first. This may take a while.",
        "I will prepare the summary for 2024 in 10 minutes.",
        "Revisaré el informe y prepararé un resumen.",
        "Ich kümmere mich gleich darum.",
        "承知しました。これから要約を作成します。",
    ],
)
def test_a_promise_is_no_answer_for_the_talk_around_it(promise):
    assert ending(talk(promise, "TERMINATE"), Keyword()) == ("ended", "no_answer", 2)


def test_thanks_beside_the_stop_word_are_no_answer():
    assert ending(talk("Thank you, and goodbye! TERMINATE"), Keyword()) == ("ended", "no_answer", 1)


def test_a_policy_file_keeps_max_round(tmp_path):
    save_policy(Finished(max_round=True), tmp_path / "policy.toml")
    assert load_policy(tmp_path / "policy.toml") == Finished(max_round=True) != Finished()


def test_an_agent_that_opens_the_chat_may_give_the_answer():
    draft = "Here is the new text. " + " ".join(STEPS) + " Please review it."
    messages = [say("writer", "Review my guide: paint the door."), say("critic", "Too short."), say("writer", draft)]
    assert replay([*messages, say("critic", "APPROVE")], APPROVE).answer == draft


def test_a_proxys_fixed_reply_is_no_answer_whatever_it_says():
    judge = Judge(Keyword(), progress=Progress(), meter=LiveMeter(), live=False)
    for number, raw in enumerate(talk(DRAFT, "Our opening hours are 9 to 5.", "TERMINATE")):
        judge.observe(raw, is_canned=number == 2)
    assert judge.finish().answer == DRAFT


@pytest.mark.parametrize("policy", [Keyword(), Finished()], ids=repr)
def test_code_in_a_recording_that_never_runs_any_is_only_quoted(policy):
    assert replay(talk(f"{CODE}\nTERMINATE", "Thanks."), policy).answer == CODE


@pytest.mark.parametrize("last", [ask("search"), say("coder", CODE), say("writer", "It is", finish_reason="length")])
def test_a_recording_that_ends_on_an_open_call_or_a_cut_reply_is_not_finished(last):
    assert ending([*talk(CODE, RAN), last], Finished()) == ("ended", "end_of_messages", 3)


def test_partial_is_what_the_answer_would_have_been():
    outcome = replay(reviewed("Still a bit flat, I think."), MaxTurns(4))
    assert pickle.loads(pickle.dumps(outcome)).partial == outcome.partial == DRAFT
    assert replay(talk("I will look it up.", ""), MaxTurns(2)).partial == "I will look it up."


def test_parallel_results_are_one_answer_and_a_failure_is_none():
    flat = [{"role": "tool", "tool_call_id": f"call_{n}", "content": text} for n, text in enumerate(["Rain", "4 C"])]
    messages = [TASK, ask("sky", "heat"), *flat, ask("wind"), results("Error: down"), say("agent", "TERMINATE")]
    assert replay(messages, Keyword()).answer == "Rain\n\n4 C"


@pytest.mark.parametrize(
    "said",
    [
        "",
        "<think>Hm.</think>",
        "TERMINATE",
        '```json\n{"name": "tides", "parameters": {"day": 2}}\n```',
        'Let me look that up.\n<tool_call>{"name": "tides"}</tool_call>',
        '[{"type": "function", "function": {"name": "tides", "arguments": "{}"}}]',
    ],
)
@pytest.mark.parametrize(
    "policy",
    [Keyword(by="admin"), Spoke("admin"), DoneWhen(lambda message: message["name"] == "admin"), Finished()],
    ids=repr,
)
def test_where_nobody_gave_an_answer_there_is_no_success(said, policy):
    outcome = replay([TASK, say("writer", said), say("admin", "Thanks. TERMINATE")], policy)
    assert (outcome.status, outcome.reason.code, outcome.reason.index) == ("ended", "no_answer", 2)
    assert "nobody had given an answer" in outcome.reason.sentence
    with pytest.raises(Incomplete):
        _ = outcome.answer


def test_a_success_with_an_answer_beats_one_without():
    messages = [TASK, ask("submit"), results("TERMINATE")]
    assert ending(messages, Keyword(in_results=True) | ToolDone("submit")) == ("success", "tool_done", 2)


def test_a_handoff_after_a_verdict_answers_with_the_draft():
    assert replay([*reviewed("Looks good!"), say("human", "Hi")], Handoff("human")).answer == DRAFT


@pytest.mark.parametrize(
    "policy", [APPROVE, JsonDone(), DoneWhen(lambda message: "Short" in message["content"]), Finished()], ids=repr
)
def test_answer_from_gives_that_agents_latest_substance_as_text(policy):
    messages = [*reviewed("Nearly."), say("writer", "Thanks!"), say("critic", 'Short. {"status": "complete"}\nAPPROVE')]
    assert replay(messages, policy.answer_from("writer")).answer == DRAFT


def test_answer_from_leaves_the_stop_word_out_of_the_agents_own_message():
    assert replay(talk("It is 144.\nTERMINATE"), Keyword().answer_from("writer")).answer == "It is 144."


def test_answer_from_applies_to_every_success_in_the_policy():
    policy = (APPROVE.answer_from("critic") | Loop() | (Settled() & MaxTurns(3)).watch()).answer_from("writer")
    assert repr(policy) == (
        "Keyword('APPROVE', 'APPROVED').answer_from('writer') | Loop() | "
        "(Settled().answer_from('writer') & MaxTurns(3)).watch()"
    )


def test_under_and_answer_from_takes_the_last_draft():
    messages = [*reviewed("APPROVE"), say("writer", "Fresh rye, daily."), say("legal", "No objection.")]
    assert replay(messages, (APPROVE & Spoke("legal")).answer_from("writer")).answer == "Fresh rye, daily."


def test_answer_from_finds_a_draft_behind_any_amount_of_tool_use():
    tool_use = [message for n in range(300) for message in (ask("check", line=n), results(f"line {n} is fine"))]
    messages = [*talk(DRAFT), *tool_use, say("critic", "APPROVE")]
    assert replay(messages, APPROVE.answer_from("writer")).answer == DRAFT


def test_an_agent_that_said_nothing_gives_no_answer():
    reason = replay(reviewed("APPROVE"), APPROVE.answer_from("poet")).reason
    assert (reason.code, reason.details) == ("no_answer", {"word": "APPROVE", "fired": "keyword"})
    assert "poet had given no answer" in reason.sentence


def test_answer_from_is_refused_where_it_would_do_nothing():
    with pytest.raises(WiringError, match="has no success"):
        Loop().answer_from("writer")
    with pytest.raises(WiringError, match=r"answer_from\('writer'\) needs a run"):
        Keyword().answer_from("writer")(say("writer", "TERMINATE"))
    with pytest.raises(ValueError, match="answer_from is ''"):
        Keyword().answer_from("")


def test_finished_fires_at_the_end_of_a_recording():
    outcome = replay(talk("It is 144.\n\nTERMINATE"), Finished())
    assert (outcome.status, outcome.reason.code, outcome.answer) == ("success", "finished", "It is 144.")


def test_finished_combines_like_any_success():
    assert ending(reviewed("Fine."), Finished() | MaxTurns(2))[0] == "fuse"
    assert ending(reviewed("Fine."), Finished() & Spoke("legal"))[0] == "ended"
    assert [reason.code for reason in replay(reviewed("Fine."), Finished().watch()).watched] == ["finished"]
