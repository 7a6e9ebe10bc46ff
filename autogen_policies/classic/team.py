"""The agents of one chat, the histories that they keep of it, and the shapes of the messages in those."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.message import CODE, SYSTEM_ROLES, Call
from ..core.reader import INTERRUPTED, NOT_RUN, code_calls, fenced_blocks, tool_calls
from ..core.text import text_of
from . import internals
from .internals import Agent

Raw = dict[str, Any]
Messages = Sequence[Mapping[str, Any]]
Side = tuple[Agent, Agent | None]
"""An agent that keeps a history, and the peer that it files it under. A group's own has its manager and None."""

_HISTORY_KEYS = ("content", "function_call", "tool_calls", "tool_responses", "tool_call_id", "name")


class Team:
    """A pair, or a manager and its group. `first` is None when an agent is asked for a reply by no one."""

    def __init__(self, first: Agent | None, second: Agent) -> None:
        self.ends = [agent for agent in (first, second) if agent is not None]
        self.manager = next(filter(internals.is_manager, reversed(self.ends)), None)
        group = internals.groupchat_of(self.manager).agents if self.manager else []
        self.agents: list[Agent] = list(dict.fromkeys([*self.ends, *group]))
        self.executors = [agent for agent in self.agents if internals.code_config(agent) is not None]

    def links(self, agent: Agent, other: Agent | None) -> bool:
        """Whether these two speak to each other as part of this chat."""
        if self.manager is None:
            return agent in self.ends and (other in self.ends if len(self.ends) == 2 else other is None)
        if agent is self.manager:
            return other is None or other in self.agents or other in self._members()
        return other is self.manager and (agent in self.agents or agent in self._members())

    def named(self, name: str | None) -> Agent | None:
        return next((agent for agent in self.agents if agent.name == name), None)

    def peer_of(self, agent: Agent) -> Agent | None:
        return self.manager or next((other for other in self.ends if other is not agent), None)

    def can_run(self, tool: str) -> bool:
        has_it = any(tool in getattr(agent, "function_map", ()) for agent in self.agents)
        return has_it or (tool == CODE and bool(self.executors))

    def executor_for(self, calls: Sequence[Call], caller: str) -> str:
        """The name of the agent that would have answered these calls."""
        others = [agent for agent in self.agents if agent.name != caller and agent is not self.manager]
        if calls[0].is_code:
            able = [agent for agent in others if agent in self.executors]
        else:
            able = [agent for agent in self.agents if calls[0].name in getattr(agent, "function_map", ())]
        candidates = able if self.manager and able else others
        return str(candidates[0].name) if candidates else caller

    def append(self, message: Mapping[str, Any], *, only_after_calls: bool = False) -> None:
        """Add a message to each history of the chat, as AutoGen would have stored it there."""
        kept = {key: message[key] for key in _HISTORY_KEYS if message.get(key) is not None}
        for history, role in self._histories(message.get("name")):
            if not only_after_calls or (history and tool_calls(history[-1])):
                history.append({"content": None, **kept, "role": fixed_role(message) or role})

    def sides(self) -> list[Side]:
        """The histories that the agents keep of this chat."""
        hub = self.manager or self.ends[-1]
        both = (side for agent in self.agents if agent is not hub for side in ((agent, hub), (hub, agent)))
        return [(owner, peer) for owner, peer in both if internals.is_agent(owner)]

    def clear(self) -> None:
        for history, _ in self._histories():
            history.clear()

    def _members(self) -> list[Agent]:
        return list(internals.groupchat_of(self.manager).agents)

    def _histories(self, author: str | None = None) -> Iterator[tuple[list[Raw], str]]:
        """Each history that holds the whole chat, with the role that a text by `author` has there."""
        if self.manager:
            yield history_of(self.manager, None), "user"
        for agent in self._members() if self.manager else self.ends[:1]:
            peer = self.peer_of(agent)
            if peer is not None and internals.is_agent(agent):
                yield agent.chat_messages[peer], "assistant" if author == agent.name else "user"
                yield peer.chat_messages[agent], "user" if author == agent.name else "assistant"


