"""Requests that are reworked again and again, while the answers stay the ones already had."""

from __future__ import annotations

import re

from ...core.stop import Stop
from ...core.text import shorten
from .recent import Heard
from .rule import Rule, evidence
from .small_talk import is_mostly_small_talk
from .steps import Step

_LINES_KEPT = 4096
_MOST_LINES = 1024
_SHORTEST_TOOL_ANSWER = 100
_SHORTEST_OUTPUT = 20
_COMPARED = 4000
_MOST_SLOTS = 2
_WORD = re.compile(r"\w+")
_DATA_MARK = re.compile(r"[/\[({]")
_GOOD_NEWS = re.compile(r"\b(?:ok|pass(?:ed|es)|succe\w+|done|saved)\b", re.IGNORECASE)


class Echoes(Rule):
    """Answers in a row with no new line in them: `of_tools` from tools, or `of_code` plain replies to code.

    An acknowledgement ("saved") is rightly the same each time, and so is the answer for each item of a list.
    """

    def __init__(self, of_tools: int, of_code: int) -> None:
        self._of_tools = of_tools
        self._of_code = of_code
        self._heard = Heard(_LINES_KEPT)
        self._last: Step | None = None
        self._streak: list[int] = []

    def answered(self, step: Step) -> Stop | None:
        text = step.text
        last, self._last = self._last, step
        if not (_is_an_answer(step, text) and self._heard.adds_nothing(_lines(text)) and last and _reworks(last, step)):
            self._streak.clear()
            return None
        if step.asked == last.asked and not step.is_informal:  # The laps of a cycle have their own thresholds.
            return None
        limit = self._of_code if step.is_informal else self._of_tools
        self._streak = [*self._streak, step.answered_at][-limit:]
        if len(self._streak) < limit:
            return None
        pattern = shorten(text)
        sentence = f"{limit} attempts in a row only brought back an earlier answer: {pattern}"
        code = "stall" if step.is_informal else "tool_loop"
        return Stop(code, sentence, evidence("echo", pattern, limit, self._streak))

    def forget(self) -> None:
        self._streak.clear()


def _is_an_answer(step: Step, text: str) -> bool:
    if not step.is_informal:
        return len(text) >= _SHORTEST_TOOL_ANSWER and not step.is_code and "write" not in step.purposes
    if step.went_wrong:
        return True
    # A program's output, rather than a person's or a proxy's "go on".
    if text.rstrip().endswith((".", "!", "?", "。", "！", "？")) or _GOOD_NEWS.search(text, 0, _COMPARED):
        return False
    return _DATA_MARK.search(text) is not None or (len(text) >= _SHORTEST_OUTPUT and not is_mostly_small_talk(text))


def _lines(text: str) -> set[int]:
    """Hashes that ignore quoting, because results often arrive as JSON or a repr with the lines inside."""
    plain = text.replace("\\n", "\n").replace("\\", "").replace('"', "").replace("'", "")
    return set(map(hash, map(str.strip, plain.split("\n", _MOST_LINES))))


def _reworks(last: Step, step: Step) -> bool:
    """Whether `step` is another try at the request of `last`, rather than the next item or another job."""
    if step.is_informal and step.went_wrong:
        return True
    old, new = _words(last), _words(step)
    if len(old) == len(new) and 0 < sum(a != b for a, b in zip(old, new, strict=True)) <= _MOST_SLOTS:
        return False
    return not step.is_informal or 2 * len(set(old) & set(new)) > min(len(set(old)), len(set(new)))


def _words(step: Step) -> list[str]:
    return _WORD.findall(" ".join(call.arguments[:_COMPARED] for call in step.calls))
