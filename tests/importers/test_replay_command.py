import contextlib
import json
import os
import sqlite3
import subprocess
import sys

import pytest

from autogen_policies import Budget, Guard, MaxMessages, Settled, Timeout, replay
from autogen_policies.fleet.run_log import RunLog
from autogen_policies.policies.policy_file import save_policy
from autogen_policies.records.importers import read_chats
from autogen_policies.textfile import MAX_FILE_BYTES
from tests.importers import scenes
from tests.importers.helpers import (
    FIXTURES,
    SAMPLES,
    WAYS_OF_SAVING,
    fixture_text,
    needs_samples,
    report,
    run,
    saved,
    transcript,
    unpacked,
)

POLITE = transcript(("user", "bot", "Task"), ("bot", "user", "Done. TERMINATE"), ("user", "bot", "Thanks. TERMINATE"))


def policy_file(folder, policy):
    save_policy(policy, folder / "policy.toml")
    return folder / "policy.toml"


def own_log(folder, with_messages=True):
    usage = {"usage": {"prompt_tokens": 1000, "completion_tokens": 100}, "model": "gpt-4o"}
    replies = [{"role": "user", "name": "bot", "content": text, **usage} for text in ("144 TERMINATE", "Bye", "Bye")]
    for _ in range(2):
        outcome = replay([{"role": "user", "name": "user", "content": "Task"}, *replies], MaxMessages(4))
        RunLog(folder / "runs.jsonl", with_messages).write(outcome)
    return folder / "runs.jsonl"


def text_of_format(name, folder):
    return own_log(folder).read_text() if name == "own log" else fixture_text(name)


def test_it_says_where_and_why_and_what_that_saves(tmp_path):
    result = run(own_log(tmp_path))

    assert result.exit_code == 0
    assert result.stdout.splitlines()[2:6] == [
        f"{tmp_path / 'runs.jsonl'}: run log, 2 chats",
        'Chat 1: "Task"',
        "  success: keyword at message 1 (bot): bot said TERMINATE",
        "  saves 2 of 4 messages, 2 of 3 calls, 2,200 of 3,300 tokens, $0.007 of $0.0105",
    ]


def test_it_points_out_the_chats_that_settled_would_end(tmp_path):
    thanks = ["It is 144.", "That is correct.", "Thank you!", "Great work!", "Goodbye!", "Take care!"]
    messages = [{"name": "ab"[n % 2], "role": "user", "content": text} for n, text in enumerate(["12 * 12?", *thanks])]
    path = saved(tmp_path, messages)

    printed = run(path, path).stdout
    assert printed.count("  Settled() would end it as a success at message 4 (a), which saves 2 of 7 messages") == 2
    assert "  Settled() would end 2 chats, which saves 4 of 14 messages" in printed
    assert "would end" not in run(path, "--policy", policy_file(tmp_path, Settled())).stdout


def test_a_stop_with_no_answer_is_shown_with_what_it_saves(tmp_path):
    texts = ["Task", "TERMINATE", "Hello?"]
    path = saved(tmp_path, [{"name": "ab"[n % 2], "role": "user", "content": text} for n, text in enumerate(texts)])

    printed = run(path, path).stdout
    assert "  ended: no_answer at message 1 (b): b said TERMINATE, but nobody had given an answer" in printed
    assert "  saves 1 of 3 messages" in printed
    assert "0 success, 0 fuse, 0 not stopped, 2 with no answer" in printed


def test_the_saving_is_what_the_provider_bills_less_when_the_chat_stops_there(tmp_path, monkeypatch):
    def stopped_after_five(model):
        admin, _, manager = scenes.planning_team(model, max_round=5)
        admin.initiate_chat(manager, message="Plan the release.")
        return []

    monkeypatch.chdir(tmp_path)
    *_, whole, log = scenes.record([scenes.group], "sqlite")
    (chat,) = report(log)["files"][0]["chats"]
    *_, shorter, _ = scenes.record([stopped_after_five], "sqlite")

    assert (chat["reason"]["code"], chat["reason"]["index"]) == ("json_done", 4)
    assert (chat["saved"]["calls"], chat["saved"]["tokens"]) == (
        whole.calls - shorter.calls,
        whole.tokens - shorter.tokens,
    )
    assert chat["saved"]["usd"] == pytest.approx(whole.usd() - shorter.usd())
    assert not chat["saved"]["estimated"]


def test_a_guards_own_log_replays_like_autogens_log_of_the_same_run(tmp_path, monkeypatch):
    def guarded(model):
        admin, _, manager = scenes.planning_team(model)
        Guard(MaxMessages(50), log="runs.jsonl", log_messages=True).attach(manager)
        admin.initiate_chat(manager, message="Plan the release.")
        return []

    monkeypatch.chdir(tmp_path)
    *_, log = scenes.record([guarded], "sqlite")
    ours, autogens = report("runs.jsonl", log)["files"]

    assert ours["chats"] == autogens["chats"]
    assert ours["chats"][0]["saved"]["calls"] == 4


def test_the_total_counts_nested_chats_once(tmp_path):
    bill = json.loads(fixture_text("0.2.35/truth.json"))["bill"]
    total = report(unpacked("0.2.35/logs.sql.gz", tmp_path))["total"]

    assert (total["recorded"]["calls"], total["recorded"]["prompt_tokens"]) == (bill["calls"], bill["prompt_tokens"])


def test_a_policy_file_replaces_the_default(tmp_path):
    (chat,) = report(own_log(tmp_path), "--policy", policy_file(tmp_path, MaxMessages(3)))["files"][0]["chats"][:1]

    assert (chat["status"], chat["reason"]["code"], chat["saved"]["messages"]) == ("fuse", "max_messages", 1)


