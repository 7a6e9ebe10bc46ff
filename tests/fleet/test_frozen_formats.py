"""Files as version 1 wrote them. Every release must read them, so they are never edited or made again."""

import json
from pathlib import Path

import pytest

from autogen_policies import (
    Budget,
    JsonDone,
    Keyword,
    Loop,
    MaxMessages,
    MaxTurns,
    SharedBudget,
    Spoke,
    Timeout,
    load_policy,
)
from tests.fleet.logs import cli_json, lines_of, outcome, run_cli, write_log

FROZEN = Path(__file__).parent / "frozen"
LOG = FROZEN / "runs-v1.jsonl"


@pytest.mark.parametrize("name", ["policy-v1.toml", "policy-v1.json"])
def test_a_version_1_policy_file_loads(name):
    assert load_policy(FROZEN / name) == (
        JsonDone(match={"status": "complete", "error": None}, by="critic")
        | Keyword("APPROVE", mode="suffix")
        | Loop(ignore="poll").nudge("Try another way.", times=2)
        | Budget(usd=0.5, max_output=1000)
        | SharedBudget("sqlite:///spend.db", key="team", usd=20, per=None)
        | (MaxTurns(10) & Spoke("critic"))
        | MaxMessages(20).watch().watch()
        | Timeout(None, per_call=30)
    )


def test_a_version_1_log_is_reported_and_tuned():
    report = cli_json("report", LOG, "--by", "prompt")
    assert [reason["code"] for reason in report["reasons"]] == ["keyword", "max_turns"]
    assert [report["measures"][measure]["total"] for measure in ("tokens", "turns", "messages")] == [157, 8, 10]
    assert report["measures"]["usd"]["caps"] == [{"limit": 0.5, "runs": 2}]
    assert report["watched"] == [{"code": "max_messages", "runs": 1, "successes": 1}]
    assert [group["value"] for group in report["comparison"]["groups"]] == ["v1", "v2"]
    assert report["warnings"] == []
    assert cli_json("suggest", LOG)["limits"]["turns"]["limit"] == 4


def test_a_version_1_log_is_listed_and_shown():
    first, second = lines_of(LOG)
    assert cli_json("runs", LOG)["runs"] == [second, first]
    assert ">>> Stopped here: writer said TERMINATE" in run_cli("show", first["run_id"], LOG).stdout
    assert "MaxTurns(5) | StopWhen(...)" in run_cli("show", second["run_id"], LOG).stdout


def test_a_log_whose_whole_numbers_gained_a_point_keeps_its_ending_its_bill_and_its_transcript(tmp_path):
    lines = (json.dumps(json.loads(line, parse_int=float)) for line in LOG.read_text().splitlines())
    (tmp_path / "runs.jsonl").write_text("\n".join(lines))
    clean, resaved = (run_cli("show", "a0f", log).stdout for log in (LOG, tmp_path / "runs.jsonl"))
    assert resaved.startswith("success: keyword at message 3,")
    assert resaved[resaved.index("agent") :] == clean[clean.index("agent") :]


def test_the_writer_still_writes_every_field_of_version_1(tmp_path):
    [line] = lines_of(write_log(tmp_path / "runs.jsonl", [outcome()], with_messages=True))
    old = lines_of(LOG)[0]
    for before, now in (
        (old, line),
        (old["usage"], line["usage"]),
        (old["reason"], line["reason"]),
        (old["charges"][0], line["charges"][0]),
    ):
        assert {key: type(now.get(key)) for key in before} == {key: type(value) for key, value in before.items()}
