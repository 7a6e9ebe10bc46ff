import json
import logging
import os
import subprocess
import sys
import threading
import warnings
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pytest
from freezegun import freeze_time

from autogen_policies import (
    DoneWhen,
    JsonDone,
    Keyword,
    Loop,
    MaxTurns,
    Policy,
    Reason,
    SharedBudget,
    Stall,
    ToolFailed,
    replay,
    textfile,
)
from autogen_policies.fleet import locks, run_log
from autogen_policies.fleet.log_reader import Selection
from autogen_policies.fleet.run_log import RunLog
from tests.fleet.logs import cli_json, lines_of, outcome, run_cli, write_log

SECRET = "hunter2"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


def test_a_line_holds_the_version_policy_tags_reason_usage_and_time(log):
    run = outcome("max_turns", turns=7, usd=0.25, tokens=900, tags={"prompt": "v2"})
    with freeze_time("2026-03-01 12:30:00"):
        [line] = lines_of(write_log(log, [run]))
    assert (line["format"], line["version"], line["time"]) == ("autogen_policies.run", 1, "2026-03-01T12:30:00.000Z")
    assert (line["run_id"], line["status"], line["tags"]) == (run.run_id, "fuse", {"prompt": "v2"})
    assert line["reason"] == {"code": "max_turns", "index": 7, "speaker": "writer", "details": {}}
    assert line["policy"] == {"any": [{"type": "Keyword", "words": ["TERMINATE"]}, {"type": "MaxTurns", "n": 100}]}
    assert (line["usage"]["usd"], line["usage"]["tokens"], line["turns"], line["message_count"]) == (0.25, 900, 7, 8)


def chat_that_says_the_secret():
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": f'{{"q": "{SECRET}"}}'}}
    lap = [{"name": "a", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": f"Error: {SECRET}"}]
    talk = [{"name": name, "content": f"Thanks, {SECRET}!"} for name in "ab" * 6]
    done = {"name": "a", "content": f'{{"status": "complete", "code": "{SECRET}"}}\n\nTERMINATE'}
    return [{"name": "user", "content": SECRET}, *lap * 8, *talk, done]


@pytest.mark.parametrize(
    "policy", [Loop(), Stall(), ToolFailed(), JsonDone(), Keyword(), Loop().nudge(), ToolFailed() & Stall()], ids=repr
)
@pytest.mark.parametrize("watched", [False, True])
def test_no_message_text_is_logged_unless_asked(log, policy, watched):
    run = replay(chat_that_says_the_secret(), policy.watch() if watched else policy)
    assert run.watched if watched else run.status != "ended"
    assert SECRET not in write_log(log, [run]).read_text()


def test_with_messages_the_transcript_sentence_and_charges_are_logged(log):
    run = replay(chat_that_says_the_secret(), ToolFailed())
    [line] = lines_of(write_log(log, [run], with_messages=True))
    assert line["messages"] == run.messages
    assert line["reason"] == run.reason.to_dict()
    assert sum(charge["prompt_tokens"] for charge in line["charges"]) == run.usage.prompt_tokens > 0


@pytest.mark.parametrize("with_messages", [False, True])
@pytest.mark.parametrize(
    "url",
    [
        f"redis://:{SECRET}@localhost:6379/0",
        f"rediss://ops:{SECRET}@localhost",
        f"redis://{SECRET}@localhost",
        f"redis://ops:x%40{SECRET}@localhost",
        f"redis://localhost/0?password={SECRET}",
    ],
)
def test_a_stores_password_is_never_logged(log, url, with_messages):
    reason = Reason("store_unavailable", 0, None, f"{url} is down", {"store": url})
    run = replace(outcome(policy=SharedBudget(url, usd=5).watch(), watched=(reason,)), reason=reason)
    text = write_log(log, [run], with_messages).read_text()
    assert SECRET not in text
    assert text.count("localhost") >= 3


def test_a_policy_made_of_code_is_logged_by_name_alone(log):
    @dataclass(frozen=True)
    class Moderated(Policy):
        api_key: str

        def start(self, run):
            return lambda message: None

    [line] = lines_of(write_log(log, [outcome(policy=DoneWhen(len) | Moderated(SECRET) | MaxTurns(3))]))
    assert line["policy"]["any"] == [
        {"type": "DoneWhen", "unsaved": True, "success": True},
        {"type": "Moderated", "unsaved": True, "success": False},
        {"type": "MaxTurns", "n": 3},
    ]


def test_tags_may_hold_anything(log):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    cycle, deep = [], []
    cycle += [cycle, cycle]
    for _ in range(5000):
        deep = [deep]
    tags = {"day": date(2026, 1, 2), "nan": float("nan"), (1, 2): {"b", "a"}, "text": "a\nb\u2028\ud800é"}
    write_log(log, [outcome(tags={**tags, "odd": Unprintable(), "cycle": cycle, "deep": deep, "huge": 10**5000})])
    [run] = Selection([log])
    assert lines_of(log) == [run.record]
    expected = {"day": "2026-01-02", "nan": "nan", "(1, 2)": ["a", "b"], "text": tags["text"], "cycle": ["...", "..."]}
    assert run.record["tags"].items() >= {**expected, "odd": "<Unprintable>"}.items()


def test_a_job_id_is_logged_only_inside_a_job(log):
    assert [line.get("job_id") for line in lines_of(write_log(log, [outcome(job_id="a"), outcome()]))] == ["a", None]


def test_a_message_too_long_for_a_line_loses_its_middle_and_the_run_is_still_read(log):
    messages = [{"content": "Task."}, {"content": "Start " + "漢" * 12_000_000 + " TERMINATE"}]
    write_log(log, [replace(outcome(run_id="long"), messages=messages), outcome()], with_messages=True)
    long, usual = (run.record for run in Selection([log]))
    task, reply = (message["content"] for message in long["messages"])
    assert (task, reply[:7], reply[-11:]) == ("Task.", "Start 漢", "漢 TERMINATE")
    assert "characters cut]" in reply
    assert (long["truncated"], "truncated" in usual) == (True, False)
    assert "its longest texts and lists are cut" in run_cli("show", "long", log).stdout


@pytest.fixture
def short_lines(monkeypatch):
    for module in (run_log, textfile):
        monkeypatch.setattr(module, "MAX_LINE_BYTES", 2**19)


@pytest.mark.usefixtures("short_lines")
@pytest.mark.parametrize(
    "large",
    [
        {"messages": [{"content": "Text."}] * 30_000},
        {"messages": [{"content": "漢" * 3000}] * 100},
        {"tags": {"document": b"x" * 2**20}},
        {"tags": {"x" * 2**20: 1}},
        {"tags": dict.fromkeys(range(100_000))},
        {"reason": Reason("exception", 1, None, "x" * 2**20, {"error": "x" * 2**20})},
    ],
    ids=["many messages", "long messages", "a tag", "a tag's name", "many tags", "a reason"],
)
def test_whatever_makes_a_run_too_large_its_money_is_still_counted(log, large):
    report = cli_json("report", write_log(log, [replace(outcome(usd=0.25), **large)], with_messages=True))
    assert (report["measures"]["usd"]["total"], report["warnings"]) == (0.25, [])


@pytest.mark.usefixtures("short_lines")
@pytest.mark.parametrize("command", [["report"], ["runs"], ["show", "a"], ["suggest"], ["replay"]], ids=str)
def test_an_oversized_line_from_an_earlier_release_is_named_and_skipped(log, command):
    [record] = lines_of(write_log(log, [outcome(run_id="a")], with_messages=True))
    record["messages"] = [{"role": "user", "content": "Text."}]
    log.write_text(f"{json.dumps({**record, 'tags': {'a': 'x' * 2**20}})}\n{json.dumps(record)}\n")
    result = run_cli(*command, log)
    assert (result.exit_code, "skipped line 1: longer than the limit" in result.output) == (0, True)


WRITER = """
import sys, threading
from tests.fleet.logs import outcome, write_log
def write(thread):
    runs = (outcome(tags={"id": f"{sys.argv[2]}.{thread}.{n}", "pad": "x" * 70_000}) for n in range(10))
    write_log(sys.argv[1], runs)
for thread in range(4):
    threading.Thread(target=write, args=(thread,)).start()
"""


def test_long_lines_from_many_processes_and_threads_stay_whole_after_a_torn_one(log):
    log.write_text('{"format":"autogen_policies.run","vers')
    root = Path(__file__).parents[2]
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, log, str(n)], cwd=root) for n in range(3)]
    assert [writer.wait(60) for writer in writers] == [0, 0, 0]
    reader = Selection([log])
    assert len({run.record["tags"]["id"] for run in reader}) == 120
    assert log.read_text().count("\n") == 121
    assert reader.problems() == [f"{log}: skipped line 1: torn, as when a writer dies in the middle of a line"]


