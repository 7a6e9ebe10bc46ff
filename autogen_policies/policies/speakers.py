"""Successes that depend on who speaks."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.settings import as_name, as_names, store
from ..core.stop import Stop


@dataclass(frozen=True, repr=False)
class Handoff(Policy):
    """Succeed when the turn is about to pass to `target`, who is then not asked to reply."""

    target: str

    is_success = True

    def __post_init__(self) -> None:
        store(self, target=as_name("target", self.target))

    def start(self, run: RunContext) -> Check:
        run.require_agents([self.target])
        stop = Stop("handoff", f"the turn passed to {self.target}", {"target": self.target})
        run.before_turn(lambda speaker: stop if speaker == self.target else None)
        return lambda message: None


@dataclass(frozen=True, repr=False, init=False)
class Spoke(Policy):
    """Succeed when one of `names` has replied. The task and tool results are not replies."""

    names: tuple[str, ...]

    is_success = True

    def __init__(self, *names: str) -> None:
        store(self, names=as_names("names", names))

    def start(self, run: RunContext) -> Check:
        run.require_agents(self.names)

        def check(message: Message) -> Stop | None:
            # An agent that asks for a tool has not had its say yet.
            asks_for_tool = message.calls and not message.calls[0].is_code
            if message.kind == "reply" and message.speaker in self.names and not asks_for_tool:
                return Stop("spoke", f"{message.speaker} replied", {"name": message.speaker})
            return None

        return check
