"""Data out of a file that holds JSON, several JSON values, or what Python printed."""

from __future__ import annotations

import json
import re
from typing import Any

from ...textfile import check_depth, parse_json
from .chat import Problems
from .python_repr import parse_repr

_PRINTED = re.compile(r"[\[{\s]{1,20}'|[\[\s]{0,20}(?:ChatResult|TaskResult|\w{1,40}(?:Message|Event))\(")
_JSON = re.compile(r"""\{\s*["}]|\[\s*(?:[\[\]{"]|\d+\s*[,\]])|"[\[{]""")
_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r"\s*,?\s*")


def looks_like_data(opening: str) -> bool:
    return bool(_PRINTED.match(opening) or _JSON.match(opening))


def is_printed_python(text: str) -> bool:
    return _PRINTED.match(text.lstrip()) is not None


def parse_document(text: str, problems: Problems) -> Any:
    """Several values in a row are read as a list."""
    if is_printed_python(text):
        return parse_repr(text)
    if _is_json_lines(text):
        return _json_lines([(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()], problems)
    check_depth(text)
    return _json_values(text, problems)


def _is_json_lines(text: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    if not rest:
        return False
    try:
        parse_json(first)
    except ValueError:
        return False
    return True


def _json_lines(lines: list[tuple[int, str]], problems: Problems) -> list[Any]:
    values = []
    for number, line in lines:
        try:
            values.append(parse_json(line))
        except ValueError as error:
            problems.add(bad_line(number, error, is_last=number == lines[-1][0]))
    return values


def bad_line(number: int, error: ValueError, is_last: bool) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"line {number:,} was skipped: {error}"
    return "the last line is torn, and was skipped" if is_last else f"line {number:,} is not JSON, and was skipped"


def _json_values(text: str, problems: Problems) -> Any:
    decode = json.JSONDecoder().raw_decode
    values: list[Any] = []
    position = _past(_SPACE, text, 0)
    while position < len(text):
        try:
            value, end = decode(text, position)
        except json.JSONDecodeError as error:
            if not _is_at_end(error):
                raise ValueError(f"not valid JSON: {error}") from None
            if whole := _whole_items(text, position):
                values.append(whole)
            if not values:
                raise ValueError("the JSON is cut off before its first whole message") from None
            problems.add("the file is cut off; its torn end was skipped")
            break
        values.append(value)
        position = _past(_SPACE, text, end)
    return values[0] if len(values) == 1 else values


def _is_at_end(error: json.JSONDecodeError) -> bool:
    """Whether the text ran out, perhaps in the middle of a string, a word or an escape."""
    rest = error.doc[error.pos :].strip()
    if error.msg.startswith("Unterminated string"):
        return True
    return re.fullmatch(r"[\w\\.+-]{0,12}", rest) is not None


def _whole_items(text: str, start: int) -> list[Any]:
    """The items that arrived whole, of the first list in a value that is cut off."""
    decode = json.JSONDecoder().raw_decode
    items: list[Any] = []
    position = text.find("[", start) + 1
    while position:
        try:
            item, end = decode(text, _past(_SEPARATOR, text, position))
        except json.JSONDecodeError:
            break
        items.append(item)
        position = end
    return items


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
