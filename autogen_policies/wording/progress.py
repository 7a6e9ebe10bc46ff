"""One chat's reading, which its judge and its policies share."""

from __future__ import annotations

import re
import string
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice

from ..core.context import Answer, RunContext
from ..core.message import CODE, Message, calls_a_tool
from ..core.stop import Signal
from . import cues
from .answer import Candidates
from .standing import LINES_KEPT, RECALLED, Standing

_SAMPLE = 100
_EDGE = 150
_KEY_WORD = re.compile(r"\d\d+|[A-Z][a-z]{3,}\b(?![:\[]| \d)")
_WORDS_ONLY = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation).encode(), (string.ascii_lowercase + " " * 32).encode()
)
_CLOSING = frozenset(map(str.encode, cues.CLOSING_WORDS))

_Heard = tuple[Message, bool]
"""A message, and whether it is an agent's fixed reply."""


class Progress:
    """Reading is slow and most messages never need it, so `hear` only queues them, until someone asks."""

    def __init__(self) -> None:
        self._standing = Standing()
        self._heard: deque[_Heard] = deque(maxlen=LINES_KEPT)
        # The task and each speaker's last words outlast the queue, so a draft survives any amount of tool use.
        self._kept: dict[str | None, _Heard] = {}
        self._signals: dict[int, Signal] = {}
        self._count = 0
        """Of the messages heard. The next three are such counts too."""
        self._read = 0
        self._screened = 0
        self._last_plain_work = 0

    @staticmethod
    def of(run: RunContext) -> Progress:
        assert isinstance(run.progress, Progress)
        return run.progress

    def hear(self, message: Message, is_canned: bool = False) -> None:
        self._count += 1
        self._heard.append(heard := (message, is_canned))
        if message.kind == "task":
            self._kept[None] = heard
        elif message.kind == "reply" and message.text:
            self._kept[message.speaker] = heard

    def hear_signal(self, message: Message, signal: Signal) -> None:
        self._signals[message.index] = signal

    def answer(self, author: str | None = None) -> Answer | None:
        return Candidates(self.standing(), self._signals).best(author)

    def last_words(self, message: Message | None) -> Answer | None:
        return Candidates(self.standing(), self._signals).last_words(message)

    def partial(self) -> Callable[[], str]:
        # It reads a copy, so that an outcome can be pickled, or shared between threads.
        return partial(_partial_result, [*self._older_than_the_queue(-1), *self._heard], dict(self._signals))

    def standing(self) -> Standing:
        """How the chat stands after the latest message."""
        unread, lines = self._count - self._read, self._standing.lines
        if unread > len(self._heard):
            for heard in self._older_than_the_queue(lines[-1].message.index if lines else -1):
                self._standing.read(*heard)
        for heard in islice(self._heard, max(0, len(self._heard) - unread), None):
            self._standing.read(*heard)
        self._read = self._count
        return self._standing

    def if_quiet(self, messages: int) -> Standing | None:
        """The standing, unless one of the last so many messages is plainly work. That test spares most reading."""
        if self._count - self._last_plain_work < messages:
            return None
        unscreened, self._screened = min(self._count - self._screened, len(self._heard)), self._count
        for age in range(unscreened):
            if self._is_plain_work(age):
                self._last_plain_work = self._count - age
                break
        return self.standing() if self._count - self._last_plain_work >= messages else None

    def _older_than_the_queue(self, after: int) -> list[_Heard]:
        older = (heard for heard in self._kept.values() if after < heard[0].index < self._heard[0][0].index)
        return sorted(older, key=lambda heard: heard[0].index)

    def _is_plain_work(self, age: int) -> bool:
        """A glance at the two ends of a message, and at those before it. Where it errs, it only delays a stop."""
        heard = self._heard
        message, is_canned = heard[-1 - age]
        if message.kind != "reply":  # Code that works may print what it printed before.
            return not any(result.name == CODE and not result.failed for result in message.results)
        if calls_a_tool(message):
            return True
        text, previous = message.text, heard[-2 - age][0].text if age + 1 < len(heard) else ""
        answers_a_repost = age + 3 < len(heard) and previous == heard[-4 - age][0].text and "```" in previous
        words = _words_at_the_ends(text) if previous and not (is_canned or answers_a_repost) else None
        if not words:
            return False
        # A short reply to thanks may close in words that only a full reading knows.
        may_answer_thanks = len(text) <= _EDGE and not _CLOSING.isdisjoint(_words_at_the_ends(previous) or ())
        if _CLOSING.isdisjoint(words) and not may_answer_thanks:
            own = heard[-3 - age][0].text if age + 2 < len(heard) else ""
            if len(text) <= _EDGE and any(word in previous and word in own for word in _KEY_WORD.findall(text)):
                return False  # One figure or name, restated in new words.
            # Messages that are made from one template share their openings, so a long one is sampled further in.
            sample = text[_EDGE : _EDGE + _SAMPLE] if len(text) > 2 * _EDGE else text[: _SAMPLE // 2]
            unheard = (word for word in sample.split() if word not in previous and word not in own)
            return len(list(islice(unheard, 2))) > 1
        earlier = [old.text for old, _ in islice(reversed(heard), age + 1, age + 1 + RECALLED)]
        return not all(any(word.decode() in old for old in earlier) for word in words[1:-1] if word.isdigit())


def _words_at_the_ends(text: str) -> list[bytes] | None:
    """None for a text in another script, or a short one with accents: the closing words are mostly English."""
    ends = f"{text[:_EDGE]} {text[-_EDGE:]}" if len(text) > 2 * _EDGE else text
    encoded = ends.encode(errors="replace")
    is_foreign = len(encoded) > (1.2 if len(text) > _EDGE else 1.02) * len(ends)
    return None if is_foreign else encoded.translate(_WORDS_ONLY).split()


def _partial_result(heard: Iterable[_Heard], signals: Mapping[int, Signal]) -> str:
    standing = Standing()
    for message, is_canned in heard:
        standing.read(message, is_canned)
    return Candidates(standing, signals).partial()
