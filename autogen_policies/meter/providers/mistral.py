"""Mistral, whose models refuse a user's message straight after a tool's result, wherever they are served."""

from __future__ import annotations

import re
from typing import Any

from ..receipt import at
from .native import Native

REFUSAL = "after role 'tool'"
_MODELS = re.compile(r"(mi[sx]|codes|devs|magis|minis|pix)tral", re.IGNORECASE)


class Mistral(Native):
    """Mistral's own SDK, which does not retry."""

    name = "mistral_ai"
    seller = "mistral"
    methods = ("chat.complete",)


def is_mistral(model: str) -> bool:
    return bool(_MODELS.search(model))


def with_replies_to_results(messages: list[Any]) -> list[Any]:
    """The messages, with a word from the assistant wherever a user would follow a tool."""
    bridged: list[Any] = []
    for message in messages:
        if bridged and (at(bridged[-1], "role"), at(message, "role")) == ("tool", "user"):
            bridged.append({"role": "assistant", "content": "Noted."})
        bridged.append(message)
    return bridged


MISTRAL = Mistral()
