"""Attempts made in plain messages, as to a REPL, a game or a reviewer, that keep drawing the same answers."""

from __future__ import annotations

import re
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from ...core.message import Message
from ...core.stop import Stop
from ...core.text import shorten
from .recent import Recent
from .results import describes_a_failure
from .rule import evidence
from .small_talk import is_mostly_small_talk

_REMEMBERED = 64
_TURNS_KEPT = 32
_COMPARED = 1000
_SHORTEST_OUTPUT = 20
_DATA_MARK = re.compile(r"[/\[({]")
_GOOD_NEWS = re.compile(r"\b(?:ok|pass(?:ed|es)|succe\w+|done|saved)\b", re.IGNORECASE)


class _Turn(NamedTuple):
    message: Message
    is_old: bool


class DeadEnds:
    """A speaker's last `attempts` answers were each an error or an old output, and at least half of them were old.

    Errors that are all new are debugging. A repeated "go on" or "saved" is neither an error nor an output.
    """

    def __init__(self, attempts: int) -> None:
        self._attempts = attempts
        self._said: Recent[int, None] = Recent(_REMEMBERED)
        self._turns: deque[_Turn] = deque(maxlen=_TURNS_KEPT)

    def check(self, message: Message) -> Stop | None:
        if message.nested:
            return None
        if message.kind != "reply" or message.has_media or (message.calls and not message.calls[0].is_code):
            self._turns.clear()
            return None
        key = hash(message.text.strip())
        latest = _Turn(message, key in self._said)
        self._said.put(key, None)
        self._turns.append(latest)
        if not latest.is_old:
            return None
        exchanges = [pair for pair in pairwise(self._turns) if pair[1].message.speaker == message.speaker]
        exchanges = exchanges[-self._attempts :]
        if len(exchanges) < self._attempts or 2 * sum(answer.is_old for _, answer in exchanges) < self._attempts:
            return None
        if not all(_is_fruitless(*exchange) for exchange in exchanges):
            return None
        pattern = shorten(message.text) or "(blank)"
        sentence = f"{self._attempts} attempts in a row drew only errors or earlier answers: {pattern}"
        answers = (answer.message.index for _, answer in exchanges)
        return Stop("stall", sentence, evidence("dead_end", pattern, self._attempts, answers))


def _is_fruitless(attempt: _Turn, answer: _Turn) -> bool:
    if attempt.message.speaker == answer.message.speaker:
        return False
    if describes_a_failure(answer.message.text):
        return True
    return answer.is_old and "```" in attempt.message.text and (attempt.is_old or _is_output(answer.message.text))


def _is_output(text: str) -> bool:
    """Whether this is what a program printed, rather than a remark or a report of success."""
    if text.rstrip().endswith((".", "!", "?", "。", "！", "？")) or _GOOD_NEWS.search(text, 0, _COMPARED):
        return False
    return _DATA_MARK.search(text) is not None or (len(text) >= _SHORTEST_OUTPUT and not is_mostly_small_talk(text))
