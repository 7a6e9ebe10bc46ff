"""The three loop detectors as one policy."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.context import RunContext
from ...core.message import Message
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, store
from ...core.stop import Stop
from .error_loop import ErrorLoop
from .stall import Stall
from .tool_loop import ToolLoop


@dataclass(frozen=True, repr=False)
class Loop(Policy):
    """`ToolLoop`, `ErrorLoop` and `Stall`, with thresholds tuned on recorded runs."""

    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        checks = [part.start(run) for part in (ToolLoop(ignore=self.ignore), ErrorLoop(ignore=self.ignore), Stall())]

        def check(message: Message) -> Stop | None:
            return next(filter(None, [part(message) for part in checks]), None)

        return check
