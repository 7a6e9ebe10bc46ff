"""The model-written conversations of tests/cases.jsonl. Each stands for a kind of fault."""

import json
from pathlib import Path

import pytest

import autogen_policies

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases.jsonl").read_text("utf-8").splitlines()]


def policy_for(case):
    settings = dict(case["settings"])
    words = settings.pop("words", ())
    name = {"loop": "Loop", "json": "JsonDone", "keyword": "Keyword"}[case["policy"]]
    return getattr(autogen_policies, name)(*words, **settings)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_chat_stops_where_the_case_says(case):
    outcome = autogen_policies.replay(case["messages"], policy_for(case))

    if case["stops"] is None:
        assert outcome.status == "ended", case["why"]
    else:
        earliest, latest = case["stops"]
        assert outcome.status == ("fuse" if case["policy"] == "loop" else "success"), case["why"]
        assert earliest <= outcome.reason.index <= latest, case["why"]
