"""What every importer returns, and how each takes values from data that may hold anything."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...core.reader import tool_calls
from ...core.text import shorten
from ...core.usage import Amount, Charge
from ...meter.prices import PriceList
from ..messages import token_count

MessageDict = dict[str, Any]

_MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Chat:
    """One recorded chat. `messages` is ready for `replay`."""

    messages: list[MessageDict]
    charges: tuple[Charge, ...] | None = None
    """The model calls, if the file records them. Those after the last message have the index `len(messages)`."""
    nested_in: int | None = None
    """The position in `Recording.chats` of the chat that this one ran inside, whose charges include this one's."""
    run_id: str | None = None
    """The id of its run, if it comes from a guard's log."""


@dataclass(frozen=True)
class Recording:
    """The chats of one file, in the order in which they began (or were logged), and what could not be read."""

    format: str
    chats: list[Chat]
    problems: list[str] = field(default_factory=list)


class Problems:
    """Collects what was skipped or guessed, without growing with the file."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._count = 0

    def add(self, problem: str) -> None:
        self._count += 1
        if self._count <= _MOST_PROBLEMS:
            self._first.append(problem)

    def guess(self, what: str, text: str) -> None:
        """A boundary that the file does not settle. `what` leads up to the start of the message, `text`."""
        self.add(f'a guess: {what} "{shorten(text, 40)}"')

    def listed(self) -> list[str]:
        more = self._count - len(self._first)
        return self._first + ([f"and {more:,} more problems"] if more else [])


def billed_chat(messages: list[MessageDict], charges: Iterable[Charge] | None, nested_in: int | None = None) -> Chat:
    """A chat whose every message carries the calls that led to it, so that `replay` estimates nothing."""
    if charges is None:
        return Chat(messages, None, nested_in)
    charges = tuple(charges)
    spent = [Amount()] * len(messages)
    billed = [dict(message) for message in messages]
    for charge in charges:
        if charge.message_index < len(messages):
            spent[charge.message_index] = spent[charge.message_index].plus(charge.amount)
            if charge.model:
                billed[charge.message_index]["model"] = charge.model  # The last call wrote the message.
    for message, amount in zip(billed, spent, strict=True):
        message["usage"] = {**amount._asdict(), "usd": None if amount.usd is None else float(amount.usd)}
    return Chat(billed, charges, nested_in)


def joined(earlier: list[Chat], later: list[Chat]) -> list[Chat]:
    """`earlier`, extended in place."""
    offset = len(earlier)
    earlier += (chat if chat.nested_in is None else replace(chat, nested_in=chat.nested_in + offset) for chat in later)
    return earlier


def amount_of(usage: object, model: str = "") -> Amount | None:
    """One call's usage, in OpenAI's shape, at list prices. None unless it holds sound token counts."""
    fields = mapping(usage)
    prompt, completion = (token_count(fields.get(name, 0)) for name in ("prompt_tokens", "completion_tokens"))
    if prompt is None or completion is None or not prompt + completion:
        return None
    cached = {"cache_read_tokens": token_count(mapping(fields.get("prompt_tokens_details")).get("cached_tokens")) or 0}
    tariff = PriceList().find(model) if model else None
    return Amount(prompt, completion, 1, tariff.rates(prompt).cost(prompt, completion, cached) if tariff else None)


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def mappings(value: object) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list | tuple) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def tool_results(speaker: str, responses: list[MessageDict]) -> MessageDict:
    """The one message in which AutoGen answers a batch of tool calls."""
    content = "\n\n".join(response["content"] for response in responses)
    return {"role": "tool", "name": speaker, "content": content, "tool_responses": responses}


def spoken(speaker: str, raw: Mapping[str, Any]) -> MessageDict:
    """A message as a group's manager keeps it."""
    kept = ("content", "tool_calls", "function_call", "tool_responses", "tool_call_id", "finish_reason")
    message: MessageDict = {"content": None, **{key: raw[key] for key in kept if raw.get(key) is not None}}
    if raw.get("role") in ("tool", "function"):
        name = string(raw.get("name")) if raw["role"] == "function" else speaker
        return {"role": raw["role"], "name": name, **message}
    return {"role": "assistant" if tool_calls(raw) else "user", "name": speaker, **message}
