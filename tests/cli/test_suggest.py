import random

import pytest

from autogen_policies import (
    Budget,
    DoneWhen,
    JsonDone,
    Keyword,
    Loop,
    MaxMessages,
    MaxTurns,
    SharedBudget,
    Timeout,
    load_policy,
)
from tests.fleet.logs import cli_json, outcome, run_cli, warning_codes, write_log


def successes(count=200, **fields):
    """From 1 to 8 turns, at a cent a turn."""
    return [outcome(turns=n % 8 + 1, usd=(n % 8 + 1) / 100, **fields) for n in range(count)]


def suggested(log, *options):
    path = log.with_name("policy.toml")
    return cli_json("suggest", log, "-o", path, *options), load_policy(path)


def test_limits_come_from_successes_and_say_what_they_would_have_cut_and_saved(log):
    data, policy = suggested(write_log(log, successes() + [outcome("max_turns", turns=100, usd=1)] * 10))
    assert policy == Keyword() | MaxTurns(10) | Timeout(10) | Budget(usd=0.1)
    assert (data["cut"]["success"], data["cut"]["fuse"]) == (0, 10)
    assert (data["saved"]["usd"], data["saved"]["turns"], data["spent"]["usd"]) == pytest.approx((9, 900, 19))
    assert data["warnings"] == []
    text = run_cli("suggest", log).stdout
    assert repr(policy) in text
    assert "cut 10 runs: 0 that succeeded and 10 that did not" in text
    assert "saved about $9.00 (47.4%)" in text


@pytest.mark.parametrize("own", [MaxTurns(3, by="critic"), MaxTurns(500, nested=True)], ids=repr)
def test_a_limit_that_counts_something_else_than_the_whole_run_is_kept_as_it_is(log, own):
    _, policy = suggested(write_log(log, successes(policy=Keyword() | own)))
    assert policy == Keyword() | own | MaxTurns(10) | Timeout(10) | Budget(usd=0.1)


def test_it_warns_that_a_budget_for_one_run_would_cover_a_whole_job(log):
    assert warning_codes(cli_json("suggest", write_log(log, successes(job_id="a")))) == ["jobs"]


def test_one_freak_success_does_not_set_the_limit_and_is_counted_as_cut(log):
    data, _ = suggested(write_log(log, [*successes(300), outcome(turns=90)]))
    assert (data["limits"]["turns"]["limit"], data["cut"]["success"]) == (10, 1)


@pytest.mark.parametrize(("options", "turns"), [(["--headroom", 100], 16), (["--headroom", 0], 9), (["--keep", 60], 7)])
def test_keep_and_headroom_move_the_limits(log, options, turns):
    assert suggested(write_log(log, successes()), *options)[0]["limits"]["turns"]["limit"] == turns


def test_a_limit_keeps_its_share_of_new_successes_from_a_skewed_distribution(log):
    chance = random.Random(0)
    kept = []
    for _ in range(30):
        log.unlink(missing_ok=True)
        write_log(log, [outcome(usd=chance.paretovariate(2)) for _ in range(24)])
        limit = cli_json("suggest", log, "--keep", 90, "--headroom", 0)["limits"]["usd"]["limit"]
        kept.append(1 - limit**-2)
    assert 0.9 <= sum(kept) / len(kept) < 0.95


def test_the_rest_of_the_latest_policy_is_kept(log):
    def policy(usd, messages, seconds):
        fixed = JsonDone(by="critic") | Loop().nudge() | MaxTurns(3).watch()
        return fixed | Budget(usd=usd, max_output=500) | MaxMessages(messages) | Timeout(seconds, per_call=30)

    write_log(log, successes(8) + successes(8, seconds=20, policy=policy(5, 200, None)))
    assert suggested(log)[1] == policy(0.1, 12, 25) | MaxTurns(10)


def test_what_the_log_does_not_hold_is_left_out_with_a_warning(log):
    policy = DoneWhen(len) | SharedBudget("redis://:secret@localhost", usd=5) | Loop()
    data, policy = suggested(write_log(log, successes(policy=policy)))
    assert policy == Loop() | MaxTurns(10) | Timeout(10) | Budget(usd=0.1)
    assert warning_codes(data) == ["left_out", "left_out", "no_success_policy"]


@pytest.mark.parametrize("usd", [None, 0])
def test_without_prices_the_budget_is_in_tokens(log, usd):
    assert Budget(tokens=1300) in suggested(write_log(log, [outcome(usd=usd)]))[1].policies


def test_runs_that_call_no_model_get_no_budget(log):
    assert suggested(write_log(log, [outcome(usd=0, tokens=0, seconds=0)]))[1] == Keyword() | MaxTurns(5) | Timeout(10)


@pytest.mark.parametrize(("count", "warned"), [(98, True), (99, False)])
def test_it_warns_when_successes_are_too_few_for_the_percentile(log, count, warned):
    assert ("few_runs" in warning_codes(suggested(write_log(log, successes(count)))[0])) == warned


@pytest.mark.parametrize(
    ("code", "turns", "count", "warned"),
    [
        ("max_turns", 8, 20, True),
        ("max_round", 12, 20, True),
        ("max_turns", 8, 1, False),
        ("max_turns", 50, 20, False),
        ("tool_loop", 8, 20, False),
    ],
)
def test_it_warns_when_caps_stopped_runs_where_others_succeed(log, code, turns, count, warned):
    data, _ = suggested(write_log(log, successes() + [outcome(code, turns=turns)] * count))
    assert ("censored" in warning_codes(data)) == warned


@pytest.mark.parametrize(
    ("code", "status", "warnings"),
    [
        ("own_predicate", "ended", []),
        ("no_reply", "ended", []),
        ("direct_call", "ended", ["no_successes"]),
        ("max_round", "fuse", ["no_successes"]),
        ("autogen_max_turns", "fuse", ["no_successes"]),
    ],
)
def test_a_program_that_always_ends_by_its_own_means_gets_limits(log, code, status, warnings):
    data, _ = suggested(write_log(log, [outcome(code, status=status, turns=8)] * 99 + [outcome("stall", turns=50)]))
    assert (data["limits"]["turns"]["limit"], data["successes"], warning_codes(data)) == (10, 0, warnings)
    assert "cut 1 run: 0 that ended well and 1 that did not" in run_cli("suggest", log).stdout


def test_limits_leave_room_for_a_team_that_stops_by_itself_and_are_not_dragged_down_by_lone_calls(log):
    lone_calls = [outcome("direct_call", status="ended", turns=0)] * 100
    write_log(log, [*successes(8), outcome("own_selector", status="ended", turns=16), *lone_calls])
    assert suggested(log, "--keep", 90)[0]["limits"]["turns"]["limit"] == 20


def test_with_no_success_there_is_nothing_to_suggest(log):
    result = run_cli("suggest", write_log(log, [outcome("budget")]))
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "no success in 1 run" in result.output


def test_the_output_cannot_replace_the_log(tmp_path):
    log = write_log(tmp_path / "runs.json", successes(2))
    assert run_cli("suggest", log, "-o", log).exit_code == 2
    assert cli_json("report", log)["runs"] == 2
