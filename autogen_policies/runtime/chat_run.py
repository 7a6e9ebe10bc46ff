"""The one owner of a run in progress. Adapters tell it what happened and ask it what to do.

    STARTING --begin--> RUNNING --end_chat--> SUMMING_UP <--wrapping_up--> WRAPPING_UP
        any phase --close--> CLOSED

The phase says which work may begin. The verdict, which `core.run.Run` keeps, says why the run ends: a run that is
RUNNING and has one is on its way to a stop, and only a person's feedback can withdraw it.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import takewhile
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from ..core.context import Gate
from ..core.errors import log
from ..core.event import SettledCall
from ..core.judge import Judge
from ..core.limits import SpendLimit, out_of_time
from ..core.message import Message
from ..core.outcome import Outcome, Status, error_for
from ..core.policy import AnyOf, Policy, Watched
from ..core.reader import INTERRUPTED, NOT_RUN, Reader
from ..core.stop import Stop
from ..core.usage import Amount, Charge, LiveMeter, Usage
from ..core.verdict import Verdict
from ..meter.pricer import LEAST_USEFUL_OUTPUT, Pricer
from ..meter.requests import ModelRequest
from ..wording.answer import Progress
from . import background
from .announcer import Announcer
from .audience import Audience, parts_of, with_fuses_of
from .base import BaseGuard
from .notices import Notices

T = TypeVar("T")

# Waits poll, because what ends them (a deadline that a person pauses, an outer run, Ctrl-C) has no one event.
POLL_SECONDS = 0.05
# How long a closing run waits for a store, and how long once it is out of time. Then it settles in the background.
_GRACE_SECONDS, _LATE_GRACE_SECONDS = 2, 0.25

_INTERRUPTED = Stop("keyboard_interrupt", "interrupted from the keyboard")
_CANCELLED = Stop("cancelled", "the run was cancelled")
_TERMINATED = Stop("terminated", "the process was told to terminate")
_OUTER_RUN = Stop("outer_run", "the run around this one stopped")


class Phase(Enum):
    """Where a live run is in its life."""

    STARTING = auto()
    RUNNING = auto()
    SUMMING_UP = auto()
    WRAPPING_UP = auto()
    CLOSED = auto()


class Halt(BaseException):
    """Unwinds to the nearest turn once the run must stop. Not an Exception, which AutoGen's tool runner would eat."""


class Unsettled(Protocol):
    """An attempt at a model call that may still hold money."""

    def abandon(self) -> futures.Future[None]: ...


