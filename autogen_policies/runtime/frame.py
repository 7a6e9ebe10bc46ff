"""Which scope the calling thread or task works for. Agents and clients may be shared, so nothing is kept on them.

Work can outlive the scope that it began in. Who still belongs to a scope that has ended:

    a task of a thread pool, or a forked child    a job's, and the budgets and gates of a chat's run
    any other thread or asyncio task              a job's
    a daemon thread, which may serve for ever     neither
    work that a run has abandoned                 that run's, so that its calls stay refused
"""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ..core.policy import Policy, Watched
from . import background
from .audience import parts_of
from .base import BaseGuard
from .block import Block
from .chat_run import ChatRun
from .scope import Scope

F = TypeVar("F", bound="Frame")


@dataclass(kw_only=True, slots=True, eq=False)
class Frame:
    """A place in a chat's run, which each adapter extends with its chat and its turn."""

    live: ChatRun
    payer: str
    """The agent whom a model call made here is billed to."""
    outer: Frame | None
    call: Any = None
    """The meter's record of the model client's call that is under way here."""
    hosts_a_chat: bool = False
    """A chat that began here has not come to its end, so a resumed run must do this frame's work again."""

    @classmethod
    def current(cls: type[F]) -> F | None:
        """The innermost frame of this class. None is seen from outside the innermost job."""
        frame = innermost.get()
        while isinstance(frame, Frame):
            if frame.live.is_open or _was_abandoned_by(frame.live):
                if isinstance(frame, cls):
                    return frame
            elif _keeps_limits_of(frame.live):
                break
            frame = frame.outer
        return None

    def outwards(self, kind: type[F]) -> Iterator[F]:
        """This frame and those around it, if they are of this class."""
        frame: Frame | None = self
        while frame is not None:
            if isinstance(frame, kind):
                yield frame
            frame = frame.outer


class Entered:
    """A block in which `place` is current. Never yield from a generator inside it: the consumer would see the frame."""

    def __init__(self, place: Frame | Block | None) -> None:
        self._place = place

    def __enter__(self) -> None:
        self._token = innermost.set(self._place)

    def __exit__(self, *exception: object) -> None:
        innermost.reset(self._token)


innermost: ContextVar[Frame | Block | None] = ContextVar("autogen_policies_frame", default=None)
worker: ContextVar[Literal["pool", "daemon"] | None] = ContextVar("autogen_policies_worker", default=None)
_program: Block | None = None


def current_scope() -> Scope | None:
    """The innermost run, job or launched program that the caller belongs to."""
    place = innermost.get()
    scope: Scope | None = place.live if isinstance(place, Frame) else place
    while scope is not None and not scope.is_open:
        if not isinstance(scope, ChatRun):
            if worker.get() != "daemon":
                break
        elif _was_abandoned_by(scope):
            break
        elif _keeps_limits_of(scope):
            return scope.afterwards
        scope = scope.parent
    return scope or _program


def guard_here() -> BaseGuard | None:
    """The guard for a chat, or a model call, that has none and is part of no run."""
    scope = current_scope()
    return next((each.guard for each in scope.chain if isinstance(each, Block)), None) if scope else None


def guard_the_program(guard: BaseGuard) -> Block:
    """From now on `guard` guards every chat of this process. A chat with another guard obeys its fuses too."""
    global _program
    _program = Block(guard, None, fuses=[part for part in parts_of(guard.policy) if _only_limits(part)])
    return _program


def _only_limits(policy: Policy) -> bool:
    return isinstance(policy, Watched) or not any(leaf.is_success for leaf in policy.leaves())


def _was_abandoned_by(run: ChatRun) -> bool:
    return background.is_under_way() and run.is_in_this_process


def _keeps_limits_of(run: ChatRun) -> bool:
    return worker.get() == "pool" or not run.is_in_this_process
