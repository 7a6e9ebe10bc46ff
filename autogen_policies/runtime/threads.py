"""Keeps the threads that a scope starts, the tasks that it gives to a pool and their callbacks inside that scope.

Only the guard's own context variables are carried over, so the program's behave as they do without a guard. A process
inherits its scope only by a fork, so a job says when one is started in another way.
"""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing.pool import ThreadPool
from multiprocessing.process import BaseProcess
from typing import Any

from . import background, frame
from .block import Block, blocks_around
from .patching import ClassPatch, Method
from .scope import Halt, Scope

_started_in: ContextVar[object] = ContextVar("autogen_policies_thread_start", default=None)
"""Where the calling worker began, if a plain `Halt` would kill it."""
_VARIABLES: tuple[ContextVar[Any], ...] = (frame.innermost, background.current_work, frame.worker, _started_in)
_NO_RUN = (None, None, None, None)
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_NOT_FORKED = (
    "a process was started inside a job, but not by a fork, so its chats are outside the job and its usage; "
    "guard them there with a SharedBudget, or start the program with `autogen-policies run`"
)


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
    if frame.innermost.get() is not None:
        place = _place("daemon" if thread.daemon else None)
        run = partial(_call_with, place, thread.run)
        finished = _keep_jobs_going(None if thread.daemon else frame.current_scope())

        def run_inside() -> None:
            vars(thread).pop("run", None)
            try:
                with suppress(Halt):  # The run has stopped, and its outcome says why.
                    run()
            finally:
                finished()

        vars(thread)["run"] = run_inside
    return original(thread, *args, **kwargs)


def _submit(original: Method, pool: ThreadPoolExecutor, task: Method, /, *args: Any, **kwargs: Any) -> Any:
    if frame.innermost.get() is None:
        return original(pool, task, *args, **kwargs)
    task = partial(_call_with, _place("pool", survives_a_halt=True), task)
    # Submit from outside any scope, because a worker thread that this starts will later serve other scopes.
    future = _call_with(_NO_RUN, original, pool, task, *args, **kwargs)
    future.add_done_callback(_keep_jobs_going(frame.current_scope()))
    return future


def _give_to_a_pool(original: Method, pool: ThreadPool, /, func: Method, *args: Any, **kwargs: Any) -> Any:
    # Set the scope even when there is none, or the task would inherit the scope in which the pool was made.
    return original(pool, partial(_call_with, _place("pool"), func), *args, **kwargs)


def _add_done_callback(original: Method, future: Future[Any], /, fn: Method) -> Any:
    return original(future, fn if frame.innermost.get() is None else partial(_call_with, _place("pool"), fn))


def _start_process(original: Method, process: BaseProcess, /) -> None:
    original(process)
    for block in blocks_around(frame.current_scope()):
        if block.job_id and not _was_forked(process):
            block.say_once(_NOT_FORKED)


def _was_forked(process: BaseProcess) -> bool:
    if isinstance(process, multiprocessing.Process):  # This class goes by the program's default method.
        return multiprocessing.get_start_method() == "fork"
    return hasattr(os, "fork") and isinstance(process, multiprocessing.get_context("fork").Process)


def _place(worker: str | None, *, survives_a_halt: bool = False) -> tuple[object, ...]:
    """The `_VARIABLES` for new work. A scope that the caller has left is left for the new work too."""
    scope = frame.current_scope()
    place = frame.Frame.current() or (scope if isinstance(scope, Block) else None)
    return place, background.current_work.get(), worker, None if survives_a_halt else place


def _keep_jobs_going(scope: Scope | None) -> Callable[..., None]:
    """Delay the jobs' closing warnings until the returned function is called, since this work may begin a chat."""
    releases = [block.keep_going() for block in blocks_around(scope)]

    def finished(*ignored: object) -> None:
        for release in releases:
            release()

    return finished


def _call_with(place: tuple[object, ...], work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_VARIABLES, place, strict=True)]
    try:
        return work(*args, **kwargs)
    finally:
        for token in tokens:
            token.var.reset(token)


def _note_a_fork() -> None:
    for block in blocks_around(frame.current_scope()):
        block.was_used = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_note_a_fork)

_PATCHES = (
    ClassPatch(threading.Thread, "start", _start),
    ClassPatch(ThreadPoolExecutor, "submit", _submit),
    ClassPatch(BaseProcess, "start", _start_process),
    ClassPatch(Future, "add_done_callback", _add_done_callback),
    *(ClassPatch(ThreadPool, name, _give_to_a_pool) for name in _POOL_METHODS),
)
