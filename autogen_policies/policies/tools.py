"""Policies that read a tool's result."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.settings import as_name, store
from ..core.stop import Stop
from ..core.text import shorten


@dataclass(frozen=True, repr=False)
class ToolDone(Policy):
    """Succeed when the tool `name` returns without error. Its output is the answer."""

    name: str

    is_success = True

    def __post_init__(self) -> None:
        store(self, name=as_name("name", self.name))

    def start(self, run: RunContext) -> Check:
        run.require_tools([self.name])

        def check(message: Message) -> Stop | None:
            for result in message.results:
                if result.name == self.name and not result.failed:
                    return Stop("tool_done", f"{self.name} returned", {"tool": self.name}, answer=result.text)
            return None

        return check


@dataclass(frozen=True, repr=False)
class ToolFailed(Policy):
    """Stop when `tool` fails, or with None, when any tool or code block does."""

    tool: str | None = None

    sees_nested_chats = True

    def __post_init__(self) -> None:
        if self.tool is not None:
            store(self, tool=as_name("tool", self.tool))

    def start(self, run: RunContext) -> Check:
        run.require_tools([self.tool] if self.tool else [])

        def check(message: Message) -> Stop | None:
            for result in message.results:
                if result.failed and self.tool in (None, result.name):
                    error = shorten(result.text, 120)
                    sentence = f"{result.name or 'a tool'} failed: {error}"
                    return Stop("tool_failed", sentence, {"tool": result.name, "error": error})
            return None

        return check
