"""Tells a signal that is given from one that is only talked about."""

from __future__ import annotations

import re

_NOT_GIVEN = re.compile(r"\b(?:not|cannot|never|if|when|once|will)\b|n't", re.IGNORECASE)


def is_signal(text: str, start: int, end: int) -> bool:
    return not _NOT_GIVEN.search(re.split(r"[.!?\n]", text[max(0, start - 200) : start])[-1])


def is_only_shown(text: str, start: int, end: int) -> bool:
    return not is_signal(text, start, end)
