"""The only place that touches AgentChat's private names.

Its public API offers no way to list a team's members, to stop between a selection and a turn, to undo what a failed
run leaves in the manager, or to note a team's state without writing out every message.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from autogen_agentchat.base import AndTerminationCondition, TerminationCondition
from autogen_core import AgentId

from ..core.errors import WiringError
from .journal import TeamState

STEPS = ("_transition_to_next_speakers", "_orchestrate_step")
"""The manager's methods that choose who speaks next; the second is MagenticOne's."""

EXECUTE_TOOL_CALL = "_execute_tool_call"

TEAM_STATE = (
    "_participants",
    "_termination_condition",
    "_message_factory",
    "_runtime",
    "_embedded_runtime",
    "_initialized",
    "_team_id",
    "_group_chat_manager_name",
    "_group_chat_manager_topic_type",
    "_participant_topic_types",
)
_MANAGER_STATE = ("_active_speakers", "_current_turn", "_message_thread", "_signal_termination", STEPS[0])


def participants(team: Any) -> list[Any]:
    return list(team._participants)


def manager_name(team: Any) -> str:
    return str(team._group_chat_manager_name)


def graph(team: Any) -> Any:
    """A GraphFlow's, or None."""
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


def as_message(teams: Iterable[Any], dumped: Any) -> object:
    """Raises ValueError unless one of the teams has registered the message's type."""
    kind = dumped.get("type") if isinstance(dumped, dict) else None
    for team in teams:
        if isinstance(kind, str) and kind in team._message_factory._message_types:
            return team._message_factory.create(dumped)
    raise ValueError("no team knows this type of message")


async def handlers(team: Any) -> tuple[Any, dict[str, Any]]:
    """The team's manager, and each participant's container by its name, as the team's runtime holds them."""
    require(team, *TEAM_STATE)
    if not team._initialized:
        await team._init(team._runtime)
    manager, *containers = [
        await team._runtime.try_get_underlying_agent_instance(AgentId(kind, team._team_id))
        for kind in (team._group_chat_manager_topic_type, *team._participant_topic_types)
    ]
    require(manager, *_MANAGER_STATE)
    return manager, {each.name: container for each, container in zip(team._participants, containers, strict=True)}


def thread(manager: Any) -> list[Any]:
    """The same list from run to run, until `load_state` replaces it."""
    messages: list[Any] = manager._message_thread
    return messages


def inbox(container: Any) -> list[Any]:
    """The messages that a participant will be given at its next turn."""
    messages: list[Any] = container._message_buffer
    return messages


def context_messages(context: Any) -> list[Any]:
    """All that a model context holds, of which `get_messages` may show only some."""
    messages: list[Any] = context._messages
    return messages


async def save_team(manager: Any, containers: Mapping[str, Any]) -> TeamState:
    without_thread = copy.copy(manager)
    without_thread._message_thread = []
    own = copy.deepcopy(dict(await without_thread.save_state()))
    if triggered := getattr(manager, "_triggered_activation_groups", None):  # A graph's `save_state` leaves it out.
        own["triggered"] = {node: sorted(groups) for node, groups in triggered.items()}
    context = context_messages(manager._model_context) if hasattr(manager, "_model_context") else []
    inboxes = {name: list(inbox(container)) for name, container in containers.items()}
    return TeamState(own, list(thread(manager)), list(context), inboxes)


async def load_team(manager: Any, containers: Mapping[str, Any], state: TeamState) -> None:
    await manager.load_state(copy.deepcopy(state.manager))
    manager._message_thread = list(state.thread)
    if hasattr(manager, "_triggered_activation_groups"):
        triggered = state.manager.get("triggered", {})
        manager._triggered_activation_groups = {node: set(groups) for node, groups in triggered.items()}
    if hasattr(manager, "_model_context"):
        context_messages(manager._model_context)[:] = state.selector_context
    for name, container in containers.items():
        inbox(container)[:] = state.inboxes[name]


async def let_stop(team: Any, manager: Any, message: Any) -> None:
    """A team's own runtime ends the run once it is idle, after the messages under way. A user's has to be told."""
    if not team._embedded_runtime:
        await manager._signal_termination(message)


async def forget_run(team: Any, manager: Any) -> None:
    """A speaker who never replied would stay active, and end every later run after its first turn."""
    if manager._active_speakers and hasattr(manager, "_reset_execution_state"):
        manager._reset_execution_state()  # A GraphFlow would wait for that speaker's node.
    manager._active_speakers.clear()
    manager._current_turn = 0
    if own := condition(team):
        await own.reset()


def handoffs(agent: Any) -> Mapping[str, Any]:
    """By the name of the tool that makes each."""
    return getattr(agent, "_handoffs", None) or {}


def has_model(agent: Any) -> bool:
    return getattr(agent, "_model_client", None) is not None


def sdk_of(client: Any) -> Any:
    return getattr(client, "_client", None)


def settings_of(client: Any) -> dict[str, Any]:
    """What a client sends with each request, with its model's name if it has one."""
    model = getattr(client, "_model_name", None) or type(client).__name__
    return {"model": model, **(getattr(client, "_create_args", None) or {})}


def require(owner: object, *names: str) -> None:
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise WiringError(
            f"this release of AgentChat has no {type(owner).__name__}.{missing[0]}, which the guard needs; "
            "install autogen-agentchat 0.7.5"
        )
