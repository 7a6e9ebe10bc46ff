"""Talk that adds nothing."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from ...core.context import RunContext
from ...core.message import Message
from ...core.policy import Check, Policy
from ...core.settings import check_count
from ...core.stop import Stop
from ...core.text import shorten


@dataclass(frozen=True, repr=False)
class Stall(Policy):
    """Stop after `messages` messages in a row that add nothing."""

    messages: int | None = 6

    def __post_init__(self) -> None:
        check_count("messages", self.messages, least=2)

    def start(self, run: RunContext) -> Check:
        said: deque[int] = deque([hash("")], maxlen=64)
        stale: list[int] = []

        def check(message: Message) -> Stop | None:
            if message.nested:
                return None
            key = hash(message.text.strip())
            if message.kind != "reply" or message.calls or message.has_media or key not in said:
                said.append(key)
                stale.clear()
                return None
            stale.append(message.index)
            if self.messages is None or len(stale) < self.messages:
                return None
            details = {"pattern": shorten(message.text), "repeats": len(stale), "messages": list(stale)}
            return Stop("stall", f"{len(stale)} messages in a row added nothing", details)

        return check
