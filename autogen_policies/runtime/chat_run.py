"""A chat's run: a scope with a judge. Adapters tell it what happened and ask it what to do.

    STARTING --begin--> RUNNING --end_chat--> SUMMING_UP <--wrapping_up--> WRAPPING_UP
        any phase --close--> CLOSED

The phase says which work may begin. The verdict says why the run ends: a run that is RUNNING and has one is on its
way to a stop, and only a person's feedback can withdraw it.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any, Literal, TypeVar

from ..core.errors import log
from ..core.judge import Judge, Verdict
from ..core.message import Call, Message
from ..core.outcome import Outcome, Status, error_for
from ..core.policy import AnyOf
from ..core.reader import INTERRUPTED, NOT_RUN, Reader
from ..core.stop import Stop, stop_for
from ..core.usage import Amount
from ..meter.pricer import LEAST_USEFUL_OUTPUT
from ..wording.progress import Progress
from . import background
from .announcer import Announcer
from .audience import Audience
from .base import BaseGuard, without_policy
from .block import Block
from .checkpoint import Bookmark, Checkpoint
from .notices import Notices
from .scope import Scope, Urgency

T = TypeVar("T")

# How long a closing run waits for a store, and how long once it is out of time. Then it settles in the background.
_GRACE_SECONDS, _LATE_GRACE_SECONDS = 2, 0.25

_INTERRUPTED, _CANCELLED = stop_for("keyboard_interrupt"), stop_for("cancelled")
_STOP_COMMAND = stop_for("stop_requested", {"why": "stopped by `autogen-policies stop`", "now": False})


class Phase(Enum):
    """Where a live run is in its life."""

    STARTING = auto()
    RUNNING = auto()
    SUMMING_UP = auto()
    WRAPPING_UP = auto()
    CLOSED = auto()


@dataclass(slots=True)
class _LastTurn:
    """What the run's calls must leave for its wrap-up, and what the wrap-up said."""

    reserve: Callable[[], Amount] = Amount
    least_output: int = LEAST_USEFUL_OUTPUT
    text: str | None = None


