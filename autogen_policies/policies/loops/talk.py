"""The rules for talk: a stretch in which nobody adds anything, and blanks or prods that draw no work."""

from __future__ import annotations

from collections import deque
from itertools import pairwise

from ...core.message import Message
from ...core.stop import Stop
from ...core.text import shorten
from .novelty import Novelty, Worth
from .replies import Utterance
from .rule import evidence

_MOST_SPEAKERS = 32
_TURNS_KEPT = 32
_LONGEST_LAP = 4


class Talk:
    """Weighs each turn of one chat. Any tool use starts afresh."""

    def __init__(self, *, messages: int | None, blanks: int | None, prods: int | None = None) -> None:
        self._messages = messages
        self._blanks = blanks
        self._prods = prods
        self._novelty = Novelty()
        self._task: list[Utterance] = []
        self._idle: deque[Utterance] = deque(maxlen=(messages or 0) * _MOST_SPEAKERS)
        self._latest: deque[Utterance] = deque(maxlen=max(_TURNS_KEPT, _LONGEST_LAP * (blanks or 0)))
        self.repeats_itself = False
        """Whether the latest message was blank, or had been said before."""

    def messages(self) -> list[Message]:
        """The latest, since the last tool use."""
        return [turn.message for turn in self._latest]

    def has_moved_on(self, caller: str) -> bool:
        """Whether there has been a dialogue since the last tool use, in which someone else said something new."""
        if not self._latest:
            return False
        voices = {turn.message.speaker for turn in self._latest if turn.worth is not Worth.BLANK}
        news = (turn.message for turn in self._latest if turn.worth is Worth.NEW)
        return len(voices) > 1 and any(message.speaker != caller for message in news)

    def check(self, message: Message) -> Stop | None:
        if message.kind == "result" or (message.calls and not message.calls[0].is_code):
            self._idle.clear()
            self._latest.clear()
            self.repeats_itself = False
            return None
        worth = self._novelty.weigh(message)
        if message.kind == "task":
            worth = Worth.NEW
            self._task = [Utterance(message, worth)]
        elif worth is Worth.NEARLY_SMALL_TALK and self._has_lapsed():
            worth = Worth.NEW
        self.repeats_itself = worth is Worth.REPEAT or worth is Worth.BLANK
        turn = Utterance(message, worth)
        self._latest.append(turn)
        if worth is Worth.NEW:
            self._idle.clear()
            return None
        self._idle.append(turn)
        if worth is Worth.NEARLY_SMALL_TALK:
            return None
        return self._fruitless_prods(turn) or self._idle_stretch(turn)

    def _has_lapsed(self) -> bool:
        """One unknown word is let pass in a stretch. A second may be an agent that politely gives one-word answers."""
        return any(turn.worth is Worth.NEARLY_SMALL_TALK for turn in self._idle)

    def _idle_stretch(self, latest: Utterance) -> Stop | None:
        idle = [turn.message for turn in self._idle]
        limit = self._messages
        if limit is None or len(idle) < limit:
            return None
        # A round of votes is no stall: the stretch must have come round to this speaker again and again.
        laps = min(3, limit // 2)
        if latest.worth is Worth.BLANK and any(turn.worth is Worth.SMALL_TALK for turn in self._idle):
            laps += 1  # The lap is played out, because one more thanks may make the chat `Settled()`.
        if sum(message.speaker == latest.message.speaker for message in idle) < laps:
            return None
        pattern = " / ".join(dict.fromkeys(map(_quote, idle[-3:])))
        details = evidence("nothing_new", pattern, len(idle), (message.index for message in idle))
        return Stop("stall", f"{len(idle)} messages in a row added nothing: {pattern}", details)

    def _fruitless_prods(self, latest: Utterance) -> Stop | None:
        """A speaker's blanks, or its one unchanging message, and hardly any work in the laps between them."""
        prod, is_blank = latest.message, latest.worth is Worth.BLANK
        limit = self._blanks if is_blank else self._prods
        if limit is None or not (is_blank or any(map(str.isalpha, prod.text))):  # "[]" is an output, and no prod.
            return None
        turns = list(self._latest)
        own = [at for at, turn in enumerate(turns) if turn.message.speaker == prod.speaker][-limit:]
        alike = (turns[at].worth is Worth.BLANK if is_blank else turns[at].message.text == prod.text for at in own)
        if len(own) < limit or not all(alike):
            return None
        work = 0
        for start, end in pairwise(own):
            if end - start > _LONGEST_LAP:
                return None
            for at in range(start + 1, end):
                work += turns[at].is_work(self._task + turns[:at], answers_a_blank=is_blank and end - start == 2)
                if 2 * work >= limit - 1:
                    return None
        rule, sent = ("blanks", f"{limit} blank messages") if is_blank else ("prods", f"one message {limit} times")
        details = evidence(rule, _quote(prod), limit, (turns[at].message.index for at in own))
        return Stop("stall", f"{shorten(prod.speaker, 64)} sent {sent} that drew no new work", details)


def _quote(message: Message) -> str:
    return shorten(message.text, 40) or ("(media)" if message.has_media else "(blank)")
