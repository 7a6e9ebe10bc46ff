"""`runs`, and the time window that it shares with `report`."""

import pytest
from freezegun import freeze_time

from tests.fleet.logs import cli_json, lines_of, outcome, run_cli, write_log, write_log_at


@pytest.fixture
def log(log):
    """Written out of order, as several hosts' logs are when joined."""
    looped = outcome("tool_loop", run_id="loop", usd=0.3, turns=2, details={"tools": ["search"]}, tags={"prompt": "v2"})
    failed = outcome("exception", status="error", run_id="fail", usd=0.2, seconds=90, details={"type": "KeyError"})
    return write_log_at(
        log,
        {
            "2026-03-02 00:00": [looped],
            "2026-03-03 12:00": [failed],
            "2026-03-01 09:00": [outcome(run_id="done", usd=0.1, turns=9, job_id="night", tags={"prompt": "v1"})],
        },
    )


def listed(*arguments):
    return [run["run_id"] for run in cli_json("runs", *arguments)["runs"]]


def test_a_row_gives_the_ending_its_cause_and_its_cost_newest_first(log):
    assert [" ".join(row.split()) for row in run_cli("runs", log).stdout.splitlines()[1:]] == [
        "fail 2026-03-03 12:00 error exception (KeyError) $0.20 4 90.0",
        "loop 2026-03-02 00:00 fuse tool_loop (search) $0.30 2 2.0 prompt=v2",
        "done 2026-03-01 09:00 success keyword $0.10 9 2.0 prompt=v1",
    ]


def test_json_holds_each_runs_line(log):
    looped, failed, done = lines_of(log)
    assert cli_json("runs", log) == {"version": 1, "runs": [failed, looped, done]}


@pytest.mark.parametrize(
    ("options", "run_ids"),
    [
        ("--sort cost", "loop fail done"),
        ("--sort turns", "done fail loop"),
        ("--sort seconds", "fail loop done"),
        ("--sort cost --limit 1", "loop"),
        ("--status fuse --status error", "fail loop"),
        ("--reason tool_loop", "loop"),
        ("--where prompt=v1", "done"),
        ("--where job_id=night", "done"),
        ("--status fuse --where prompt=v1", ""),
    ],
)
def test_runs_are_chosen_and_ordered(log, options, run_ids):
    assert listed(log, *options.split()) == run_ids.split()


@pytest.mark.parametrize(
    ("window", "run_ids"),
    [
        (["--since", "2026-03-02"], "fail loop"),
        (["--until", "2026-03-02"], "done"),
        (["--since", "2026-03-02", "--until", "2026-03-03"], "loop"),
        (["--since", "2026-03-02 00:01"], "fail"),
        (["--since", "2026-03-02T00:00:00.000Z"], "fail loop"),
        (["--since", "2026-03-02T05:00+05:30"], "fail loop"),
        (["--until", "11:30"], "loop done"),
        (["--since", "24h"], "fail"),
        (["--since", "2d", "--until", "90m"], "fail loop"),
        (["--since", "99999w"], "fail loop done"),
    ],
)
def test_a_window_holds_its_start_and_not_its_end(log, window, run_ids):
    with freeze_time("2026-03-03 18:00"):
        assert listed(log, *window) == run_ids.split()
        assert cli_json("report", log, *window)["runs"] == len(run_ids.split())


@pytest.mark.parametrize("command", ["runs", "report"])
@pytest.mark.parametrize(
    ("window", "cure"),
    [
        (["--since", "01/02/2026"], "write a date (2026-03-01)"),
        (["--until", "24"], "an age (30m, 24h"),
        (["--since", "2026-03-02", "--until", "2026-03-02"], "give the next as --until"),
    ],
)
def test_a_window_that_makes_no_sense_names_the_cure(log, command, window, cure):
    result = run_cli(command, log, *window)
    assert (result.exit_code, cure in result.output) == (2, True)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--reason", "loop"], "the reasons in the log are exception, keyword, tool_loop"),
        (["--where", "promt=v1"], "the tags in the log are prompt"),
        (["--since", "2027-01-01"], "the latest run ended at 2026-03-03T12:00"),
    ],
)
def test_when_nothing_matches_it_says_what_the_log_holds(log, options, hint):
    result = run_cli("runs", log, *options)
    assert (result.exit_code, hint in result.output) == (0, True)


def test_twenty_are_listed_and_the_rest_are_counted(log):
    write_log(log, [outcome(run_id=str(number)) for number in range(30)])
    assert len(listed(log)) == 20
    assert "20 of 33 runs" in run_cli("runs", log).stdout


def test_a_run_with_no_price_shows_its_tokens_and_an_estimate_is_marked(tmp_path):
    log = write_log(tmp_path / "other.jsonl", [outcome(usd=None, tokens=1500, estimated=True)])
    assert "~1,500 tokens" in run_cli("runs", log).stdout


def test_a_damaged_line_is_named_apart_from_the_json(log):
    log.write_text(log.read_text() + "junk\n")
    assert len(listed(log)) == 3
    assert "skipped line 4: not JSON" in run_cli("runs", log, "--json").stderr


def test_a_value_that_no_run_has_is_answered_with_those_that_they_have(log):
    write_log(log, [outcome(tags={"beta": True}), outcome(tags={"beta": False}), outcome()])
    assert "runs have beta=true, beta=false" in run_cli("runs", log, "--where", "beta=True").output
