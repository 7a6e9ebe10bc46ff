"""`--watch`: a policy that records what it would have done, and reports what it would have raised."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ..core.context import RunContext
from ..core.errors import WiringError
from ..core.message import Message
from ..core.policy import AllOf, AnyOf, Authored, Check, Nudged, Policy, Watched
from ..core.settings import store
from ..core.stop import Stop
from ..policies.triggers import Finished

Note = Callable[[str], None]


def only_watching(policy: Policy, note: Note) -> Policy:
    """Each part is watched by itself, so that the first to fire does not hide the others."""
    if isinstance(policy, AnyOf):
        return AnyOf(tuple(only_watching(part, note) for part in policy.policies))
    lenient = _lenient(policy, note)
    # Finished stops nothing, and `report` and `suggest` need to know which runs went well.
    return lenient if isinstance(lenient, Watched | Finished) else lenient.watch()


def _lenient(policy: Policy, note: Note) -> Policy:
    if isinstance(policy, AnyOf | AllOf):
        return replace(policy, policies=tuple(_lenient(part, note) for part in policy.policies))
    if isinstance(policy, Watched | Nudged | Authored):
        return replace(policy, policy=_lenient(policy.policy, note))
    twin = copy.copy(policy)  # Of the same type, so that the log still shows the user's policy.
    store(twin, start=partial(_Trial, policy, note))
    return twin


class _Trial:
    """One policy's check in one run. It also serves as that policy's context, to keep its demands from the run."""

    def __init__(self, policy: Policy, note: Note, run: RunContext) -> None:
        self._policy, self._note, self._run = policy, note, run
        self._lacks_a_price: Callable[[], bool] = lambda: False
        self._check: Check = lambda message: None
        self._problem: Exception | None = None
        try:
            self._check = policy.start(cast(RunContext, self))
        except WiringError as error:
            self._problem = error
        self._has_given_up = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def require_metering(self, *, prices: bool, by: Collection[str] | None = None) -> None:
        self._lacks_a_price = lambda: prices and self._run.budgeted(by).usd is None

    def __call__(self, message: Message) -> Stop | None:
        if self._has_given_up:
            return None
        try:
            self._check_wiring()
            return self._check(message)
        except WiringError as error:
            self._has_given_up = True
            self._note(f"without --watch this would have raised: {error}")
            return Stop("cannot_watch", str(error))

    def _check_wiring(self) -> None:
        if self._problem:
            raise self._problem
        if self._lacks_a_price():
            raise WiringError(f"{self._policy!r} cannot be kept: a model has no known price; limit tokens instead")
