"""`report --every`, `--min-success` and `--fail-on-regression`."""

import json

import pytest

from tests.fleet.logs import cli_json, group, outcome, run_cli, write_log, write_log_at

REGRESSION = "--by", "prompt", "--fail-on-regression"


@pytest.mark.parametrize(
    ("every", "periods"),
    [
        ("hour", {"2026-03-01T22": 1, "2026-03-01T23": 2, "2026-03-02T00": 3, "2026-03-05T08": 4}),
        ("day", {"2026-03-01T00": 3, "2026-03-02T00": 3, "2026-03-05T00": 4}),
        ("week", {"2026-02-23T00": 3, "2026-03-02T00": 7}),
    ],
)
def test_a_trend_counts_each_run_in_the_period_in_which_it_ended(log, every, periods):
    runs = {"2026-03-05 08:30": 4, "2026-03-01 22:00": 1, "2026-03-01 23:59:59.999": 2, "2026-03-02 00:00": 3}
    write_log_at(log, {time: [outcome(usd=0.5)] * count for time, count in runs.items()})
    found = cli_json("report", log, "--every", every)["trend"]["periods"]
    assert [(period["start"][:13], period["runs"]) for period in found] == list(periods.items())
    assert [period["measures"]["usd"]["total"] for period in found] == [count / 2 for count in periods.values()]


@pytest.mark.parametrize(
    ("successes", "exit_code"),
    [([38, 38, 10], 3), ([38, 38, 10, 10], 3), ([38, 10, 38], 0), ([38, 37, 36], 0), ([10, 10, 38], 0)],
    ids=["fell", "fell the day before", "mended", "steady", "rose"],
)
def test_the_latest_period_is_held_against_all_the_earlier_ones(log, successes, exit_code):
    write_log_at(log, {f"2026-03-0{day}": group("a", count, 40 - count) for day, count in enumerate(successes, 1)})
    result = run_cli("report", log, "--every", "day", "--fail-on-regression")
    assert result.exit_code == exit_code
    assert ("Gate FAILED: a shift for the worse in the latest day: success" in result.stderr) == bool(exit_code)
    assert "2026-03-01    40" in result.stdout


@pytest.mark.parametrize(
    ("new", "directions"),
    [
        (group("new", 5, 35), {"success": "worse", "max_turns": "worse"}),
        (group("new", 39, 1), {"success": "better", "max_turns": "better"}),
        (group("new", 20, 20, usd=0.02), {"usd": "worse"}),
        (group("new", 20, 20, turns=2), {"turns": "better"}),
        (group("new", 20, 20, "tool_loop"), {"max_turns": None, "tool_loop": None}),
        (
            group("new", 20) + [outcome("exception", status="error", tags={"prompt": "new"})] * 20,
            {"max_turns": "better", "exception": "worse"},
        ),
        (group("new", 17, 23), {}),
    ],
    ids=["fewer succeed", "more succeed", "dearer", "shorter", "another fuse", "errors for fuses", "chance"],
)
def test_only_a_shift_for_the_worse_is_a_regression(log, new, directions):
    result = run_cli("report", write_log(log, group("old", 20, 20) + new), *REGRESSION, "--json")
    report = json.loads(result.stdout)
    shifts = [test for test in report["comparison"]["groups"][1]["tests"] if test["shift"]]
    assert {test.get("code") or test.get("measure", "success"): test["direction"] for test in shifts} == directions
    is_worse = "worse" in directions.values()
    assert (result.exit_code, report["gates"][0]["passed"]) == (3 * is_worse, not is_worse)


def test_runs_from_before_the_tag_are_no_regression_and_the_gate_says_that_it_compared_nothing(log):
    result = run_cli("report", write_log(log, [outcome("max_turns")] * 30 + group("a", 30)), *REGRESSION)
    assert (result.exit_code, "nothing was compared" in result.stderr) == (0, True)


@pytest.mark.parametrize(("least", "exit_code"), [("57", 0), ("57%", 0), ("57.1", 3), ("0", 0), ("100", 3)])
def test_the_success_gate_passes_at_exactly_its_percentage(log, least, exit_code):
    result = run_cli("report", write_log(log, group("a", 57, 43)), "--min-success", least)
    assert (result.exit_code, "57 of 100 runs succeeded" in result.stderr) == (exit_code, True)


def test_a_failed_gate_still_writes_the_page(log):
    page = log.with_name("report.html")
    assert run_cli("report", write_log(log, group("a", 1, 1)), "--min-success", 90, "--html", page).exit_code == 3
    assert "Gate failed" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "exit_code", "cure"),
    [
        (["--fail-on-regression"], 2, "add --by TAG or --every day"),
        (["--min-success", "0.9"], 2, "write 90"),
        (["--min-success", "nan"], 2, "from 0 to 100"),
        (["--min-success", "most"], 2, "--min-success"),
        (["--min-success", "90", "--until", "2001-01-01"], 1, "no run has a time before 2001-01-01"),
    ],
)
def test_a_gate_that_cannot_judge_does_not_pass(log, options, exit_code, cure):
    result = run_cli("report", write_log(log, group("a", 1)), *options)
    assert (result.exit_code, cure in result.output) == (exit_code, True)
