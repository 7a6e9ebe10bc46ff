import gzip
import json
import random

import pytest
from freezegun import freeze_time

from autogen_policies import Budget, Keyword, MaxTurns, Reason, Timeout
from tests.fleet.logs import cli_json, group, lines_of, outcome, resaved_log, run_cli, warning_codes, write_log


def shifts(log, *options):
    groups = cli_json("report", log, "--by", "prompt", *options)["comparison"]["groups"]
    tests = [(group["value"], test) for group in groups for test in group["tests"] if test["shift"]]
    return {(value, test.get("code") or test.get("measure") or test["subject"]) for value, test in tests}


def test_shares_and_percentiles_are_given_by_reason(log):
    successes = [outcome(turns=n, usd=n / 100) for n in range(1, 11)]
    others = [outcome("tool_loop", turns=20, usd=1)] * 5 + [outcome("exception", status="error", turns=0, usd=0)] * 5
    report = cli_json("report", write_log(log, others + successes))
    assert [report["statuses"][status]["share"] for status in ("success", "fuse", "error")] == [0.5, 0.25, 0.25]
    assert [(row["code"], row["runs"]) for row in report["reasons"]] == [
        ("keyword", 10),
        ("tool_loop", 5),
        ("exception", 5),
    ]
    turns = {"runs": 10, "total": 55, "mean": 5.5, "min": 1, "p50": 5, "p90": 9, "p99": 10, "max": 10}
    assert report["reasons"][0]["measures"]["turns"] == turns
    assert report["measures"]["usd"]["total"] == pytest.approx(5.55)
    assert report["warnings"] == []
    rows = [line.split() for line in run_cli("report", log).stdout.splitlines()]
    assert ["success", "keyword", "10", "50.0%", "$0.05", "$0.09", "5", "9"] in rows


def test_each_reason_names_its_commonest_tools_and_exceptions_and_its_dearest_runs(log):
    loops = [["fetch"], ["search"], ["search", "fetch"], ["search"], "search"]
    runs = [outcome("tool_loop", details={"tools": tools}, usd=n % 4, run_id=f"r{n}") for n, tools in enumerate(loops)]
    runs += [outcome("exception", status="error", details={"type": kind}) for kind in ("A", "B", "B")]
    runs += [outcome("mine", details={"tool": {"any": "thing"}, "type": "not an exception"})]
    looped, own, failed = cli_json("report", write_log(log, runs))["reasons"]
    assert looped["tools"] == [{"name": "search", "runs": 4}, {"name": "fetch", "runs": 2}]
    assert looped["run_ids"] == ["r3", "r2", "r1"]
    assert failed["exceptions"] == [{"name": "B", "runs": 2}, {"name": "A", "runs": 1}]
    assert (own["tools"], own["exceptions"]) == ([], [])
    assert looped["dearest"][0] == {"run_id": "r3", "usd": 3, "tokens": 1000, "turns": 4}
    text = " ".join(run_cli("report", log).stdout.split())
    assert "fuse tool_loop search (4), fetch (2)" in text
    assert "fuse tool_loop r3 $3.00 4 fuse tool_loop r2 $2.00 4 fuse tool_loop r1 $1.00 4" in text


def test_the_dearest_run_is_listed_first_whatever_ended_it(log):
    write_log(log, [outcome(usd=1, run_id="cheap"), outcome("max_turns", usd=2, run_id="dear")])
    assert "fuse max_turns dear $2.00 4 success keyword cheap" in " ".join(run_cli("report", log).stdout.split())


def test_runs_are_grouped_and_chosen_by_their_job(log):
    write_log(log, [outcome(job_id="a", usd=1), outcome(job_id="a", usd=2), outcome(job_id="b", usd=4), outcome(usd=8)])
    report = cli_json("report", log, "--by", "job_id")
    totals = {job["value"]: job["measures"]["usd"]["total"] for job in report["comparison"]["groups"]}
    assert (totals, report["measures"]["usd"]["total"]) == ({"a": 3, "b": 4, None: 8}, 15)
    assert cli_json("report", log, "--where", "job_id=a")["runs"] == 2


