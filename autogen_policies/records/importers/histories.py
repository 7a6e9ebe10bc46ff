"""Saved lists of messages: `chat_history`, `messages_to_string`, a `ChatResult`, or any of them inside other data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ...textfile import parse_json
from .chat import Chat, MessageDict, Problems, Recording, amount_of, string
from .task_result import is_agentchat_message, read_task_result

_PAYLOADS = ("content", "tool_calls", "function_call", "tool_responses")
_DEEPEST_SEARCH = 6


def read_histories(data: object, problems: Problems) -> Recording:
    chats: list[Chat] = []
    format = "history"
    for items in _message_lists(data, _DEEPEST_SEARCH):
        is_agentchat = any(map(is_agentchat_message, items))
        belongs = is_agentchat_message if is_agentchat else _is_message
        for index, item in enumerate(items):
            if not belongs(item):
                problems.add(f"item {index} of chat {len(chats) + 1} is not a message, and was skipped")
        kept = list(filter(belongs, items))
        if is_agentchat:
            format = "task_result"
        chat = read_task_result(kept, problems) if is_agentchat else Chat(_with_speakers(list(map(tidied, kept))))
        if chat.messages:
            chats.append(chat)
    if not chats:
        raise ValueError("it holds no list of chat messages (objects with a role or a name, and content)")
    return Recording(format, chats, problems.listed())


def tidied(raw: Mapping[str, Any]) -> MessageDict:
    """A copy without the bookkeeping that `replay` would refuse, such as another provider's kind of usage."""
    message = dict(raw)
    message.pop("usage", None)
    if amount := amount_of(raw.get("usage"), ""):
        message["usage"] = {"prompt_tokens": amount.prompt_tokens, "completion_tokens": amount.completion_tokens}
    if not string(message.get("model")):
        message.pop("model", None)
    return message


def _is_message(item: object) -> bool:
    return isinstance(item, Mapping) and ("role" in item or "name" in item) and any(key in item for key in _PAYLOADS)


def _message_lists(data: object, depth: int) -> Iterator[list[Any]]:
    if not depth:
        return
    if isinstance(data, str) and data.startswith(("[{", '{"')):  # json.dump of a string that was JSON already.
        with suppress(ValueError):
            data = parse_json(data)
    if isinstance(data, list) and any(_is_message(item) or is_agentchat_message(item) for item in data):
        yield data
    elif isinstance(data, Mapping) and "agent_states" in data:
        # A team's saved state holds each agent's view of the chat as well as the chat.
        states = data["agent_states"].values() if isinstance(data["agent_states"], Mapping) else ()
        threads = [state.get("message_thread") for state in states if isinstance(state, Mapping)]
        yield from _message_lists(threads, depth - 1)
    elif isinstance(data, list | Mapping):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _message_lists(item, depth - 1)


def _with_speakers(messages: list[MessageDict]) -> list[MessageDict]:
    """Between two agents AutoGen names only some messages, but turns alternate."""
    turns = [message for message in messages if message.get("role") not in ("system", "developer")]
    if any(message.get("role") in ("tool", "function") and "tool_responses" not in message for message in turns):
        return messages
    sides = turns[0::2], turns[1::2]
    names = [{string(message.get("name")) for message in side} - {""} for side in sides]
    if all(len(own) == 1 for own in names) and names[0] != names[1]:
        for side, (name,) in zip(sides, names, strict=True):
            for message in side:
                message["name"] = name
    return messages
