"""What a team is made of, and the state of those parts. This is the only place that touches AgentChat's private names.

Its public API offers no way to list a team's members, to stop between a selection and a turn, to undo what a failed
run leaves in the manager, or to note a team's state without writing out every message.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeVar

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.base import AndTerminationCondition, ChatAgent, Team, TerminationCondition
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import AgentId
from autogen_core.code_executor import CodeExecutor
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool, Workbench
from pydantic import BaseModel

from ..core.errors import WiringError
from .journal import PartState, Step, TeamState

T = TypeVar("T")

CHOOSE_SPEAKERS = ("_transition_to_next_speakers", "_orchestrate_step")
"""The manager's methods that choose who speaks next. The second is MagenticOne's."""
EXECUTE_TOOL_CALL = "_execute_tool_call"

OWN_PARTS = (ChatAgent, ChatCompletionContext)
"""What an agent's turn changes directly: itself, the agents that it hands its turn to, and their contexts."""
_PARTS = (*OWN_PARTS, Team, Workbench, BaseTool, CodeExecutor, ChatCompletionClient)


class Roster:
    """`host` and its parts of these `kinds`, down through nested teams, tools and caches.

    Their order is the same for every team that is built the same way.
    """

    def __init__(self, host: Any, kinds: tuple[type, ...] = _PARTS) -> None:
        self.host = host
        self.parts: list[Any] = [host]
        seen = {id(host)}
        for owner in self.parts:
            for part in () if isinstance(owner, ChatCompletionContext) else _held_by(owner):
                if id(part) not in seen and _is_a(part, *kinds):
                    seen.add(id(part))
                    self.parts.append(part)

    def all(self, kind: type[T] | Any) -> list[T]:
        return [part for part in self.parts if _is_a(part, kind)]

    def names(self, kind: type) -> set[str]:
        return {part.name for part in self.parts if _is_a(part, kind)}

    def handoffs(self) -> set[str]:
        """The names of the tools that hand the turn on."""
        return {name for part in self.parts for name in handoffs(part)}

    def as_message(self, dumped: Any) -> object:
        """Raises ValueError unless one of the teams has registered the message's type."""
        kind = dumped.get("type") if isinstance(dumped, dict) else None
        for team in self.parts:
            if _is_a(team, BaseGroupChat) and isinstance(kind, str) and kind in team._message_factory._message_types:
                return team._message_factory.create(dumped)
        raise ValueError("no team knows this type of message")

    async def save(self, step: Step) -> list[PartState]:
        """A part that cannot be saved must not fail the run. It only keeps `step` from being resumed."""
        states = []
        for part in self._with_state():
            states.append(state := PartState(_label(part)))
            try:
                if isinstance(part, BaseGroupChat):
                    state.team = await (await Handlers.of(part)).save()
                elif not _is_autogens(type(part).save_state):
                    state.own = copy.deepcopy(dict(await part.save_state()))
                elif isinstance(part, ChatCompletionContext):
                    state.context = list(part._messages)  # `get_messages` may show only some of them.
            except Exception as error:
                step.obstacle = f"saving the state of {state.label} raised {type(error).__name__}"
        return states

    async def load(self, states: Sequence[PartState]) -> None:
        self.check_fits(states)
        for part, state in zip(self._with_state(), states, strict=True):
            if state.team is not None:
                await (await Handlers.of(part)).load(state.team)
            elif state.own is not None:
                await part.load_state(copy.deepcopy(state.own))
            elif state.context is not None:
                part._messages[:] = state.context

    def check_fits(self, states: Sequence[PartState]) -> None:
        labels = (state.label for state in states)
        for saved, found in zip_longest(labels, map(_label, self._with_state()), fillvalue="nothing"):
            if saved != found:
                raise WiringError(f"the checkpoint has {saved} where this team has {found}; build it as before")

    def unsaved(self) -> dict[str, list[object]]:
        """For each agent of the user's class that has no `save_state`, enough to tell whether it has changed."""
        return {
            _label(agent): [
                each if isinstance(each, str | int | float) else id(each)
                for each in _held_by(agent)
                if isinstance(each, str | int | float | BaseModel | dict)
            ]
            for agent in self.parts
            if _is_a(agent, ChatAgent) and not _is_autogens(type(agent)) and _is_autogens(type(agent).save_state)
        }

    def _with_state(self) -> list[Any]:
        return [part for part in self.parts if _is_a(part, Team, *OWN_PARTS)]