def test_a_tag_that_is_named_job_id_is_still_that_tag(log):
    write_log(log, [outcome(tags={"job_id": 7}), outcome(tags={"job_id": 7}, job_id="a")])
    assert cli_json("report", log, "--where", "job_id=7")["runs"] == 2


def test_caps_are_counted_across_any_number_of_policies(log):
    [record] = lines_of(write_log(log, [outcome()]))
    policies = ({"any": [{"type": "MaxTurns", "n": 9}, {"type": "Keyword", "words": [f"w{n}"]}]} for n in range(2500))
    log.write_text("\n".join(json.dumps({**record, "policy": policy}) for policy in policies))
    assert cli_json("report", log)["measures"]["turns"]["caps"] == [{"limit": 9, "runs": 2500}]


@pytest.mark.parametrize(("fuses", "warned"), [(5, False), (6, True)])
def test_it_says_so_when_fuses_end_most_runs(log, fuses, warned):
    assert ("fuses end most runs" in run_cli("report", write_log(log, group("a", 5, fuses))).stdout) == warned


def test_only_limits_that_stop_a_run_by_themselves_are_caps(log):
    old = MaxTurns(30) | MaxTurns(20) | MaxTurns(2).watch() | MaxTurns(3).nudge() | (Timeout(9) & Keyword())
    write_log(log, [outcome(policy=old)] * 2 + [outcome(policy=MaxTurns(40) | Budget(usd=0.5))])
    caps = {measure: figures["caps"] for measure, figures in cli_json("report", log)["measures"].items()}
    assert caps["turns"] == [{"limit": 20, "runs": 2}, {"limit": 40, "runs": 1}]
    assert (caps["usd"], caps["seconds"]) == ([{"limit": 0.5, "runs": 1}], [])


def test_a_histogram_counts_every_run_reaches_the_cap_and_is_not_squeezed_by_one_outlier(log):
    runs = [outcome(turns=n % 10 + 1, usd=n / 1000) for n in range(200)] + [outcome("timeout", turns=5000, usd=90)]
    write_log(log, [*runs, outcome("max_turns", turns=9, policy=MaxTurns(30))])
    measures = cli_json("report", log)["measures"]
    for figures in measures.values():
        histogram = figures["histogram"]
        assert sum(map(sum, histogram["counts"].values())) + sum(histogram["overflow"].values()) == 202
    turns = measures["turns"]["histogram"]
    assert turns["edges"] == list(range(31))
    assert turns["counts"]["success"] == [20] * 10 + [0] * 20
    assert (turns["counts"]["fuse"][8], turns["overflow"]["fuse"]) == (1, 1)


def test_a_run_with_no_price_is_never_counted_as_free(log):
    report = cli_json("report", write_log(log, [outcome(usd=None)]))
    assert (report["measures"]["usd"], report["cost_measure"]) == (None, "tokens")
    assert "$" not in run_cli("report", log).stdout
    report = cli_json("report", write_log(log, [outcome(usd=2, estimated=True)]))
    assert (report["measures"]["usd"]["mean"], warning_codes(report)) == (2, ["unpriced", "estimated"])


def test_a_watched_policy_shows_how_many_successes_it_would_have_cut(log):
    stall = (Reason("stall", 3, "a", "stalled"),)
    write_log(log, [outcome(watched=stall), outcome("max_turns", watched=stall * 2), outcome(nudges=stall)])
    text = " ".join(run_cli("report", log).stdout.split())
    assert "effect reason runs of which succeeded watched stall 2 1 nudged stall 1 1" in text


