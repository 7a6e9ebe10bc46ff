"""The four loop policies. The thresholds were chosen on recorded runs; docs/loops.md has the method."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from ...core.context import RunContext
from ...core.message import CODE, Message
from ...core.policy import Check, Names, Policy, as_names, check_count, store
from ...core.stop import Stop
from ...wording.calls import LOOKING
from ...wording.progress import Progress
from .dead_ends import DeadEnds, dead_end_in_talk
from .rules import MOST_EXTRA_LAPS, Cycles, Reruns, Rule, Rules, SameError, Ticking, leeway_to_retry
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
    return _in_each_chat(
        _check_of_one_chat(limit, CODE in ignore, outer, progress),
        lambda own: _check_of_one_chat(limit, CODE in ignore, Rules(_rules_for_calls(limit), ignore, outer), own),
    )


def _rules_for_calls(limit: Mapping[str, int]) -> Sequence[Rule]:
    return (
        SameError(limit["same_error"]),
        Cycles(limit["cycle"], longest=8, leeway=_leeway),
        Reruns(limit["rerun"]),
        Ticking(limit["ticking"]),
        DeadEnds(limit["dead_end"]),
    )


def _check_of_one_chat(limit: Mapping[str, int], ignores_code: bool, rules: Rules, progress: Progress) -> Check:
    others = {rule: limit[rule] for rule in ("blanks", "prods", "winding_down", "waiting")}
    talk = Talk(progress, messages=limit["nothing_new"], **others)

    def check(message: Message) -> Stop | None:
        if message.calls and talk.has_moved_on(message.speaker):
            rules.note_new_question()
        stop, stall = rules.check(message), talk.check(message)
        if stop or stall:
            return stop or stall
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


@dataclass(frozen=True, repr=False)
class ToolLoop(Policy):
    """Refuse the call that would complete lap `repeats` of a cycle whose earlier laps gave the same results.

    Calls count across all agents, and a runnable code block is a call. An error that may pass earns two more laps.
    Name in `ignore` any tool that is meant to be polled while its answer stays the same.
    """

    repeats: int | None = 3
    max_cycle_len: int = 8
    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, least=2)
        check_count("max_cycle_len", self.max_cycle_len, optional=False)
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        if (repeats := self.repeats) is None:
            return lambda message: None
        return _check_calls(lambda: [Cycles(repeats, self.max_cycle_len, leeway_to_retry)], self.ignore)


@dataclass(frozen=True, repr=False)
class ErrorLoop(Policy):
    """Stop when a tool or the code executor gives the same error `repeats` times, whatever the arguments.

    The count starts again when that tool works, or when a new call that may have changed something does.
    """

    repeats: int | None = 5
    ignore: Names = ()

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, least=2)
        store(self, ignore=as_names("ignore", self.ignore, may_be_empty=True))

    def start(self, run: RunContext) -> Check:
        if (repeats := self.repeats) is None:
            return lambda message: None
        return _check_calls(lambda: [SameError(repeats)], self.ignore)


@dataclass(frozen=True, repr=False)
class Stall(Policy):
    """Stop after `messages` in a row that add nothing: blanks, small talk, or sentences that were all said before.

    Also stop once a speaker has sent `blanks` blank messages that drew no new work. Any tool use starts afresh.
    """

    messages: int | None = 6
    blanks: int | None = 5

    sees_nested_chats = True

    def __post_init__(self) -> None:
        check_count("messages", self.messages, least=2)
        check_count("blanks", self.blanks, least=2)

    def start(self, run: RunContext) -> Check:
        def start_one(progress: Progress) -> Check:
            return Talk(progress, messages=self.messages, blanks=self.blanks).check

        return _in_each_chat(start_one(Progress.of(run)), start_one)


def _in_each_chat(guarded: Check, start_nested: Callable[[Progress], Check]) -> Check:
    """Give each nested chat its own check, so that one chat's work neither hides nor adds to another's loop."""
    nested: WeakKeyDictionary[object, tuple[Progress, Check]] = WeakKeyDictionary()

    def check(message: Message) -> Stop | None:
        if message.chat is None:
            return guarded(message)
        if message.chat not in nested:
            nested[message.chat] = (progress := Progress()), start_nested(progress)
        progress, check_nested = nested[message.chat]
        # A check keeps messages. If they held the key, a finished chat would never be dropped.
        progress.hear(message := replace(message, chat=None))
        stop = check_nested(message)
        return stop and replace(stop, sentence=f"in a nested chat, {stop.sentence}")

    return check


def _check_calls(start_rules: Callable[[], Sequence[Rule]], ignore: Iterable[str]) -> Check:
    outer = Rules(start_rules(), ignore)
    return _in_each_chat(outer.check, lambda _: Rules(start_rules(), ignore, outer).check)
