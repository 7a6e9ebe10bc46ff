"""The rules for talk: a stretch in which nobody adds anything, and blanks that draw no work."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass
from functools import cached_property

from ...core.message import Message
from ...core.stop import Stop
from ...core.text import shorten
from .novelty import Novelty, Worth
from .rule import evidence
from .small_talk import (
    content_of,
    is_courteous,
    is_english,
    is_mostly_small_talk,
    length_in_words,
    speaks_of_a_blank,
    words_of,
)

_MOST_SPEAKERS = 32
_LONG_REPLY = 300
_SENTENCE = re.compile(r"[^.!?。！？]+.?")


@dataclass
class _Remark:
    message: Message
    worth: Worth

    @cached_property
    def is_work(self) -> bool:
        return self.worth is Worth.NEW and _is_work(self.message)


class Talk:
    """Weighs each remark. Any tool use starts afresh."""

    def __init__(self, *, messages: int | None, blanks: int | None) -> None:
        self._messages = messages
        self._blanks = blanks
        self._novelty = Novelty()
        self._idle: deque[_Remark] = deque(maxlen=(messages or 0) * _MOST_SPEAKERS)
        self._latest: deque[_Remark] = deque(maxlen=2 * (blanks or 0))

    def has_moved_on(self, caller: str) -> bool:
        """Whether there has been a dialogue since the last tool use, in which someone else said something new."""
        voices = {remark.message.speaker for remark in self._latest if remark.worth is not Worth.BLANK}
        news = (remark.message for remark in self._latest if remark.worth is Worth.NEW)
        return len(voices) > 1 and any(message.speaker != caller for message in news)

    def check(self, message: Message) -> Stop | None:
        if message.nested:
            return None
        if message.kind == "result" or (message.calls and not message.calls[0].is_code):
            self._idle.clear()
            self._latest.clear()
            return None
        worth = self._novelty.weigh(message)
        if message.kind == "task" or (worth is Worth.NEARLY_SMALL_TALK and self._has_lapsed()):
            worth = Worth.NEW
        remark = _Remark(message, worth)
        self._latest.append(remark)
        if worth is Worth.NEW:
            self._idle.clear()
            return None
        self._idle.append(remark)
        if worth is Worth.NEARLY_SMALL_TALK:
            return None
        stop = self._fruitless_blanks(message.speaker) if worth is Worth.BLANK else None
        return stop or self._idle_stretch(message.speaker)

    def _has_lapsed(self) -> bool:
        """One unknown word is let pass in a stretch. A second may be an agent that politely gives one-word answers."""
        return any(remark.worth is Worth.NEARLY_SMALL_TALK for remark in self._idle)

    def _idle_stretch(self, speaker: str) -> Stop | None:
        idle = [remark.message for remark in self._idle]
        limit = self._messages
        if limit is None or len(idle) < limit:
            return None
        # A round of votes is no stall: the stretch must have come round to this speaker again and again.
        if sum(message.speaker == speaker for message in idle) < min(3, limit // 2):
            return None
        pattern = " / ".join(dict.fromkeys(map(_quote, idle[-3:])))
        details = evidence("nothing_new", pattern, len(idle), (message.index for message in idle))
        return Stop("stall", f"{len(idle)} messages in a row added nothing: {pattern}", details)

    def _fruitless_blanks(self, speaker: str) -> Stop | None:
        blanks: list[int] = []
        replies: list[_Remark] = []
        follows_blank = True
        for remark in reversed(self._latest):
            is_blank = remark.worth is Worth.BLANK and remark.message.speaker == speaker
            if len(blanks) == self._blanks or not (is_blank or follows_blank):
                break
            if is_blank:
                blanks.append(remark.message.index)
            else:
                replies.append(remark)
            follows_blank = is_blank
        if len(blanks) != self._blanks:
            return None
        if 2 * sum(reply.is_work for reply in replies) >= len(blanks) - 1:
            return None
        sentence = f"{shorten(speaker, 64)} sent {len(blanks)} blank messages that drew no new work"
        return Stop("stall", sentence, evidence("blanks", "(blank)", len(blanks), blanks))


def _quote(message: Message) -> str:
    return shorten(message.text, 40) or ("(media)" if message.has_media else "(blank)")


def _is_work(reply: Message) -> bool:
    """Whether a new reply to a blank carries on with the job, rather than asking what the blank meant."""
    text = reply.text
    if reply.has_media or "```" in text:
        return True
    if len(text) >= _LONG_REPLY:
        return not is_mostly_small_talk(text)
    return not speaks_of_a_blank(text) and any(map(_states_a_fact, _SENTENCE.findall(text)))


def _states_a_fact(sentence: str) -> bool:
    words = words_of(sentence)
    if is_courteous(words) or sentence.endswith(("?", "？")):
        return False
    if any(map(str.isdigit, sentence)):
        return True
    # Outside English the lists know few grammar words, so it takes more words to be sure.
    return length_in_words(content_of(words)) >= (4 if is_english(words) else 5)