class ChatRun(Scope):
    """One run of a guard, from its first check to its outcome.

    With `shares_decision`, a verdict of the policy is held back until `agree` is called. `resumes` is the checkpoint
    that the run goes on from.
    """

    def __init__(
        self,
        guard: BaseGuard,
        parent: Scope | None,
        *,
        runs_code: bool = False,
        shares_decision: bool = False,
        resumes: Checkpoint | None = None,
    ) -> None:
        self.audience = audience = Audience(guard, parent)
        self._error: Exception | None = None
        meter = audience.meter
        judge = partial(Judge, progress=Progress(), meter=meter, live=True, runs_code=runs_code, tags=audience.tags)
        try:
            self._judge = judge(audience.policy_to_judge)
        except Exception as error:  # `begin` raises it, so that this run too gets an outcome.
            self._judge, self._error = judge(AnyOf(())), error
        super().__init__(guard, parent, self._judge, self._judge.requirements, meter, self._judge.stopwatch)
        self.events = Announcer(audience.listeners, self._judge, meter)
        self.runs = tuple(scope for scope in self.chain if isinstance(scope, ChatRun))
        """This run and those around it."""
        self.notices = Notices(resumes.notices if resumes else None)
        self.bookmark = Bookmark(self.id, resumes)
        self.requirements.saved_answers = self.bookmark.answers_for
        self.phase = Phase.STARTING
        self.shares_decision = shares_decision
        self.held_verdict: Verdict | None = None
        self._last_turn = _LastTurn()
        self._judging, self._sealing = threading.RLock(), threading.Lock()
        self._outcome: Outcome | None = None

    # The life of a run.

    def conduct(self, chat: Callable[[], T]) -> T:
        """Give `chat`, which calls `begin` and `end_chat`, one outcome however it ends, and return its result."""
        result = None
        try:
            try:
                result = chat()
            except BaseException as error:
                self.fail(error)
                raise
            finally:
                self.close(result)
        finally:
            self.close(result)  # Ctrl-C may have interrupted the first attempt to close.
        self.raise_if_due()
        return result

    async def a_conduct(self, chat: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await chat()
        except BaseException as error:
            self.fail(error)
            # A coroutine that is being destroyed may await no more.
            self.close() if isinstance(error, GeneratorExit) else await self.a_close()
            raise
        await self.a_close(result)
        self.raise_if_due()
        return result

    def begin(self, check_wiring: Callable[[], None] = lambda: None) -> None:
        """Raises if the policy cannot work as it is wired."""
        _open_runs.add(self)
        self.audience.enlist(self)
        self.audience.open_records(
            self._judge, job_id=self._job_id, nested_in=self._nested_in, resumed_from=self.bookmark.resumed_from
        )
        try:
            if self._error:
                raise self._error
            check_wiring()
        finally:
            # The clock starts only now, so that loading prices and a tokenizer does not count against a Timeout.
            self.stopwatch.start(within=[scope.stopwatch for scope in self.chain[1:]])
            self.events.tell("started")
        self._move(Phase.STARTING, Phase.RUNNING)

    def check_names(self, kind: Literal["agent", "tool"], known: Callable[[object], Collection[str] | None]) -> None:
        """`known(policy)` gives the names that this policy can see in the chat, or None if they cannot be listed."""
        self.audience.check_names(kind, self.requirements, known)

    def end_chat(self, ending: Callable[[], tuple[Status, Stop]], planned: tuple[str, ...] = ()) -> bool:
        """The chat is over. If it was not stopped, `ending()` says why, and this returns True.

        `planned` are the codes of the endings that the team was built to reach.
        """
        if by_itself := not self.halted():
            status, stop = ending()
            with self.keeping_errors():
                self._judge.end(status, stop, as_planned=stop.code in planned)
            self.events.findings()
        self._move(Phase.RUNNING, Phase.SUMMING_UP)
        return by_itself

    def reserve_for_wrap_up(self, worst_case: Callable[[], Amount]) -> None:
        self._last_turn.reserve = worst_case

    @contextmanager
    def wrapping_up(self, least_output: int) -> Iterator[None]:
        """A block in which calls may spend the reserve, and are refused if they cannot write `least_output`."""
        self._last_turn = _LastTurn(least_output=least_output)
        self._move(Phase.SUMMING_UP, Phase.WRAPPING_UP)
        try:
            yield
        finally:
            self._move(Phase.WRAPPING_UP, Phase.SUMMING_UP)

    def wrapped_up(self, raw: Mapping[str, Any], text: str) -> None:
        self.record(raw)
        self._last_turn.text = text

    def close(self, result: object = None) -> None:
        """Settle, log and publish the outcome. Safe to repeat."""
        if self.is_in_this_process:
            self._publish(background.start(self._seal).result(), result)

    async def a_close(self, result: object = None) -> None:
        """The same, with the event loop left free. A cancellation takes effect once it is done."""
        sealing, cancellation = asyncio.wrap_future(background.start(self._seal)), None
        while not sealing.done():
            try:
                await asyncio.wait([sealing])
            except asyncio.CancelledError as error:
                cancellation = error
        self._publish(sealing.result(), result)
        if cancellation:
            raise cancellation

    def raise_if_due(self) -> None:
        """For a closed run whose chat returned: raise a failure that AutoGen swallowed, or a fuse if so asked."""
        if self._error:
            raise self._error
        if self.audience.raises and self._outcome and self._outcome.status == "fuse":
            raise error_for(self._outcome)

    # What happened.

    def observe(self, raw: Mapping[str, Any], reader: Reader, cut_short: bool = False, canned: bool = False) -> Message:
        """Take a message: of the guarded chat if `reader` is the run's own, or else of a chat nested in it."""
        return self._with_judge(self._read, raw, reader, cut_short, canned)

    def record(self, raw: Mapping[str, Any], canned: bool = False) -> None:
        """Add a message that counts for nothing: a system message, or the history that the run goes on from."""
        self._judge.record(raw, canned)

    def resume(self) -> None:
        """The chat goes on from the last recorded message, with no new task."""
        self._judge.resume()

    def before_turn(self, speaker: str) -> None:
        if self._judge.watches_turns:
            self._with_judge(self._judge.before_turn, speaker)

    def reopen(self) -> None:
        """Withdraw the verdict, as when a person answers a success with feedback."""
        self._judge.reopen()
        self.bookmark.wait_for(())

    def agree(self) -> None:
        """Apply the verdict that was held back, now that the other side of AgentChat's `&` has fired too."""
        self._judge.verdict = self._judge.verdict or self.held_verdict

    def needs_approval(self, batch: Collection[Call]) -> None:
        """The run has ended on this batch. Those of its calls that nobody can be asked about become pending."""
        gates = [gate for _, gate in self.limits.gates if gate.ask is None]
        waiting = (call for call in batch if any(gate.covers(call) for gate in gates))
        self.bookmark.wait_for(waiting)

    def reply_was_cut(self) -> None:
        """A budget has cut a reply short."""
        self._judge.rule_out_success()
        self.bookmark.ran_out = True

    # Ways to fail.

    def cancel(self) -> None:
        if self.phase in (Phase.STARTING, Phase.RUNNING):
            self.fail(asyncio.CancelledError())

    def fail(self, error: BaseException, *, raise_later: bool = False) -> None:
        """End the run as an error or as stopped, in place of any verdict other than an earlier error.

        `raise_later` is for a failure of ours or of a policy, which AutoGen might swallow.
        """
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            stop = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else _CANCELLED
            self.ruling.halt("stopped", stop, overrule=self._code != stop.code)
        elif self._code != "exception":
            kind = type(error).__name__
            self.ruling.halt("error", Stop("exception", f"{kind}: {error}", {"type": kind}), overrule=True)
        if raise_later and isinstance(error, Exception):
            self._error = self._error or error
        self.abandon_work()

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """A block whose exception ends the run and is raised at its end, even if AutoGen swallows it."""
        try:
            yield
        except Exception as error:
            self.fail(error, raise_later=True)
            raise

    # What to do.

    @property
    def id(self) -> str:
        return self._judge.id

    @property
    def reader(self) -> Reader:
        return self._judge.reader

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The transcript so far, which the caller must not change."""
        return self._judge.transcript.messages

    @property
    def next_index(self) -> int:
        """The index of the message that the chat is working towards."""
        return len(self._judge.transcript.messages)

    @property
    def thinks_it_is_done(self) -> bool:
        """Whether a success policy has fired, with an answer or without."""
        return self.verdict is not None and (self.verdict.status == "success" or self._code == "no_answer")

    @property
    def was_cancelled(self) -> bool:
        return self._code == _CANCELLED.code

    @property
    def outcome(self) -> Outcome:
        """Of a run that is closed."""
        assert self._outcome is not None
        return self._outcome

    @property
    def last(self) -> Message | None:
        """The guarded chat's latest message."""
        return self._judge.last

    @cached_property
    def afterwards(self) -> Block:
        """Keeps this run's budgets and gates in force for a task, or a forked child, that outlives it."""
        parent = self.parent
        parent = parent.afterwards if isinstance(parent, ChatRun) and not parent.is_open else parent
        block = Block(without_policy(self.guard), parent, left_by=self)
        if self._requested and self._urgency >= Urgency.CLOSING_CALLS:
            block.request_stop(*self._requested)  # The stop button was meant for the tasks that are still queued too.
        return block

    def serves(self, guard: object) -> bool:
        return any(run.guard is guard for run in self.runs)

    def keeps(self, error: BaseException) -> bool:
        """Whether `error` will be raised when this run, or one around it, is over."""
        return error is self._error or any(run.keeps(error) for run in self.runs[1:2])

    def why_no_result(self, has_begun: bool) -> str:
        """The text that stands in for the result of a call that the run's end cut off."""
        why = f"the chat ended ({self._code})" if self._code else "the chat ended"
        return f"{INTERRUPTED}{why}; this may have run in part." if has_begun else f"{NOT_RUN}{why}."

    def room_to_leave(self, under: Scope) -> tuple[int, Amount]:
        """Under that scope's limits: the least output that is worth a call, and what must be left for the wrap-up."""
        if isinstance(under, ChatRun) and under is not self:
            return under.room_to_leave(under)
        return self._last_turn.least_output, self._last_turn.reserve()

    def halted(self) -> bool:
        """Whether new work must not begin. Once the chat is over, its verdict still allows the summary and wrap-up."""
        if self.audience.is_told_to_stop():
            self.stop(_STOP_COMMAND, now=False)
        if (parent := self.parent) and parent.halted():
            status, stop = parent.passed_down()
            self.ruling.halt(status, stop)
            # A job that has run out of money still allows the wrap-up for which money was kept back.
            is_owed_a_turn = self.phase is Phase.WRAPPING_UP and self.meter.total().calls and status == "fuse"
            if not is_owed_a_turn or parent.is_out_of_time():
                return True
        if self.phase is Phase.RUNNING or self.phase is Phase.STARTING:
            return self._has_verdict()
        if self.phase is Phase.CLOSED or self._urgency >= Urgency.CLOSING_CALLS or self.is_out_of_time():
            return True
        return self.phase is Phase.SUMMING_UP and any(reached() for reached in self.requirements.soft_limits)

    def passed_down(self) -> tuple[Status, Stop]:
        return "stopped", stop_for("outer_run")

    def abandons_work(self) -> bool:
        # After a run has closed, the tools that it abandoned stay cut off, but a user's own thread may finish its call.
        return super().abandons_work() or (self.phase is Phase.CLOSED and background.is_under_way())

    def _move(self, old: Phase, new: Phase) -> None:
        """Does nothing to a run that another thread has closed meanwhile."""
        if self.phase is old:
            self.phase = new

    @property
    def _code(self) -> str | None:
        return self.verdict.reason.code if self.verdict else None

    @property
    def _job_id(self) -> str | None:
        return next((each.job_id for each in self.chain if isinstance(each, Block) and each.job_id), None)

    @property
    def _nested_in(self) -> list[str]:
        return [run.id for run in self.runs[1:]]

    def _with_judge(self, step: Callable[..., T], *args: Any) -> T:
        # Checks keep state, and nested chats may run on several threads.
        with self._judging:
            try:
                result = step(*args)
            except Exception as error:
                self.fail(error, raise_later=True)
                raise
            self.events.findings()
            verdict = self._judge.verdict
            if self.shares_decision and verdict and (verdict.status in ("success", "fuse") or self.thinks_it_is_done):
                self.held_verdict = self.held_verdict or verdict
                self._judge.reopen()
        return result

    def _read(self, raw: Mapping[str, Any], reader: Reader, cut_short: bool, canned: bool) -> Message:
        judge = self._judge
        nudges, was_running = len(judge.nudges), judge.verdict is None
        if reader is self.reader:
            message = judge.observe(raw, cut_short, canned)
            self._has_verdict()
        else:
            message = judge.observe_nested(raw, reader)
        if was_running and self._code == "approval_needed":
            self.needs_approval([replace(call, speaker=message.speaker) for call in message.calls])
        self.notices.heard(message, reader, judge.nudges[nudges:])
        for block in self.audience.blocks:
            judge.watched += map(judge.reason_for, block.review(message))
        self.events.message(message, reader)
        self.audience.heard()
        return message

    def _seal(self) -> Outcome:
        """Make the outcome, log it and settle the holds. This runs on its own thread, where Ctrl-C cannot land."""
        with self._sealing:
            if self._outcome is None:
                self._has_verdict()
                self.ruling.halt("stopped", _INTERRUPTED)  # Only Ctrl-C closes a run that has no verdict.
                self.phase, self.is_open = Phase.CLOSED, False
                _open_runs.discard(self)
                self.stopwatch.finish()
                settlements = [attempt.abandon() for attempt in self.attempts.copy()]
                self._outcome = replace(
                    self._judge.finish(self._last_turn.text, self._job_id),
                    policy=self.audience.policy,
                    pending=self.bookmark.pending,
                    resumed_from=self.bookmark.resumed_from,
                    _checkpoint=partial(self.bookmark.checkpoint, self.notices.saved()),
                )
                self.audience.sealed(self, self._outcome, self._nested_in)
                is_late = any(scope.is_out_of_time() for scope in self.chain)
                futures.wait(settlements, _LATE_GRACE_SECONDS if is_late else _GRACE_SECONDS)
            return self._outcome

    def _publish(self, outcome: Outcome, result: object) -> None:
        self.audience.keep(outcome, result)
        self.events.ended(outcome)
        try:
            self.audience.call_back(outcome)
        except Exception:
            if self._code not in ("exception", _INTERRUPTED.code, _CANCELLED.code):
                raise
            log.exception("on_stop failed, after a run that had itself failed")


_open_runs: set[ChatRun] = set()


def _leave_runs_to_the_parent() -> None:
    while _open_runs:
        _open_runs.pop().is_open = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_runs_to_the_parent)


def terminate_open_runs() -> None:
    """The process is about to die: end each of its runs as stopped, with its holds settled and its line written."""
    runs, terminated = _open_runs.copy(), stop_for("terminated")
    for run in sorted(runs, key=lambda run: -len(run.chain)):
        run.stop(terminated, now=True)
        run.halt("stopped", terminated)
    for run in runs:
        with suppress(Exception):  # An `on_stop` that fails must not cost the other runs their lines.
            run.close()
