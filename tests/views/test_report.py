"""`report --html`."""

import json

import pytest

from autogen_policies import Budget, Keyword, MaxTurns, Reason
from tests.fleet.logs import group, outcome, run_cli, write_log, write_log_at
from tests.views.helpers import Page

POLICY = Keyword() | MaxTurns(10) | Budget(usd=50)


@pytest.fixture
def log(tmp_path):
    def runs(count, code, turns, prompt, **fields):
        return [outcome(code, turns=turns, usd=turns / 100, tags={"prompt": prompt}, policy=POLICY, **fields)] * count

    watched = (Reason("stall", 2, "writer", "it stalled"),)
    old = runs(10, "keyword", 4, "v1", watched=watched) + runs(30, "max_turns", 10, "v1")
    return write_log(tmp_path / "runs.jsonl", old + runs(38, "keyword", 4, "v2") + runs(2, "max_turns", 10, "v2"))


def page_of(log, *options):
    result = run_cli("report", log, "--html", log.with_name("report.html"), *options)
    assert result.exit_code == 0, result.output
    return Page(log.with_name("report.html").read_text("utf-8"))


def test_the_page_gives_the_stop_reasons_and_what_was_watched(log):
    page = page_of(log)
    assert page["title"] == ["Why 80 runs stopped"]
    assert page.rows()[1:3] == ["success keyword 48 60.0% $0.04 $0.04 4 4", "fuse max_turns 32 40.0% $0.10 $0.10 10 10"]
    assert page.rows()[-2:] == ["Reason Runs Of which succeeded", "watched stall 10 10"]


def test_the_page_and_the_terminal_give_the_same_rows(log):
    def words(text):
        return " ".join(text.replace("(", "").replace(")", "").replace("\N{EN DASH}", "-").split())

    options = "--by", "prompt", "--every", "day"
    printed = set(map(words, run_cli("report", log, *options).stdout.splitlines()))
    drawn = [words(row) for row in page_of(log, *options).rows() if not row[0].isupper()]
    assert len(drawn) == 16
    assert set(drawn) <= printed


def test_the_distributions_hold_every_run_and_show_their_caps(log):
    page = page_of(log)
    cost, _, turns, _ = page["panel"]
    assert cost.endswith("Cap of $50.00 on 80 runs, off the chart.")
    assert turns.endswith("Cap of 10 on 80 runs.")
    assert page["cap"] == ["cap 10"]
    assert page.attributes("cap")[0]["style"] == "left:100.00%"
    bins = {attributes["title"] for attributes in page.attributes("bin")}
    assert {"over 3, up to 4: 48 success", "over 9, up to 10: 32 fuse"} <= bins


def test_the_comparison_names_the_baseline_and_the_shift(log):
    page = page_of(log, "--by", "prompt", "--baseline", "v1")
    assert [row for row in page.rows() if row.startswith("v1 40 25.0%")]
    assert page["findings"][0].startswith("Compared with v1: shift v2: success, 25.0% to 95.0% +70.0 points")


@pytest.mark.parametrize(("baseline", "direction"), [("v1", "✓ better"), ("v2", "✕ worse")])
def test_a_shift_says_in_words_which_way_it_goes(log, baseline, direction):
    assert set(page_of(log, "--by", "prompt", "--baseline", baseline)["direction"]) == {direction}


def test_the_trend_draws_each_period_at_its_time(tmp_path):
    days = {"2026-03-01": group("a", 30, 10), "2026-03-02": group("a", 40), "2026-03-04": group("a", 10, 30, usd=0.02)}
    page = page_of(write_log_at(tmp_path / "runs.jsonl", days), "--every", "day")
    bars = page.attributes("period")
    assert [bar["title"] for bar in bars[2:4]] == ["2026-03-04: 25.0% success in 40 runs", "2026-03-01: $0.01"]
    assert [bar["style"].split(";")[0] for bar in bars[:3]] == ["left:2.000%", "left:27.000%", "left:77.000%"]
    assert page["difference"][0].startswith("shift 2026-03-04: success, 87.5% to 25.0%")
    assert page["x"][:4] == ["Mar 1", "Mar 2", "Mar 3", "Mar 4"]


def test_a_reason_leads_to_its_tools_and_runs(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", [outcome("tool_loop", details={"tools": ["search"]}, run_id="ab" * 16)])
    assert {"fuse tool_loop search (1)", "fuse tool_loop abababababab $0.01 4"} <= set(page_of(log).rows())


def test_a_group_that_is_no_different_is_not_called_a_shift(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", [outcome(tags={"prompt": prompt}) for prompt in "abab"])
    assert page_of(log, "--by", "prompt")["difference"][0].startswith("no clear change b: success")


def test_one_run_with_no_price_and_no_spending_makes_a_page(tmp_path):
    page = page_of(write_log(tmp_path / "runs.jsonl", [outcome(usd=None, tokens=0, turns=0, seconds=0)]))
    assert [panel.split()[0] for panel in page["panel"]] == ["Tokens", "Turns", "Seconds"]


def test_a_damaged_line_is_named_on_the_page_and_in_the_terminal(log):
    log.write_text(log.read_text() + "junk\n")
    assert "line 81" in page_of(log)["verdict"][0]
    assert "line 81" in run_cli("report", log, "--html", log.with_name("report.html")).output


def test_json_can_be_printed_beside_the_page(log):
    page = log.with_name("report.html")
    assert json.loads(run_cli("report", log, "--html", page, "--json").stdout)["runs"] == 80
    assert page.exists()


def test_a_forgotten_file_name_does_not_overwrite_a_log(log):
    other = write_log(log.with_name("older.jsonl"), [outcome()])
    before = other.read_bytes()
    result = run_cli("report", "--html", other, log)
    assert (result.exit_code, other.read_bytes()) == (2, before)
    assert "would overwrite" in result.output


def test_a_page_that_cannot_be_written_is_one_line_that_names_it(log):
    result = run_cli("report", log, "--html", log.parent / "missing" / "report.html")
    assert result.exit_code == 1
    assert "report.html: No such file or directory" in result.output
