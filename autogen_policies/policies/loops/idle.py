"""The rules that read what a chat's words amount to: endless closing remarks, and one request in ever new words."""

from __future__ import annotations

from itertools import takewhile

from ...core.message import Message
from ...core.stop import Stop
from ...core.text import shorten
from ...wording.answer import Progress
from ...wording.remark import Act
from ...wording.standing import Line, Role
from .rule import evidence

_LONGEST_REMINDER = 500


class Idling:
    """Looks only at the messages that it was shown, so that it counts afresh after a nudge or in a resumed run."""

    def __init__(self, progress: Progress, *, winding_down: int, waiting: int) -> None:
        self._progress = progress
        self._winding_down = winding_down
        self._waiting = waiting
        self._replies = 0
        """With text, since the last tool use. So is the next, but only one speaker's."""
        self._monologue = 0
        self._speaker = ""

    def check(self, message: Message) -> Stop | None:
        if message.kind != "reply" or message.calls:
            self._replies = self._monologue = 0
        elif message.text:
            self._replies += 1
            goes_on = message.speaker == self._speaker and len(message.text) <= _LONGEST_REMINDER
            self._monologue, self._speaker = self._monologue + 1 if goes_on else 1, message.speaker
            stop = self._wound_down() if self._replies >= self._winding_down else None
            return stop or (self._kept_asking() if self._monologue >= self._waiting else None)
        return None

    def _wound_down(self) -> Stop | None:
        standing = self._progress.if_quiet(self._winding_down)
        replies = [line for line in standing.lull if line.is_reply][-self._replies :] if standing else []
        # A round of votes is no stall.
        if len(replies) < self._winding_down or 2 * len({line.speaker for line in replies}) > len(replies):
            return None
        return _stall("winding_down", replies, f"{len(replies)} replies in a row only wound down")

    def _kept_asking(self) -> Stop | None:
        latest = takewhile(_brings_nothing, reversed(self._progress.standing().lines))
        replies = [line for line in latest if line.is_reply][: self._monologue][::-1]
        if len(replies) < self._waiting or 2 * sum(Act.REQUEST in line.remark.acts for line in replies) < len(replies):
            return None
        return _stall("waiting", replies, f"{shorten(self._speaker, 64)} asked {len(replies)} times, and got no answer")


def _brings_nothing(line: Line) -> bool:
    return line.role is not Role.WORK or not (line.figures or line.remark.code or Act.STATEMENT in line.remark.acts)


def _stall(rule: str, replies: list[Line], sentence: str) -> Stop:
    indexes = (line.message.index for line in replies)
    return Stop("stall", sentence, evidence(rule, shorten(replies[-1].text), len(replies), indexes))
