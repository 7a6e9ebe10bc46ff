import os
import sys
from decimal import Decimal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autogen_policies
from autogen_policies import (
    Approve,
    Budget,
    DoneWhen,
    ErrorLoop,
    Finished,
    Handoff,
    JsonDone,
    Keyword,
    Loop,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    Settled,
    SharedBudget,
    Spoke,
    Stall,
    Timeout,
    ToolDone,
    ToolFailed,
    ToolLoop,
    load_policy,
    save_policy,
)
from autogen_policies.policies.policy_data import BUILT_IN
from tests.fleet.logs import SAVED_AS, resaved

LEAVES = [
    Keyword(),
    Keyword("APPROVE", 'fertig "ü"\\', by=["critic", "editor"], mode="suffix"),
    Keyword("ALL TESTS PASSED", in_results=True),
    Settled(),
    Finished(),
    JsonDone(),
    JsonDone(match={"ok": True, "n": 1, "x": 1.0, "error": None, "a": [None]}, by="critic"),
    JsonDone(match={}, schema={"type": "object", "properties": {"a.b": {"enum": [1, "two", {"x": []}]}}}),
    ToolDone("submit"),
    Handoff("human"),
    Spoke("a", "b"),
    ToolLoop(repeats=4, max_cycle_len=2, ignore="poll"),
    ToolLoop(repeats=None),
    ErrorLoop(ignore=["a", "b"]),
    Stall(),
    Loop(ignore="poll"),
    Budget(usd=0.1, tokens=5, prompt_tokens=4, completion_tokens=3, calls=2, max_output=1),
    Budget(usd=Decimal("0.10"), hard=False),
    SharedBudget("redis://:secret@localhost/0", key="team", usd=5, per=None),
    SharedBudget("sqlite:///spend.db", tokens=10**6),
    MaxMessages(10),
    MaxTurns(None),
    MaxToolCalls(3, tool="false"),
    Timeout(None, per_call=1.5, per_tool=2, interrupt_tools=False),
    ToolFailed("search"),
    Approve("pay", "delete"),
    Approve(code=True),
    Budget(usd=1, by="researcher"),
    MaxTurns(3, by=["a", "b"], nested=True),
]
FORMATS = pytest.mark.parametrize("name", ["policy.toml", "policy.json"])


def loaded(tmp_path, text, name="policy.toml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return load_policy(tmp_path / name)


@FORMATS
@pytest.mark.parametrize("policy", LEAVES, ids=repr)
def test_every_built_in_policy_comes_back_as_it_was(tmp_path, name, policy):
    save_policy(policy, tmp_path / name)
    assert load_policy(tmp_path / name) == policy
    assert repr(load_policy(tmp_path / name)) == repr(policy)


def test_every_public_policy_without_code_can_be_named_in_a_file():
    exported = {name: getattr(autogen_policies, name) for name in {*autogen_policies.__all__, *BUILT_IN}}
    policies = {name for name, kind in exported.items() if isinstance(kind, type) and hasattr(kind, "nudge")}
    assert policies - {"Policy", "DoneWhen", "StopWhen"} == set(BUILT_IN) == {type(leaf).__name__ for leaf in LEAVES}


def test_a_function_that_approves_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="Approve's ask is code"):
        loaded(tmp_path, 'type = "Approve"\ntools = ["pay"]\nask = "input"')
    with pytest.raises(ValueError, match="Approve's ask holds"):
        save_policy(Approve("pay", ask=print), tmp_path / "saved.toml")


