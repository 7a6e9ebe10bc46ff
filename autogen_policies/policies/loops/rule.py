"""What the rules have in common: they hear of each step twice, when it is asked and when it is answered."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ...core.message import Message
from ...core.stop import Stop
from .steps import Step, Steps


class Rule:
    """One way in which calls go round in circles. It holds the state of one run."""

    def asked(self, step: Step) -> Stop | None:
        """A stop from here refuses the step's calls."""
        return None

    def answered(self, step: Step) -> Stop | None:
        return None

    def forget(self) -> None:
        """The chat has moved on in a way that the steps do not show."""


class Rules:
    """Feeds a chat's steps to several rules. The first that fires gives the reason."""

    def __init__(self, rules: Sequence[Rule], ignore: Iterable[str]) -> None:
        self._rules = rules
        self._steps = Steps(frozenset(ignore))
        self.last_answered: Step | None = None

    def check(self, message: Message) -> Stop | None:
        stops: list[Stop | None] = []
        if message.results and self._steps.shows_ignored_progress(message):
            self.forget()
        if step := self._steps.answered(message):
            self.last_answered = step
            stops += [rule.answered(step) for rule in self._rules]
        if message.calls and (step := self._steps.asked(message)):
            stops += [rule.asked(step) for rule in self._rules]
        return next(filter(None, stops), None) if stops else None

    def forget(self) -> None:
        for rule in self._rules:
            rule.forget()


def evidence(rule: str, pattern: str, repeats: int, messages: Iterable[int]) -> dict[str, Any]:
    """The details of every loop's stop. Only `pattern` quotes the chat, because run logs keep the rest."""
    return {"rule": rule, "pattern": pattern, "repeats": repeats, "messages": sorted(set(messages))}
