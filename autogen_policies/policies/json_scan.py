"""Finds the top-level JSON objects in a text, in linear time.

Brackets are paired first and the span is parsed afterwards. Trying the parser at each brace would take quadratic
time, and would mistake a sound object inside a broken one for a top-level object.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

DEEPEST = 100
"""Deeper objects are passed over, so that the result does not depend on how much stack is left."""

# What opens an object or an array, sound or not. A brace in prose, as in "{month}" or ":-{", opens nothing.
_OPENING = re.compile(
    r"""\{(?=\s*(?:["'“{}]|/[/*]|\.\.\.|\w{1,60}[ ]?:))"""
    r"""|\[(?=\s*["{\[]|[^\[\]{}()]{0,200},\s{0,200}\{)"""
)
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|([{\[]+)|([}\]]+)', re.DOTALL)


class Found(NamedTuple):
    value: dict[str, Any]
    start: int
    end: int


def top_level_objects(text: str, start: int = 0, end: int | None = None) -> Iterator[Found]:
    """Each strictly valid object of `text[start:end]` that is not inside another object or an array."""
    end = len(text) if end is None else end
    while opening := _OPENING.search(text, start, end):
        start, depth = _span(text, opening.start(), end)
        if opening[0] == "{" and depth <= DEEPEST:
            try:
                value = _STRICT.decode(text[opening.start() : start])
            except (ValueError, RecursionError):
                continue
            yield Found(value, opening.start(), start)


def same(left: object, right: object) -> bool:
    """Equality of JSON values with types compared exactly: 1 is neither true nor 1.0."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return type(left) is type(right) and left == right


def _span(text: str, start: int, end: int) -> tuple[int, int]:
    """Where the bracket at `start` is closed, or `end`, and how deep it went."""
    depth = deepest = 0
    for token in _TOKEN.finditer(text, start, end):
        if token.lastindex == 1:
            depth += len(token[1])
            deepest = max(deepest, depth)
        elif token.lastindex == 2:
            if len(token[2]) >= depth:
                return token.start() + depth, deepest
            depth -= len(token[2])
    return end, deepest


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs) and not all(item is value[key] or same(item, value[key]) for key, item in pairs):
        raise ValueError("one key has two values")
    return value


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_STRICT = json.JSONDecoder(object_pairs_hook=_unambiguous, parse_constant=_not_json)