@dataclass
class Handlers:
    """What a team's runtime holds for it: the manager, and the container of each participant by its name."""

    team: Any
    manager: Any
    containers: dict[str, Any]

    @classmethod
    async def of(cls, team: Any) -> Handlers:
        if not team._initialized:
            await team._init(team._runtime)
        manager, *containers = [
            await team._runtime.try_get_underlying_agent_instance(AgentId(kind, team._team_id))
            for kind in (team._group_chat_manager_topic_type, *team._participant_topic_types)
        ]
        return cls(team, manager, dict(zip(team._participant_names, containers, strict=True)))

    @property
    def thread(self) -> list[Any]:
        """The same list from run to run, until `load_state` replaces it."""
        messages: list[Any] = self.manager._message_thread
        return messages

    def inbox(self, name: str) -> list[Any]:
        """The messages that a participant will be given at its next turn."""
        messages: list[Any] = self.containers[name]._message_buffer
        return messages

    async def save(self) -> TeamState:
        manager, without_thread = self.manager, copy.copy(self.manager)
        without_thread._message_thread = []
        own = copy.deepcopy(dict(await without_thread.save_state()))
        if triggered := getattr(manager, "_triggered_activation_groups", None):  # A graph's `save_state` omits these.
            own["triggered"] = {node: sorted(groups) for node, groups in triggered.items()}
        context = manager._model_context._messages if hasattr(manager, "_model_context") else []
        inboxes = {name: list(self.inbox(name)) for name in self.containers}
        return TeamState(own, list(self.thread), list(context), inboxes)

    async def load(self, state: TeamState) -> None:
        manager = self.manager
        await manager.load_state(copy.deepcopy(state.manager))
        manager._message_thread = list(state.thread)
        if hasattr(manager, "_triggered_activation_groups"):
            triggered = state.manager.get("triggered", {})
            manager._triggered_activation_groups = {node: set(groups) for node, groups in triggered.items()}
        if hasattr(manager, "_model_context"):
            manager._model_context._messages[:] = state.selector_context
        for name in self.containers:
            self.inbox(name)[:] = state.inboxes[name]

    async def let_stop(self, message: Any) -> None:
        """A team's own runtime ends the run once it is idle. A runtime that the user has started must be told."""
        if not self.team._embedded_runtime:
            await self.manager._signal_termination(message)

    async def forget_run(self) -> None:
        """A speaker who never replied would stay active, and end every later run after its first turn."""
        manager = self.manager
        if manager._active_speakers and hasattr(manager, "_reset_execution_state"):
            manager._reset_execution_state()  # A GraphFlow would wait for that speaker's node.
        manager._active_speakers.clear()
        manager._current_turn = 0
        if own := condition(self.team):
            await own.reset()


def participants(team: Any) -> list[Any]:
    return list(team._participants)


def speakers_of(host: object) -> Iterator[ChatAgent]:
    """The agents who speak in a team's own chat, those of a participating team included."""
    if isinstance(host, BaseGroupChat):
        for participant in participants(host):
            yield from speakers_of(participant)
    elif isinstance(host, ChatAgent):
        yield host


def manager_name(team: Any) -> str:
    return str(team._group_chat_manager_name)


def graph(team: Any) -> Any:
    """A GraphFlow's graph, or None for another team."""
    return getattr(team, "_graph", None)


def condition(team: Any) -> TerminationCondition | None:
    return team._termination_condition if isinstance(team._termination_condition, TerminationCondition) else None


def conditions(team: Any) -> Iterator[tuple[object, bool]]:
    """Each single condition of the team, and whether it stands under an &."""
    waiting = [(team._termination_condition, False)]
    for each, under_and in waiting:
        if parts := getattr(each, "_conditions", None):
            waiting += [(part, under_and or isinstance(each, AndTerminationCondition)) for part in parts]
        elif each is not None:
            yield each, under_and


def handoffs(agent: Any) -> Mapping[str, Any]:
    """An agent's hand-offs, by the name of the tool that makes each."""
    return getattr(agent, "_handoffs", None) or {}


def only_runs_code(agent: object) -> bool:
    """Such an agent replies with the bare output of the code, which would pass for its own words."""
    return isinstance(agent, CodeExecutorAgent) and agent._model_client is None


def clients_of(owner: object) -> list[ChatCompletionClient]:
    return [part for part in _held_by(owner) if isinstance(part, ChatCompletionClient)]


def has_openai_sdk(client: object) -> bool:
    return any(kind.__name__ == "AsyncOpenAI" for kind in type(getattr(client, "_client", None)).__mro__)


def settings_of(client: object) -> dict[str, Any]:
    """What a client sends with each request, with its model's name if it has one."""
    model = getattr(client, "_model_name", None) or type(client).__name__
    return {"model": model, **(getattr(client, "_create_args", None) or {})}


def _held_by(owner: object) -> Iterator[object]:
    """Its attributes, with lists and dicts opened. Looking by type finds what users' own classes hold, too."""
    for value in getattr(owner, "__dict__", {}).values():
        if isinstance(value, dict):
            yield from value.values()
        else:
            yield from value if isinstance(value, list | tuple) else (value,)


def _is_a(part: object, *kinds: type) -> bool:
    """This runs in every turn, and `isinstance` is many times slower with abstract classes and protocols."""
    return not set(type(part).__mro__).isdisjoint(kinds)


def _is_autogens(definition: Any) -> bool:
    return bool(definition.__module__.startswith(("autogen_agentchat.", "autogen_core.")))


def _label(part: Any) -> str:
    label = f"{type(part).__name__} {part.name}" if isinstance(part, ChatAgent) else type(part).__name__
    if isinstance(part, BaseGroupChat) and (flow := graph(part)):
        edges = sorted(f"{node.name} -> {edge.target}" for node in flow.nodes.values() for edge in node.edges)
        return f"{label} ({', '.join(edges)})"
    return label
