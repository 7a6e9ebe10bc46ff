"""Checks on a policy's settings, made when it is built and before money is spent."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal

Names = str | Iterable[str]


def check_count(name: str, value: object, *, least: int = 1, optional: bool = True) -> None:
    # Not isinstance: True is an int, and would pass as a limit of 1.
    if not ((value is None and optional) or (type(value) is int and value >= least)):
        cure = f"an int of {least} or more" + (", or None for no limit" if optional else "")
        raise ValueError(f"{name} is {value!r}; pass {cure}")


def check_quantity(name: str, value: object) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; pass a finite number above 0, or None for no limit")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} is {value!r}; pass True or False")


def as_name(name: str, value: object) -> str:
    """A name, given as a string or as the agent or function that bears it."""
    text = value if isinstance(value, str) else getattr(value, "name", getattr(value, "__name__", None))
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{name} is {value!r}; pass a name, as a string that is not empty")
    return text


def as_names(name: str, value: object, *, may_be_empty: bool = False) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [as_name(name, item) for item in (value if several else [value])]  # type: ignore[attr-defined]
    if not names and not may_be_empty:
        raise ValueError(f"{name} is empty, so nothing could match; pass at least one name")
    return tuple(sorted(names) if isinstance(value, set | frozenset) else dict.fromkeys(names))


def store(policy: object, **settings: object) -> None:
    """Set normalised settings on a frozen policy while it is being built."""
    for name, value in settings.items():
        object.__setattr__(policy, name, value)
