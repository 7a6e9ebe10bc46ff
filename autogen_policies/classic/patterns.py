"""What AG2's patterns keep beside the messages: context variables, and the hand-off that is to come."""

from __future__ import annotations

import importlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..core.errors import WiringError
from ..core.message import snapshot
from . import internals
from .internals import Agent

_TEMPORARY_USER = "_User"
# The only classes that a checkpoint can name. Each holds nothing but the names of agents.
_PLAIN_TARGETS = (
    "AgentNameTarget",
    "AgentTarget",
    "AskUserTarget",
    "GroupManagerTarget",
    "RandomAgentTarget",
    "RevertToUserTarget",
    "StayTarget",
    "TerminateTarget",
)


def manager_of(pattern: Any, saved_team: Mapping[str, Any], max_rounds: int | None) -> Agent:
    """Build the pattern's group, as `initiate_group_chat` does. AG2 makes up a user for a task that has no name."""
    initiator, other = saved_team["ends"]
    if saved_team["manager"] is None:
        raise WiringError(f"this checkpoint is of a pair; pass its two agents, {initiator} and {other}")
    known = [agent.name for agent in (*pattern.agents, pattern.user_agent) if agent is not None]
    task = {"role": "user", "content": "", **({"name": initiator} if initiator in known else {})}
    built = pattern.prepare_group_chat(saved_team["max_round"] if max_rounds is None else max_rounds, [task])
    return next(filter(internals.is_manager, built))


def finish(result: Any, manager: Agent) -> None:
    """What `initiate_group_chat` does to its `ChatResult`."""
    result.cost = internals.autogen().gather_usage_summary([*internals.groupchat_of(manager).agents, manager])
    for message in result.chat_history:
        if message.get("name") == _TEMPORARY_USER:
            del message["name"]


def contexts_of(agents: Sequence[Agent]) -> list[tuple[int, dict[str, Any]]]:
    """A copy of each distinct set of context variables, with the place of the first agent that has it."""
    found: dict[int, tuple[int, dict[str, Any]]] = {}
    for place, agent in enumerate(agents):
        context: Any = getattr(agent, "context_variables", None)
        if hasattr(context, "data") and id(context) not in found:
            found[id(context)] = place, snapshot(context.data)
    return list(found.values())


def check_context(variables: Mapping[str, Any]) -> None:
    for name, value in variables.items():
        if not survives_json(value):
            raise WiringError(
                f"the context variable {name!r} is a {type(value).__name__} that JSON would not give back as it is, "
                "so this chat has no checkpoint; keep only JSON values there"
            )


def survives_json(value: object) -> bool:
    with suppress(TypeError, ValueError, RecursionError):
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    return False


def saved_target(target: Any, agents: Sequence[Agent]) -> dict[str, Any] | None:
    """A hand-off as data: one of AG2's plain ones by its fields, and any other by its place among the team's own."""
    if target is None:
        return None
    kind = type(target).__name__
    if kind in _PLAIN_TARGETS and type(target) is getattr(_group(), kind) and survives_json(dict(target)):
        return {"kind": kind, "fields": dict(target)}
    if (place := next((place for place, own in enumerate(_targets(agents)) if own is target), None)) is None:
        raise WiringError(f"this chat stopped just before a {kind} that a tool made, which a checkpoint cannot hold")
    return {"kind": kind, "place": place}


def loaded_target(saved: Mapping[str, Any] | None, agents: Sequence[Agent]) -> Any:
    if saved is None:
        return None
    if "fields" in saved and saved["kind"] in _PLAIN_TARGETS:
        return getattr(_group(), saved["kind"]).model_construct(**saved["fields"])
    own = dict(enumerate(_targets(agents))).get(saved.get("place", -1))
    if type(own).__name__ != saved["kind"]:
        raise WiringError(f"this team lacks the {saved['kind']} that the chat was about to follow; build it as before")
    return own


def saved_result(content: Any, agents: Sequence[Agent]) -> dict[str, Any]:
    """A tool's result as data. In a pattern it may be an object that also names the next speaker."""
    if survives_json(content):
        return {"content": content}
    target = content if hasattr(content, "can_resolve_for_speaker_selection") else getattr(content, "target", None)
    if hasattr(target, "can_resolve_for_speaker_selection"):
        return {"content": str(content), "target": saved_target(target, agents)}
    with suppress(TypeError, ValueError):
        return {"content": json.loads(json.dumps(content, allow_nan=False))}
    return {"content": str(content)}


def loaded_result(saved: Mapping[str, Any], agents: Sequence[Agent]) -> Any:
    if "target" not in saved:
        return saved["content"]
    return _group().ReplyResult(message=saved["content"], target=loaded_target(saved["target"], agents))


def _targets(agents: Sequence[Agent]) -> Iterator[Any]:
    for handoffs in filter(None, (getattr(agent, "handoffs", None) for agent in agents)):
        yield from (condition.target for condition in (*handoffs.llm_conditions, *handoffs.context_conditions))


def _group() -> Any:
    return importlib.import_module("autogen.agentchat.group")
