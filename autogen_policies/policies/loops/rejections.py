"""A change that keeps being turned down."""

from __future__ import annotations

from ...core.stop import Stop
from ...core.text import shorten
from .calls import purpose_of
from .recent import Recent
from .results import says_it_will_pass
from .rule import Rule, evidence
from .steps import Step
from .volatile import numbers_in, without_numbers

_REMEMBERED = 64
_COMPARED = 1000


class Rejections(Rule):
    """A tool that writes fails `repeats` times and never works, and the last error is one that it gave before.

    An agent that guesses at a booking or a payment goes back and forth between a few errors, whose figures vary.
    """

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._errors: Recent[str, list[tuple[int, str]]] = Recent(_REMEMBERED)

    def answered(self, step: Step) -> Stop | None:
        if "write" not in step.purposes:
            return None
        writes = [result for result in step.results if purpose_of(result.name) == "write"]
        if not all(result.failed for result in writes):
            self.forget()
            return None
        if any(says_it_will_pass(result.text) for result in writes):
            return None
        stop = None
        for tool, error in {result.name: result.text[:_COMPARED] for result in writes}.items():
            errors = [*self._errors.get(tool, ()), (step.answered_at, error)][-self._repeats :]
            self._errors.put(tool, errors)
            if len(errors) == self._repeats and _comes_back([text for _, text in errors]):
                pattern = shorten(error, 120)
                details = evidence("rejections", pattern, self._repeats, (index for index, _ in errors))
                sentence = f"{shorten(tool, 64)} failed {self._repeats} times, and is back at: {pattern}"
                stop = stop or Stop("error_loop", sentence, {**details, "tool": tool})
        return stop

    def forget(self) -> None:
        self._errors.clear()


def _comes_back(errors: list[str]) -> bool:
    shape = without_numbers(errors[-1])
    alike = [numbers_in(error) for error in errors if without_numbers(error) == shape]
    # "3 fields missing", "2 fields missing", "1 field missing" is progress, and so is "row 3", "row 8", "row 20".
    moves_one_way = len(set(alike)) == len(alike) > 2 and sorted(alike) in (alike, alike[::-1])
    return len(alike) > 1 and not moves_one_way
