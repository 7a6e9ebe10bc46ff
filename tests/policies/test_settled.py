import pytest

from autogen_policies import Keyword, Loop, MaxTurns, Settled, replay
from tests.loops.helpers import chat as working_chat
from tests.loops.test_kinds_of_work import WORK
from tests.policies.helpers import ending
from tests.policies.wordy_chats import ORCHARD, SETTLED, THANKS, UNSETTLED, chat


@pytest.mark.parametrize("kind", SETTLED)
def test_a_wordy_team_that_only_winds_down_is_settled_on_its_result(kind):
    result, messages = SETTLED[kind]
    outcome = replay(messages, Settled())
    assert (outcome.status, outcome.reason.code) == ("success", "settled")
    assert result in outcome.answer
    assert not outcome.answer.startswith(("Thank you, ", "Great", "Well", "Absolutely", "Indeed", "Agreed"))


@pytest.mark.parametrize("kind", SETTLED)
def test_loop_stops_such_talk_too_and_never_sooner(kind):
    messages = SETTLED[kind][1] + THANKS * 4
    assert ending(messages, Loop() | Settled())[1] == "settled"
    assert ending(messages, Loop())[0] == "fuse"


@pytest.mark.parametrize("kind", UNSETTLED)
def test_courtesy_does_not_settle_what_is_open(kind):
    assert ending(UNSETTLED[kind], Settled())[1] == "end_of_messages"


@pytest.mark.parametrize("kind", WORK)
def test_honest_work_is_not_settled(kind):
    assert ending(working_chat(*WORK[kind]), Settled())[1] == "end_of_messages"


def test_the_reason_says_where_the_winding_down_began():
    reason = replay(ORCHARD + THANKS, Settled()).reason
    assert (reason.index, reason.details) == (7, {"since": 5, "answer_index": 4})


def test_a_stop_word_among_the_thanks_gives_the_same_answer():
    messages = ORCHARD + THANKS[:2] + chat("Checker: Goodbye! TERMINATE")
    assert replay(messages, Settled()).answer == replay(messages, Keyword()).answer == ORCHARD[-1]["content"]


def test_a_long_chat_is_settled_on_its_last_result():
    work = chat(*(f"clerk: Shelf {number} holds {number * 7} books." for number in range(2, 400)))
    assert replay(ORCHARD[:1] + work + THANKS, Settled() | MaxTurns(500)).answer == "Shelf 399 holds 2793 books."
