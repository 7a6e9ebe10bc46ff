import os
import re
import subprocess
import sys

import pytest

from autogen_policies import Keyword, save_policy
from autogen_policies.cli import main
from autogen_policies.views import terminal
from tests.fleet.logs import cli_json, outcome, run_cli, write_log

LOUD = "[red]a[/x]:smile:\x1b[2J\x9b1m\r\n\u202e"
SHOWN = r"[red]a[/x]:smile:\x1b[2J\x9b1m\r\n\u202e"
TERMINAL = {"FORCE_COLOR": "1", "TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "400", "NO_COLOR": None}


def run_program(*arguments, **env):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env}, check=True)


@pytest.mark.parametrize("env", [{}, TERMINAL], ids=["pipe", "terminal"])
def test_tags_codes_and_names_stay_text(tmp_path, env):
    runs = [
        outcome(run_id="b", policy=Keyword(by=LOUD)),
        outcome(LOUD, tags={LOUD: LOUD}, run_id="a", policy=Keyword(by=LOUD)),
    ]
    log = write_log(tmp_path / "runs.jsonl", runs)
    save_policy(Keyword(by=LOUD), tmp_path / "policy.toml")
    for command in (
        ["report", log, "--by", LOUD],
        ["report", log, "--where", f"x={LOUD}"],
        ["report", log, "--where", LOUD],
        ["report", log, "--by", LOUD, "--every", "day", "--fail-on-regression"],
        ["runs", log],
        ["runs", log, "--reason", f"x{LOUD}"],
        ["show", "a", log],
        ["suggest", log],
        ["check", tmp_path / "policy.toml"],
        ["check", tmp_path / LOUD],
    ):
        output = re.sub(r"\x1b\[(0|1|33)m", "", run_cli(*command, env=env, color=True).output)
        assert SHOWN in output
        assert output.replace("\n", "").isprintable()


def test_json_is_inert_and_keeps_the_value(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", [outcome(tags={"a": LOUD})])
    assert run_cli("report", log, "--by", "a", "--json").stdout.replace("\n", "").isprintable()
    assert cli_json("report", log, "--by", "a")["comparison"]["baseline"] == LOUD


def test_other_scripts_are_left_alone():
    text = "می\u200cخواهم 新\u3000é"
    assert terminal.inert(text) == text


def test_text_that_the_terminal_cannot_encode_is_spelled_out(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", [outcome(tags={"a": "新\ud800"})])
    result = run_program("-m", "autogen_policies", "report", log, "--by", "a", PYTHONIOENCODING="cp1252")
    assert r"\u65b0\ud800" in result.stdout


@pytest.mark.parametrize(
    ("env", "quiet_seconds", "is_shown"), [(TERMINAL, 0, True), (TERMINAL, 60, False), ({}, 0, False)]
)
def test_a_bar_goes_to_a_terminals_stderr_once_the_work_is_long(monkeypatch, capsys, env, quiet_seconds, is_shown):
    for name, value in {"FORCE_COLOR": None, "TTY_COMPATIBLE": None, **env}.items():
        monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", quiet_seconds)
    with terminal.progress("Reading [runs]", 10) as advance:
        advance(5)
    out, errors = capsys.readouterr()
    assert (out, "Reading [runs]" in errors and "50%" in errors) == ("", is_shown)


@pytest.mark.parametrize("command", main.list_commands(None))
def test_every_command_has_json_and_an_example(command):
    text = run_cli(command, "--help").stdout
    assert "--json" in text
    assert f"autogen-policies {command}" in text


def test_help_does_not_import_autogen():
    result = run_program("-X", "importtime", "-m", "autogen_policies", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"autogen", "openai"}


def test_a_pipe_gets_whole_rows_though_colours_are_forced_on(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", [outcome(tags={"prompt": "version two"})])
    assert len(run_cli("runs", log, env={**TERMINAL, "COLUMNS": None}).stdout.splitlines()) == 2


@pytest.mark.parametrize("columns", [40, 85, 100])
def test_a_narrow_terminal_splits_no_id_or_figure(tmp_path, columns):
    tags = {"prompt": "v1", "team": "support", "beta": True}
    runs = [outcome("exception", status="error", details={"type": "KeyError"}, tags=tags, usd=0.0013)] * 8
    log = write_log(tmp_path / "runs.jsonl", runs)
    for command in (["runs", log], ["report", log, "--by", "prompt"]):
        shown = re.sub(r"\x1b\[\d+m", "", run_cli(*command, env={**TERMINAL, "COLUMNS": str(columns)}).output)
        assert sorted(shown.split()) == sorted(run_cli(*command).output.split())
        if command[0] == "runs" and columns >= 85:
            assert max(map(len, shown.splitlines())) <= columns
