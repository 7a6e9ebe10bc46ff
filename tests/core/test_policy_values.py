"""A policy is a frozen, validated value with a readable repr."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, fields

import pytest

import autogen_policies
from autogen_policies import Budget, DoneWhen, Handoff, Keyword, MaxMessages, MaxToolCalls, MaxTurns, Spoke, Timeout
from tests.policies.helpers import ending, talk

SOURCES = [
    "Keyword('A', 'B', by='critic', mode='exact')",
    "JsonDone()",
    "JsonDone(match={'done': True}, schema={'required': ['n']}, by=('a', 'b'))",
    "ToolDone('submit')",
    "ToolFailed()",
    "Handoff('admin')",
    "Spoke('a', 'b')",
    "DoneWhen(len)",
    "MaxMessages(None)",
    "MaxToolCalls(3, tool='pay')",
    "Budget(usd=0.5, hard=False)",
    "Timeout(120, per_call=30)",
    "(Spoke('a') | MaxTurns(3)) & MaxMessages(9) | MaxTurns(5).watch()",
    "(MaxTurns(3) | ToolFailed()).nudge('Try again.', times=2)",
]


def build(source):
    names = {
        name: getattr(autogen_policies, name) for name in compile(source, "", "eval").co_names if name[0].isupper()
    }
    return eval(source, names)


@pytest.mark.parametrize("source", SOURCES)
def test_a_policy_reads_as_it_was_written(source):
    assert repr(build(source)) == source


@pytest.mark.parametrize("source", SOURCES)
def test_a_policy_is_a_frozen_value(source):
    policy = build(source)
    assert len({policy, build(source), pickle.loads(pickle.dumps(policy))}) == 1
    with pytest.raises(FrozenInstanceError):
        setattr(policy, fields(policy)[0].name, None)


@pytest.mark.parametrize("limit", [MaxMessages, MaxTurns, MaxToolCalls, lambda n: Budget(tokens=n)])
@pytest.mark.parametrize("value", [0, -1, True, 2.5, "3"])
def test_a_count_is_a_whole_number_above_zero(limit, value):
    with pytest.raises(ValueError, match="an int of 1 or more"):
        limit(value)


@pytest.mark.parametrize("limit", [Timeout, lambda usd: Budget(usd=usd)])
@pytest.mark.parametrize("value", [0, -0.5, True, float("nan"), float("inf"), "3"])
def test_a_quantity_is_finite_and_above_zero(limit, value):
    with pytest.raises(ValueError, match="a finite number above 0"):
        limit(value)


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (Budget, "pass usd="),
        (Spoke, "at least one name"),
        (lambda: Handoff(""), "pass a name"),
        (lambda: Keyword(" "), "not empty"),
        (lambda: Keyword(["A", "B"]), r"Keyword\('A', 'B'\)"),
        (lambda: Keyword(mode="regex"), "'substring'"),
        (lambda: Keyword(by=[]), "at least one name"),
        (lambda: DoneWhen("DONE"), "pass a function"),
        (lambda: MaxTurns(2).nudge(times=0), "1 or more"),
        (lambda: MaxTurns(2).nudge(3), "words to tell"),
    ],
)
def test_a_bad_setting_names_its_cure(make, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        make()


def test_runs_that_share_a_policy_do_not_share_a_count():
    policy, chat = MaxTurns(100).nudge() & MaxMessages(50), talk(*["More."] * 300)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ending, [chat] * 32, [policy] * 32)) == {("fuse", "max_turns", 200)}
