"""Plain text out of message content, and the way that counts and money are written."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from decimal import Decimal

# A tag that closes a quotation or a code span is being talked about.
_REASONING_TAG = re.compile(r"<(/?)(?:think|thinking|reasoning)>(?!(?:`(?!`)|[\"'][\s.,)]))", re.IGNORECASE)
_EXECUTORS_HEADER = re.compile(r"\Aexitcode: 0 \(execution succeeded\)\s*(?:Code output:)?")


def text_of(content: object) -> str:
    """The text of any content: None, a string, a list of parts, or what a tool returned."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list | tuple) and all(_is_part(part) for part in content):
        return "\n".join(filter(None, map(_text_of_part, content)))
    try:
        return json.dumps(content, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return f"<{type(content).__name__}>"


def has_media(content: object) -> bool:
    return isinstance(content, list) and any(
        isinstance(part, Mapping) and "type" in part and "text" not in part for part in content
    )


def without_reasoning(text: str) -> str:
    """`text` less its <think> sections, including one that is never closed or never opened."""
    if "<" not in text:
        return text
    kept: list[str] = []
    start: int | None = 0
    for tag in _REASONING_TAG.finditer(text):
        if not tag[1]:
            if start is not None:
                kept.append(text[start : tag.start()])
            start = None
            continue
        if start == 0:  # Some chat templates put the opening tag in the prompt.
            kept.clear()
        start = tag.end()
    if start is not None:
        kept.append(text[start:])
    return "".join(kept)


def printed_by(output: str) -> str:
    """What code printed, out of its executor's report. A tool's output has no such header."""
    return _EXECUTORS_HEADER.sub("", output).strip()


def shorten(text: str, width: int = 80) -> str:
    """One printable line of at most `width` characters, to quote in a sentence."""
    line = " ".join(text[: width * 4].split())
    if len(line) > width or len(text) > width * 4:
        line = line[: width - 3] + "..."
    return "".join(char if char.isprintable() else "?" for char in line)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def dollars(usd: float | Decimal) -> str:
    """To the cent, or to three significant digits where cents would show fewer: $1,234.50, $0.02, $0.0196."""
    exact = Decimal(str(usd))
    whole, _, fraction = f"{abs(exact):,.{max(2, 2 - exact.adjusted())}f}".partition(".")
    return f"{'-' * (exact < 0)}${whole}.{fraction.rstrip('0'):0<2}"


def _is_part(part: object) -> bool:
    return isinstance(part, str) or (isinstance(part, Mapping) and ("type" in part or "text" in part))


def _text_of_part(part: str | Mapping[str, object]) -> str:
    text = part if isinstance(part, str) else part.get("text")
    return text if isinstance(text, str) else ""
