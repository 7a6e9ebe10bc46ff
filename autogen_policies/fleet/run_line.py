"""One line of a run log: decoded, checked, and rebuilt as an `Outcome`. docs/formats.md describes the fields."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NoReturn, TypeVar

import msgspec

from ..core.outcome import Outcome, Status
from ..core.policy import AnyOf, Policy
from ..core.stop import Reason, rebuilt_sentence
from ..core.text import shorten, text_of
from ..core.usage import Amount, Charge, Usage
from ..policies.policy_data import from_data
from ..textfile import MAX_DEPTH, check_depth, parse_json
from .policy_review import LARGEST_FIGURE, alternatives
from .run_log import FORMAT, VERSION

CAUSE_DETAILS = frozenset({"tool", "tools", "type"})
"""The details of a reason that can name a tool or an exception."""

Figure = Annotated[float, msgspec.Meta(ge=0, lt=LARGEST_FIGURE)]
_Count = Annotated[int, msgspec.Meta(ge=0)]
_Shape = TypeVar("_Shape")

_LATEST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
# The two ways in which msgspec's errors end: "missing required field `turns`" and "at `$.watched[0].code`".
_FIELD_AT_FAULT = re.compile(r"(\w+)(?:\[[\d.]+\])*`$")


class LoggedReason(msgspec.Struct, gc=False):
    """A `Reason` as it is logged. Its sentence is there only if messages were logged."""

    code: str
    index: Figure = 0
    speaker: str | None = None
    sentence: str | None = None
    details: dict[str, Any] = {}

    def tools(self) -> list[str]:
        """The tools that it names. A user's own policy may keep anything under these keys."""
        named = self.details.get("tools") or self.details.get("tool")
        return [tool for tool in (named if isinstance(named, list) else [named]) if tool and isinstance(tool, str)]

    def exception(self) -> str | None:
        kind = self.details.get("type")
        return kind if self.code == "exception" and isinstance(kind, str) else None


class LoggedUsage(msgspec.Struct, gc=False, kw_only=True):
    """The totals of a `Usage`."""

    usd: Figure | None = None
    tokens: Figure
    prompt_tokens: Figure
    completion_tokens: Figure
    calls: Figure
    estimated: bool = False


class RunFields(msgspec.Struct, gc=False, kw_only=True):
    """The fields that select, sort and add up runs. The rest of a line, such as its messages, is passed over."""

    format: Literal["autogen_policies.run"]
    version: Annotated[float, msgspec.Meta(ge=1, le=VERSION)]  # A tool such as pandas may save 1 as 1.0.
    time: str
    run_id: str = ""
    job_id: str | None = None
    nested_in: tuple[str, ...] | None = None
    """The ids of the runs around it, from the inside out. Each of those was charged for this one's calls too."""
    status: Status
    reason: LoggedReason
    watched: list[LoggedReason]
    nudges: list[LoggedReason]
    usage: LoggedUsage
    turns: Figure
    message_count: Figure
    seconds: Figure
    largest_prompt_tokens: Figure = 0
    tags: dict[str, Any]
    policy: msgspec.Raw
    """Left as JSON, since most runs share theirs with many others."""

    def tag(self, name: str) -> str | None:
        """A tag's value as one would type it. The job's id passes for a tag, unless a real one has its name."""
        value = self.tags.get(name, self.job_id if name == "job_id" else None)
        if value is None or isinstance(value, str):
            return value
        return json.dumps(value, sort_keys=True, ensure_ascii=False)


class LoggedRun(msgspec.Struct, gc=False):
    """A sound line of a log. `ended` is its time in seconds since 1970."""

    fields: RunFields
    ended: float
    line: str

    @property
    def record(self) -> dict[str, Any]:
        """The whole line, parsed afresh."""
        record: dict[str, Any] = json.loads(self.line, parse_constant=str)
        return record


_decode = msgspec.json.Decoder(RunFields).decode


def parse_run(line: str) -> LoggedRun:
    """Raises ValueError, with a cause that quotes nothing from the line."""
    # Few lines have enough brackets to be too deep, and `replace` finds them several times faster than `count`.
    if len(line) - len(line.replace("{", "").replace("[", "")) > MAX_DEPTH:
        check_depth(line)
    try:
        fields = _decode(line)
    except (msgspec.DecodeError, UnicodeError):
        # The standard parser tells a torn line from a foreign one, and reads the lone surrogates that a tag may hold.
        record = _record_of(line.rstrip())
        fields = _converted({**record, "policy": msgspec.Raw(json.dumps(record.get("policy")))}, RunFields)
    if not bytes(fields.policy).startswith(b"{"):
        raise ValueError(_not_valid("policy"))
    try:
        return LoggedRun(fields, parse_time(fields.time), line)
    except ValueError:
        raise ValueError(_not_valid("time")) from None


