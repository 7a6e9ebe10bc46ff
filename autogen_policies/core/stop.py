"""What a policy says when it fires, and how a run records it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .text import shorten


@dataclass(frozen=True)
class Stop:
    """A policy's finding: a stable `code`, a `sentence` for people, and `details` as JSON-friendly data.

    `answer` is a success's result, where that is not the message's text. `refuses` says that the
    fault lies in the message's own calls, so that even a nudge must not let them run.
    """

    code: str
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)
    answer: Any = None
    refuses: bool = False


@dataclass(frozen=True)
class Reason:
    """Why a run stopped, and at which message. Branch on `code` and `details`; `sentence` may be reworded."""

    code: str
    index: int
    speaker: str | None
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "index": self.index,
            "speaker": self.speaker,
            "sentence": self.sentence,
            "details": dict(self.details),
        }

    def __str__(self) -> str:
        return f"{self.code} at message {self.index}: {shorten(self.sentence, 400)}"
