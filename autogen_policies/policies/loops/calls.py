"""When two calls are the same call, and how to show one."""

from __future__ import annotations

import json
from contextlib import suppress

from ...core.message import Call
from ...core.text import shorten

_canonical_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def identity(call: Call) -> int:
    """Equal for calls that differ only in their id, or in the spacing and key order of their arguments."""
    arguments = call.arguments.strip()
    if not call.is_code:
        with suppress(ValueError, RecursionError):
            arguments = _canonical_json(json.loads(arguments or "{}"))
    return hash((call.name, arguments))


def show(call: Call) -> str:
    """`search(query="AI safety")`, cut to fit in a sentence."""
    if call.is_code:
        return f"code `{shorten(call.arguments, 60)}`"
    try:
        fields = json.loads(call.arguments)
        shown = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    except (ValueError, RecursionError, AttributeError):
        shown = call.arguments
    return f"{shorten(call.name, 64)}({shorten(shown)})"
