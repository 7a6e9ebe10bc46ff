"""Putting the guard around other people's methods: on one object for a while, or on a class for good."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
Method = Callable[..., Any]

_ABSENT = object()


@dataclass(slots=True)
class _InPlace:
    """A wrapper on an object, what it displaced, and how many blocks rely on it."""

    wrapper: object
    displaced: object
    users: int = 0


class Patched:
    """A block in which `owner.name(...)` calls `around(original, owner, ...)`.

    A wrapper on the class would miss the overrides of subclasses and instances, where legacy code keeps its prompts
    and its tools. Chats may share the object, so `around` must act on its caller's run.
    """

    def __init__(self, owner: object, name: str, around: Method) -> None:
        self._owner, self._name, self._around = owner, name, around
        self._attributes = getattr(owner, "__dict__", None) if hasattr(owner, name) else None

    def __enter__(self) -> None:
        owner, name, attributes = self._owner, self._name, self._attributes
        if attributes is not None:
            with _lock:
                if (patch := _in_place.get((id(owner), name))) is None:
                    wrapper = functools.partial(self._around, getattr(owner, name), owner)
                    patch = _in_place[id(owner), name] = _InPlace(wrapper, attributes.get(name, _ABSENT))
                    attributes[name] = wrapper
                patch.users += 1

    def __exit__(self, *exception: object) -> None:
        key, name, attributes = (id(self._owner), self._name), self._name, self._attributes
        if attributes is not None:
            with _lock:
                patch = _in_place[key]
                patch.users -= 1
                if not patch.users and attributes.get(name) is _in_place.pop(key).wrapper:
                    del attributes[name]
                    attributes.update({} if patch.displaced is _ABSENT else {name: patch.displaced})


class ClassPatch:
    """Keeps `around(original, ...)` on a class's method, while tracers and mocks come and go.

    Someone who patched the method first removes our wrapper along with their own, and `restore` puts it back. Only one
    wrapper acts at a time, so another that is left deeper in someone's stack is harmless.
    `descriptor(original, wrapper)` gives what to put on the class, if not the wrapper itself.
    """

    def __init__(self, owner: type, name: str, around: Method, descriptor: Method | None = None) -> None:
        self._owner, self._name, self._around, self._descriptor = owner, name, around, descriptor
        self._wrappers: weakref.WeakValueDictionary[int, Method] = weakref.WeakValueDictionary()
        self._acting = 0
        self._last_seen: object = _ABSENT

    def install(self) -> bool:
        """Whether no wrapper was acting until now."""
        if vars(self._owner).get(self._name) is self._last_seen:
            return False
        with _lock:
            found = inspect.getattr_static(self._owner, self._name)
            outermost = inspect.unwrap(found, stop=lambda layer: id(layer) in self._wrappers)
            if id(outermost) not in self._wrappers:
                outermost = self._wrapped(original := getattr(self._owner, self._name))
                self._wrappers[id(outermost)] = outermost
                found = self._descriptor(original, outermost) if self._descriptor else outermost
                setattr(self._owner, self._name, found)
            was_missing, self._acting, self._last_seen = self._acting != id(outermost), id(outermost), found
            _installed[self] = self._name
        return was_missing

    def is_wrapper(self, function: object) -> bool:
        return id(function) == self._acting

    def _wrapped(self, original: Method) -> Method:
        def acts() -> bool:
            # An older wrapper comes back to the top when someone undoes a patch that a newer one was put over.
            return self._acting == identity or (self.install() and self._acting == identity)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(original, *args, **kwargs) if acts() else original(*args, **kwargs)

        async def a_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await (around(original, *args, **kwargs) if acts() else original(*args, **kwargs))

        # AutoGen tells async functions by their kind, and AG2 pairs them with their sync twins by name.
        around = self._around
        chosen = functools.wraps(original)(a_wrapper if inspect.iscoroutinefunction(around) else wrapper)
        identity = id(chosen)
        return chosen


def once(set_up: Callable[[], T]) -> Callable[[], T]:
    """Run `set_up` once. `functools.cache` alone would run it in each of several threads that arrive together."""
    cached, lock = functools.cache(set_up), threading.RLock()

    @functools.wraps(set_up)
    def locked() -> T:
        with lock:
            return cached()

    return locked


def restore() -> set[str]:
    """Put back each class's wrapper that another patcher has displaced, and give those methods' names."""
    return {name for patch, name in _installed.copy().items() if patch.install()}


_lock = threading.RLock()
_installed: dict[ClassPatch, str] = {}
_in_place: dict[tuple[int, str], _InPlace] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
