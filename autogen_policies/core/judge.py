"""The engine: one policy applied to one chat, message by message.

A live guard and `replay` drive the same class. The judge only decides; whoever drives it does the stopping.
"""

from __future__ import annotations

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .context import Answer, Reading, Requirements, RunContext
from .errors import log
from .limits import Stopwatch
from .message import SYSTEM_ROLES, Message, Transcript, calls_a_tool
from .outcome import Outcome, Status
from .policy import Policy, as_stop
from .reader import Reader
from .stop import Reason, Signal, Stop
from .tree import Firing, Leaf, Tree
from .usage import Meter


@dataclass(frozen=True)
class Nudge:
    """`notice` is for the team's models. With `refuses`, the calls of the message that earned it must not run."""

    reason: Reason
    notice: str
    refuses: bool


@dataclass(frozen=True)
class Verdict:
    """Why a run or a job is to end."""

    status: Status
    reason: Reason
    answer: Any = None


class Ruling:
    """Keeps the first verdict that any thread gives, placed at the latest message."""

    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.last: Message | None = None
        self._lock = threading.Lock()

    def halt(self, status: Status, stop: Stop, *, overrule: bool = False) -> None:
        self.give(Verdict(status, self.reason_for(stop)), overrule=overrule)

    def give(self, verdict: Verdict, *, overrule: bool = False) -> None:
        with self._lock:
            if self.verdict is None or overrule:
                self.verdict = verdict

    def reason_for(self, stop: Stop) -> Reason:
        index, speaker = (self.last.index, self.last.speaker) if self.last else (0, None)
        return Reason(stop.code, index, speaker, stop.sentence, stop.details, stop.quotes)


