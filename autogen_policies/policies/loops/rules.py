"""The rules for calls that go round in circles. Each hears of a step twice: when it is asked, and when answered."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

from ...core.message import Message, Result
from ...core.stop import Stop
from ...core.text import shorten
from ...wording.calls import LOOKING
from ...wording.outputs import describes_a_failure, found_nothing, gist, headline, numbers_in, without_numbers
from .steps import Handoffs, Recent, Step, Steps, show

_REMEMBERED = 64

MOST_EXTRA_LAPS = 2
Leeway = Callable[[Sequence[Step]], int]
"""How many extra laps a cycle deserves, given its last finished lap."""
_LONGEST_TICK = 200


class Rule:
    """One way in which calls go round in circles. It holds the state of one chat."""

    def asked(self, step: Step) -> Stop | None:
        """A stop from here refuses the step's calls."""
        return None

    def answered(self, step: Step) -> Stop | None:
        return None

    def forget(self) -> None:
        """The chat has moved on in a way that the steps do not show."""

    def allow_repeats(self) -> None:
        """There is a new question, for which an old call may rightly be made again."""
        self.forget()


class Rules:
    """Feeds a chat's steps to several rules. The first that fires gives the reason.

    A nested chat's steps also go to the guarded chat's rules, `outer`, because a loop may span many short chats.
    """

    def __init__(self, rules: Sequence[Rule], ignore: Iterable[str], outer: Rules | None = None) -> None:
        self.rules = rules
        self._steps = Steps(frozenset(ignore))
        self._outer = outer
        self._handoffs = Handoffs()
        self._last_answered: Step | None = None

    def check(self, message: Message) -> Stop | None:
        stops: list[Stop | None] = []
        if message.results and self._steps.shows_ignored_progress(message):
            for rule in self.rules:
                rule.forget()
        self._handoffs.hear(message)
        if (step := self._steps.answered(message)) and not step.passes_on_work:
            self._last_answered = step
            stops += [rule.answered(step) for rule in self.rules]
        if message.calls and (step := self._steps.asked(message)):
            step.passes_on_work = self._handoffs.passes_on_work(step)
            if step.passes_on_work:
                self.note_new_question()
            else:
                stops += [rule.asked(step) for rule in self.rules]
        if self._outer:
            stops.append(self._outer.check(message))
        return next(filter(None, stops), None) if stops else None

    def note_new_question(self) -> None:
        """Looking the same thing up for each new question is work, provided that the lookup works."""
        step = self._last_answered
        if step and not step.went_wrong and not found_nothing(step.text):
            for rule in (*self.rules, *(self._outer.rules if self._outer else ())):
                rule.allow_repeats()


def evidence(rule: str, pattern: str, repeats: int, messages: Iterable[int]) -> dict[str, Any]:
    """The details of every loop's stop. Only `pattern` quotes the chat, and a log always leaves that out."""
    return {"rule": rule, "pattern": pattern, "repeats": repeats, "messages": sorted(set(messages))}


def tools_of(steps: Iterable[Step]) -> dict[str, Any]:
    """The detail by which a log, which lacks the pattern, still names the tools of a `tool_loop`."""
    return {"tools": list(dict.fromkeys(call.name for step in steps for call in step.calls))}


def leeway_to_retry(lap: Sequence[Step]) -> int:
    return MOST_EXTRA_LAPS if any(step.invites_retry for step in lap) else 0


class Cycles(Rule):
    """Refuses the step that would complete lap number `repeats`, plus the leeway."""

    def __init__(self, repeats: int, longest: int, leeway: Leeway) -> None:
        self._repeats = repeats
        self._longest = longest
        self._leeway = leeway
        self._steps: deque[Step] = deque(maxlen=(repeats + MOST_EXTRA_LAPS) * longest)

    def asked(self, step: Step) -> Stop | None:
        steps = self._steps
        if steps and steps[-1].is_code and not steps[-1].results:  # Quoted or replaced, but never run.
            steps.pop()
        earlier = islice(reversed(steps), self._longest)
        periods = [period for period, old in enumerate(earlier, 1) if old.asked == step.asked]
        steps.append(step)
        for period in periods:
            if self._laps(period, self._repeats):
                laps = self._repeats + self._leeway(list(steps)[-period - 1 : -1])
                if span := self._laps(period, laps):
                    pattern = " -> ".join(show(old.calls) for old in span[:period])
                    details = evidence("cycle", pattern, laps, (old.index for old in span))
                    return Stop("tool_loop", f"{pattern} {laps} times", details | tools_of(span), refuses=True)
        return None

    def forget(self) -> None:
        self._steps.clear()

    def _laps(self, period: int, laps: int) -> list[Step]:
        """The latest steps if they are that many equal laps, or else none. The very last has no result yet."""
        steps, length = self._steps, period * laps
        if len(steps) < length:
            return []
        for back in range(1, length - period + 1):
            old, new = steps[-back - period], steps[-back]
            if old.asked != new.asked or (back > 1 and not old.gave_the_same_as(new)):
                return []
        return list(steps)[-length:]


