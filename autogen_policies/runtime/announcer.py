"""Turning what happens in a run into events, and handing them to its listeners."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

from ..core.errors import log
from ..core.judge import Judge
from ..core.message import Message
from ..core.outcome import Event, EventKind, Listener, Outcome
from ..core.reader import Reader
from ..core.stop import Reason, Stop
from ..core.usage import LiveMeter


class Announcer:
    """One run's events. With no listener it builds none."""

    def __init__(self, listeners: Sequence[Listener], judge: Judge, meter: LiveMeter) -> None:
        self._listeners, self._judge, self._meter = listeners, judge, meter
        self._callers: WeakKeyDictionary[Reader, str] = WeakKeyDictionary()
        self._waiting: deque[Event] = deque()
        self._telling = threading.Lock()
        self._nudges_told = self._watched_told = 0
        self._has_ended = False

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def message(self, message: Message, reader: Reader) -> None:
        """Announce a message of the guarded chat, and in any chat the calls that it turns down."""
        if not self._listeners:
            return
        judge = self._judge
        if message.calls:
            self._callers[reader] = message.speaker
        for call in message.not_run:
            cause = judge.verdict or (judge.nudges[-1] if judge.nudges else None)
            stop = Stop(cause.reason.code if cause else "not_run", f"{call.name} was not run", {"tool": call.name})
            self.refused(self._callers.get(reader), stop)
        if not message.nested:
            self.tell("message", speaker=message.speaker, index=message.index)

    def findings(self) -> None:
        """Announce what watched and nudged policies have found since the last time."""
        if not self._listeners:
            return
        watched, nudges = self._judge.watched[self._watched_told :], self._judge.nudges[self._nudges_told :]
        self._watched_told, self._nudges_told = len(self._judge.watched), len(self._judge.nudges)
        for reason in watched:
            self.tell("watched", reason)
        for nudge in nudges:
            self.tell("nudged", nudge.reason)

    def refused(self, speaker: str | None, stop: Stop) -> None:
        index = self._judge.last.index if self._judge.last else 0
        self.tell("refused", Reason(stop.code, index, speaker, stop.sentence, stop.details, stop.quotes))

    def ended(self, outcome: Outcome) -> None:
        self.tell("ended", outcome.reason, outcome=outcome)

    def tell(self, kind: EventKind, reason: Reason | None = None, **about: Any) -> None:
        """Deliver events in order without blocking: a thread that is delivering also takes what others queue."""
        judge = self._judge
        if self._listeners and not self._has_ended:
            about |= {"reason": reason, "speaker": reason.speaker, "index": reason.index} if reason else {}
            seconds, usage = judge.stopwatch.wall_time(), self._meter.usage()
            self._has_ended = kind == "ended"
            self._waiting.append(Event(kind, judge.id, MappingProxyType(judge.tags), seconds, usage, **about))
        while self._waiting and self._telling.acquire(blocking=False):
            try:
                while self._waiting:
                    self._pass_on(self._waiting.popleft())
            finally:
                self._telling.release()

    def _pass_on(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:
                log.exception("a listener failed on a %r event; the run goes on", event.kind)
