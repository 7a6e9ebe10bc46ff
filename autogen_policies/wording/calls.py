"""What a tool's name says that a call is for, and whether a request only tries the last one again."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import Literal

from ..core.message import Call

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

_COMPARED = 4000
_MOST_SLOTS = 2
_LEAST_SHARED = 0.2
_LEAST_SHARED_BY_CODE = 0.5
"""Unrelated programs have their language's words in common."""
_NAME = re.compile(r'\b\w+\b(?!":)')  # The keys of JSON arguments are the same in every call.
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--) .*")
_ATTEMPT = re.compile(r"(?:attempt|try|version|step) #?\d+", re.IGNORECASE)
_LITERALS = re.compile(r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|\d+)(?:, ?)?""")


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


def _parts(name: str) -> set[str]:
    return {part.lower() for part in _NAME_PART.findall(name)}


def is_next_item(old: str, new: str) -> bool:
    """Whether the two are one template, filled in differently."""
    before, after = _words(old), _words(new)
    return before.total() == after.total() and 0 < (after - before).total() <= _MOST_SLOTS


def rewords(old: str, new: str) -> bool:
    return not is_next_item(old, new) and _shared(old, new) >= _LEAST_SHARED


def rewrites(old: str, new: str) -> bool:
    """The same for code, where an item is a literal, or in a one-line command any word."""
    (old_words, old), (new_words, new) = _prose_and_code(old), _prose_and_code(new)
    if is_next_item(old_words, new_words):
        return False  # "Mark pupil 1", "Mark pupil 2"
    if old == new:
        return True
    if _LITERALS.sub("", old) == _LITERALS.sub("", new) or ("\n" not in new and is_next_item(old, new)):
        return False
    return _shared(old, new) >= _LEAST_SHARED_BY_CODE


def _prose_and_code(text: str) -> tuple[str, str]:
    """Less its comments and attempt numbers. A text with no block in it is all code."""
    prose, fence, block = text[:_COMPARED].partition("```")
    code = block.partition("```")[0].partition("\n")[2] if fence else prose
    return _ATTEMPT.sub("", prose) if fence else "", _COMMENT.sub("", code).strip()


def _shared(old: str, new: str) -> float:
    before, after = _words(old).keys(), _words(new).keys()
    return len(before & after) / len(before | after) if before or after else 1


def _words(text: str) -> Counter[str]:
    return Counter(_NAME.findall(text[:_COMPARED].lower()))
