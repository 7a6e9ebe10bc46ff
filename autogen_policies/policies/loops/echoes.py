"""Requests that are reworded again and again, while the answers stay the ones already had."""

from __future__ import annotations

import re
from collections import Counter

from ...core.stop import Stop
from ...core.text import shorten
from .recent import Heard
from .results import found_nothing
from .rule import Rule, evidence
from .steps import Step

_LINES_KEPT = 4096
_MOST_LINES = 1024
_SHORTEST_ANSWER = 100
_COMPARED = 4000
_MOST_SLOTS = 2
_VALUE_WORD = re.compile(r'\b\w+\b(?!":)')


class Echoes(Rule):
    """`repeats` reworded requests in a row whose answers have no new line in them.

    An acknowledgement ("saved") is rightly the same each time, and so is the answer for each item of a list.
    """

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._heard = Heard(_LINES_KEPT)
        self._last: Step | None = None
        self._streak: list[int] = []

    def answered(self, step: Step) -> Stop | None:
        text = step.text
        last, self._last = self._last, step
        if not (_is_an_answer(step, text) and self._heard.adds_nothing(_lines(text)) and last and _rewords(last, step)):
            self._streak.clear()
            return None
        if step.asked == last.asked:  # The laps of a cycle have their own thresholds.
            return None
        self._streak = [*self._streak, step.answered_at][-self._repeats :]
        if len(self._streak) < self._repeats:
            return None
        pattern = shorten(text) or "(blank)"
        sentence = f"{self._repeats} attempts in a row only brought back an earlier answer: {pattern}"
        return Stop("tool_loop", sentence, evidence("echo", pattern, self._repeats, self._streak))

    def forget(self) -> None:
        self._streak.clear()


def _is_an_answer(step: Step, text: str) -> bool:
    if step.is_code or "write" in step.purposes:
        return False
    return len(text) >= _SHORTEST_ANSWER or (step.purposes == {"search"} and found_nothing(text))


def _lines(text: str) -> set[int]:
    """Hashes that ignore quoting, because results often arrive as JSON or a repr with the lines inside."""
    plain = text.replace("\\n", "\n").replace("\\", "").replace('"', "").replace("'", "")
    return set(map(hash, map(str.strip, plain.split("\n", _MOST_LINES))))


def _rewords(last: Step, step: Step) -> bool:
    """Whether `step` is another try at the request of `last`, rather than the next item or another job."""
    old, new = _words(last), _words(step)
    if old.total() == new.total() and 0 < (new - old).total() <= _MOST_SLOTS:
        return False
    return old == new or bool(old & new)


def _words(step: Step) -> Counter[str]:
    return Counter(_VALUE_WORD.findall(" ".join(call.arguments[:_COMPARED] for call in step.calls)))
