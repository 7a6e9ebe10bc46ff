"""One run found in some logs, and rebuilt as far as its line allows, so that the views can draw it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, NoReturn

import msgspec

from ..core.outcome import Outcome
from ..core.policy import AnyOf, Policy
from ..core.stop import Reason
from ..core.text import shorten, text_of
from ..core.usage import Amount, Charge, Usage
from ..policies.policy_parser import from_data
from .policy_review import alternatives
from .run_line import Figure, LoggedReason, LoggedRun, converted, time_text
from .selection import Selection

_Count = Annotated[int, msgspec.Meta(ge=0)]

_IDS_TO_NAME = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoggedOutcome(Outcome):
    """An outcome read back from a log. It has no answer, and `messages` and `charges` only if they were logged."""

    usage: Usage = field()
    time: str
    nested_in: str | None
    """The id of the run around it."""
    message_count: int
    causes: Mapping[str, list[str]]
    """The tools and the exception that its reason names, under a label for each."""
    is_truncated: bool

    @property
    def transcript_note(self) -> str | None:
        if self.is_truncated:
            return "The run was too large for one line of the log, so its longest texts and lists are cut."
        if self.message_count and not self.messages:
            return "The transcript was not logged; Guard(log_messages=True) logs it."
        return None


class _Unsaved(Policy):
    """Stands for a part of a logged policy that cannot be rebuilt, such as the user's own code."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._text = f"{data.get('type', '')}(...)" + ".watch()" * ("watch" in data)

    def start(self, run: object) -> NoReturn:
        raise TypeError(f"the log does not hold all of {self!r}, so it cannot run")

    def __repr__(self) -> str:
        return self._text


class _LoggedCharge(msgspec.Struct):
    """An entry of a line's `charges`."""

    index: _Count
    agent: str
    model: str
    prompt_tokens: _Count
    completion_tokens: _Count
    usd: Figure | None
    estimated: bool

    def to_charge(self) -> Charge:
        usd = None if self.usd is None else Decimal(str(self.usd))
        amount = Amount(self.prompt_tokens, self.completion_tokens, 1, usd)
        return Charge(self.index, self.agent, self.model, amount, self.estimated)


class _RestOfLine(msgspec.Struct):
    """The fields that only one run's view needs."""

    usage: Usage
    messages: list[dict[str, Any]] = []
    charges: list[_LoggedCharge] = []
    truncated: bool = False


def find_run(selection: Selection, start: str) -> LoggedRun:
    """The run whose id begins with `start`."""
    found: dict[str, LoggedRun] = {}
    for run in selection:
        run_id = run.fields.run_id
        if run_id == start or (run_id.startswith(start) and len(found) <= _IDS_TO_NAME):
            found[run_id] = run
    if start in found or len(found) == 1:
        return found.get(start) or found.popitem()[1]
    if not found:
        raise ValueError("; ".join([f"no run's id starts with {start!r}", *selection.problems(), "`runs` lists them"]))
    ids = ", ".join(list(found)[:_IDS_TO_NAME]) + " and more" * (len(found) > _IDS_TO_NAME)
    raise ValueError(f"several ids start with {start!r}: {ids}; give more of the id")


def outcome_of_run(run: LoggedRun) -> LoggedOutcome:
    fields, record = run.fields, run.record
    rest = converted(record, _RestOfLine, strict=False)
    exception = fields.reason.exception()
    causes = {"Tool": fields.reason.tools(), "Exception": [exception] if exception else []}
    return LoggedOutcome(
        status=fields.status,
        reason=_reason(fields.reason),
        partial="",
        messages=rest.messages,
        watched=tuple(map(_reason, fields.watched)),
        nudges=tuple(map(_reason, fields.nudges)),
        policy=AnyOf(tuple(map(_policy, alternatives(record["policy"])))),
        run_id=fields.run_id,
        job_id=fields.job_id,
        turns=round(fields.turns),
        seconds=fields.seconds,
        tags=fields.tags,
        _answer=None,
        _charges=lambda: tuple(charge.to_charge() for charge in rest.charges),
        usage=rest.usage,
        time=time_text(run.ended),
        nested_in=next(iter(fields.nested_in or ()), None),
        message_count=round(fields.message_count),
        causes={label: names for label, names in causes.items() if names},
        is_truncated=rest.truncated,
    )


def _reason(logged: LoggedReason) -> Reason:
    """Where the sentence was not logged, the details stand in for it."""
    details = ", ".join(
        f"{name}={shorten(text_of(value))}" for name, value in logged.details.items() if value is not None
    )
    return Reason(logged.code, round(logged.index), logged.speaker, logged.sentence or details, logged.details)


def _policy(data: Mapping[str, Any]) -> Policy:
    try:
        return from_data(data)
    except ValueError:
        return _Unsaved(data)
