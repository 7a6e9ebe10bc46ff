"""The policies that fire on one plain event: who speaks, a tool's result, a predicate, or the team's own end."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core.context import Answer, RunContext
from ..core.message import Message, calls_a_tool
from ..core.policy import Check, Policy, as_name, as_names, check_flag, store
from ..core.stop import Stop, stop_for
from ..core.text import shorten
from ..wording.progress import Progress
from ..wording.standing import SETTLING_MESSAGES

_ASYNC = "predicate is an async function, whose result is always truthy; pass a plain function"
# An AgentChat team calls its rounds turns.
_OUT_OF_ROUNDS = ("max_round", "autogen_max_turns")


@dataclass(frozen=True, repr=False)
class Handoff(Policy):
    """Succeed when the turn is about to pass to `target`, who is then not asked to reply."""

    target: str

    is_success = True

    def __post_init__(self) -> None:
        store(self, target=as_name("target", self.target))

    def start(self, run: RunContext) -> Check:
        run.require_agents([self.target])
        stop = stop_for("handoff", {"target": self.target})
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
            if message.kind == "reply" and message.speaker in self.names and not calls_a_tool(message):
                return stop_for("spoke", {"name": message.speaker})
            return None

        return check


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
                    return stop_for("tool_done", {"tool": self.name}, answer=Answer(result.text, message.index))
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


@dataclass(frozen=True, repr=False)
class _When(Policy):
    predicate: Callable[[dict[str, Any]], object]

    def __post_init__(self) -> None:
        if not callable(self.predicate):
            raise TypeError(f"predicate is {self.predicate!r}; pass a function that takes the message dict")
        if inspect.iscoroutinefunction(self.predicate):
            raise TypeError(_ASYNC)

    def _holds(self, message: Message) -> bool:
        # Content is always text, so that `"DONE" in message["content"]` is safe on a tool call.
        verdict = self.predicate({**message.raw, "content": message.text})
        if inspect.iscoroutine(verdict):  # A lambda or an object can hide an async function.
            verdict.close()
            raise TypeError(_ASYNC)
        return bool(verdict)

    def _stop(self, code: str) -> Stop:
        name = getattr(self.predicate, "__name__", type(self.predicate).__name__)
        return stop_for(code, {"predicate": name})


class DoneWhen(_When):
    """Succeed when `predicate(message)` is truthy. It is not asked about the task."""

    is_success = True
    is_stateless = True

    def start(self, run: RunContext) -> Check:
        return lambda message: self._stop("done_when") if message.kind != "task" and self._holds(message) else None


class StopWhen(_When):
    """Stop when `predicate(message)` is truthy, the task included."""

    def start(self, run: RunContext) -> Check:
        return lambda message: self._stop("stop_when") if self._holds(message) else None


@dataclass(frozen=True, repr=False)
class Finished(Policy):
    """Succeed when the team's own predicate, selector or hand-off, or `initiate_chat(max_turns=)`, ends the chat.

    It never stops a chat itself. A cut reply and an open call are no such ending. Nor is running out of rounds, unless
    `max_round` says that the team was built to run a set number of them.
    """

    max_round: bool = False

    is_success = True

    def __post_init__(self) -> None:
        check_flag("max_round", self.max_round)

    def start(self, run: RunContext) -> Check:
        return lambda message: None

    def at_end(self, ending: Stop, as_planned: bool) -> Stop | None:
        if as_planned or (self.max_round and ending.code in _OUT_OF_ROUNDS):
            return stop_for("finished", {"ending": ending.code}, answer="")
        return None


@dataclass(frozen=True, repr=False)
class Settled(Policy):
    """Succeed when the work is done and the team only thanks, praises or offers more help.

    The answer is the message that holds the result. An open objection, question or proposal, a failure and unrun
    work are not settled.
    """

    is_success = True

    def start(self, run: RunContext) -> Check:
        progress = Progress.of(run)

        def check(message: Message) -> Stop | None:
            standing = None if message.calls else progress.if_quiet(SETTLING_MESSAGES)
            if standing is None or not standing.has_settled:
                return None
            return stop_for("settled", {"since": standing.lull[0].message.index}, answer="")

        return check
