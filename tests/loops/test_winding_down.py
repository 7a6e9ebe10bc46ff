"""`Loop()` stops the talk that `Settled()` sees, as a fuse, and never sooner."""

import itertools

import pytest

from autogen_policies import Keyword, Loop, Settled, replay
from tests.loops.helpers import chat, say

CLOSING = {
    "verdicts": ["That is correct, well done.", "Agreed, 24 is right.", "Confirmed, thank you.", "Great work, all."],
    "thanks": ["Thanks a lot!", "You are welcome!", "Have a great day!", "Take care, goodbye!"],
    "one line": ["Thank you!"],
}


@pytest.mark.parametrize("closing", CLOSING)
@pytest.mark.parametrize("lap", ["ab", "abc", "_a", "a_", "_ab", "a_b", "ab_", "_-a", "a_-", "_a-b", "_-ab"])
def test_a_team_that_winds_down_settles_before_the_fuse_blows(lap, closing):
    """In a lap, a letter is an agent with a model, and any other mark is a proxy that sends blanks."""
    lines = itertools.cycle(CLOSING[closing])
    talk = [say(who, next(lines) if who.isalpha() else "") for who in lap * 9]
    messages = chat(say("a", "Each guest pays 24."), *talk)
    settled, fused = replay(messages, Settled()), replay(messages, Loop())
    assert (settled.status, fused.status, fused.reason.code) == ("success", "fuse", "stall")
    assert settled.reason.index <= fused.reason.index
    assert replay(messages, Loop() | Settled()).answer == "Each guest pays 24."


def test_a_few_rounds_of_thanks_before_the_stop_word_are_no_loop():
    thanks = [
        "I checked it, and 24 is correct.",
        "Thank you for confirming that each guest pays 24!",
        "Great teamwork, everyone. The share is 24.",
        "Agreed, 24 it is. Feel free to send another problem.",
        "It was a pleasure to reach 24 with you both.",
        "Well done. Our answer of 24 is confirmed.",
        "Thanks again for checking the 24.",
        "You're welcome! Glad that 24 held up.",
    ]
    talk = [say("abc"[n % 3], text) for n, text in enumerate(["Each guest pays 24.", *thanks, "TERMINATE"])]
    assert replay(chat(*talk), Keyword() | Loop()).answer == "Each guest pays 24."
