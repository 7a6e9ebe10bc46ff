import json

import pytest

from autogen_policies import (
    Budget,
    Keyword,
    Loop,
    MaxMessages,
    MaxToolCalls,
    MaxTurns,
    SharedBudget,
    Timeout,
    save_policy,
)
from tests.fleet.logs import cli_json, run_cli, warning_codes

NO_SUCCESS, NO_FUSE = "no_success_policy", "no_unconditional_fuse"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.toml"


@pytest.mark.parametrize(
    ("policy", "codes"),
    [
        (Keyword() | MaxTurns(5), []),
        (Keyword() | Budget(usd=1), []),
        (Keyword() | SharedBudget("sqlite:///spend.db", usd=1), []),
        (Keyword() | MaxTurns(5).nudge().nudge(), []),
        (Keyword() | (MaxTurns(5) & Timeout(9)), []),
        (MaxTurns(5), [NO_SUCCESS]),
        (Keyword().watch() | MaxTurns(5), [NO_SUCCESS]),
        ((Keyword() & Loop().watch()) | MaxTurns(5), [NO_SUCCESS]),
        (Keyword() | Loop() | MaxToolCalls(5), [NO_FUSE]),
        (Keyword() | MaxTurns(None) | Timeout(None, per_call=5), [NO_FUSE]),
        (Keyword() | MaxTurns(5).watch(), [NO_FUSE]),
        (Keyword() & MaxTurns(5), [NO_FUSE]),
        (Keyword() | MaxTurns(5, by="critic"), [NO_FUSE]),
        (Keyword() | MaxTurns(5, nested=True), []),
        (Loop(), [NO_SUCCESS, NO_FUSE]),
    ],
    ids=repr,
)
def test_it_warns_of_a_policy_that_cannot_succeed_or_need_not_end(file, policy, codes):
    save_policy(policy, file)
    assert warning_codes(cli_json("check", file)) == codes
    result = run_cli("check", file)
    assert (result.exit_code, result.stdout.count("Warning: ")) == (0, len(codes))
    assert repr(policy) in result.stdout
    assert run_cli("check", file, "--strict").exit_code == bool(codes)


@pytest.mark.parametrize(
    ("limit", "is_noted"),
    [
        (Loop() | MaxTurns(5), True),
        (MaxMessages(5) | MaxToolCalls(5), True),
        (MaxTurns(5) | Budget(usd=1).watch(), True),
        (MaxTurns(5) | Timeout(None, per_call=5), True),
        (MaxTurns(5) & Timeout(9), True),
        (MaxTurns(5) | MaxTurns(9, by="critic", nested=True), True),
        (MaxTurns(5, nested=True), False),
        (MaxTurns(5, nested=True) & Timeout(9), False),
        (Budget(calls=9, hard=False), False),
        (SharedBudget("sqlite:///spend.db", usd=1), False),
        (Timeout(9), False),
    ],
    ids=repr,
)
def test_it_notes_without_a_warning_that_no_limit_bounds_a_nested_chat(file, limit, is_noted):
    save_policy(Keyword() | limit, file)
    found = cli_json("check", file)
    assert ([note["code"] for note in found["notes"]], found["warnings"]) == (["no_nested_limit"] * is_noted, [])
    result = run_cli("check", file, "--strict")
    assert (result.exit_code, "Note: no limit bounds a nested chat" in result.stdout) == (0, is_noted)


def test_a_file_that_is_not_valid_gets_one_line_and_status_1(file):
    file.write_text('type = "Budget"\nusdd = 1')
    result = run_cli("check", file)
    assert (result.exit_code, result.output) == (
        1,
        f"Error: {file}: unknown Budget setting 'usdd'; did you mean usd?\n",
    )
    result = run_cli("check", file, "--json")
    assert (result.exit_code, json.JSONDecoder().raw_decode(result.stdout)[0]["valid"]) == (1, False)


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("url", ["redis://:hunter2@localhost", "reddis://:hunter2@localhost"])
def test_a_password_is_not_printed(file, url, options):
    file.write_text(f'type = "SharedBudget"\nurl = "{url}"\nusd = 1')
    output = run_cli("check", file, *options).output
    assert "policy.toml" in output
    assert "hunter2" not in output
