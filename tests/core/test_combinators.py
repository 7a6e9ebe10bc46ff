import pytest

from autogen_policies import (
    Approve,
    Budget,
    DoneWhen,
    JsonDone,
    Keyword,
    MaxMessages,
    MaxTurns,
    Spoke,
    StopWhen,
    Timeout,
    WiringError,
    replay,
)
from tests.policies.helpers import ending, say, talk

CHAT = talk("Draft 1.", "Too long.", "Draft 2.", "Good. APPROVE", "Draft 3.", "Fine.", "Draft 4.")
APPROVED = Keyword("APPROVE")


def test_or_stops_on_whichever_fires_first():
    assert ending(CHAT, APPROVED | MaxTurns(3)) == ("fuse", "max_turns", 3)
    assert ending(CHAT, APPROVED | MaxTurns(5)) == ("success", "keyword", 4)


def test_on_one_message_a_success_beats_a_fuse():
    assert ending(CHAT, MaxTurns(4) | APPROVED) == ("success", "keyword", 4)


def test_among_equals_the_leftmost_is_the_reason():
    assert ending(CHAT, MaxTurns(2) | MaxMessages(3))[1] == "max_turns"
    assert ending(CHAT, MaxMessages(3) | MaxTurns(2))[1] == "max_messages"


def test_and_remembers_the_side_that_fired_earlier_and_its_answer():
    outcome = replay(CHAT, MaxTurns(6) & APPROVED)
    assert (outcome.status, outcome.reason.index, outcome.answer) == ("success", 6, "Draft 2.")
    assert outcome.reason.details["all_of"] == ["max_turns", "keyword"]


def test_and_of_two_fuses_is_a_fuse():
    assert ending(CHAT, MaxTurns(1) & MaxMessages(4)) == ("fuse", "max_turns", 3)


def test_and_needs_both():
    assert replay(CHAT, APPROVED & Spoke("editor")).status == "ended"


def test_one_policy_used_twice_counts_twice_over_not_double():
    turns = MaxTurns(4)
    assert ending(CHAT, turns | turns)[2] == 4


def test_watch_lists_the_first_firing_and_never_stops():
    outcome = replay(CHAT, APPROVED.watch() | MaxTurns(2).watch() | MaxTurns(6))
    assert (outcome.status, outcome.reason.index) == ("fuse", 6)
    assert [(reason.code, reason.index) for reason in outcome.watched] == [("max_turns", 2), ("keyword", 4)]


def test_a_watched_policy_is_listed_on_the_message_that_stops_the_chat():
    assert [reason.index for reason in replay(CHAT, MaxTurns(4) | APPROVED.watch()).watched] == [4]


def test_a_nudged_fuse_counts_afresh_before_it_stops():
    outcome = replay(CHAT, MaxTurns(2).nudge(times=2))
    assert ([reason.index for reason in outcome.nudges], outcome.status, outcome.reason.index) == ([2, 4], "fuse", 6)


def test_a_nudge_restarts_only_its_own_fuse():
    assert ending(CHAT, MaxTurns(2).nudge(times=9) | MaxMessages(6)) == ("fuse", "max_messages", 5)


def test_nobody_is_nudged_on_the_message_that_ends_the_chat():
    outcome = replay(CHAT, MaxTurns(4).nudge() | APPROVED)
    assert (outcome.status, outcome.nudges) == ("success", ())


@pytest.mark.parametrize(
    "policy", [APPROVED, APPROVED | MaxTurns(2), Budget(calls=2), Timeout(5), MaxTurns(2).watch()], ids=repr
)
def test_what_cannot_count_afresh_cannot_be_nudged(policy):
    with pytest.raises(WiringError, match="nudge"):
        policy.nudge()


def test_a_hard_budget_under_and_is_refused_however_deep():
    with pytest.raises(WiringError, match="hard=False"):
        APPROVED & (MaxTurns(2) | Budget(tokens=10))


@pytest.mark.parametrize("misuse", [bool, lambda a: a or MaxTurns(2), lambda a: a and MaxTurns(2)])
def test_pythons_or_and_and_are_refused(misuse):
    with pytest.raises(TypeError, match=r"\| or &"):
        misuse(APPROVED)


@pytest.mark.parametrize(
    ("other", "cure"), [(len, "DoneWhen"), (Keyword, "call it"), ([APPROVED], "combine"), (None, "Keyword")]
)
def test_only_policies_combine(other, cure):
    with pytest.raises(TypeError, match=cure):
        APPROVED | other


def test_stateless_policies_serve_bare():
    policy = Keyword(by="critic") | JsonDone() | DoneWhen(lambda message: message["content"] == "bye")
    messages = [say("critic", "TERMINATE"), say("a", '{"status": "complete"}'), say("a", "bye")]
    assert [policy(message) for message in messages] == [True] * 3
    assert [policy(message) for message in (say("writer", "TERMINATE"), say("critic", None), {})] == [False] * 3


def test_bare_a_tools_output_is_still_no_signal():
    assert Keyword()({"role": "tool", "content": "TERMINATE"}) is False


@pytest.mark.parametrize(
    "policy",
    [MaxTurns(2), StopWhen(bool), Spoke("a"), APPROVED | MaxTurns(2), APPROVED & JsonDone(), APPROVED.watch()],
    ids=repr,
)
def test_any_other_policy_called_bare_names_the_cure(policy):
    with pytest.raises(WiringError, match=r"Guard\("):
        policy(say("critic", "APPROVE"))


def test_under_and_a_later_fuse_does_not_undo_a_success():
    outcome = replay(CHAT, (APPROVED | MaxTurns(5)) & MaxTurns(6))
    assert (outcome.status, outcome.answer) == ("success", "Draft 2.")


def test_a_bare_stop_word_is_no_substance_to_fall_back_on():
    chat = talk("It is 144.", "Check it.", "TERMINATE", "Sure?", "TERMINATE")
    outcome = replay(chat, Keyword() & MaxTurns(5))
    assert (outcome.answer, outcome.partial) == ("It is 144.", "It is 144.")


def test_approval_is_refused_under_and():
    with pytest.raises(WiringError, match="would let the call run"):
        Approve("pay") & MaxTurns(3)