def test_lines_stay_whole_when_the_system_takes_a_few_bytes_at_a_time(log, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda file, data: write(file, data[:50]))
    threads = [threading.Thread(target=write_log, args=(log, [outcome()] * 10)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(lines_of(log)) == 40


def test_a_frozen_holder_of_the_lock_does_not_hang_the_run(log, monkeypatch):
    fcntl = pytest.importorskip("fcntl", reason="locks the file as POSIX does")
    monkeypatch.setattr(locks, "_PATIENCE_SECONDS", 0.05)
    with log.open("w") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        assert len(lines_of(write_log(log, [outcome()]))) == 1


def test_a_log_survives_rotation_and_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = RunLog("runs.jsonl", with_messages=False)
    log.write(outcome())
    os.rename("runs.jsonl", "old.jsonl")
    monkeypatch.chdir(tmp_path.parent)
    log.write(outcome())
    assert [len(lines_of(tmp_path / name)) for name in ("old.jsonl", "runs.jsonl")] == [1, 1]


@pytest.mark.parametrize("name", ["missing/runs.jsonl", "."])
def test_a_log_that_cannot_be_written_warns(tmp_path, name):
    with pytest.warns(RuntimeWarning, match="could not be written to the log"):
        write_log(tmp_path / name, [outcome()])


def test_that_warning_does_not_raise_when_warnings_are_errors(tmp_path, caplog):
    with warnings.catch_warnings(), caplog.at_level(logging.WARNING):
        warnings.simplefilter("error")
        write_log(tmp_path, [outcome()])
    assert "could not be written" in caplog.text


@pytest.mark.parametrize("path", [True, 3, "", sys.stdout], ids=["flag", "descriptor", "empty", "stream"])
def test_a_log_that_is_not_a_path_is_refused_at_once(path):
    with pytest.raises(TypeError, match="pass the path of a file"):
        RunLog(path, with_messages=False)