def history_of(owner: Agent, peer: Agent | None) -> list[Raw]:
    history: list[Raw] = internals.groupchat_of(owner).messages if peer is None else owner.chat_messages[peer]
    return history


def fixed_role(message: Mapping[str, Any]) -> str | None:
    """The role of a call or a result, which is the same in everyone's history."""
    if message.get("role") in ("tool", "function"):
        return str(message["role"])
    return "assistant" if message.get("tool_calls") or message.get("function_call") else None


def asks_to_run(message: Mapping[str, Any]) -> bool:
    return bool(tool_calls(message) or code_calls(text_of(message.get("content"))))


def as_spoken(message: Mapping[str, Any] | str, speaker: str) -> Raw:
    """A message as a GroupChat records it: named, and with plain text in the role "user"."""
    raw = {"content": message} if not isinstance(message, Mapping) else dict(message)
    raw["role"] = fixed_role(raw) or "user"
    if raw["role"] != "function":
        raw["name"] = speaker
    return raw


def with_speakers(history: Messages, owner: str, peer: str) -> list[Raw]:
    """One side's history of a pair, with the speakers that AutoGen leaves out."""
    spoken: list[Raw] = []
    speaker = peer
    for message in history:
        if message.get("role") in SYSTEM_ROLES:
            spoken.append(dict(message))
            continue
        if message.get("name") and message.get("role") != "function":
            speaker = message["name"]
        elif fixed_role(message) is None:
            speaker = owner if message.get("role") == "assistant" else peer
        else:
            speaker = peer if speaker == owner else owner
        spoken.append(as_spoken(message, speaker))
    return spoken


def answer_to(calls: Sequence[Call], text: str) -> Raw:
    """A message that gives each call `text` for its result."""
    return {**answers([(call, text) for call in calls]), "content": text}


def answers(refused: Sequence[tuple[Call, str]]) -> Raw:
    (first, text), *others = refused
    if first.is_code:
        texts = "\n".join(dict.fromkeys(text for _, text in refused))
        return {"role": "user", "content": f"exitcode: 1 (execution failed)\nCode output: {texts}"}
    if first.id is None and not others:
        return {"role": "function", "name": first.name, "content": text}
    return _results([_response(call, text) for call, text in refused])


def merged(reply: Any, refused: Sequence[tuple[Call, str]], batch: Sequence[Call]) -> Any:
    """The reply to the calls of `batch` that ran, with the others' results in their places."""
    if not isinstance(reply, Mapping) or not reply.get("tool_responses"):
        return reply
    order = {call.id: place for place, call in enumerate(batch)}
    responses = [*reply["tool_responses"], *(_response(call, text) for call, text in refused)]
    return {**reply, **_results(sorted(responses, key=lambda each: order.get(each.get("tool_call_id"), len(order))))}


def without_calls(history: Messages, calls: Sequence[Call]) -> Messages:
    ids = {call.id for call in calls} - {None}
    if not history or not ids:
        return history
    kept = [call for call in history[-1].get("tool_calls") or () if call.get("id") not in ids]
    return [*history[:-1], {**history[-1], "tool_calls": kept}] if kept else history


def defused(history: Messages) -> Messages:
    """Hide refused code from an executor, which looks back over several messages for something to run."""
    shown, refused = history, False
    for position in reversed(range(len(history))):
        text = text_of(history[position].get("content"))
        if text.startswith((NOT_RUN, INTERRUPTED)) and history[position].get("role") not in ("tool", "function"):
            refused = True
        elif refused and any(fenced_blocks(text)):
            harmless = {**history[position], "content": text.replace("```", "'''")}
            shown, refused = [*shown[:position], harmless, *shown[position + 1 :]], False
    return shown


def _response(call: Call, text: str) -> Raw:
    return {"tool_call_id": call.id, "role": "tool", "content": text}


def _results(responses: list[Raw]) -> Raw:
    text = "\n\n".join(str(response.get("content", "")) for response in responses)
    return {"role": "tool", "content": text, "tool_responses": responses}
