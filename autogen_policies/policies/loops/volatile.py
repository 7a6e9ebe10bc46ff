"""The parts of a result that change by themselves, and so must not make it look new."""

from __future__ import annotations

import re

_VOLATILE = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
    r"|\btmp_code_[0-9a-f]{32}"
    r"|\b0x[0-9a-f]{8,16}\b"
)


def steady(text: str) -> str:
    """`text` with its ids, timestamps and temporary names masked."""
    return _VOLATILE.sub("#", text)
