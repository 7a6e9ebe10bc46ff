"""Policies that users write, on the public base class."""

from dataclasses import dataclass

import pytest

from autogen_policies import Keyword, Policy, Stop, WiringError, replay
from tests.policies.helpers import ending, say, talk


@dataclass(frozen=True, repr=False)
class MaxApologies(Policy):
    n: int

    def start(self, run):
        seen = 0

        def check(message):
            nonlocal seen
            seen += "Sorry" in message.text
            return Stop("max_apologies", f"{seen} apologies", {"observed": seen}) if seen >= self.n else None

        return check


class Number(Policy):
    is_success = True
    is_stateless = True

    def start(self, run):
        return lambda message: Stop("number", "a number", answer=int(message.text)) if message.text.isdigit() else None


CHAT = talk("Sorry.", "Sorry.", "Sorry.", "Sorry.", "0")


def test_a_users_fuse_combines_watches_and_nudges_like_any_other():
    assert ending(CHAT, Keyword() | MaxApologies(2)) == ("fuse", "max_apologies", 2)
    assert replay(CHAT, MaxApologies(2).watch()).watched[0].details == {"observed": 2}
    assert ending(CHAT, MaxApologies(2).nudge())[2] == 4


def test_a_users_success_may_answer_with_a_falsy_value():
    assert replay(CHAT, Number()).answer == 0


def test_a_users_policy_gets_a_repr():
    assert repr(Number() | MaxApologies(2)) == "Number() | MaxApologies(2)"


def test_it_serves_bare_only_if_it_says_that_it_is_stateless():
    assert Number()(say("writer", "7")) is True
    with pytest.raises(WiringError, match="Guard"):
        MaxApologies(2)(say("writer", "Sorry."))


@pytest.mark.parametrize(("check", "cure"), [(None, "return a function"), (lambda message: True, "a Stop or None")])
def test_a_policy_that_returns_the_wrong_thing_is_told_so(check, cure):
    class Wrong(Policy):
        def start(self, run):
            return check

    with pytest.raises(TypeError, match=cure):
        replay(CHAT, Wrong())
