"""Why a run or a job is to end."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

from .message import Message
from .outcome import Status
from .stop import Reason, Stop


@dataclass(frozen=True)
class Verdict:
    status: Status
    reason: Reason
    answer: Any = None


class Ruling:
    """Keeps the first verdict that any thread gives, placed at the latest message."""

    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.last: Message | None = None
        self._lock = threading.Lock()

    def halt(self, status: Status, stop: Stop, *, overrule: bool = False) -> None:
        self.give(Verdict(status, self.reason_for(stop)), overrule=overrule)

    def give(self, verdict: Verdict, *, overrule: bool = False) -> None:
        with self._lock:
            if self.verdict is None or overrule:
                self.verdict = verdict

    def reason_for(self, stop: Stop) -> Reason:
        index, speaker = (self.last.index, self.last.speaker) if self.last else (0, None)
        return Reason(stop.code, index, speaker, stop.sentence, stop.details, stop.quotes)