def parse_running(line: str) -> LoggedRun:
    """The line of a run in progress. No log may hold its status, "running", which therefore stays out of its fields."""
    run = parse_run(json.dumps({**json.loads(line), "status": "ended"}))
    return LoggedRun(run.fields, run.ended, line)


def _converted(record: dict[str, Any], shape: type[_Shape], *, strict: bool = True) -> _Shape:
    """`record` as `shape`, or a ValueError that names the field at fault."""
    try:
        return msgspec.convert(record, shape, strict=strict)
    except (msgspec.ValidationError, UnicodeError) as error:
        field = _FIELD_AT_FAULT.search(str(error))
        raise ValueError(_not_valid(field[1] if field else "text")) from None


def parse_time(text: str) -> float:
    """An ISO 8601 date or time as seconds since 1970. With no offset, it is in UTC."""
    moment = datetime.fromisoformat(text)
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds < _LATEST_TIME:
        raise ValueError(f"{text} is out of range")
    return seconds


def _record_of(line: str) -> dict[str, Any]:
    try:
        record = parse_json(line)
    except ValueError:
        opening = f'{{"format":"{FORMAT}"'
        is_ours = opening.startswith(line.strip("\0 ")[: len(opening)].replace(" ", "")) and line.strip() != "{"
        raise ValueError("torn, as when a writer dies in the middle of a line" if is_ours else "not JSON") from None
    if type(record) is not dict or record.get("format") != FORMAT:
        raise ValueError("JSON, but not a run")
    if type(record.get("version")) is int and record["version"] > VERSION:
        raise ValueError(f"a format version newer than this release reads ({VERSION}); upgrade autogen_policies")
    return record


def _not_valid(field: str) -> str:
    return f"a run whose {field} is missing or not valid"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoggedOutcome(Outcome):
    """An outcome read back from a log. It has its answer, `messages` and `charges` only if they were logged."""

    usage: Usage = field()
    run: LoggedRun
    is_truncated: bool
    lacks_answer: bool
    """Whether it is a success whose answer was not logged."""

    @property
    def answer(self) -> Any:
        if self.lacks_answer:
            raise ValueError("the log does not hold this run's answer; replay its messages under its policy")
        return super().answer

    @property
    def transcript_note(self) -> str | None:
        if self.is_truncated:
            return "The run was too large for one line of the log, so its longest texts and lists are cut."
        if self.run.fields.message_count and not self.messages:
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
    resumed_from: str | None = None
    truncated: bool = False


def transcript_of(run: LoggedRun) -> tuple[list[dict[str, Any]], list[Charge], bool]:
    """The run's messages and model calls, if they were logged, and whether its line had to be cut."""
    rest = _converted(run.record, _RestOfLine, strict=False)
    return rest.messages, [charge.to_charge() for charge in rest.charges], rest.truncated


def outcome_of_run(run: LoggedRun) -> LoggedOutcome:
    fields, record = run.fields, run.record
    rest = _converted(record, _RestOfLine, strict=False)
    return LoggedOutcome(
        status=fields.status,
        reason=_reason(fields.reason),
        _partial=str,
        messages=rest.messages,
        watched=tuple(map(_reason, fields.watched)),
        nudges=tuple(map(_reason, fields.nudges)),
        policy=AnyOf(tuple(map(_policy, alternatives(record["policy"])))),
        run_id=fields.run_id,
        job_id=fields.job_id,
        resumed_from=rest.resumed_from,
        turns=round(fields.turns),
        seconds=fields.seconds,
        tags=fields.tags,
        _answer=record.get("answer"),
        _charges=lambda: tuple(charge.to_charge() for charge in rest.charges),
        usage=rest.usage,
        run=run,
        is_truncated=rest.truncated,
        lacks_answer=fields.status == "success" and "answer" not in record,
    )


def _reason(logged: LoggedReason) -> Reason:
    """The sentence of a user's own policy cannot be rebuilt, so its details stand in for it."""
    details = logged.details
    pairs = (f"{name}={shorten(text_of(value))}" for name, value in details.items() if value is not None)
    sentence = logged.sentence or rebuilt_sentence(logged.code, details) or ", ".join(pairs)
    return Reason(logged.code, round(logged.index), logged.speaker, sentence, details)


def _policy(data: Mapping[str, Any]) -> Policy:
    try:
        return from_data(data)
    except ValueError:
        return _Unsaved(data)
