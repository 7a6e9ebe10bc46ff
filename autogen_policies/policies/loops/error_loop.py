"""The fuse for tools or code that keep failing the same way."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.context import RunContext
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, check_count, store
from ...core.stop import Stop
from ...core.text import shorten
from .recent import Recent
from .results import gist, headline
from .rule import Rule, Rules, evidence
from .steps import Step

_REMEMBERED = 64


@dataclass(frozen=True, repr=False)
class ErrorLoop(Policy):
    """Stop when a tool or the code executor gives the same error `repeats` times, whatever the arguments.

    The count starts again when that tool does something new that works, or another tool makes a new edit.
    """

    repeats: int | None = 5
    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, least=2)
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        if self.repeats is None:
            return lambda message: None
        return Rules([SameError(self.repeats)], self.ignore).check


@dataclass(frozen=True)
class _Failure:
    index: int
    asked: frozenset[int]


class SameError(Rule):
    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._failures: Recent[tuple[str, int], list[_Failure]] = Recent(_REMEMBERED)
        self._edits: Recent[frozenset[int], None] = Recent(_REMEMBERED)

    def answered(self, step: Step) -> Stop | None:
        worked = {result.name for result in step.results if not result.failed}
        if worked:
            self._credit(step, worked)
        stop = None
        failed = dict.fromkeys((got.name, got.text) for got in step.results if got.name not in worked)
        for tool, error in dict.fromkeys((tool, gist(text)) for tool, text in failed):
            key = (tool, hash(error))
            failures = [*self._failures.get(key, ()), _Failure(step.answered_at, step.asked)][-self._repeats :]
            self._failures.put(key, failures)
            if len(failures) == self._repeats:
                stop = stop or self._stop(tool, error, failures)
        return stop

    def forget(self) -> None:
        self._failures.clear()

    def _credit(self, step: Step, worked: set[str]) -> None:
        if "write" in step.purposes:
            if step.asked not in self._edits:
                self.forget()
            self._edits.put(step.asked, None)
        for key in [key for key in self._failures if key[0] in worked]:
            # All code is one tool, so other code that works says nothing for a block that fails unchanged.
            tried = {failure.asked for failure in self._failures[key]}
            if not step.is_code or len(tried) > 1 or step.asked in tried:
                del self._failures[key]

    def _stop(self, tool: str, error: str, failures: list[_Failure]) -> Stop:
        pattern = shorten(headline(error), 120)
        details = evidence("same_error", pattern, self._repeats, (failure.index for failure in failures))
        sentence = f"{shorten(tool, 64) or 'a tool'} failed the same way {self._repeats} times: {pattern}"
        return Stop("error_loop", sentence, {**details, "tool": tool})