def test_answer_from_in_a_file_applies_to_every_success_in_its_table(tmp_path):
    text = 'answer_from = "writer"\nany = [{ type = "Keyword" }, { type = "Settled" }, { type = "Loop" }]'
    assert loaded(tmp_path, text) == (Keyword() | Settled() | Loop()).answer_from("writer")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('type = "Loop"\nanswer_from = "writer"', "has no success"),
        ('type = "Keyword"\nanswer_from = ["a", "b"]', "answer_from is .* pass a name"),
        ('type = "Keyword"\nanswer_form = "writer"', "did you mean answer_from"),
        ('type = "Settled"\nreplies = 2', "unknown Settled setting 'replies'; the choices are watch"),
    ],
)
def test_a_bad_setting_of_a_success_is_named(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        loaded(tmp_path, text)


def combined(parts):
    a, b, how, text = parts
    try:
        ways = [lambda: a | b, lambda: a & b, a.watch, a.nudge, lambda: a.nudge(text, times=2)]
        return [*ways, lambda: a.answer_from(text)][how]()
    except ValueError:  # Not every combination is a policy.
        return a


@FORMATS
@settings(max_examples=150, deadline=None)
@given(
    st.recursive(
        st.sampled_from(LEAVES), lambda p: st.tuples(p, p, st.integers(0, 5), st.text()).map(combined), max_leaves=12
    )
)
def test_any_combination_comes_back_as_it_was(tmp_path_factory, name, policy):
    path = tmp_path_factory.getbasetemp() / name
    save_policy(policy, path)
    assert load_policy(path) == policy


BY_HAND = """\
version = 1

[[any]]  # the only way to succeed
type = "Keyword"
words = "FERTIG ✓"

[[any]]
type = "Loop"
nudge = true

[[any]]
all = [{ type = "MaxTurns", n = 5 }, { type = "Spoke", names = "critic" }]
watch = true
"""


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_file_written_by_hand_loads_however_it_was_saved(tmp_path, how):
    (tmp_path / "policy.toml").write_bytes(resaved(BY_HAND)[how])
    expected = Keyword("FERTIG ✓") | Loop().nudge() | (MaxTurns(5) & Spoke("critic")).watch()
    assert load_policy(tmp_path / "policy.toml") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("version = 1", "no policy is given"),
        ('version = 2\ntype = "Loop"', "version 2 is newer"),
        ('version = "1"\ntype = "Loop"', "write version = 1"),
        ('type = "maxturn"', "unknown type 'maxturn'; did you mean MaxTurns"),
        ('type = "MaxTurns"', "MaxTurns needs the setting n"),
        ('type = "MaxTurns"\nn = true', "n is True"),
        ('type = "MaxTurns"\nn = 0', "or false for no limit"),
        ('type = "Budget"\nusd = "$5"', "write a bare number"),
        ('type = "Budget"\nusd = "NaN"', "finite number"),
        ('type = "Budget"\nusd = inf', "finite number"),
        ('type = "Budget"\nusd = 1\ntoken = 5', "unknown Budget setting 'token'; did you mean tokens"),
        ('any = [{type = "Loop"}]\nusd = 5', "unknown key 'usd'"),
        ('[[anny]]\ntype = "Loop"', "unknown key 'anny'; did you mean any"),
        ('[any]\ntype = "Loop"', r"begin each with \[\[any\]\]"),
        ("any = []", "one policy or more"),
        ('any = ["Loop"]', r"any\[1\]: expected a table"),
        ('any = [{type = "Loop"}, {all = [{type = "Budget"}]}]', r"any\[2\].all\[1\]: Budget has no limit"),
        ('all = [{type = "Loop"}, {type = "Budget", usd = 1}]', "cannot hold its cap under &"),
        ('type = "Loop"\nany = []', "type and any are in one table"),
        ('type = "Loop"\nnudge = {time = 2}', "unknown nudge setting 'time'"),
        ('type = "Loop"\nnudge = 2', "nudge is 2"),
        ('type = "Loop"\nwatch = "no"', "watch is 'no'"),
        ('type = "JsonDone"\nmatch = {day = 2026-01-01}', "match is not JSON"),
        ('type = "JsonDone"\nmatch = "done"', "match is text that is not JSON"),
        ('type = "DoneWhen"\npredicate = "len"', "DoneWhen holds code"),
        ("type = Loop", "not valid TOML: .*line 1"),
        ('{"type": "Loop",}', "not valid JSON: .*line 1"),
        ('{"type": "MaxTurns", "n": 5, "n": 500}', "'n' is given twice"),
        ('{"format":"autogen_policies.run","version":1}', "a run log, not a policy file"),
        pytest.param('{"any":[' * 50_000, "nested more than 100", id="deep JSON"),
        pytest.param("any = " + "[" * 50_000, "nested more than 100", id="deep TOML"),
        pytest.param("any = " + "[" * 101 + "]" * 101, "nested more than 100", id="TOML just too deep"),
        pytest.param("a." * 400_000 + "a = 1", "nested more than 100", id="endless key"),
        pytest.param("#" * 2**20 + "\n", "larger than the limit of 1 MB", id="large"),
    ],
)
def test_a_fault_is_named_on_one_line(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        loaded(tmp_path, text)
    assert "policy.toml: " in str(caught.value)
    assert str(caught.value).isprintable()


def test_a_missing_file_is_a_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        load_policy(tmp_path / "policy.toml")


def test_loading_imports_nothing_that_the_file_names_and_opens_no_store(tmp_path, monkeypatch):
    (tmp_path / "my_rules.py").write_text("class Rule: pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="unknown type"):
        loaded(tmp_path, 'type = "my_rules.Rule"')
    loaded(tmp_path, 'type = "SharedBudget"\nurl = "sqlite:///spend.db"\nusd = 1')
    assert "my_rules" not in sys.modules
    assert not (tmp_path / "spend.db").exists()


class Verdict(pydantic.BaseModel):
    ok: bool


@FORMATS
@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (Loop() | DoneWhen(len), "DoneWhen holds code"),
        (type("MaxTurns", (MaxTurns,), {})(3), "MaxTurns holds code"),
        (JsonDone(schema=Verdict), r"model_json_schema\(\)"),
    ],
    ids=["function", "subclass", "model"],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_is_kept(tmp_path, name, policy, cause):
    save_policy(MaxTurns(5), tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        save_policy(policy, tmp_path / name)
    assert load_policy(tmp_path / name) == MaxTurns(5)
    assert os.listdir(tmp_path) == [name]


def test_the_ending_chooses_the_format(tmp_path):
    with pytest.raises(ValueError, match=r"\.toml or \.json"):
        save_policy(Loop(), tmp_path / "policy.yaml")


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes and links")
def test_saving_again_keeps_the_files_mode_and_links(tmp_path):
    real, link = tmp_path / "real.toml", tmp_path / "link.toml"
    real.touch(0o600)
    link.symlink_to(real)
    save_policy(MaxTurns(9), link)
    assert (load_policy(real), real.stat().st_mode & 0o777, link.is_symlink()) == (MaxTurns(9), 0o600, True)