def test_a_limit_in_usd_asks_for_a_model_where_none_is_recorded(tmp_path):
    arguments = saved(tmp_path, POLITE), "--policy", policy_file(tmp_path, Budget(usd=0.00001))

    assert "pass --model" in report(*arguments)["files"][0]["chats"][0]["error"]
    assert report(*arguments, "--model", "gpt-4o")["files"][0]["chats"][0]["reason"]["code"] == "budget"
    assert "no known price" in run(*arguments, "--model", "nonesuch").stderr


def test_a_timeout_is_said_not_to_be_replayed(tmp_path):
    assert (
        "Timeout is not replayed" in run(saved(tmp_path, POLITE), "--policy", policy_file(tmp_path, Timeout(9))).stdout
    )


def test_a_log_without_messages_names_the_cure(tmp_path):
    result = run(own_log(tmp_path, with_messages=False))

    assert result.exit_code == 0
    assert "log_messages=True" in result.stdout


@pytest.mark.parametrize(
    "name",
    [
        "0.2.35/console.txt",
        "0.2.35/runtime.log.gz",
        "0.2.35/truth.json",
        "agentchat/model_dump_default_str.json",
        "own log",
    ],
)
def test_a_file_saved_in_any_way_gives_the_same_output(name, tmp_path):
    text = text_of_format(name, tmp_path)
    clean = report(saved(tmp_path, text))

    assert clean["total"]["chats"] > 0
    assert [way for way, save in WAYS_OF_SAVING.items() if report(saved(tmp_path, save(text))) != clean] == []


@pytest.mark.parametrize("name", ["0.2.35/runtime.log.gz", "agentchat/messages.jsonl", "own log"])
def test_a_torn_last_line_is_reported_and_the_rest_is_read(name, tmp_path):
    text = text_of_format(name, tmp_path)
    clean = report(saved(tmp_path, text))["files"][0]
    torn = report(saved(tmp_path, text + text.splitlines()[-1][:60]))["files"][0]

    assert torn["chats"] == clean["chats"]
    assert ["torn" in problem for problem in torn["problems"]] == [True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("Dear diary,\n", "no chat was found"),
        ('{"a": [1]}', "no list of chat messages"),
        ('[{"role": "user" "content": "a missing comma"}]', "line 1 column 18"),
        ("[" * 100_000, "more than 100 levels"),
        ("[{'a': " + "[" * 100_000, "not valid printed Python"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "not a text file"),
        (b"SQLite format 3\0" + b"x" * 500, "database cannot be read"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_that_is_not_understood_gets_one_line(content, cause, tmp_path):
    result = run(saved(tmp_path, content))

    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"Error: {tmp_path / 'chat'}: ")
    assert cause in line


def test_other_files_are_read_past_those_that_cannot_be(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE pets (name)")
    with open(tmp_path / "huge", "w") as huge:
        huge.write("a line\n" * 100_000)
        huge.truncate(MAX_FILE_BYTES + 1)
    result = run(
        tmp_path / "gone", tmp_path, tmp_path / "other.db", tmp_path / "huge", saved(tmp_path, POLITE), "--json"
    )

    assert result.exit_code == 1
    assert json.loads(result.stdout)["total"]["saved"]["messages"] == 1
    causes = ["no such file", "a folder", "no chat_completions table", "limit of 256 MB"]
    assert all(cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True))


def test_a_database_is_left_as_it_was_whatever_its_name(tmp_path):
    path = unpacked("0.2.27/logs.sql.gz", tmp_path).rename(tmp_path / "my logs #1 100%.db")
    before = path.read_bytes()

    assert len(read_chats(path).chats) == 16
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_names_and_text_stay_text_in_a_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    hostile = "[bold]x[/] :smile: \x1b[2J\x9b\x07\u202e\r\ud800"
    messages = [{"role": "user", "content": hostile}, {"role": "user", "name": hostile, "content": "144 TERMINATE"}]
    path = saved(tmp_path, messages).rename(tmp_path / "[red]a")

    printed = run(path).stdout
    assert printed.count("[bold]x[/] :smile:") == 3
    assert "[red]a" in printed
    assert not any(code in printed for code in ("\x1b[2J", "\x9b", "\x07", "\u202e", "\r"))
    assert run(path, "--json").stdout.replace("\n", "").isprintable()


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="there is no /dev/stdin")
def test_a_pipe_is_read_and_autogen_is_not_imported():
    program = "import sys; sys.modules['autogen'] = None; from autogen_policies.cli import main; main()"
    command = [sys.executable, "-c", program, "replay", "/dev/stdin", FIXTURES / "agentchat/str.txt", "--json"]
    done = subprocess.run(command, input=POLITE, capture_output=True, text=True, check=True)

    assert json.loads(done.stdout)["total"]["chats"] == 2


def test_help_has_an_example():
    assert "autogen-policies replay chat.txt" in run("--help").stdout


@needs_samples
@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("console_groupchat.txt", [7]),
        ("console_groupchat_empty_replies.txt", [12]),
        ("console_groupchat_tools.txt", [5]),
        ("messages_to_string.json", [4]),
        ("runtime_file.log", [10, 10]),
        ("runtime_file_with_failures.log", [1]),
    ],
)
def test_published_samples_are_read(name, lengths):
    (file,) = report(SAMPLES / name)["files"]

    assert [chat["recorded"]["messages"] for chat in file["chats"]] == lengths
    assert file["problems"] == []


@needs_samples
def test_a_published_log_costs_what_autogen_recorded():
    lines = (SAMPLES / "runtime_file.log").read_text().splitlines()
    cost = sum(json.loads(line).get("cost", 0) for line in lines if line.startswith("{"))

    assert report(SAMPLES / "runtime_file.log")["total"]["recorded"]["usd"] == pytest.approx(cost)
