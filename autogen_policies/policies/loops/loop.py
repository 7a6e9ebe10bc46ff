"""The loop detectors as one policy. Its thresholds were chosen on recorded runs; docs/loops.md has the method."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ...core.context import RunContext
from ...core.message import CODE, Message
from ...core.policy import Check, Policy
from ...core.settings import Names, as_names, store
from ...core.stop import Stop
from ...wording.answer import Progress
from .calls import LOOKING
from .cycles import MOST_EXTRA_LAPS, Cycles
from .dead_ends import DeadEnds, dead_end_in_talk
from .error_loop import SameError
from .idle import Idling
from .nested import in_each_chat
from .reruns import Reruns, Ticking
from .rule import Rule, Rules
from .steps import Step
from .talk import Talk

THRESHOLDS: Mapping[str, int] = {
    "cycle": 3,
    "same_error": 5,
    "rerun": 5,
    "ticking": 30,
    "dead_end": 12,
    "nothing_new": 6,
    "blanks": 5,
    "prods": 5,
    "winding_down": 13,
    "waiting": 6,
}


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
        return detector(THRESHOLDS, Progress.of(run), tuple(self.ignore))


def detector(limit: Mapping[str, int], progress: Progress, ignore: Collection[str] = ()) -> Check:
    """The check of one run. It takes the thresholds so that a benchmark can measure what each is worth."""
    outer = Rules(_rules_for_calls(limit), ignore)

    def start_nested() -> Check:
        own = Progress()
        check = _check_of_one_chat(limit, CODE in ignore, Rules(_rules_for_calls(limit), ignore, outer), own)

        def hear_and_check(message: Message) -> Stop | None:
            own.hear(message)
            return check(message)

        return hear_and_check

    return in_each_chat(_check_of_one_chat(limit, CODE in ignore, outer, progress), start_nested)


def _rules_for_calls(limit: Mapping[str, int]) -> Sequence[Rule]:
    return (
        SameError(limit["same_error"]),
        Cycles(limit["cycle"], longest=8, leeway=_leeway),
        Reruns(limit["rerun"]),
        Ticking(limit["ticking"]),
        DeadEnds(limit["dead_end"]),
    )


def _check_of_one_chat(limit: Mapping[str, int], ignores_code: bool, rules: Rules, progress: Progress) -> Check:
    talk = Talk(messages=limit["nothing_new"], blanks=limit["blanks"], prods=limit["prods"])
    idling = Idling(progress, winding_down=limit["winding_down"], waiting=limit["waiting"])

    def check(message: Message) -> Stop | None:
        if message.calls and talk.has_moved_on(message.speaker):
            rules.note_new_question()
        stop, stall, idle = rules.check(message), talk.check(message), idling.check(message)
        if stop or stall or idle:
            return stop or stall or idle
        if talk.repeats_itself and not ignores_code:
            return dead_end_in_talk(talk.messages(), limit["dead_end"])
        return None

    return check


def _leeway(lap: Sequence[Step]) -> int:
    """Searching again cannot help. Reading or writing again can. A tool of unknown purpose may be a poll."""
    if any(step.invites_retry or step.is_waiting for step in lap):
        return MOST_EXTRA_LAPS
    if any(step.is_code or step.went_wrong or "write" in step.purposes for step in lap):
        return 1
    if all(step.purposes == {"search"} for step in lap):
        return 0
    return 1 if all(step.purposes <= LOOKING for step in lap) else MOST_EXTRA_LAPS
