"""Model calls as `runtime_logging` records them, and the chats that can be rebuilt from them alone."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...core.reader import tool_calls
from ...core.text import text_of
from ...core.usage import Amount, Charge
from ...meter.tokens import rough_counter
from .chat import Chat, MessageDict, amount_of, billed_chat, dollars, mapping, mappings, string, tool_results

Fingerprint = tuple[object, ...]

_MOST_CHATS_WITH_ONE_TASK = 100


@dataclass
class Completion:
    """A call that was answered. A cache hit has a reply, and no charge."""

    agent: str
    history: list[Mapping[str, Any]]
    reply: Mapping[str, Any]
    charges: list[Charge]


def completion_of(agent: str, request: object, response: object, is_cached: object, cost: object) -> Completion | None:
    """None for a call that failed."""
    asked, answered = mapping(request), mapping(response)
    choices = mappings(answered.get("choices"))
    if not choices:
        return None
    history, reply = mappings(asked.get("messages")), dict(mapping(choices[0].get("message")))
    if choices[0].get("finish_reason") == "length":
        reply["finish_reason"] = "length"
    if is_cached:
        return Completion(agent, history, reply, [])
    model = string(answered.get("model")) or string(asked.get("model"))
    reported = amount_of(answered.get("usage"), model)
    amount = reported or _estimate(history, reply, model)
    if amount.usd is None:
        # Only then: AutoGen's price list is out of date, and gives 0 for a model that it does not know.
        amount = amount._replace(usd=dollars(cost) or None)
    # AutoGen 0.2 makes up the usage of a stream.
    estimated = reported is None or (bool(asked.get("stream")) and not asked.get("stream_options"))
    return Completion(agent, history, reply, [Charge(0, agent, model, amount, estimated)])


def fingerprint(message: Mapping[str, Any]) -> Fingerprint:
    """What stays the same as a message passes from a response into each agent's history."""
    calls = tuple(call.id or call.arguments for call in tool_calls(message))
    return calls or (text_of(message.get("content")).strip(),)


def spoken(speaker: str, raw: Mapping[str, Any]) -> MessageDict:
    """A message as a group's manager keeps it."""
    kept = ("content", "tool_calls", "function_call", "tool_responses", "tool_call_id", "finish_reason")
    message: MessageDict = {"content": None, **{key: raw[key] for key in kept if raw.get(key) is not None}}
    if raw.get("role") in ("tool", "function"):
        name = string(raw.get("name")) if raw["role"] == "function" else speaker
        return {"role": raw["role"], "name": name, **message}
    return {"role": "assistant" if tool_calls(raw) else "user", "name": speaker, **message}


@dataclass
class _Rebuilt:
    messages: list[MessageDict] = field(default_factory=list)
    prints: list[Fingerprint] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)

    def add(self, message: MessageDict) -> None:
        self.messages.append(message)
        self.prints.append(fingerprint(message))


def rebuild_chats(completions: Iterable[Completion]) -> list[Chat]:
    """Early releases log no messages, but each request holds its chat so far."""
    chats: list[_Rebuilt] = []
    by_task: dict[Fingerprint, list[_Rebuilt]] = {}
    for completion in completions:
        history = _conversation(completion)
        prints = list(map(fingerprint, history))
        same_task = by_task.setdefault(prints[0] if prints else (), [])
        recent = reversed(same_task[-_MOST_CHATS_WITH_ONE_TASK:])
        chat = next((chat for chat in recent if prints[: len(chat.prints)] == chat.prints), None)
        if chat is None:
            chats.append(chat := _Rebuilt())
            same_task.append(chat)
        for message in history[len(chat.messages) :]:
            chat.add(message)
        chat.charges += (charge._replace(message_index=len(chat.messages)) for charge in completion.charges)
        # A selection or a summary ends its request with an instruction, and adds no message.
        if not completion.history or completion.history[-1].get("role") != "system":
            chat.add(spoken(completion.agent or "assistant", completion.reply))
    return [billed_chat(chat.messages, chat.charges) for chat in chats if chat.messages]


def _conversation(completion: Completion) -> list[MessageDict]:
    """A request's messages, with each batch of tool results as one again."""
    messages: list[MessageDict] = []
    for raw in completion.history:
        role = raw.get("role")
        if role == "tool":
            if not messages or messages[-1]["role"] != "tool":
                messages.append({"role": "tool", "tool_responses": []})
            messages[-1]["tool_responses"].append({**raw, "content": text_of(raw.get("content"))})
        elif role not in ("system", "developer"):
            own = completion.agent if role == "assistant" else ""
            messages.append(spoken(string(raw.get("name")) or own or string(role), raw))
    return [tool_results("tool", m["tool_responses"]) if m["role"] == "tool" else m for m in messages]


def _estimate(history: list[Mapping[str, Any]], reply: Mapping[str, Any], model: str) -> Amount:
    count = rough_counter(model)

    def size(message: Mapping[str, Any]) -> int:
        return count(text_of(message.get("content")) + "".join(call.arguments for call in tool_calls(message)))

    usage = {"prompt_tokens": sum(map(size, history)), "completion_tokens": size(reply)}
    return amount_of(usage, model) or Amount(calls=1)
