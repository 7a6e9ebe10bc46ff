"""What a policy says when it fires, and how a run records it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .text import shorten

_ALWAYS_QUOTING = ("pattern", "error", "text", "object")


@dataclass(frozen=True)
class Stop:
    """A policy's finding: a stable `code`, a `sentence` for people, and `details` as JSON-friendly data.

    `answer` is a success's result, where that is not the message's text. `refuses` says that the
    fault lies in the message's own calls, so that even a nudge must not let them run. `quotes` names the
    details that quote the chat, which a log leaves out; `pattern`, `error`, `text` and `object` always count as such.
    """

    code: str
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)
    answer: Any = None
    refuses: bool = False
    quotes: Collection[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.quotes, str):
            object.__setattr__(self, "quotes", (self.quotes,))
        for name in self.quotes:
            if name not in self.details:
                raise ValueError(f"quotes names {name!r}, which is not among the details {list(self.details)}")


@dataclass(frozen=True)
class Signal:
    """As a `Stop.answer`: the message gave the stop word `word`, and says `text` with the word taken out."""

    text: str
    word: str


@dataclass(frozen=True, repr=False)
class Reason:
    """Why a run stopped, and at which message. Branch on `code` and `details`; `sentence` may be reworded."""

    code: str
    index: int
    speaker: str | None
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)
    quotes: Collection[str] = field(default=(), compare=False, repr=False)

    def to_dict(self, *, quotes: bool = True) -> dict[str, Any]:
        """With `quotes=False`, the sentence and the details that quote the chat are left out."""
        hidden = () if quotes else (*_ALWAYS_QUOTING, *self.quotes)
        return {
            "code": self.code,
            "index": self.index,
            "speaker": self.speaker,
            **({"sentence": self.sentence} if quotes else {}),
            "details": {name: value for name, value in self.details.items() if name not in hidden},
        }

    def without_quotes(self) -> str:
        """The code, the place, and the details that do not quote the chat. The sentence may, so it is left out."""
        details = ", ".join(f"{name}={value!r}" for name, value in self.to_dict(quotes=False)["details"].items())
        return f"{self.code} at message {self.index}" + (f" ({shorten(details, 400)})" if details else "")

    def __repr__(self) -> str:
        return f"<Reason {self.without_quotes()}>"

    def __str__(self) -> str:
        return f"{self.code} at message {self.index}: {shorten(self.sentence, 400)}"
