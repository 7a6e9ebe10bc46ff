"""What a team or an agent is made of, down through nested teams, tools and caches, and the state of those parts."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.base import ChatAgent, Team
from autogen_agentchat.teams import BaseGroupChat
from autogen_core.code_executor import CodeExecutor
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, Workbench
from pydantic import BaseModel

from ..core.errors import WiringError
from . import internals
from .journal import PartState, Step

T = TypeVar("T")

_PARTS = (ChatAgent, Team, Workbench, BaseTool, CodeExecutor, ChatCompletionClient, ChatCompletionContext)
OWN_PARTS = (ChatAgent, ChatCompletionContext)
"""What an agent's turn changes directly: itself, the agents that it hands its turn to, and their contexts."""


def held_by(owner: object) -> Iterator[object]:
    """Its attributes, with lists and dicts opened. Looking by type finds what users' own classes hold, too."""
    for value in getattr(owner, "__dict__", {}).values():
        if isinstance(value, dict):
            yield from value.values()
        else:
            yield from value if isinstance(value, list | tuple) else (value,)


def clients_of(owner: object) -> list[ChatCompletionClient]:
    return [part for part in held_by(owner) if isinstance(part, ChatCompletionClient)]


def speakers_of(host: object) -> Iterator[ChatAgent]:
    """The agents who speak in a team's own chat, those of a participating team included."""
    if isinstance(host, BaseGroupChat):
        for participant in internals.participants(host):
            yield from speakers_of(participant)
    elif isinstance(host, ChatAgent):
        yield host


def only_runs_code(agent: object) -> bool:
    """Its reply is the bare output of the code, which would pass for an agent's own words."""
    return isinstance(agent, CodeExecutorAgent) and not internals.has_model(agent)


class Roster:
    """`host` and its parts of these `kinds`, in an order that is the same for a team that is built the same way."""

    def __init__(self, host: object, kinds: tuple[type, ...] = _PARTS) -> None:
        self.host = host
        self.parts: list[Any] = [host]
        seen = {id(host)}
        for owner in self.parts:
            for part in () if isinstance(owner, ChatCompletionContext) else held_by(owner):
                if id(part) not in seen and not _kinds(part).isdisjoint(kinds):
                    seen.add(id(part))
                    self.parts.append(part)

    def all(self, kind: type[T] | Any) -> list[T]:
        return [part for part in self.parts if kind in _kinds(part)]

    def names(self, kind: type) -> set[str]:
        return {part.name for part in self.parts if kind in _kinds(part)}

    def handoffs(self) -> set[str]:
        """The names of the tools that hand the turn on."""
        return {name for part in self.parts for name in internals.handoffs(part)}

    async def save(self, step: Step) -> list[PartState]:
        """A part that cannot be saved must not fail the run. It is an obstacle to resuming `step`."""
        states = []
        for part in self._with_state():
            states.append(state := PartState(_label(part)))
            try:
                if isinstance(part, BaseGroupChat):
                    state.team = await internals.save_team(*await internals.handlers(part))
                elif not _is_autogens(type(part).save_state):
                    state.own = copy.deepcopy(dict(await part.save_state()))
                elif isinstance(part, ChatCompletionContext):
                    state.context = list(internals.context_messages(part))
            except Exception as error:
                step.obstacle = f"saving the state of {state.label} raised {type(error).__name__}"
        return states

    def unsaved(self) -> dict[str, list[object]]:
        """For each agent of another class that has no `save_state`, enough to tell whether it has changed."""
        return {
            _label(agent): [
                each if isinstance(each, str | int | float) else id(each)
                for each in held_by(agent)
                if isinstance(each, str | int | float | BaseModel | dict)
            ]
            for agent in self.parts
            if ChatAgent in _kinds(agent) and not _is_autogens(type(agent)) and _is_autogens(type(agent).save_state)
        }

    def check_fits(self, states: Sequence[PartState]) -> None:
        labels = (state.label for state in states)
        for saved, found in zip_longest(labels, map(_label, self._with_state()), fillvalue="nothing"):
            if saved != found:
                raise WiringError(f"the checkpoint has {saved} where this team has {found}; build it as before")

    async def load(self, states: Sequence[PartState]) -> None:
        self.check_fits(states)
        for part, state in zip(self._with_state(), states, strict=True):
            if state.team is not None:
                await internals.load_team(*await internals.handlers(part), state.team)
            elif state.own is not None:
                await part.load_state(copy.deepcopy(state.own))
            elif state.context is not None:
                internals.context_messages(part)[:] = state.context

    def _with_state(self) -> list[Any]:
        return [part for part in self.parts if not _kinds(part).isdisjoint((Team, *OWN_PARTS))]


def _kinds(part: object) -> set[type]:
    """For every turn, and many times faster than `isinstance` is with abstract classes and protocols."""
    return set(type(part).__mro__)


def _is_autogens(definition: Any) -> bool:
    return bool(definition.__module__.startswith(("autogen_agentchat.", "autogen_core.")))


def _label(part: Any) -> str:
    label = f"{type(part).__name__} {part.name}" if isinstance(part, ChatAgent) else type(part).__name__
    if isinstance(part, BaseGroupChat) and (graph := internals.graph(part)):
        edges = sorted(f"{node.name} -> {edge.target}" for node in graph.nodes.values() for edge in node.edges)
        return f"{label} ({', '.join(edges)})"
    return label
