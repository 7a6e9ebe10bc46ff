"""When two calls are the same call, what a call is for, and how to show one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from ...core.message import Call
from ...core.text import shorten

Purpose = Literal["write", "wait", "search", "read", "unknown"]
LOOKING: frozenset[Purpose] = frozenset({"search", "read"})

# In order of precedence. Tools are named in English even where the chat is not; any other name is "unknown".
_VERBS: dict[Purpose, str] = {
    "write": "add append apply book cancel commit copy create delete deploy edit fix insert install mark move notify "
    "patch post publish put remove rename replace reset save send set store submit update upload write",
    "wait": "await health monitor ping poll progress ready sleep status wait watch",
    "search": "find glob grep lookup search",
    "read": "browse cat describe fetch get inspect list look ls open query read retrieve show view",
}
_MAKING = frozenset({"book", "create", "notify", "post", "publish", "send", "submit"})
# One plain command, as a block or as a tool's first argument.
_SHELL_READ = re.compile(r'(?:\{\s*"\w{1,20}":\s*")?(?:cat|grep|head|ls|rg|sed -n) [^;&|>\n\\]{1,200}\Z')
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_canonical_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def identity(call: Call) -> int:
    """Equal for calls that differ only in their id, or in the spacing and key order of their arguments."""
    arguments = call.arguments.strip()
    if not call.is_code:
        with suppress(ValueError, RecursionError):
            arguments = _canonical_json(json.loads(arguments or "{}"))
    return hash((call.name, arguments))


def purpose_of(call: Call) -> Purpose:
    purpose = purpose_of_tool(call.name)
    return "read" if purpose == "unknown" and _SHELL_READ.match(call.arguments) else purpose


def makes_something(name: str) -> bool:
    return not _MAKING.isdisjoint(_parts(name))


@lru_cache(maxsize=256)
def purpose_of_tool(name: str) -> Purpose:
    """What a tool's name says that it does."""
    parts = _parts(name)
    return next((purpose for purpose, verbs in _VERBS.items() if not parts.isdisjoint(verbs.split())), "unknown")


def show(calls: Iterable[Call]) -> str:
    """`search(query="AI safety")`, cut to fit in a sentence."""
    return shorten(" + ".join(dict.fromkeys(map(_show, calls))), 160)


def _parts(name: str) -> set[str]:
    return {part.lower() for part in _NAME_PART.findall(name)}


def _show(call: Call) -> str:
    if call.is_code:
        return f"code `{shorten(call.arguments, 60)}`"
    try:
        fields = json.loads(call.arguments)
        shown = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
    except (ValueError, RecursionError, AttributeError):
        shown = call.arguments
    return f"{shorten(call.name, 64)}({shorten(shown)})"
