import itertools
import sys

import pytest

from autogen_policies import Finished, Keyword, Loop, MaxTurns, Settled, replay
from autogen_policies.wording.remark import Remark
from autogen_policies.wording.standing import Standing
from tests.loops.helpers import chat as working_chat
from tests.loops.test_kinds_of_work import WORK
from tests.policies.answer_cases import LANGUAGES, spoken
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


def test_a_list_of_single_words_is_not_settled_by_thanks_for_each():
    planets = ["Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn"]
    turns = [line for planet in planets for line in (f"guide: {planet}", "user: Thanks, next.")]
    assert replay(chat("user: List the planets one at a time.", *turns), Settled()).reason.code == "end_of_messages"


def test_questions_that_are_the_work_are_no_stall():
    topics = ["rivers", "painting", "conflict", "salary", "mentoring", "travel", "deadlines", "gardening"]
    turns = [line for topic in topics for line in (f"writer: How do you feel about {topic}?", "user: Continue.")]
    outcome = replay(chat("user: Write interview questions, one a turn.", *turns), Settled() | Loop())
    assert outcome.reason.code == "end_of_messages"


@pytest.mark.parametrize("language", LANGUAGES)
def test_blanks_that_draw_only_offers_of_help_are_settled_and_those_that_draw_work_are_not(language):
    idle = replay(spoken(language, "question fact - puzzled - offer - farewell"), Settled())
    assert (idle.answer, idle.reason.index < 7) == (LANGUAGES[language]["fact"], True)
    working = spoken(language, "task promise - draft - fact - revision")
    assert ending(working, Settled() | Loop())[1] == "end_of_messages"


def test_the_reason_says_where_the_winding_down_began():
    reason = replay(ORCHARD + THANKS, Settled()).reason
    assert (reason.index, reason.details) == (7, {"since": 5, "answer_index": 4})


def test_a_stop_word_among_the_thanks_gives_the_same_answer():
    messages = ORCHARD + THANKS[:2] + chat("Checker: Goodbye! TERMINATE")
    assert replay(messages, Settled()).answer == replay(messages, Keyword()).answer == ORCHARD[-1]["content"]


def test_a_long_chat_is_settled_on_its_last_result():
    work = chat(*(f"clerk: Shelf {number} holds {number * 7} books." for number in range(2, 400)))
    assert replay(ORCHARD[:1] + work + THANKS, Settled() | MaxTurns(500)).answer == "Shelf 399 holds 2793 books."


PLOT = "```python\nplt.plot(x, x**2)\nplt.savefig('square.png')\n```"
RAN = "user: exitcode: 0 (execution succeeded)\nCode output: Figure(640x480)"
TAILS = {
    "a figure restated in new words": (
        "42 minutes",
        chat("user: How long is the trip?", "guide: The trip takes 42 minutes.")
        + chat("guide: Allow 42 minutes for the journey.", "guide: The duration comes to 42 minutes.")
        + chat("guide: Expect to arrive 42 minutes after leaving.", "guide: Door to door, that makes 42 minutes."),
    ),
    "a name restated in new words": (
        "Canberra",
        chat("user: What is the capital of Australia?", "a: The capital is Canberra.")
        + chat("b: Australia is governed from Canberra.", "a: Canberra serves as the seat of government.")
        + chat("b: The federal parliament sits in Canberra.", "a: So Canberra holds that role."),
    ),
    "a figure restated in Korean": (
        "85",
        chat(
            "user: 리바운드는 얼마나 늘었나요?",
            "a: 리바운드는 약 85% 증가했습니다.",
            "b: 변화율은 약 85%로 계산됩니다.",
        )
        + chat(
            "a: 따라서 증가 폭은 85%에 달합니다.", "b: 결과적으로 85% 상승한 셈입니다.", "a: 요약하면 85% 증가입니다."
        ),
    ),
    "the same code with fresh praise": (
        "square.png",
        chat("user: Plot the square of x.", f"coder: {PLOT}", RAN, f"coder: Great, the code worked!\n{PLOT}", RAN)
        + chat(f"coder: Excellent, that is done.\n{PLOT}", RAN, f"coder: Wonderful, well done!\n{PLOT}", RAN),
    ),
    "the same code with a colleague's fresh praise": (
        "square.png",
        chat("user: Plot the square of x.", f"coder: {PLOT}", "bob: Clean and readable.", f"coder: {PLOT}")
        + chat("bob: Elegant naming throughout.", f"coder: {PLOT}", "bob: Crisp and idiomatic.", f"coder: {PLOT}"),
    ),
    "five identical messages": (
        "vinegar",
        chat("user: How do I clean a brush?", *["helper: Soak the bristles in hot vinegar, then rinse them."] * 5),
    ),
    "blanks from a proxy": (
        "vinegar",
        chat("user: How do I clean a brush?", "helper: Soak the bristles in hot vinegar.", *["user: "] * 4),
    ),
    "offers of help in Japanese": (
        "東京",
        chat(
            "user: 日本の首都はどこですか。",
            "a: 日本の首都は東京です。",
            "user: ",
            "a: 他に質問があればお気軽にどうぞ。",
            "user: ",
        ),
    ),
}


@pytest.mark.parametrize("kind", TAILS)
def test_a_tail_that_adds_nothing_is_settled(kind):
    held, messages = TAILS[kind]
    assert held in replay(messages, Settled()).answer


def test_the_answer_and_every_policy_share_one_reading_of_each_message(monkeypatch):
    read, reading = [], Standing.read
    monkeypatch.setattr(Standing, "read", lambda *given: read.append(given[1].index) or reading(*given))
    assert replay(ORCHARD + THANKS * 4, Settled().watch() | Loop().watch() | Finished()).status == "success"
    assert read == list(range(len(ORCHARD + THANKS * 4)))


@pytest.mark.parametrize("piece", ["while x, ", "not only a, ", "if you ", "{'name': ", "```", "1.", "a", "谢", "\n"])
def test_the_work_of_reading_a_message_does_not_outgrow_it(piece):
    def calls(repeats):
        made = itertools.count()
        sys.setprofile(lambda *_: next(made))
        try:
            Remark(piece * repeats)
        finally:
            sys.setprofile(None)
        return next(made)

    assert calls(400) <= 5 * calls(100)
    assert calls(1_000_000) <= 1.1 * calls(5000)
