"""A checkpoint: where a chat stood when its run ended, as data. docs/formats.md describes it.

This file has what every AutoGen shares: the envelope, the calls that wait for approval, and the nudges. Each adapter
supplies and reads its own `state`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..core.errors import WiringError
from ..core.message import Call

FORMAT = "autogen_policies.checkpoint"
VERSION = 1


@dataclass(eq=False)
class Waiting:
    """A call that needed approval, and what `resume` was told about it: True, False, a text, or None for nothing."""

    call: Call
    answer: bool | str | None = None


@dataclass(frozen=True)
class Checkpoint:
    """One that has been read and found whole, with the answers that came with it."""

    run_id: str
    chat_id: str
    state: dict[str, Any]
    waiting: list[Waiting]
    past_ids: list[str]
    notices: dict[str, Any]

    @classmethod
    def read(cls, data: object, host: str, approve: Mapping[str, bool | str] | None) -> Checkpoint:
        """`host` is "classic" or "agentchat". It runs and imports nothing that `data` names."""
        if not isinstance(data, Mapping):
            raise TypeError(f"resume takes outcome.checkpoint(), a dict, not a {type(data).__name__}; load JSON first")
        if data.get("format") != FORMAT:
            raise ValueError(f"this is not a checkpoint: its format is not {FORMAT!r}; pass outcome.checkpoint()")
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise ValueError(f"this checkpoint has version {version}; upgrade autogen_policies, which reads {VERSION}")
        try:
            body = json.loads(json.dumps({key: value for key, value in data.items() if key != "digest"}))
            if data.get("digest") != _digest(body):
                raise ValueError("it does not match its digest")
            waiting = [Waiting(Call(**each["call"]), each["answer"]) for each in body["waiting"]]
            past_ids, saved_by = body.get("past_ids", []), body["host"]
            saved = cls(body["run_id"], body["chat_id"], body["state"], waiting, past_ids, body["notices"])
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"this checkpoint is damaged or was edited ({error}); pass it as it was saved") from None
        if saved_by != host:
            cure = "TeamGuard" if saved_by == "agentchat" else "Guard"
            raise WiringError(f"this checkpoint is of another kind of AutoGen; resume it with a {cure}")
        saved._answer({} if approve is None else approve)
        return saved

    def _answer(self, approve: Mapping[str, bool | str]) -> None:
        if not isinstance(approve, Mapping):
            raise TypeError(
                f"approve is a {type(approve).__name__}; pass a dict of call ids, such as {{call.id: True}}"
            )
        by_id = {each.call.id: each for each in self.waiting}
        for call_id, answer in approve.items():
            if call_id not in by_id:
                raise ValueError(f"approve names the call {call_id!r}, but those that wait are {list(by_id)}")
            if not isinstance(answer, bool | str):
                raise TypeError(f"approve gives {answer!r} for {call_id}; pass True, False or the text of a refusal")
            by_id[call_id].answer = answer


class Bookmark:
    """One run's place in a chat that may span several runs."""

    def __init__(self, run_id: str, saved: Checkpoint | None) -> None:
        self.resumed_from = saved.run_id if saved else None
        self.ran_out = False
        """A budget has cut a reply short, which a resumed run must ask for anew."""
        self._run_id = run_id
        self._chat_id = saved.chat_id if saved else run_id
        # The id of every call that has waited in an earlier run of this chat.
        self._past_ids = sorted({*saved.past_ids, *(str(each.call.id) for each in saved.waiting)}) if saved else []
        self._saved = list(saved.waiting) if saved else []  # From the checkpoint, and not yet about to run.
        self._used: list[Waiting] = []  # Taken from `_saved` in the current turn.
        self._vouched: list[Waiting] = []  # Those of `_saved` that stand for calls that have already run.
        self._waiting: list[Waiting] = []  # What this run has ended on.
        self._host = ""
        self._state: Callable[[], Mapping[str, Any]] | None = None

    def save_with(self, host: str, state: Callable[[], Mapping[str, Any]]) -> None:
        """`state` may be called long after the run, so it must not read the team. It raises if there is no going on."""
        self._host, self._state = host, state

    @property
    def saved_calls(self) -> list[Call]:
        """Those that needed approval in an earlier run, and have not had their turn."""
        return [each.call for each in self._saved if each not in self._vouched]

    def answers_for(self, batch: Iterable[Call]) -> list[bool | str | None]:
        return [saved.answer if saved else None for saved in _matches(batch, self._saved)]

    def use_answer(self, call: Call) -> bool | str | None:
        """Each saved answer is good for one call."""
        [saved] = _matches([call], self._saved)
        if saved is None:
            return None
        self._saved.remove(saved)
        if saved.answer is not None:
            self._used.append(saved)
        return saved.answer

    def vouch_for(self, done: Sequence[Call]) -> None:
        """These calls ran before the stop. They will only be given their saved results, so nobody is asked."""
        approved = _matches(done, [each for each in self._saved if each.answer is True])
        self._vouched = [Waiting(call, True) for call, saved in zip(done, approved, strict=True) if saved is None]
        self._saved[:0] = self._vouched

    def moved_on(self, has_open_calls: bool) -> None:
        """A turn is final. Until then a checkpoint keeps the answers that it used, since it may be taken again."""
        self._used = []
        self._saved = [each for each in self._saved if has_open_calls and each not in self._vouched]

    def wait_for(self, batch: Iterable[Call]) -> None:
        """The run ends because these calls need approval. A call that waited before keeps its id.

        Some servers number the calls of every reply from 0. A new call gets an id of ours if its own has been used, so
        that an answer which arrives twice cannot approve a later call.
        """
        calls, self._waiting = list(batch), []
        for call, saved in zip(calls, _matches(calls, self._saved), strict=True):
            taken = [*self._past_ids, *(each.call.id for each in self._waiting)]
            if not call.id or call.id in taken:
                call = replace(call, id=f"call_{_digest([self._chat_id, len(taken), *identity(call)])[:24]}")
            self._waiting.append(saved or Waiting(call))

    @property
    def pending(self) -> tuple[Call, ...]:
        return tuple(each.call for each in self._waiting if each.answer is None)

    def checkpoint(self, notices: Mapping[str, Any]) -> dict[str, Any]:
        if self._state is None:
            raise WiringError("this run had no chat to go on with, so it has no checkpoint")
        known = dict.fromkeys([*self._used, *self._waiting, *self._saved])
        # A call that still has no answer was not made again, if the run now waits for others.
        kept = [each for each in known if each.answer is not None or each in (self._waiting or self._saved)]
        body = {
            "format": FORMAT,
            "version": VERSION,
            "run_id": self._run_id,
            "chat_id": self._chat_id,
            "host": self._host,
            "waiting": [asdict(each) for each in kept if each not in self._vouched],
            "past_ids": self._past_ids,
            "notices": notices,
        }
        try:
            data: dict[str, Any] = json.loads(json.dumps({**body, "state": self._state()}, allow_nan=False))
        except WiringError:
            raise
        except (TypeError, ValueError) as error:
            raise WiringError(f"this chat holds a value that a checkpoint cannot store as JSON: {error}") from None
        return data | {"digest": _digest(data)}


def _matches(batch: Iterable[Call], among: Sequence[Waiting]) -> list[Waiting | None]:
    """A call that is made anew, as in a nested chat, has a new id. Its tool and arguments must be the same."""
    left, found = list(among), []
    for call in batch:
        alike = [each for each in left if identity(each.call) == identity(call)]
        found.append(saved := min(alike, key=lambda each: each.call.id != call.id, default=None))
        left = [each for each in left if each is not saved]
    return found


def identity(call: Call) -> tuple[str, str]:
    """The same however the arguments are spaced or ordered."""
    with suppress(ValueError, RecursionError):
        if not call.is_code:
            return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    return call.name, call.arguments.strip()


def _digest(data: object) -> str:
    """The same after a store has reordered keys, or has written 1.0 as 1."""
    plain = json.loads(json.dumps(data), parse_int=float)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