def test_a_real_drop_in_success_is_flagged_with_the_fuse_behind_it(log):
    write_log(log, group("old", 90, 10) + group("new", 60, 40) + group("same", 87, 13))
    assert shifts(log) == {("new", "success"), ("new", "max_turns")}
    text = run_cli("report", log, "--by", "prompt").stdout
    assert "new: SHIFT in success, 90.0% to 60.0%, -30.0 points" in text
    assert "same: no clear change in success" in text


def test_the_same_drop_in_ten_runs_is_not_flagged(log):
    assert shifts(write_log(log, group("old", 9, 1) + group("new", 6, 4))) == set()


def test_a_shift_in_cost_alone_or_between_fuses_is_flagged(log):
    write_log(log, group("old", 20, 20) + group("dear", 20, 20, usd=0.02) + group("loopy", 20, 20, "tool_loop"))
    assert shifts(log) == {("dear", "usd"), ("loopy", "tool_loop"), ("loopy", "max_turns")}


def test_groups_that_do_not_differ_are_flagged_in_under_one_report_in_twenty(log):
    chance = random.Random(0)
    runs = [outcome(chance.choice(["keyword", "stall"]), turns=n % 9, usd=chance.random()) for n in range(120)]
    records = lines_of(write_log(log, runs))
    flagged = 0
    for _ in range(100):
        tagged = ({**record, "tags": {"prompt": chance.choice("abcd")}} for record in records)
        log.write_text("\n".join(map(json.dumps, tagged)))
        flagged += bool(shifts(log))
    assert flagged < 5


def test_the_baseline_is_the_earliest_group_unless_one_is_named(log):
    for day, runs in (("2026-01-03", group("new", 3)), ("2026-01-02", group(7, 1)), ("2026-01-01", [outcome()])):
        with freeze_time(day):
            write_log(log, runs)
    for options, order in (([], ["7", "new", None]), (["--baseline", "new"], ["new", "7", None])):
        groups = cli_json("report", log, "--by", "prompt", *options)["comparison"]["groups"]
        assert [group["value"] for group in groups] == order


def test_a_tag_with_many_values_shows_the_largest_groups_and_counts_the_rest(log):
    write_log(log, [run for n in range(30) for run in group(n, 2 if n >= 10 else 1)])
    comparison = cli_json("report", log, "--by", "prompt")["comparison"]
    assert {group["value"] for group in comparison["groups"]} == set(map(str, range(10, 30)))
    assert "Not shown: 10 smaller groups, with 10 runs." in run_cli("report", log, "--by", "prompt").stdout


def test_several_logs_are_read_as_one_and_can_be_filtered(log, tmp_path):
    other = write_log(tmp_path / "other.jsonl", group("a", 2) + group("b", 4))
    assert cli_json("report", write_log(log, group("a", 1)), other, log, "--where", "prompt=a")["runs"] == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--by", "promt"], "the tags in the log are prompt"),
        (["--by", "prompt", "--baseline", "z"], "the baseline can be a"),
        (["--by", "job_id"], "only a run inside guard.job() has one"),
        (["--baseline", "a"], "add --by TAG"),
        (["--where", "prompt=z"], "no run has prompt=z"),
        (["--where", "prompt"], "write TAG=VALUE"),
    ],
)
def test_a_wrong_option_names_the_cure(log, options, cause):
    result = run_cli("report", write_log(log, group("a", 1)), *options)
    assert result.exit_code
    assert cause in result.output


@pytest.mark.parametrize("how", list(resaved_log("")))
@pytest.mark.parametrize(
    "command", [["report", "--by", "prompt"], ["suggest"], ["runs"]], ids=["report", "suggest", "runs"]
)
def test_a_log_reads_the_same_however_it_was_saved(log, command, how):
    clean = run_cli(*command, write_log(log, group("älter", 3, 1) + group("新", 2, 2)))
    log.write_bytes(resaved_log(log.read_text())[how])
    assert (clean.exit_code, run_cli(*command, log).output) == (0, clean.output)


