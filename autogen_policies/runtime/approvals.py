"""Asking whether a call may run. Each answer is good for one call, with the very arguments that were shown."""

from __future__ import annotations

import inspect
import json
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..core.errors import WiringError
from ..core.message import Call
from ..core.stop import Stop
from .chat_run import ChatRun
from .deadline import Deadline

_REFUSED = "Error: this call was not approved, so it did not run."

Answer = tuple[Call, str | None]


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
        return bool(self._live.gates)

    def covers(self, call: Call) -> bool:
        return any(gate.covers(call) for _, gate in self._live.gates)

    def ask_about(self, batch: Sequence[Call]) -> list[Answer]:
        return self._keep([(call, self._ask(call)) for call in batch])

    async def a_ask_about(self, batch: Sequence[Call]) -> list[Answer]:
        return self._keep([(call, await self._a_ask(call)) for call in batch])

    def take(self, call: Call) -> str | None:
        return kept[1] if (kept := self._pop(call)) else self._ask(call)

    async def a_take(self, call: Call) -> str | None:
        return kept[1] if (kept := self._pop(call)) else await self._a_ask(call)

    def _keep(self, answers: list[Answer]) -> list[Answer]:
        # Approvals first: classic AutoGen runs a call without its id, and is not shown its refused twin.
        self._kept[answers[0][0].speaker] = sorted(answers, key=lambda answer: answer[1] is not None)
        return answers

    def _pop(self, call: Call) -> Answer | None:
        kept = self._kept.get(call.speaker, [])
        for place, (asked, _) in enumerate(kept):
            if call.id in (None, asked.id) and _identity(asked) == _identity(call):
                return kept.pop(place)
        return None

    def _ask(self, call: Call) -> str | None:
        with self._live.keeping_errors():
            for live, ask in self._askers(call):
                with self._live.waiting_for_a_person():
                    said = ask(call)
                if inspect.iscoroutine(said):
                    said.close()
                    raise WiringError(f"ask is async, but {call.name} is called in a sync chat; pass a plain function")
                if refusal := self._refusal(live, call, said):
                    return refusal
        return self._why_too_late(call)

    async def _a_ask(self, call: Call) -> str | None:
        with self._live.keeping_errors():
            for live, ask in self._askers(call):
                with self._live.waiting_for_a_person():
                    said = ask(call)
                    said = await Deadline(self._live, "run").wait_for(said) if inspect.isawaitable(said) else said
                if refusal := self._refusal(live, call, said):
                    return refusal
        return self._why_too_late(call)

    def _askers(self, call: Call) -> Generator[tuple[ChatRun, Any], None, None]:
        for live, gate in self._live.gates:
            if gate.covers(call) and not self._live.halted():
                if gate.ask is None:
                    live.halt("fuse", gate.needed(call))
                else:
                    yield live, gate.ask

    def _why_too_late(self, call: Call) -> str | None:
        return self._live.why_no_result(has_begun=False) if self.covers(call) and self._live.halted() else None

    def _refusal(self, live: ChatRun, call: Call, said: object) -> str | None:
        if said is True:
            return None
        if said is not False and not isinstance(said, str):
            raise TypeError(f"ask returned {said!r} for {call.name}; return True, False or the text of a refusal")
        self.refusals.add(text := said or _REFUSED)
        live.refused(call.speaker, Stop("not_approved", f"{call.name} was not approved", {"tool": call.name}))
        return text


def by(speaker: str, calls: Iterable[Call]) -> list[Call]:
    return [replace(call, speaker=speaker) for call in calls]


def _identity(call: Call) -> tuple[str, str]:
    """The same however the arguments are spaced."""
    with suppress(ValueError, RecursionError):
        if not call.is_code:
            return call.name, json.dumps(json.loads(call.arguments))
    return call.name, call.arguments.strip()
