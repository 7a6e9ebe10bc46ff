"""A scope with no chat of its own: a job, or a launched program. Each chat inside it is a run."""

from __future__ import annotations

import difflib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..core.context import Requirements, RunContext
from ..core.errors import WiringError, log
from ..core.judge import Ruling
from ..core.limits import Stopwatch
from ..core.message import Message
from ..core.outcome import Outcome
from ..core.policy import Check, Policy, Watched
from ..core.stop import Stop
from ..core.usage import LiveMeter
from .base import BaseGuard
from .scope import Scope


class Block(Scope):
    """`totals` are limits on the block as a whole. `fuses` start afresh in each chat, even one with another guard."""

    def __init__(
        self,
        guard: BaseGuard,
        parent: Scope | None,
        *,
        totals: Sequence[Policy] = (),
        fuses: Sequence[Policy] = (),
        job_id: str | None = None,
        left_by: Scope | None = None,
    ) -> None:
        """With `left_by`, the block keeps that run's budgets and gates in force for the work that outlives it."""
        self.totals, self.fuses, self.job_id = totals, fuses, job_id
        self.names = NameBook()
        self.outcomes: list[Outcome] = []
        """Kept only for a job, since a program may run for ever."""
        self.was_used = False
        """Whether a chat has begun inside it, or a child has been forked that may begin one."""
        self._watches: list[Check] = []
        self._users = 1
        self._said: set[str] = set()
        self._lock = threading.Lock()
        if left_by:
            requirements, meter = replace(left_by.requirements, time_limits=[]), left_by.meter
        else:
            requirements, meter = Requirements(), LiveMeter(itemised=False)
        stopwatch = Stopwatch()
        for part in totals:
            leaf = part.policy if isinstance(part, Watched) else part
            check = leaf.start(
                RunContext(leaf, requirements, meter, stopwatch.elapsed, tags_of(guard, parent), True, leaf is part)
            )
            self._watches += [] if leaf is part else [check]
        super().__init__(guard, parent, Ruling(), requirements, meter, stopwatch)
        self.pid = left_by.pid if left_by else self.pid
        guard.state.enlist(self, is_run=False)

    def review(self, message: Message) -> Iterator[Stop]:
        """After a message of any chat: look at the soft budgets, and give what a watched one has found, once."""
        for reached in self.requirements.soft_limits:
            if stop := reached():
                self.halt("fuse", stop)
        for watch in self._watches.copy():
            if stop := watch(message):
                with suppress(ValueError):  # Another chat has just reported it.
                    self._watches.remove(watch)
                    yield stop

    def keep_going(self) -> Callable[[], None]:
        """Delay the block's closing warnings until the returned function has been called, once."""
        with self._lock:
            self._users += 1
        return self._release

    def close(self, *, quietly: bool) -> None:
        """The `with` is over. Tasks and chats that began inside it go on under its limits."""
        self.halted()
        self.is_open = False
        if not quietly:
            self._release()

    def say_once(self, warning: str) -> None:
        if warning not in self._said:
            self._said.add(warning)
            log.warning("%s", warning)

    def _release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
        if not self.was_used:
            self.say_once(f"a job of {self.guard!r} ended with no chat begun inside it, so it guarded nothing")
        for complaint in list(self.names.lacking.values()):
            self.say_once(complaint)


class NameBook:
    """The agents and tools that a block's policy names, by (kind, name), and whether any of its chats had them."""

    def __init__(self) -> None:
        self.had: set[tuple[str, str]] = set()
        self.lacking: dict[tuple[str, str], str] = {}
        """What to say of each name that no chat has had so far."""
        self._lock = threading.Lock()

    def note(self, kind: str, name: str, policy: object, known: Collection[str] | None) -> None:
        """`known` is None for a chat that may have any name."""
        with self._lock:
            if known is None or name in known:
                self.had.add((kind, name))
                self.lacking.pop((kind, name), None)
            elif (kind, name) not in self.had:
                close = difflib.get_close_matches(name, known, 1)
                if close or (kind, name) not in self.lacking:
                    hint = f"; did you mean {close[0]!r}?" if close else ""
                    self.lacking[kind, name] = f"{policy!r} never acted: no chat had the {kind} {name!r}{hint}"


def check_name(kind: str, name: str, policy: object, known: Collection[str]) -> None:
    """Raise if a chat's own policy names an agent or a tool that the chat lacks."""
    if name not in known:
        close = difflib.get_close_matches(name, known, 1)
        listing = f"its {kind}s are {', '.join(sorted(known))}" if known else f"it has no {kind}s"
        cure = f"did you mean {close[0]!r}?" if close else listing
        subject = policy if isinstance(policy, str) else repr(policy)
        raise WiringError(f"{subject} could never act: this chat has no {kind} named {name!r}; {cure}")


def blocks_around(scope: Scope | None) -> list[Block]:
    """`scope` and the blocks around it, up to the nearest chat's run."""
    blocks = []
    while isinstance(scope, Block):
        blocks.append(scope)
        scope = scope.parent
    return blocks


def tags_of(guard: BaseGuard, parent: Scope | None) -> dict[str, object]:
    guards = [guard, *(block.guard for block in blocks_around(parent))]
    return {key: value for each in reversed(guards) for key, value in each.state.tags.items()}