def test_a_log_that_another_tool_wrote_in_windows_1252_keeps_its_accents(log):
    [record] = lines_of(write_log(log, group("älter €", 1)))
    log.write_bytes(json.dumps(record, ensure_ascii=False).encode("cp1252"))
    assert cli_json("report", log, "--by", "prompt")["comparison"]["baseline"] == "älter €"


def test_a_log_that_has_just_been_rotated_is_read_with_its_archive(log):
    archive = log.with_name("runs.jsonl.1.gz")
    archive.write_bytes(gzip.compress(write_log(log, group("a", 3)).read_bytes()))
    log.write_bytes(b"")
    assert cli_json("report", log, archive)["runs"] == 3


def test_an_archive_that_is_cut_off_gives_the_runs_before_the_cut_and_says_so(log):
    packed = gzip.compress(write_log(log, [outcome(run_id=f"{n}", usd=n) for n in range(100)]).read_bytes())
    log.write_bytes(packed[: len(packed) * 3 // 4])
    report = cli_json("report", log)
    assert 0 < report["runs"] < 100
    assert "the gzip archive is cut off" in report["warnings"][-1]["sentence"]


def test_a_time_with_an_offset_is_read_as_utc(log):
    [record] = lines_of(write_log(log, [outcome()]))
    log.write_text(json.dumps({**record, "time": "2026-03-01T00:10:00+05:30"}))
    assert cli_json("report", log)["last_time"] == "2026-02-28T18:40:00.000Z"


def test_a_last_line_torn_at_any_byte_is_reported_and_the_rest_is_read(log):
    text = write_log(log, group("a", 3)).read_text()
    for cut in range(2, len(text) // 3 - 1, 13):
        log.write_text(text[:-cut])
        report = cli_json("report", log)
        assert report["runs"] == 2
        assert "skipped line 3: torn" in report["warnings"][0]["sentence"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "upgrade autogen_policies"),
        ({"status": ["success"]}, "whose status"),
        ({"reason": "budget"}, "whose reason"),
        ({"turns": "4"}, "whose turns"),
        ({"seconds": float("nan")}, "whose seconds"),
        ({"usage": {"usd": -1}}, "whose usd"),
        ({"time": "noon"}, "whose time"),
        ({"tags": None}, "whose tags"),
        ({"policy": None}, "whose policy"),
        ({"job_id": 7}, "whose job_id"),
        ({"messages": json.loads("[" * 101 + "]" * 101)}, "nested more than 100"),
        ({"watched": [3]}, "whose watched"),
    ],
)
def test_a_line_that_is_not_a_sound_run_is_named_and_skipped(log, change, cause):
    [record] = lines_of(write_log(log, [outcome()]))
    log.write_text(f"{json.dumps({**record, **change})}\n{json.dumps({**record, 'added_later': 1})}\n")
    report = cli_json("report", log)
    assert (report["runs"], report["skipped_lines"]) == (1, 1)
    assert cause in report["warnings"][0]["sentence"]


@pytest.mark.parametrize("command", ["report", "suggest", "runs"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "the file is empty"),
        (b"user (to assistant):\n\nHello\n", "line 1: not JSON"),
        (b'{\n  "role": "user"\n}\n', "line 1: not JSON"),
        (b'{"role": "user"}\n' * 5000, "no run in 1,000 lines (line 1: JSON, but not a run)"),
        (b"[" * 100_000, "nested more than 100"),
        (b"PK\x03\x04", "zip archive"),
    ],
    ids=["missing", "empty", "transcript", "indented", "other log", "deep", "zip"],
)
def test_a_file_that_is_not_a_log_gets_one_line(log, command, content, cause):
    if content is not None:
        log.write_bytes(content)
    result = run_cli(command, log)
    assert result.exit_code == 1
    [line] = result.output.splitlines()
    assert cause in line
