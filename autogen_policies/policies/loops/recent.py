"""Memory that does not grow with the chat."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Set
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """A mapping that keeps the `size` keys that were last `put`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)
        return value


class Heard:
    """A set of at least the last `size` hashes. It keeps two generations, which is cheaper than ageing each one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._newer: set[int] = set()
        self._older: set[int] = set()

    def adds_nothing(self, hashes: Set[int]) -> bool:
        """Take these in, and say whether all of them were known."""
        unseen = hashes - self._newer
        is_known = unseen <= self._older
        self._newer |= unseen
        if len(self._newer) > self._size:
            self._newer, self._older = set(), self._newer
        return is_known
