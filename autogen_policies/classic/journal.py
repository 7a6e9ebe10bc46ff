"""The tools and code that have run in the current turn, so that a turn that is taken again does not repeat them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.message import Call
from ..runtime.checkpoint import identity
from ..runtime.frame import Entered, Frame

ToolResult = tuple[bool, dict[str, Any]]

_UNFINISHED = object()


class Done(NamedTuple):
    """A tool call, or some code blocks that ran in one go, with the result. A tool's exit code is 0 or 1."""

    calls: Sequence[Call]
    exit_code: int
    content: Any

    @property
    def succeeded(self) -> bool:
        return not self.exit_code


@dataclass(kw_only=True, slots=True, eq=False)
class Work(Frame):
    """The frame of a tool or of code that is running."""

    calls: Sequence[Call]
    exit_code: int = 1
    content: Any = _UNFINISHED

    def returned(self, result: ToolResult) -> ToolResult:
        self.exit_code, self.content = int(not result[0]), result[1].get("content")
        return result


class Journal:
    """One for each run. The chats nested in a turn write in it too."""

    def __init__(self) -> None:
        self.turn_is_void = False
        """The stop has spoiled the turn, so a resumed run takes it again, whatever message it still gives."""
        self.earlier: list[Done] = []
        """What ran before the stop that this run goes on from."""
        self._entries: list[Work | Done] = []

    def recall(self, calls: Sequence[Call]) -> Done | None:
        """What the first of these calls gave before the stop, if they ran. Each result is given once."""
        for done in self.earlier:
            if list(map(identity, done.calls)) == list(map(identity, calls[: len(done.calls)])):
                self.earlier.remove(done)
                self._entries.append(done)
                return done
        return None

    @contextmanager
    def doing(self, frame: Frame, calls: Sequence[Call]) -> Iterator[Work]:
        work = Work(live=frame.live, payer=frame.payer, outer=frame, calls=calls)
        self._entries.append(work)
        try:
            with Entered(work):
                yield work
        finally:
            work.hosts_a_chat &= work.live.verdict is not None
            self.turn_is_void |= work.hosts_a_chat

    def done(self, interrupted: str) -> list[Done]:
        """All but the tools that were stopped inside a chat of their own. `interrupted` stands for a lost result."""
        begun = [
            Done(each.calls, each.exit_code, interrupted if each.content is _UNFINISHED else each.content)
            for each in self._entries
            if (isinstance(each, Done) or not each.hosts_a_chat) and each.calls
        ]
        return [*begun, *self.earlier]

    def clear(self) -> None:
        self._entries, self.earlier = [], []