class Judge(Ruling):
    """The judge of one chat. Feed it with `observe` and `before_turn`; once it has a `verdict`, stop and `finish`."""

    def __init__(
        self,
        policy: Policy,
        *,
        progress: Reading,
        meter: Meter,
        live: bool,
        runs_code: bool = True,
        tags: Mapping[str, Any] | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        super().__init__()
        self.id = uuid.uuid4().hex
        self.policy = policy
        self.tags = dict(tags or {})
        self.meter = meter
        self.stopwatch = Stopwatch(clock or time.monotonic)
        self.transcript = Transcript()
        self.reader = Reader(runs_code=runs_code)
        self.requirements = Requirements()
        self.nudges: list[Nudge] = []
        self.watched: list[Reason] = []
        self._can_succeed = True
        self._live = live
        self._progress = progress
        self._history = Reader(runs_code=runs_code)
        self._last_recorded: Message | None = None
        self._tracing = log.isEnabledFor(logging.DEBUG)
        self._tree = Tree(policy, self._context_for)
        self._nested_leaves = [leaf for leaf in self._tree.leaves if leaf.policy.sees_nested_chats]
        self._turn_leaves = [leaf for leaf in self._tree.leaves if leaf.context.turn_checks]
        self.watches_turns = bool(self._turn_leaves)

    def observe(self, raw: Mapping[str, Any], cut_short: bool = False, is_canned: bool = False) -> Message:
        """Take the guarded chat's next message. Once there is a verdict, it is only recorded.

        `is_canned` marks an agent's fixed reply, such as "Please continue", which is nobody's work.
        """
        transcript = self.transcript
        transcript.append(raw)
        message = self.last = self.reader.read(raw, len(transcript.messages) - 1, cut_short)
        transcript.turns += message.kind == "reply"
        self._progress.hear(message, is_canned)
        if self.verdict is None:
            self._judge(message, self._tree.leaves)
        return message

    def observe_nested(self, raw: Mapping[str, Any], reader: Reader) -> Message:
        """Take a message of a chat inside the guarded one, which has its own `Reader(nested=True)`."""
        message = reader.read(raw, self.last.index if self.last else 0)
        message.chat = reader
        if self.verdict is None:
            self._judge(message, self._nested_leaves)
        return message

    def record(self, raw: Mapping[str, Any], is_canned: bool = False) -> None:
        """Add a message that no policy counts: a system message, a wrap-up, or the history that a run goes on from.

        The answer may come from that history.
        """
        self.transcript.append(raw)
        if self.verdict is None and raw.get("role") not in SYSTEM_ROLES:
            if self.last:
                self._history.skip_task()
            self._last_recorded = self._history.read(raw, len(self.transcript.messages) - 1)
            self._progress.hear(self._last_recorded, is_canned)

    def resume(self) -> None:
        """The chat goes on from the last recorded message, with no new task. Its open calls still await results."""
        self.last = self._last_recorded
        self.reader.skip_task()
        self.reader.unanswered = self._history.unanswered

    def before_turn(self, speaker: str) -> None:
        """Take the name of the agent that is about to speak. A turn that only runs tools is no handoff."""
        if self.watches_turns and self.verdict is None and self.last is not None:
            if calls_a_tool(self.last):
                return
            found = [(leaf, check(speaker)) for leaf in self._turn_leaves for check in leaf.context.turn_checks]
            # Reversed, so that of one policy's checks the first to fire gives the reason.
            self._decide({leaf: stop for leaf, stop in reversed(found) if stop}, self.last, between_turns=True)

    def rule_out_success(self) -> None:
        """A budget has cut some reply short, and whatever the team makes of that reply is incomplete."""
        self._can_succeed = False

    def end(self, status: Status, stop: Stop, *, as_planned: bool = False) -> None:
        """The chat is over, and no policy ended it. `as_planned` says that the team was built to end this way."""
        if self.verdict is None and self.last is not None and not self._has_open_call():
            found = {leaf: finding for leaf in self._tree.leaves if (finding := leaf.policy.at_end(stop, as_planned))}
            self._decide(found, self.last, between_turns=True)
        self.halt(status, stop)

    def reopen(self) -> None:
        """Withdraw the verdict, as when a person answers a success with feedback."""
        self.verdict = None
        self._tree.forget_successes()

    def finish(self, wrap_up: str | None = None, job_id: str | None = None) -> Outcome:
        """The outcome. The run must have a verdict; `halt` gives it one."""
        assert self.verdict is not None
        return Outcome(
            status=self.verdict.status,
            reason=self.verdict.reason,
            _partial=partial(str, wrap_up) if wrap_up else self._progress.partial(),
            messages=self.transcript.messages,
            watched=tuple(self.watched),
            nudges=tuple(nudge.reason for nudge in self.nudges),
            policy=self.policy,
            run_id=self.id,
            turns=self.transcript.turns,
            seconds=self.stopwatch.wall_time(),
            tags=self.tags,
            job_id=job_id,
            _answer=self.verdict.answer,
            _charges=partial(tuple, self.meter.charges()) if self._live else self.meter.charges,
        )

    def _has_open_call(self) -> bool:
        """Code that the team has talked past was only quoted. So is code in a recording that shows no executor."""
        calls = self.reader.unanswered
        if calls and calls[0].is_code:
            return self.last is not None and bool(self.last.calls) and (self._live or self.reader.has_run_code)
        return bool(calls)

    def _context_for(self, policy: Policy, decides: bool) -> RunContext:
        return RunContext(
            policy,
            self.requirements,
            self.meter,
            self.stopwatch.elapsed,
            self.tags,
            self._live,
            decides,
            self._progress,
        )

    def _judge(self, message: Message, leaves: list[Leaf]) -> None:
        found = {}
        for leaf in leaves:
            if (stop := leaf.check(message)) is not None:
                found[leaf] = stop
        if found:
            self._decide(found, message)
        if self._tracing:
            said = (f"{leaf.policy!r}: {found[leaf].code if leaf in found else 'go on'}" for leaf in leaves)
            where = "nested in message" if message.nested else "message"
            log.debug("%s %d from %r: %s", where, message.index, message.speaker, "; ".join(said))

    def _decide(self, found: Mapping[Leaf, Stop], message: Message, between_turns: bool = False) -> None:
        for leaf, stop in found.items():
            as_stop(stop, leaf.policy)
            if isinstance(stop.answer, Signal):
                self._progress.hear_signal(message, stop.answer)
        fired = {}
        for leaf, stop in found.items():
            if not leaf.policy.is_success:
                fired[leaf] = Firing(stop, is_success=False)
            elif not message.cut_short and self._can_succeed:
                answer = self._answer_of(stop, None if between_turns else message)
                author = None if leaf.author in self.requirements.absent_agents else leaf.author
                fired[leaf] = Firing(_answered(stop, answer), is_success=True, author=author)
        firing = self._tree.weigh(fired)
        self.watched += map(self.reason_for, self._tree.watched)
        self._tree.watched.clear()
        if firing:
            self.give(self._verdict_on(firing))
        else:
            self.nudges += (self._nudge(stop, text) for stop, text in self._tree.nudges)
        self._tree.nudges.clear()

    def _answer_of(self, stop: Stop, message: Message | None) -> Answer | None:
        """The answer of a success that fired on `message`, or between turns."""
        given = stop.answer
        if given is None:
            return self._progress.last_words(message)
        if isinstance(given, Answer):
            return given
        if isinstance(given, Signal) or (isinstance(given, str) and not given):
            return self._progress.answer()
        return Answer(given, self.last.index if self.last else 0)

    def _verdict_on(self, firing: Firing) -> Verdict:
        stop, answer = firing.stop, firing.stop.answer
        if not firing.is_success:
            return Verdict("fuse", self.reason_for(stop))
        if firing.author is not None or answer is None:  # Under `&`, a result may have come since it fired.
            answer = self._progress.answer(firing.author)
        if answer is not None:
            return Verdict("success", self.reason_for(_answered(stop, answer)), answer.value)
        lack = "nobody had given an answer" if firing.author is None else f"{firing.author} had given no answer"
        details = {**stop.details, "fired": stop.code}
        details.pop("answer_index", None)
        unanswered = replace(stop, code="no_answer", sentence=f"{stop.sentence}, but {lack}", details=details)
        return Verdict("ended", self.reason_for(unanswered))

    def _nudge(self, stop: Stop, text: str | None) -> Nudge:
        advice = text or "Do not repeat it. Say what you know so far, make a new plan, and try a different approach."
        return Nudge(
            self.reason_for(stop), f"This chat is not making progress: {stop.sentence}. {advice}", stop.refuses
        )


def _answered(stop: Stop, answer: Answer | None) -> Stop:
    source = {} if answer is None else {"answer_index": answer.source}
    return replace(stop, answer=answer, details={**stop.details, **source})