@dataclass
class _Tally:
    last: Step
    messages: list[int]
    news: int
    changes: int


class Reruns(Rule):
    """The same call gives the same result `repeats` times, and nothing in between could have changed it.

    Any new step starts the count again. For a call that fails, new reading does not: it repairs nothing.
    """

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._tallies: Recent[frozenset[int], _Tally] = Recent(_REMEMBERED)
        self._news = 0
        self._changes = 0

    def answered(self, step: Step) -> Stop | None:
        tally = self._tallies.get(step.asked)
        messages = [step.index]
        if tally is None or not tally.last.gave_the_same_as(step):
            self._news += 1
            self._changes += tally is not None or not step.purposes <= LOOKING
        elif tally.news == self._news or (tally.changes == self._changes and step.went_wrong):
            messages = [*tally.messages, step.index][-self._repeats :]
        self._tallies.put(step.asked, _Tally(step, messages, self._news, self._changes))
        times = len(messages)
        if times < self._repeats:
            return None
        pattern = show(step.calls)
        sentence = f"{pattern} gave the same result {times} times, with nothing changed in between"
        return Stop("tool_loop", sentence, evidence("rerun", pattern, times, messages) | tools_of([step]))

    def forget(self) -> None:
        self._tallies.clear()


class Ticking(Rule):
    """One call, `repeats` times unbroken, whose result changes only in numbers that near no end, as a clock's do."""

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._streak: deque[Step] = deque(maxlen=repeats)

    def asked(self, step: Step) -> Stop | None:
        streak = self._streak
        if streak and streak[-1].asked != step.asked:
            streak.clear()
        streak.append(step)
        if len(streak) < self._repeats or streak[-2].is_waiting:
            return None
        if not _only_tick([old.text for old in streak][:-1]):
            streak.clear()
            return None
        pattern = show(step.calls)
        details = evidence("ticking", pattern, self._repeats, (old.index for old in streak))
        sentence = f"{pattern} {self._repeats} times in a row, and only numbers changed"
        return Stop("tool_loop", sentence, details | tools_of([step]), refuses=True)

    def forget(self) -> None:
        self._streak.clear()


def _only_tick(results: list[str]) -> bool:
    # Anything longer is data, such as a page of figures.
    if not all(0 < len(result) <= _LONGEST_TICK for result in results):
        return False
    if len(set(map(without_numbers, results))) > 1:
        return False
    numbers = list(map(numbers_in, results))
    counts_down = numbers[-1] < numbers[0] and all(new <= old for old, new in pairwise(numbers))
    return not counts_down


class _Error(NamedTuple):
    tool: str
    gist: int


class _Failure(NamedTuple):
    message: int
    asked: frozenset[int]


class SameError(Rule):
    """Counts each tool's errors by their gist. A batch counts once, and not at all if the tool also worked in it."""

    def __init__(self, repeats: int) -> None:
        self._repeats = repeats
        self._failures: Recent[_Error, list[_Failure]] = Recent(_REMEMBERED)
        self._changes: Recent[frozenset[int], None] = Recent(_REMEMBERED)

    def answered(self, step: Step) -> Stop | None:
        worked = {result.name for result in step.results if not _is_error(result)}
        if worked:
            self._credit(step, worked)
        if len(worked) == len(step.results):
            return None
        stop = None
        failed = dict.fromkeys((got.name, got.text) for got in step.results if got.name not in worked)
        for tool, error in dict.fromkeys((tool, gist(text)) for tool, text in failed):
            key = _Error(tool, hash(error))
            failures = [*self._failures.get(key, ()), _Failure(step.answered_at, step.asked)][-self._repeats :]
            self._failures.put(key, failures)
            if len(failures) == self._repeats:
                stop = stop or self._stop(tool, error, failures)
        return stop

    def forget(self) -> None:
        self._failures.clear()

    def allow_repeats(self) -> None:
        """A new question does not mend a tool."""

    def _credit(self, step: Step, worked: set[str]) -> None:
        if not step.is_code and not step.purposes <= {*LOOKING, "wait"}:
            if step.asked not in self._changes:
                self.forget()
            self._changes.put(step.asked, None)
        for key in [key for key in self._failures if key.tool in worked]:
            # All code is one tool, so other code that works says nothing for a block that fails unchanged.
            tried = {failure.asked for failure in self._failures[key]}
            if not step.is_code or len(tried) > 1 or step.asked in tried:
                del self._failures[key]

    def _stop(self, tool: str, error: str, failures: list[_Failure]) -> Stop:
        pattern = shorten(headline(error), 120)
        details = evidence("same_error", pattern, self._repeats, (failure.message for failure in failures))
        sentence = f"{shorten(tool, 64) or 'a tool'} failed the same way {self._repeats} times: {pattern}"
        return Stop("error_loop", sentence, {**details, "tool": tool})


def _is_error(result: Result) -> bool:
    return result.failed or describes_a_failure(result.text)
