"""Whether a call may run: it must be approved, with the very arguments that were shown, and no key may be paused."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.context import Gate
from ..core.errors import WiringError
from ..core.message import Call
from ..core.stop import Stop, stop_for
from . import background
from .background import Deadline
from .chat_run import ChatRun
from .checkpoint import Bookmark, identity

_REFUSED = "Error: this call was not approved, so it did not run."

Answer = tuple[Call, str | None]


@dataclass(frozen=True)
class _SavedCalls:
    """The gate for calls that waited in a checkpoint, when the policy that goes on has none for them."""

    bookmark: Bookmark
    names: frozenset[str]
    ask: None = None

    def covers(self, call: Call) -> bool:
        return call.name in self.names and identity(call) in map(identity, self.bookmark.saved_calls)

    def needed(self, call: Call) -> Stop:
        return stop_for("approval_needed", {"tool": call.name}, refuses=True)


class Approvals:
    """The answers about one chat's calls: None to run the call, or else the text that is its result.

    A batch is asked about before any of it runs. Each call then `take`s its answer just before it runs, and is asked
    about there and then if it has none, as when a hook has changed its arguments.
    """

    def __init__(self, live: ChatRun) -> None:
        self.refusals: set[str] = set()
        """The texts that have stood in for results."""
        self._live = live
        self._kept: dict[str | None, list[Answer]] = {}
        """Each speaker's latest batch. Several agents may be at work at once."""

    def __bool__(self) -> bool:
        """Whether a call has anything to pass before it runs."""
        return bool(self._live.limits.gates or self._live.limits.shared)

    def covers(self, call: Call) -> bool:
        return any(gate.covers(call) for _, gate in self._live.limits.gates)

    def take_up_saved_calls(self) -> None:
        """As a resumed run begins: end it before any model call, if a call still waits and nobody can be asked."""
        live, calls = self._live, self._live.bookmark.saved_calls
        if ungated := frozenset(call.name for call in calls if not self.covers(call)):
            live.limits.gates.append((live, _SavedCalls(live.bookmark, ungated)))
        self._halt_if_nobody_answers(calls)

    def ask_about(self, batch: Sequence[Call]) -> list[Answer]:
        self._halt_if_nobody_answers(batch)
        answers = [(call, self._ask(call)) for call in batch]
        self._halt_if_paused()
        return self._keep(answers)

    async def a_ask_about(self, batch: Sequence[Call]) -> list[Answer]:
        self._halt_if_nobody_answers(batch)
        answers = [(call, await self._a_ask(call)) for call in batch]
        await self.a_halt_if_paused()
        return self._keep(answers)

    def take(self, call: Call) -> str | None:
        refusal = kept[1] if (kept := self._pop(call)) else self._ask(call)
        self._halt_if_paused()
        return refusal or self._why_too_late()

    async def a_take(self, call: Call) -> str | None:
        refusal = kept[1] if (kept := self._pop(call)) else await self._a_ask(call)
        await self.a_halt_if_paused()
        return refusal or self._why_too_late()

    def _keep(self, answers: list[Answer]) -> list[Answer]:
        # Approvals first: classic AutoGen runs a call without its id, and is not shown its refused twin.
        self._kept[answers[0][0].speaker] = sorted(answers, key=lambda answer: answer[1] is not None)
        return answers

    def _pop(self, call: Call) -> Answer | None:
        kept = self._kept.get(call.speaker, [])
        for place, (asked, _) in enumerate(kept):
            if call.id in (None, asked.id) and identity(asked) == identity(call):
                return kept.pop(place)
        return None

    def _ask(self, call: Call) -> str | None:
        with self._live.keeping_errors():
            for run, ask in self._askers(call):
                with self._live.stopwatch.paused():
                    said = ask(call)
                if inspect.iscoroutine(said):
                    said.close()
                    raise WiringError(f"ask is async, but {call.name} is called in a sync chat; pass a plain function")
                if refusal := self._refusal(run, call, said):
                    return refusal
        return self._why_too_late() if self.covers(call) else None

    async def _a_ask(self, call: Call) -> str | None:
        with self._live.keeping_errors():
            for run, ask in self._askers(call):
                with self._live.stopwatch.paused():
                    said = ask(call)
                    said = await Deadline(self._live, "run").wait_for(said) if inspect.isawaitable(said) else said
                if refusal := self._refusal(run, call, said):
                    return refusal
        return self._why_too_late() if self.covers(call) else None

    def _askers(self, call: Call) -> Iterator[tuple[ChatRun, Any]]:
        """Whom to ask about `call`. An answer that was given to `resume` stands in for the gates of its run."""
        self._halt_if_nobody_answers([call])
        saved: dict[ChatRun, object] = {}
        for run, gate in self._gates():
            if gate.covers(call) and not self._live.halted():
                if run not in saved:
                    saved[run] = run.bookmark.use_answer(call)
                yield run, gate.ask if saved[run] is None else lambda call, said=saved[run]: said

    def _halt_if_nobody_answers(self, batch: Sequence[Call]) -> None:
        for run, gate in self._gates():
            for call, saved in zip(batch, run.bookmark.answers_for(batch), strict=True):
                if gate.ask is None and saved is None and gate.covers(call) and not self._live.halted():
                    run.halt("fuse", gate.needed(call))
                    run.needs_approval(batch)

    def _gates(self) -> Iterator[tuple[ChatRun, Gate]]:
        """Each gate, with the run that it ends. A job's gate ends only the chat that needs the approval."""
        for scope, gate in self._live.limits.gates:
            inside = self._live.chain[: self._live.chain.index(scope) + 1]
            yield next(run for run in reversed(self._live.runs) if run in inside), gate

    def _halt_if_paused(self) -> None:
        for scope, limit in self._live.limits.shared:
            if not self._live.halted() and (stop := limit.paused()):
                scope.halt("stopped" if stop.code == "paused" else "fuse", stop)

    async def a_halt_if_paused(self) -> None:
        if self._live.limits.shared:
            await background.off_loop(self._halt_if_paused)

    def _why_too_late(self) -> str | None:
        return self._live.why_no_result(has_begun=False) if self._live.halted() else None

    def _refusal(self, run: ChatRun, call: Call, said: object) -> str | None:
        if said is True:
            return None
        if said is not False and not isinstance(said, str):
            raise TypeError(f"ask returned {said!r} for {call.name}; return True, False or the text of a refusal")
        self.refusals.add(text := said or _REFUSED)
        run.events.refused(call.speaker, Stop("not_approved", f"{call.name} was not approved", {"tool": call.name}))
        return text


def by(speaker: str, calls: Iterable[Call]) -> list[Call]:
    return [replace(call, speaker=speaker) for call in calls]
