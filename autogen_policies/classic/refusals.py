"""Calls that must not run, in AutoGen's shapes: how to hide them from their executor, and how to answer them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.message import Call
from ..core.reader import INTERRUPTED, NOT_RUN, fenced_blocks
from ..core.text import text_of
from .team import Raw

Messages = Sequence[Mapping[str, Any]]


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
