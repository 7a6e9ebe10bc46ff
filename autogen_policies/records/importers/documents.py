"""Data out of a text that holds JSON, several JSON values, or what Python printed.

Printed Python is scanned and never run. Python's own parser would need 500 bytes for each character, and refuses what
enums and objects print in brackets.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...textfile import MAX_DEPTH, check_depth, parse_json
from .chat import Problems

MAX_REPR_CHARS = 4 * 2**20

_PRINTED = re.compile(r"[\[{\s]{1,20}'|[\[\s]{0,20}(?:ChatResult|TaskResult|\w{1,40}(?:Message|Event))\(")
_JSON = re.compile(r"""\{\s*["}]|\[\s*(?:[\[\]{"]|\d+\s*[,\]])|"[\[{]""")
_SEPARATOR = re.compile(r"[\s,]*")
_STRING = "|".join(rf"{quote}[^{quote}\\\n]*(?:\\.[^{quote}\\\n]*)*{quote}" for quote in "'\"")
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<string>{_STRING})
      | (?P<number>-?\d+(?P<fraction>[.e][\de+-]*)?)
      | (?P<open>[\[{{]|(?:[\w.]{{1,100}}(?:\[\w{{1,100}}\])?)?\()
      | (?P<close>[\]}})])
      | (?P<keyword>\w{{1,100}})=
      | (?P<separator>[,:])
      | (?P<other>b(?:{_STRING})|-?[\w.]+|<(?:[^<>\n]|<[^<>\n]{{0,500}}>){{0,500}}>)
    )""",
    re.VERBOSE,
)
_CLOSINGS = {"[": "]", "{": "}", "(": ")"}
_CONSTANTS = {"True": True, "False": False}


def looks_like_data(text: str) -> bool:
    return bool(_PRINTED.match(text.lstrip()) or _JSON.match(text.lstrip()))


def parse_document(text: str, problems: Problems) -> Any:
    """Several values in a row are read as a list."""
    if _PRINTED.match(text.lstrip()):
        return parse_repr(text)
    if not _is_json_lines(text):
        check_depth(text)
        return _json_values(text, problems)
    values, lines = [], text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        try:
            values += [parse_json(line)] if line.strip() else []
        except ValueError as error:
            problems.add(bad_line(number, error, is_last=number == len(lines)))
    return values


def bad_line(number: int, error: ValueError, is_last: bool) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"line {number:,} was skipped: {error}"
    return "the last line is torn, and was skipped" if is_last else f"line {number:,} is not JSON, and was skipped"


def _is_json_lines(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    with suppress(ValueError):
        return bool(rest and parse_json(first) is not None)
    return False


def _json_values(text: str, problems: Problems) -> Any:
    values, position, error = _whole_values(text, 0)
    if error:
        # The text may have run out in the middle of a string, a word or an escape.
        if not (error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]{0,12}", text[error.pos :].strip())):
            raise ValueError(f"not valid JSON: {error}")
        if (start := text.find("[", position) + 1) and (items := _whole_values(text, start)[0]):
            values.append(items)
        if not values:
            raise ValueError("the JSON is cut off before its first whole message")
        problems.add("the file is cut off; its torn end was skipped")
    return values[0] if len(values) == 1 else values


def _whole_values(text: str, position: int) -> tuple[list[Any], int, json.JSONDecodeError | None]:
    """The JSON values that follow each other from `position`, where they end, and the error that ends them."""
    values, decode = [], json.JSONDecoder().raw_decode
    try:
        while (gap := _SEPARATOR.match(text, position)) and gap.end() < len(text):
            value, position = decode(text, gap.end())
            values.append(value)
    except json.JSONDecodeError as error:
        return values, position, error
    return values, position, None


@dataclass
class _Bracket:
    """An open bracket, and what has been read inside it."""

    opening: str
    items: list[Any] = field(default_factory=list)
    keywords: dict[int, str] = field(default_factory=dict)
    """By the position of the item that each one names."""

    def value(self) -> Any:
        if self.opening == "{":
            return {str(key): value for key, value in zip(self.items[::2], self.items[1::2], strict=False)}
        if self.keywords:
            fields = {name: self.items[at] for at, name in self.keywords.items() if at < len(self.items)}
            return {"type": self.opening[:-1], **fields}
        if self.opening == "(" and len(self.items) == 1 and isinstance(self.items[0], str):
            return self.items[0]
        return self.items if self.opening in _CLOSINGS else None


def parse_repr(text: str) -> Any:
    """`Name(a=1)` becomes `{"type": "Name", "a": 1}`, and whatever else is not a literal becomes None.

    Several values in a row are read as a list. Failure is a ValueError.
    """
    if len(text) > MAX_REPR_CHARS:
        raise ValueError(f"printed Python is longer than the limit of {MAX_REPR_CHARS:,} characters; save it as JSON")
    text, brackets, position = text.strip(), [_Bracket("[")], 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About unknown escapes in strings.
        while token := _TOKEN.match(text, position):
            try:
                end = _take(token, brackets)
            except (SyntaxError, ValueError):
                break
            if len(brackets) > MAX_DEPTH + 1:
                raise ValueError(f"not valid printed Python: it is nested more than {MAX_DEPTH} levels deep")
            position = end
    if position < len(text) or len(brackets) > 1:
        fault = f"at character {position:,}" if position < len(text) else "it is cut off"
        raise ValueError(f"not valid printed Python: {fault}")
    (whole,) = brackets
    return whole.items[0] if len(whole.items) == 1 and not whole.keywords else whole.value()


def _take(token: re.Match[str], brackets: list[_Bracket]) -> int:
    """Add the token to the innermost bracket, and say where the next one begins."""
    inside, kind = brackets[-1], token.lastgroup or ""
    text = token[kind]
    if kind == "string":
        pieces = [text]  # Strings in a row are one, as `pprint` writes a long text.
        while (more := _TOKEN.match(token.string, token.end())) and more["string"]:
            pieces.append((token := more)["string"])
        inside.items.append("".join(ast.literal_eval(piece) if "\\" in piece else piece[1:-1] for piece in pieces))
    elif kind == "number":
        inside.items.append(float(text) if token["fraction"] else int(text))
    elif kind == "open":
        brackets.append(_Bracket(text))
    elif kind == "close":
        if len(brackets) == 1 or _CLOSINGS[inside.opening[-1]] != text:
            raise ValueError(text)
        brackets.pop()
        brackets[-1].items.append(inside.value())
    elif kind == "keyword":
        inside.keywords[len(inside.items)] = text
    elif kind == "other":
        inside.items.append(_CONSTANTS.get(text))
    return token.end()
