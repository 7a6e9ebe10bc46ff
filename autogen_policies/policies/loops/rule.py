"""What the rules have in common: they hear of each step twice, when it is asked and when it is answered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...core.message import Message
from ...core.policy import Check
from ...core.stop import Stop
from .nested import in_each_chat
from .results import found_nothing
from .steps import Handoffs, Step, Steps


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


def check_calls(
    start_rules: Callable[[], Sequence[Rule]],
    ignore: Iterable[str],
    start_check: Callable[[Rules], Check] = lambda rules: rules.check,
) -> Check:
    """The check of a run, with fresh rules for each of its chats."""
    outer = Rules(start_rules(), ignore)
    return in_each_chat(start_check(outer), lambda: start_check(Rules(start_rules(), ignore, outer)))


def evidence(rule: str, pattern: str, repeats: int, messages: Iterable[int]) -> dict[str, Any]:
    """The details of every loop's stop. Only `pattern` quotes the chat, and a log always leaves that out."""
    return {"rule": rule, "pattern": pattern, "repeats": repeats, "messages": sorted(set(messages))}


def tools_of(steps: Iterable[Step]) -> dict[str, Any]:
    """The detail by which a log, which lacks the pattern, still names the tools of a `tool_loop`."""
    return {"tools": list(dict.fromkeys(call.name for step in steps for call in step.calls))}
