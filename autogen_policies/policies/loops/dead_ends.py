"""Attempts in a row that draw only errors and old answers, whether from a tool, an executor or a plain message.

Each earns points by how surely it was futile, so an error that comes back ends a streak sooner than a search does.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...core.message import Message, Result
from ...core.stop import Stop
from ...core.text import printed_by, shorten
from ...wording.calls import purpose_of_tool, rewords, rewrites
from ...wording.outputs import describes_a_failure, found_nothing, is_all_it_gave, looks_printed, says_it_will_pass
from .rules import Rule, evidence, tools_of
from .steps import Heard, Recent, Step

_NEW_ERROR = 2
_OLD_ANSWER = 2
_OLD_OUTPUT_OF_CODE = 3
_OLD_ERROR = 4
_OLD_ERROR_OF_THE_SAME_REQUEST = 8
_MOST_NEW_ERRORS = 2
"""More than these in a streak are debugging."""
_FEWEST_ATTEMPTS = 3

_TOOLS_KEPT = 64
_ATTEMPTS_KEPT = 16
_LINES_KEPT = 4096
_MOST_LINES = 1024
_SHORTEST_ANSWER = 100


class _Attempt(NamedTuple):
    request: str
    answer: str
    answered_at: int
    is_old: bool
    """The chat has had this answer before."""
    failed: bool = False
    is_code: bool = False


class DeadEnds(Rule):
    """Keeps the latest steps that found nothing new, and each tool's refused writes until some write works."""

    def __init__(self, points: int) -> None:
        self._points = points
        self._heard = Heard(_LINES_KEPT)
        self._streak: list[_Attempt] = []
        self._refused: Recent[str, list[_Attempt]] = Recent(_TOOLS_KEPT)
        self._last_asked: frozenset[int] | None = None
        self._in_a_row = 0

    def answered(self, step: Step) -> Stop | None:
        if step.purposes != {"wait"}:
            self._in_a_row = self._in_a_row + 1 if step.asked == self._last_asked else 1
            self._last_asked = step.asked
        answer = _finding(step)
        if answer is not None and self._heard.adds_nothing(_lines(answer)):
            attempt = _Attempt(_request(step), answer, step.answered_at, is_old=True, is_code=step.is_code)
            self._streak = [*self._streak[-_ATTEMPTS_KEPT:], attempt]
            return _dead_end("tool_loop", self._streak, self._points, **tools_of([step]))
        self._streak.clear()
        if "write" not in step.purposes:
            return None
        writes = {result.name: result for result in step.results if purpose_of_tool(result.name) == "write"}
        if any(result.name in writes and not result.failed for result in step.results):
            self._refused.clear()
            return None
        stops = [self._note_refusal(step, result) for result in writes.values() if not says_it_will_pass(result.text)]
        return next(filter(None, stops), None)

    def allow_repeats(self) -> None:
        self._streak.clear()

    def forget(self) -> None:
        self._streak.clear()
        self._refused.clear()

    def _note_refusal(self, step: Step, result: Result) -> Stop | None:
        earlier = self._refused.get(result.name, [])[-_ATTEMPTS_KEPT:]
        # One error for ever new requests may be a batch's, and is left to the rule for the same error.
        request = str(step.keys.get(id(result.call)))
        is_old = any((old.request, old.answer) == (request, result.text) for old in earlier)
        attempt = _Attempt(request, result.text, step.answered_at, is_old, failed=True)
        attempts = self._refused.put(result.name, [*earlier, attempt])
        if self._in_a_row >= len(attempts):  # The rule for cycles knows what a straight retry deserves.
            return None
        return _dead_end("error_loop", attempts, self._points, tool=result.name)


def dead_end_in_talk(messages: Sequence[Message], points: int) -> Stop | None:
    """The same for the last speaker's answers to attempts in plain messages, as in ReAct."""
    speaker = messages[-1].speaker
    attempts: list[_Attempt] = []
    heard: set[str] = set()
    for asked, answer in pairwise(messages):
        if answer.speaker != speaker:
            continue
        text = answer.text.strip()
        failed = describes_a_failure(text)
        is_output = "```" in asked.text and looks_printed(text) and is_all_it_gave(asked.text, text)
        if asked.speaker != speaker and not answer.has_media and (failed or is_output):
            attempts.append(_Attempt(asked.text, text, answer.index, text in heard, failed, is_code=True))
        else:
            attempts.clear()
        heard.add(text)
    return _dead_end("stall", attempts, points)


def _dead_end(code: str, attempts: Sequence[_Attempt], points: int, **details: object) -> Stop | None:
    streak = _streak_worth(points, attempts)
    # Different jobs, and the items of a batch, may rightly have one answer.
    if not streak or 2 * sum(_tries_again(old, new) for old, new in pairwise(streak)) < len(streak):
        return None
    pattern = shorten(streak[-1].answer, 120) or "(blank)"
    sentence = f"{len(streak)} attempts in a row drew only errors or earlier answers: {pattern}"
    answers = (attempt.answered_at for attempt in streak)
    return Stop(code, sentence, evidence("dead_end", pattern, len(streak), answers) | details)


def _streak_worth(points: int, attempts: Sequence[_Attempt]) -> Sequence[_Attempt]:
    """The latest futile attempts that earn so many points, or else none. The very last must have an old answer."""
    new_errors = 0
    for start in reversed(range(len(attempts))):
        attempt = attempts[start]
        new_errors += not attempt.is_old
        if not (attempts[-1].is_old and (attempt.is_old or attempt.failed)) or new_errors > _MOST_NEW_ERRORS:
            break
        points -= _points(attempt, attempts[:start])
        if points <= 0 and len(attempts) - start >= _FEWEST_ATTEMPTS:
            return attempts[start:]
    return ()


def _points(attempt: _Attempt, earlier: Sequence[_Attempt]) -> int:
    if not attempt.failed:
        return _OLD_OUTPUT_OF_CODE if attempt.is_code else _OLD_ANSWER
    if any((old.request, old.answer) == (attempt.request, attempt.answer) for old in earlier):
        return _OLD_ERROR_OF_THE_SAME_REQUEST
    return _OLD_ERROR if attempt.is_old else _NEW_ERROR


def _tries_again(old: _Attempt, new: _Attempt) -> bool:
    return new.failed or (rewrites if new.is_code else rewords)(old.request, new.request)


def _request(step: Step) -> str:
    return "\n".join(call.arguments for call in step.calls)


def _finding(step: Step) -> str | None:
    """What the step found out. An acknowledgement, such as "saved", is rightly the same each time."""
    text = step.text
    if step.is_code:
        output = printed_by(text)
        return output if not step.went_wrong and is_all_it_gave(_request(step), output) else None
    is_empty_search = step.purposes == {"search"} and found_nothing(text)
    return text if is_empty_search or (len(text) >= _SHORTEST_ANSWER and "write" not in step.purposes) else None


def _lines(text: str) -> set[int]:
    """Hashes that ignore quoting, because results often arrive as JSON or a repr with the lines inside."""
    plain = text.replace("\\n", "\n").replace("\\", "").replace('"', "").replace("'", "")
    return set(map(hash, map(str.strip, plain.split("\n", _MOST_LINES))))
