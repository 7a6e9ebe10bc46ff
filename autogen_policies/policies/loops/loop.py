"""The loop detectors as one policy. Its thresholds were chosen on recorded runs; docs/loops.md has the method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.context import RunContext
from ...core.message import Message
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, store
from ...core.stop import Stop
from .cycles import MOST_EXTRA_LAPS, Cycles
from .echoes import Echoes
from .error_loop import SameError
from .rejections import Rejections
from .reruns import Reruns, Ticking
from .results import found_nothing
from .rule import Rules
from .steps import Step
from .talk import Talk


@dataclass(frozen=True, repr=False)
class Loop(Policy):
    """Stop a chat that goes round in circles: `ToolLoop`, `ErrorLoop` and `Stall`, tuned to spare real work.

    Name in `ignore` any tool that is meant to be polled while its answer stays the same.
    """

    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        repetition = (
            Cycles(repeats=3, longest=8, leeway=_leeway),
            Reruns(repeats=5, refusals=3),
            Ticking(repeats=30),
        )
        rules = Rules(
            [SameError(repeats=5), *repetition, Rejections(repeats=4), Echoes(of_tools=6, of_code=3)], self.ignore
        )
        talk = Talk(messages=6, with_code=4, blanks=5)

        def check(message: Message) -> Stop | None:
            # Looking the same thing up for each new question is work, provided that the lookup works.
            if message.calls and talk.has_moved_on and _was_of_use(rules.last_answered):
                for rule in repetition:
                    rule.forget()
            stop, stall = rules.check(message), talk.check(message)
            return stop or stall

        return check


def _leeway(lap: Sequence[Step]) -> int:
    """Reading again cannot help. Writing again can, as with "add one". A tool of unknown purpose may be a poll."""
    if any(step.invites_retry or step.is_waiting for step in lap):
        return MOST_EXTRA_LAPS
    if any(step.is_code or step.went_wrong or "write" in step.purposes for step in lap):
        return 1
    return 0 if all(step.purposes == {"read"} for step in lap) else MOST_EXTRA_LAPS


def _was_of_use(step: Step | None) -> bool:
    return step is not None and not step.went_wrong and not found_nothing(step.text)
