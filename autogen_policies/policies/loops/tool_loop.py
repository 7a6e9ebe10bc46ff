"""A cycle of calls that keeps giving the same results."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from ...core.context import RunContext
from ...core.message import Call, Message
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, check_count, store
from ...core.stop import Stop
from .calls import identity, show
from .volatile import steady

_RETRIES = 2


@dataclass(frozen=True, repr=False)
class ToolLoop(Policy):
    """Refuse the call that would complete lap `repeats` of a cycle whose earlier laps gave the same results."""

    repeats: int | None = 3
    max_cycle_len: int = 8
    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, least=2)
        check_count("max_cycle_len", self.max_cycle_len, optional=False)
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        if self.repeats is None:
            return lambda message: None
        return Cycles(self.repeats, self.max_cycle_len, frozenset(self.ignore)).check


@dataclass
class _Step:
    index: int
    calls: list[Call]
    asked: frozenset[int]
    got: set[int] = field(default_factory=set)
    failed: bool = False


class Cycles:
    def __init__(self, repeats: int, longest: int, ignore: frozenset[str]) -> None:
        self._repeats, self._longest, self._ignore = repeats, longest, ignore
        self._steps: deque[_Step] = deque(maxlen=(repeats + _RETRIES) * longest)

    def check(self, message: Message) -> Stop | None:
        steps = self._steps
        for result in message.results:
            for step in reversed(steps):
                if any(call is result.call for call in step.calls):
                    step.got.add(hash(steady(result.text)))
                    step.failed |= result.failed and not step.calls[0].is_code
                    break
        calls = [call for call in message.calls if call.name not in self._ignore]
        if not calls:
            return None
        if steps and steps[-1].calls[0].is_code and not steps[-1].got:
            steps.pop()
        steps.append(_Step(message.index, calls, frozenset(map(identity, calls))))
        for period in range(1, min(self._longest, len(steps) // self._repeats) + 1):
            laps = self._repeats + _RETRIES * any(steps[-back].failed for back in range(2, period + 2))
            span = list(steps)[-laps * period :]
            pairs = list(zip(span, span[period:], strict=False))
            if (
                len(span) == laps * period
                and all(old.asked == new.asked for old, new in pairs)
                and all(old.got == new.got for old, new in pairs[:-1])
            ):
                pattern = " -> ".join(" + ".join(dict.fromkeys(map(show, step.calls))) for step in span[:period])
                details = {"pattern": pattern, "repeats": laps, "messages": [step.index for step in span]}
                return Stop("tool_loop", f"{pattern} {laps} times", details, refuses=True)
        return None
