"""Wrap one object's method for a while.

A wrapper on the class would miss the overrides of subclasses and instances, which is where legacy code keeps
its prompts and its tools. Chats may share an object, so wrappers act on the caller's run, and are counted.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

_ABSENT = object()


@dataclass
class _Loan:
    wrapper: object
    own: object
    borrowers: int = 0


_lock = threading.Lock()
_loans: dict[tuple[int, str], _Loan] = {}


@contextmanager
def borrow(owner: object, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Inside the block, `owner.name(...)` calls `around(original, owner, ...)`."""
    attributes, key = getattr(owner, "__dict__", None), (id(owner), name)
    if attributes is None or not hasattr(owner, name):
        yield
        return
    with _lock:
        if key not in _loans:
            _loans[key] = _Loan(partial(around, getattr(owner, name), owner), attributes.get(name, _ABSENT))
            attributes[name] = _loans[key].wrapper
        loan = _loans[key]
        loan.borrowers += 1
    try:
        yield
    finally:
        with _lock:
            loan.borrowers -= 1
            if not loan.borrowers:
                del _loans[key]
                if attributes.get(name) is loan.wrapper:
                    del attributes[name]
                    attributes.update({} if loan.own is _ABSENT else {name: loan.own})
