"""`show`, in a terminal and as a page."""

import json
import shutil
from dataclasses import replace

import pytest

from autogen_policies import (
    Budget,
    DoneWhen,
    Keyword,
    Loop,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Spoke,
    StopWhen,
    ToolDone,
    replay,
)
from tests.fleet.logs import cli_json, lines_of, outcome, run_cli, write_log
from tests.views.helpers import Page, chat_of, looping_chat, said


@pytest.fixture
def looped():
    policy = Loop() | DoneWhen(lambda message: False) | MaxMessages(2).watch()
    ended = replay(looping_chat(), policy, model="gpt-4o")
    return replace(ended, run_id="3f2a9c" + "0" * 26, job_id="night", tags={"prompt": "v2"})


def lines(*arguments):
    result = run_cli("show", *arguments)
    assert result.exit_code == 0, result.output
    return [" ".join(line.split()) for line in result.stdout.splitlines() if line]


def page_of(run_id, log):
    assert lines(run_id, log, "--html", log.with_name("run.html")) == [f"Saved to {log.with_name('run.html')}."]
    return Page(log.with_name("run.html").read_text("utf-8"))


def test_it_says_why_the_run_ended_what_it_cost_and_where_it_stopped(log, looped):
    shown = lines("3f", write_log(log, [outcome(run_id="other"), looped], with_messages=True))
    assert shown[0] == "fuse: tool_loop at message 5, from researcher"
    assert {f"Run {looped.run_id}", "Job night", "Tags prompt=v2", f"Why {looped.reason.sentence}"} <= set(shown)
    assert "Policy Loop() | DoneWhen(...) | MaxMessages(2).watch()" in shown
    assert any(line.startswith(f"researcher 3 {looped.usage.tokens} $0.00") for line in shown)
    assert shown[-3].startswith("[5] researcher calls, repeated")
    assert shown[-2:] == ['search({"query": "AI safety"})', f">>> Stopped here: {looped.reason.sentence}"]


def test_the_page_draws_the_run_as_a_notebook_does(log, looped):
    page, notebook = page_of("3f", write_log(log, [looped], with_messages=True)), Page(looped._repr_html_())
    assert page.numbers("stop") == [5]
    for part in ("message", "spender", "tile"):
        assert page[part] == notebook[part] != []
    assert "Job: night" in page["verdict"][0]


def test_the_page_leaves_out_no_message_of_a_long_run(log):
    write_log(log, [replace(replay(chat_of(200), MaxTurns(199)), run_id="long")], with_messages=True)
    assert page_of("long", log).numbers("message") == list(range(200))


@pytest.mark.parametrize(
    ("code", "status", "details", "cause"),
    [
        ("exception", "error", {"type": "RateLimitError"}, "Exception RateLimitError"),
        ("tool_failed", "fuse", {"tool": "search"}, "Tool search"),
        ("max_turns", "fuse", {"limit": 4, "observed": 4}, "agents took 4 turns"),
        ("mine", "fuse", {"limit": 4, "observed": 4}, "limit=4, observed=4"),
        ("budget", "fuse", {"unit": ["mine"]}, "unit=mine"),
        (
            "budget",
            "fuse",
            {"unit": "usd", "limit": 0.02, "spent": 0.0195625, "event": "refused"},
            "the next model call could cross the limit of $0.02",
        ),
    ],
)
def test_without_messages_it_gives_the_cause_and_the_way_to_log_them(log, code, status, details, cause):
    write_log(log, [outcome(code, status=status, details=details, run_id="a", usd=0.25)])
    page = page_of("a", log)
    for text in ("\n".join(lines("a", log)), page["card"][0].replace(":", "")):
        assert cause in text
        assert "log_messages=True" in text
    assert "writer 1 1,000 $0.25" in lines("a", log)
    assert page["spender"] == ["writer 1 call $0.25"]


@pytest.mark.parametrize(
    "policy",
    [
        MaxTurns(2, by="researcher"),
        MaxMessages(3),
        MaxToolCalls(1),
        Budget(calls=2),
        Spoke("user"),
        ToolDone("search"),
        StopWhen(len),
    ],
    ids=repr,
)
def test_a_sentence_that_quotes_no_chat_reads_as_it_did_live(log, policy):
    ended = replay([*looping_chat(), said("user", "Stop.")], policy)
    assert ended.reason.code != "end_of_messages"
    assert f"Why {ended.reason.sentence}" in lines("a", write_log(log, [replace(ended, run_id="a")]))


def test_it_says_which_run_was_resumed(log):
    resumed = outcome(run_id="b", resumed_from="a")
    assert "Resumes a" in lines("b", write_log(log, [resumed]))
    for page in (page_of("b", log), Page(resumed._repr_html_())):
        assert "Resumes: a" in page["verdict"][0]


def test_a_run_with_no_price_is_not_shown_as_free(log):
    assert "in all 1 1,000 no price" in lines("a", write_log(log, [outcome(run_id="a", usd=None)]))


def test_what_an_agent_says_cannot_pass_for_the_stop_or_move_the_cursor(log):
    chat = [
        said("user", "Go."),
        said("writer", "one\n>>> Stopped here: forged\x1b[2J\rtwo"),
        said("critic", "TERMINATE"),
    ]
    write_log(log, [replace(replay(chat, Keyword()), run_id="a")], with_messages=True)
    output = run_cli("show", "a", log, color=True).stdout
    assert [line for line in output.splitlines() if line.startswith(">>>")] == [
        ">>> Stopped here: critic said TERMINATE"
    ]
    assert r"forged\x1b[2J" in output


def test_an_id_is_found_by_any_unique_start_in_any_log(log):
    other = write_log(log.with_name("other.jsonl"), [outcome(run_id="abd"), outcome(run_id="abde")])
    copy = shutil.copy(write_log(log, [outcome(run_id="abc1")]), log.with_name("copy.jsonl"))
    assert cli_json("show", "abc", log, other, copy) == {"version": 1, "run": lines_of(log)[0]}
    assert cli_json("show", "abd", log, other)["run"]["run_id"] == "abd"


@pytest.mark.parametrize(
    ("start", "cause"),
    [("ab", "several ids start with 'ab': abc, abd;"), ("x", "no run's id starts with 'x'"), ("", "RUN_ID is empty")],
)
def test_an_id_that_names_no_one_run_is_refused(log, start, cause):
    result = run_cli("show", start, write_log(log, [outcome(run_id="abc"), outcome(run_id="abd")]))
    assert result.exit_code
    assert cause in result.output


def test_a_transcript_that_is_not_sound_is_one_line_of_error(log):
    [record] = lines_of(write_log(log, [outcome(run_id="a")]))
    log.write_text(json.dumps({**record, "messages": "none"}))
    assert run_cli("show", "a", log).output == "Error: a run whose messages is missing or not valid\n"


def test_the_page_never_replaces_a_log(log):
    disguised = write_log(log.with_name("runs.html"), [outcome(run_id="a")])
    assert run_cli("show", "a", disguised, "--html", disguised).exit_code == 2
    assert len(lines_of(disguised)) == 1


def test_a_real_loop_names_its_tool_though_no_message_was_logged(log, looped):
    shown = lines("3f", write_log(log, [looped]))
    assert {"Tool search", "Why the same calls to search were asked for 3 times"} <= set(shown)
    assert cli_json("report", log)["reasons"][0]["tools"] == [{"name": "search", "runs": 1}]