class ChatRun:
    """One run of a guard, from its first check to its outcome. Any thread may call it.

    `parent` is the run inside which this one began; its limits hold here too. A job is a run with no chat of its own,
    under `job_limits`, and is the parent of its chats. `program` is the guard of the whole process, whose fuses join
    the policy. With `shares_decision`, a verdict of the policy is held back until `agree` is called.
    """

    def __init__(
        self,
        guard: BaseGuard,
        parent: ChatRun | None,
        *,
        runs_code: bool = False,
        job_limits: Policy | None = None,
        program: BaseGuard | None = None,
        shares_decision: bool = False,
    ) -> None:
        self.guard = guard
        self.parent = parent
        self.is_job = job_limits is not None
        self.chain: tuple[ChatRun, ...] = (self, *(parent.chain if parent else ()))
        self.outcomes_inside: list[Outcome] = []
        self.has_had_a_run = False
        self._jobs = list(takewhile(lambda live: live.is_job, self.chain[1:]))
        if any(program in live._audience.guards for live in self.chain[1:] if not live.is_job):
            program = None
        self._audience: Audience = Audience([guard, *(job.guard for job in self._jobs), program])
        self._policy = with_fuses_of(program, guard) if job_limits is None else job_limits
        self.meter: LiveMeter = LiveMeter(next((job.meter for job in self._jobs if job.guard is guard), None))
        self.notices = Notices()
        self._phase = Phase.STARTING
        self.is_open = True
        """False once it is closed, and in a forked child. Not a property, since every wrapper asks."""
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._error: Exception | None = None
        new_run = partial(
            Judge, progress=Progress(), meter=self.meter, live=True, runs_code=runs_code, tags=self._audience.tags
        )
        for_jobs = {id(part) for job in self._jobs for part in parts_of(job._policy) if isinstance(part, Watched)}
        try:
            self._run = new_run(AnyOf(tuple(part for part in parts_of(self._policy) if id(part) not in for_jobs)))
        except Exception as error:  # `begin` raises it, so that this run too gets an outcome.
            self._run, self._error = new_run(AnyOf(())), error
        self.id, self.reader = self._run.id, self._run.reader
        self.requirements, self.stopwatch = self._run.requirements, self._run.stopwatch
        for job in self._jobs:  # A job has no team in which to look for the names that it was given.
            self.requirements.agents.update(job.requirements.agents)
            self.requirements.tools.update(job.requirements.tools)
        listeners = [] if self.is_job else self._audience.listeners
        self._events = Announcer(listeners, self._run, self.meter) if listeners else None
        self.pricer = Pricer(guard._prices, self.requirements)
        own, outer = self.requirements.spend_limits, parent.spend_limits if parent else []
        self.spend_limits: list[tuple[ChatRun, SpendLimit]] = [(self, limit) for limit in own]
        self.spend_limits += [(live, limit) for live, limit in outer if not any(each.absorb(limit) for each in own)]
        # A job is asked first, so that a budget that it shares with its chat ends the job too.
        self.spend_limits.sort(key=lambda entry: not entry[0].is_job)
        self.time_limits = [(live, limit) for live in self.chain for limit in live.requirements.time_limits]
        self.is_metered: bool = self.requirements.metering or (parent is not None and parent.is_metered)
        self.gates: list[tuple[ChatRun, Gate]] = [(self, gate) for gate in self.requirements.gates]
        for live, gate in parent.gates if parent else ():
            if gate not in self.requirements.gates:  # A job repeats its own chats' gates, and has no chat to end.
                self.gates.append((self if live.is_job else live, gate))
        self._deadline = min(filter(None, (limit.seconds for limit in self.requirements.time_limits)), default=None)
        self.shares_decision = shares_decision
        self._held: Verdict | None = None
        self._requested: tuple[Status, Stop] | None = None
        self._was_told_to_stop = self._abandons_work = False
        self._refusals: WeakKeyDictionary[Reader, str] = WeakKeyDictionary()
        self._reserve: Callable[[], Amount] = Amount
        self._least_output = LEAST_USEFUL_OUTPUT
        self._wrap_up_text: str | None = None
        self._unsettled: set[Unsettled] = set()
        self._sealing = threading.Lock()
        self._outcome: Outcome | None = None
        self._aliases: list[object] = []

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
            self.close(result)  # Finishes the first one, if Ctrl-C broke into it.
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
        for job in self._jobs:
            job.has_had_a_run = True
        for guard in self._audience.guards:
            guard._enlist(self)
        try:
            if self._error:
                raise self._error
            check_wiring()
        finally:
            self.stopwatch.restart()  # Loading prices and a tokenizer is not the chat's time.
            if self._events:
                self._events.tell("started")
        self._move(Phase.STARTING, Phase.RUNNING)

    def end_chat(self, ending: Callable[[], tuple[Status, Stop]], planned: tuple[str, ...] = ()) -> bool:
        """The chat is over. If it was not stopped, `ending()` says why, and this returns True.

        `planned` are the codes of the endings that the team was built to reach.
        """
        if by_itself := not self.halted():
            status, stop = ending()
            with self.keeping_errors():
                self._run.end(status, stop, as_planned=stop.code in planned)
            if self._events:
                self._events.findings()
        self._move(Phase.RUNNING, Phase.SUMMING_UP)
        return by_itself

    def also_known_by(self, result: object) -> None:
        """Let `outcome_of(result)` find this run."""
        self._aliases.append(result)

    def reserve_for_wrap_up(self, worst_case: Callable[[], Amount]) -> None:
        self._reserve = worst_case

    @contextmanager
    def wrapping_up(self, least_output: int) -> Iterator[None]:
        """A block in which calls may spend the reserve, and are refused if they cannot write `least_output`."""
        self._reserve, self._least_output = Amount, least_output
        self._move(Phase.SUMMING_UP, Phase.WRAPPING_UP)
        try:
            yield
        finally:
            self._move(Phase.WRAPPING_UP, Phase.SUMMING_UP)

    def wrapped_up(self, raw: Mapping[str, Any], text: str) -> None:
        self.record(raw)
        self._wrap_up_text = text

    def close(self, result: object = None) -> None:
        """Settle, log and publish the outcome. Safe to repeat."""
        if self.is_job:
            self.halted()
            self._leave_guards()
        elif self.is_in_this_process:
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
        if self.guard._raises and self._outcome and self._outcome.status == "fuse":
            raise error_for(self._outcome)

    # What happened.

    def observe(self, raw: Mapping[str, Any], reader: Reader, cut_short: bool = False, canned: bool = False) -> Message:
        """Take a message: of the guarded chat if `reader` is the run's own, or else of a chat nested in it."""
        return self._judge(self._read, raw, reader, cut_short, canned)

    def take_warnings(self) -> None:
        """A job has no listener or log line, so what it watches is told once, by the run that finds it out."""
        for job in self._jobs:
            while job._run.watched and not self.is_job:
                with suppress(IndexError):  # Another chat has taken it.
                    reason, last = job._run.watched.pop(0), self.last
                    placed = replace(reason, index=last.index, speaker=last.speaker) if last else reason
                    self._judge(self._run.watched.append, placed)

    def record(self, raw: Mapping[str, Any]) -> None:
        """Add a message that counts for nothing: a system message, or the history that the run goes on from."""
        self._run.record(raw)

    def before_turn(self, speaker: str) -> None:
        if self._run.watches_turns:
            self._judge(self._run.before_turn, speaker)

    def reopen(self) -> None:
        """Withdraw the verdict, as when a person answers a success with feedback."""
        self._run.reopen()

    def agree(self) -> None:
        """Whoever shares the decision has stopped the chat, so the verdict that was held back stands."""
        self._run.verdict = self._run.verdict or self._held

    def attempt_began(self, attempt: Unsettled) -> None:
        self._unsettled.add(attempt)

    def attempt_settled(self, attempt: Unsettled) -> None:
        self._unsettled.discard(attempt)

    def charge(self, request: ModelRequest, served: str | None, amount: Amount, estimated: bool, sent: float) -> None:
        """`sent` is when the request went out, by `time.monotonic`."""
        index = len(self._run.transcript.messages)
        self.meter.add(charge := Charge(index, request.agent, served or request.model, amount, estimated))
        if self._events:
            usage, took = Usage.of([charge]), time.monotonic() - sent
            call = SettledCall(request.provider.name, request.model, served, usage, took, f"{id(request):x}-{sent}")
            self._events.tell("call", speaker=request.agent, index=index, call=call)

    def refused(self, speaker: str | None, stop: Stop) -> None:
        """A call of that agent's was turned down."""
        if self._events:
            self._events.refused(speaker, stop)

    def reply_was_cut(self) -> None:
        """A budget has cut a reply short."""
        self._run.rule_out_success()

    def refresh(self) -> None:
        """Let the policies that watch a store read it. This may block."""
        for work in self.requirements.refreshes:
            work()

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        with ExitStack() as stack:
            for live in self.chain:
                stack.enter_context(live.stopwatch.paused())
            yield

    # Ways to stop.

    def request_stop(self, status: Status, stop: Stop) -> None:
        """End the run at its next boundary, unless the message on its way is a success."""
        self._requested = self._requested or (status, stop)

    def halt(self, status: Status, stop: Stop) -> Halt:
        """End the run at its latest message, and give the exception with which to leave the work in hand."""
        self._has_verdict()
        self._run.halt(status, stop)
        return Halt()

    def stop(self, stop: Stop, now: bool) -> None:
        """The stop button. It also forbids the summary and the wrap-up."""
        self.request_stop("stopped", stop)
        self._was_told_to_stop = True
        self._abandons_work |= now

    def abandon_work(self) -> None:
        """Have everything in flight give up."""
        self._abandons_work = True

    def cancel(self) -> None:
        if self._phase in (Phase.STARTING, Phase.RUNNING):
            self.fail(asyncio.CancelledError())

    def fail(self, error: BaseException, *, raise_later: bool = False) -> None:
        """Give the run the verdict that an exception earns, whatever it had; but one error does not hide another.

        `raise_later` is for a failure of ours or of a policy, which AutoGen might swallow.
        """
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            stop = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else _CANCELLED
            self._run.halt("stopped", stop, overrule=self._code != stop.code)
        elif self._code != "exception":
            kind = type(error).__name__
            self._run.halt("error", Stop("exception", f"{kind}: {error}", {"type": kind}), overrule=True)
        if raise_later and isinstance(error, Exception):
            self._error = self._error or error
        self._abandons_work = True

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(error, raise_later=True)
            raise

    # What to do.

    @property
    def phase(self) -> Phase:
        return self._phase

    @property
    def is_in_this_process(self) -> bool:
        return self._pid == os.getpid()

    @property
    def verdict(self) -> Verdict | None:
        return self._run.verdict

    @property
    def thinks_it_is_done(self) -> bool:
        """Whether a success policy has fired, with an answer or without."""
        return self.verdict is not None and (self.verdict.status == "success" or self._code == "no_answer")

    @property
    def was_cancelled(self) -> bool:
        return self._code == _CANCELLED.code

    @property
    def held_verdict(self) -> Verdict | None:
        return self._held

    @property
    def outcome(self) -> Outcome:
        """Of a run that is closed."""
        assert self._outcome is not None
        return self._outcome

    @property
    def last(self) -> Message | None:
        """The guarded chat's latest message."""
        return self._run.last

    def wired_agents(self) -> list[Any]:
        """Whatever is attached to its guard or its job's, whether or not it is in this chat."""
        return [agent for guard in self._audience.guards for agent in guard._attached()]

    def serves(self, guard: object) -> bool:
        return any(live.guard is guard and not live.is_job for live in self.chain)

    def keeps(self, error: BaseException) -> bool:
        """Whether `error` will be raised when this run, or one around it, is over."""
        return any(error is live._error for live in self.chain)

    def refusal(self, reader: Reader) -> str | None:
        """A nudge's answer to the calls that are waiting in that reader's chat."""
        return self._refusals.get(reader)

    def why_no_result(self, has_begun: bool) -> str:
        """The text that stands in for the result of a call that the run's end cut off."""
        why = f"the chat ended ({self._code})" if self._code else "the chat ended"
        return f"{INTERRUPTED}{why}; this may have run in part." if has_begun else f"{NOT_RUN}{why}."

    def limits_on(self, agent: str) -> list[tuple[ChatRun, SpendLimit]]:
        """Every limit on that agent's calls, with the run that it belongs to."""
        return [(live, limit) for live, limit in self.spend_limits if live.requirements.applies(limit, agent)]

    def room_to_leave(self, under: ChatRun) -> tuple[int, Amount]:
        """Under that run's limits: the least output that is worth a call, and what must be left for the wrap-up."""
        live = self if under.is_job else under
        return live._least_output, live._reserve()

    def halted(self) -> bool:
        """Whether new work must not begin. The first True fixes the run's reason."""
        if self.parent and self.parent.halted() and self._follows(self.parent):
            return True
        if self._phase is Phase.RUNNING or self._phase is Phase.STARTING or self.is_job:
            return self._has_verdict()
        if self._phase is Phase.CLOSED or self._was_told_to_stop or self._is_out_of_time():
            return True
        return self._phase is Phase.SUMMING_UP and any(reached() for reached in self.requirements.soft_limits)

    def check(self) -> None:
        """Raise `Halt` if work that has begun is to be abandoned."""
        for live in self.chain:
            if live._abandons_work or live._is_out_of_time() or live._has_left_behind():
                self.halted()
                raise Halt

    def pause(self, seconds: float) -> bool:
        """Sleep, unless or until the run halts; then return False."""
        for _ in range(int(seconds / POLL_SECONDS)):
            if self.halted():
                return False
            time.sleep(POLL_SECONDS)
        time.sleep(seconds % POLL_SECONDS)
        return not self.halted()

    def _move(self, old: Phase, new: Phase) -> None:
        """Does nothing to a run that another thread has closed meanwhile."""
        if self._phase is old:
            self._phase = new

    def _follows(self, halted_parent: ChatRun) -> bool:
        """Stop with the run around this one. A job gives its own reason, and allows a wrap-up that it can pay for."""
        verdict = halted_parent.verdict
        if not halted_parent.is_job or verdict is None:
            self._run.halt("stopped", _OUTER_RUN)
            return True
        self._run.halt(verdict.status, Stop(verdict.reason.code, verdict.reason.sentence, verdict.reason.details))
        is_owed_a_turn = self._phase is Phase.WRAPPING_UP and self.meter.total().calls and verdict.status == "fuse"
        return not is_owed_a_turn or halted_parent._is_out_of_time()

    def _has_left_behind(self) -> bool:
        """Whether the caller is work that this run walked away from. A user's own thread may finish its call."""
        return self._phase is Phase.CLOSED and not self.is_job and background.is_under_way()

    @property
    def _code(self) -> str | None:
        return self.verdict.reason.code if self.verdict else None

    def _has_verdict(self) -> bool:
        if self._run.verdict is None:
            if self._requested:
                self._run.halt(*self._requested)
            elif self._deadline is not None and self._is_out_of_time():
                self._run.halt("fuse", out_of_time("run", self._deadline))
        return self._run.verdict is not None

    def _is_out_of_time(self) -> bool:
        return self._deadline is not None and self.stopwatch.elapsed() >= self._deadline

    def _judge(self, step: Callable[..., T], *args: Any) -> T:
        # Checks keep state, and nested chats may run on several threads.
        with self._lock:
            try:
                result = step(*args)
            except Exception as error:
                self.fail(error, raise_later=True)
                raise
            if self._events:
                self._events.findings()
            verdict = self._run.verdict
            if self.shares_decision and verdict and (verdict.status in ("success", "fuse") or self.thinks_it_is_done):
                self._held = self._held or verdict
                self._run.reopen()
        return result

    def _read(self, raw: Mapping[str, Any], reader: Reader, cut_short: bool, canned: bool) -> Message:
        run = self._run
        nudges, asked = len(run.nudges), reader.unanswered
        if reader is self.reader:
            message = run.observe(raw, cut_short, canned)
            self._has_verdict()
        else:
            message = run.observe_nested(raw, reader)
        if self._events:
            self._events.message(message, asked, reader)
        if message.calls or message.kind == "result":
            self._refusals.pop(reader, None)
        for nudge in run.nudges[nudges:]:
            self.notices.add(nudge.notice)
            if nudge.refuses:
                self._refusals[reader] = NOT_RUN + nudge.notice
        return message

    def _seal(self) -> Outcome:
        """Runs on a thread of its own, where neither Ctrl-C nor a slow store or disk can get in the way."""
        with self._sealing:
            if self._outcome is None:
                self._has_verdict()
                self._run.halt("stopped", _INTERRUPTED)  # Nothing else can bring a run here without a verdict.
                self._leave_guards()
                settlements = [attempt.abandon() for attempt in self._unsettled.copy()]
                job_id = next((live.id for live in self.chain if live.is_job), None)
                self._outcome = replace(self._run.finish(self._wrap_up_text, job_id), policy=self._policy)
                for job in self._jobs:
                    job.outcomes_inside.append(self._outcome)
                self._audience.write_logs(self._outcome, [live.id for live in self.chain[1:] if not live.is_job])
                is_late = any(live._is_out_of_time() for live in self.chain)
                futures.wait(settlements, _LATE_GRACE_SECONDS if is_late else _GRACE_SECONDS)
            return self._outcome

    def _publish(self, outcome: Outcome, result: object) -> None:
        self._audience.keep(outcome, [result, *self._aliases])
        if self._events:
            self._events.ended(outcome)
        try:
            self._audience.call_back(outcome)
        except Exception:
            if self._code not in ("exception", _INTERRUPTED.code, _CANCELLED.code):
                raise
            log.exception("on_stop failed, after a run that had itself failed")

    def _leave_guards(self) -> None:
        self._phase, self.is_open = Phase.CLOSED, False
        _open_runs.discard(self)
        for guard in self._audience.guards:
            guard._discharge(self)


_open_runs: set[ChatRun] = set()


def _leave_runs_to_the_parent() -> None:
    while _open_runs:
        _open_runs.pop().is_open = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_runs_to_the_parent)


def terminate_open_runs() -> None:
    """The process is about to die: end each of its runs as stopped, with its holds settled and its line written."""
    runs = _open_runs.copy()
    for live in sorted(runs, key=lambda live: -len(live.chain)):
        live.stop(_TERMINATED, now=True)
        live.halt("stopped", _TERMINATED)
    for live in runs:
        with suppress(Exception):  # An `on_stop` that fails must not cost the other runs their lines.
            live.close()
