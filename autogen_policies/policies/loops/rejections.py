"""A change that keeps being turned down."""

from __future__ import annotations

from typing import NamedTuple

from ...core.stop import Stop
from ...core.text import shorten
from .calls import purpose_of_tool
from .recent import Recent
from .results import says_it_will_pass
from .rule import Rule, evidence
from .steps import Step

_REMEMBERED = 64


class _Rejection(NamedTuple):
    message: int
    attempt: int
    """A hash of the call and its error."""


class Rejections(Rule):
    """A tool that writes fails `repeats` times and never works, and the last try had been turned down already.

    An agent that guesses at a booking or a payment goes back and forth between a few tries.
    """

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._rejections: Recent[str, list[_Rejection]] = Recent(_REMEMBERED)
        self._last_asked: frozenset[int] | None = None
        self._in_a_row = 0

    def answered(self, step: Step) -> Stop | None:
        if step.purposes != {"wait"}:
            self._in_a_row = self._in_a_row + 1 if step.asked == self._last_asked else 1
            self._last_asked = step.asked
        if "write" not in step.purposes:
            return None
        writes = [result for result in step.results if purpose_of_tool(result.name) == "write"]
        if not all(result.failed for result in writes):
            self.forget()
            return None
        if any(says_it_will_pass(result.text) for result in writes):
            return None
        stop = None
        for tool, result in {result.name: result for result in writes}.items():
            latest = _Rejection(step.answered_at, hash((step.keys.get(id(result.call)), result.text)))
            tries = self._rejections.put(tool, [*self._rejections.get(tool, ()), latest][-self._repeats :])
            is_back = any(old.attempt == latest.attempt for old in tries[:-1])
            # A straight retry is left to the rule for cycles, which knows what each error deserves.
            if is_back and len(tries) == self._repeats > self._in_a_row:
                pattern = shorten(result.text, 120)
                details = evidence("rejections", pattern, self._repeats, (old.message for old in tries))
                sentence = f"{shorten(tool, 64)} failed {self._repeats} times, and is back at: {pattern}"
                stop = stop or Stop("error_loop", sentence, {**details, "tool": tool})
        return stop

    def forget(self) -> None:
        self._rejections.clear()
