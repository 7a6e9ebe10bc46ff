"""What `runs`, `show` and `report` say of runs that are in progress, or were killed."""

import shutil

import pytest

from autogen_policies import Guard, MaxTurns
from autogen_policies.fleet import live, log_reader
from tests.fleet.logs import cli_json, lines_of, outcome, run_cli, write_log
from tests.fleet.test_frozen_formats import FROZEN

KILLED = "82c66b7ed26944a48f8805be99e1a73c"


def leave_a_killed_run(log):
    folder = log.with_name(f".{log.name}.live")
    folder.mkdir()
    return shutil.copy(FROZEN / "live-v1.json", folder / f"owner.{KILLED}.json")


def test_a_run_in_progress_is_listed_as_live_and_not_counted_yet(either, log):
    seen = {}

    def look(request):
        [run] = seen["json"] = cli_json("runs", log, "--live")["runs"]
        commands = {"live": ["runs", "--live"], "other": ["runs", "--live", "--where", "team=b"], "runs": ["runs"]}
        commands |= {"report": ["report"], "show": ["show", run["run_id"][:6]]}
        seen.update({name: run_cli(*command, log).output for name, command in commands.items()})
        return "Next."

    guard = Guard(MaxTurns(3), log=log, tags={"team": "a"})
    either.chat(*either.pair(guard, look))

    [run], row = seen["json"], seen["live"].splitlines()[1].split()
    assert (run["run_id"], run["status"], run["usage"]["calls"]) == (guard.outcome.run_id, "running", 1)
    assert (row[0], row[3], row[5], row[7]) == (guard.outcome.run_id[:12], "user", "2", "team=a")
    assert seen["other"] == "No run with team=b is in progress.\n"
    for name in ("runs", "report"):
        assert "no run has ended yet; `runs --live` lists 1 run in progress" in seen[name]
    assert "is still in progress" in seen["show"]
    assert (cli_json("runs", log, "--live")["runs"], cli_json("report", log)["runs"]) == ([], 1)


@pytest.mark.parametrize(("options", "cause"), [([], "No such file"), (["--status", "fuse"], "use --where")])
def test_a_mistake_does_not_pass_for_a_quiet_fleet(log, options, cause):
    result = run_cli("runs", log, "--live", *options)
    assert (bool(result.exit_code), cause in result.output) == (True, True)


@pytest.mark.parametrize("content", [None, "", '{"format":"autogen_pol'], ids=["no log", "empty", "torn"])
def test_a_killed_run_is_counted_though_it_was_the_logs_first(log, content):
    leave_a_killed_run(log)
    if content is not None:
        log.write_text(content)
    report = cli_json("report", log)
    assert [(reason["status"], reason["code"], reason["runs"]) for reason in report["reasons"]] == [
        ("error", "killed", 1)
    ]
    assert report["measures"]["tokens"]["total"] == 51
    assert "killed ~$0.000142" in " ".join(run_cli("runs", log, "--reason", "killed").stdout.split())
    assert "its process died before the run ended" in run_cli("show", KILLED[:4], log).stdout
    assert cli_json("runs", log, "--live")["runs"] == []


def test_a_killed_run_counts_once_though_it_is_beside_two_logs_and_is_logged_during_the_reading(log, monkeypatch):
    other = write_log(log.with_name("other.jsonl"), [outcome()])
    for path in (log, other):
        leave_a_killed_run(path)
    assert cli_json("report", log, other)["runs"] == 2

    def then_log_them(path):
        records = live.records_beside(path)
        live.log_killed_runs(str(log))
        return records

    monkeypatch.setattr(log_reader, "records_beside", then_log_them)
    assert cli_json("report", log)["runs"] == len(lines_of(log)) == 1
    assert cli_json("report", other, log)["runs"] == 2


def test_a_damaged_record_is_named_and_the_log_is_read(log):
    record = leave_a_killed_run(write_log(log, [outcome()]))
    record.write_text(record.read_text().replace('"calls":2', '"calls":-1'))
    report = cli_json("report", log)
    assert report["runs"] == 1
    assert "skipped the record of a run whose calls" in report["warnings"][0]["sentence"]
