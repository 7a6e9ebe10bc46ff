"""Keeps the threads that a run starts, and the tasks that it gives to a pool, inside that run.

Only the guard's own context variables are carried over, so the program's behave as they do without a guard.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from . import background, frame
from .chat_run import Halt
from .patching import ClassPatch, Method

_VARIABLES: tuple[ContextVar[Any], ...] = (frame.innermost, background.current_work)
_NO_RUN = (None, None)
_started_in: ContextVar[frame.Frame | None] = ContextVar("autogen_policies_thread_start", default=None)


class CallRefused(Halt, Exception):
    """A `Halt` that a worker survives. One that died of it would leave its pool or queue waiting for ever."""


def survivable(halt: Halt) -> Halt:
    """What to raise from a refused model call that the program's own code made."""
    is_a_worker = frame.innermost.get() is _started_in.get()
    return CallRefused("the run has stopped, so this model call was refused") if is_a_worker else halt


def install() -> None:
    for patch in _PATCHES:
        patch.install()


def _start(original: Method, thread: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
    if frame.Frame.current() is not None:
        run, start = partial(_call_with, _place(), thread.run), frame.innermost.get()

        def run_inside() -> None:
            vars(thread).pop("run", None)
            _started_in.set(start)
            with suppress(Halt):  # The run has stopped, and its outcome says why.
                run()

        vars(thread)["run"] = run_inside
    return original(thread, *args, **kwargs)


def _submit(original: Method, pool: ThreadPoolExecutor, task: Method, /, *args: Any, **kwargs: Any) -> Any:
    if frame.Frame.current() is None:
        return original(pool, task, *args, **kwargs)
    # Submitted from no run, since a worker that this starts will serve others too.
    return _call_with(_NO_RUN, original, pool, partial(_call_with, _place(), task), *args, **kwargs)


def _place() -> tuple[object, ...]:
    return tuple(variable.get() for variable in _VARIABLES)


def _call_with(place: tuple[object, ...], work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_VARIABLES, place, strict=True)]
    try:
        return work(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


_PATCHES = (ClassPatch(threading.Thread, "start", _start), ClassPatch(ThreadPoolExecutor, "submit", _submit))
