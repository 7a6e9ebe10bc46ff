"""An outcome laid out message by message: who spoke, what it cost, and what the policies said of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from ..core.message import SYSTEM_ROLES, Message
from ..core.outcome import Outcome
from ..core.reader import Reader
from ..core.stop import Reason
from ..core.text import counted
from ..core.usage import Amount
from ..fleet.policy_review import CAP_SETTINGS, caps_of
from ..fleet.run_line import LoggedOutcome
from ..policies.policy_data import logged_leaf, to_data
from .tables import figure

_AGENT_COLOURS = 6
_MOST_CHARACTERS = 4000
_EFFECTS = {"stop": "Stopped here", "nudge": "Nudged here", "watch": "Would have stopped here"}


class Finding(NamedTuple):
    """What a policy said of a message. `effect` is "stop", "nudge" or "watch"."""

    effect: str
    reason: Reason


class Story:
    """A chat with no messages still has a place 0, for its totals."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.messages = list(_read(outcome))
        self.last = max(len(self.messages) - 1, 0)
        self.caps = caps_of(to_data(outcome.policy, logged_leaf))
        self.costs = [Amount()] * (self.last + 1)
        for charge in outcome.charges:
            # A summary, or a selection that led to no message, is paid for after the last one.
            index = min(charge.message_index, self.last)
            self.costs[index] = self.costs[index].plus(charge.amount)
        self.totals = list(accumulate(self.costs, Amount.plus))
        self.is_priced = bool(outcome.usage.usd)
        self.findings: dict[int, list[Finding]] = {}
        self.repeated: set[int] = set()
        for effect, reasons in (("watch", outcome.watched), ("nudge", outcome.nudges), ("stop", [outcome.reason])):
            for reason in reasons:
                self.findings.setdefault(reason.index, []).append(Finding(effect, reason))
                self.repeated.update(_repeated(reason))
        names = [message.speaker for message in self.messages if not _is_system(message.raw)]
        self._places = {name: place for place, name in enumerate(dict.fromkeys([*names, *outcome.usage.by_agent]))}

    @property
    def measure(self) -> str:
        """What to plot: the unit whose budget is nearest to spent, or else money if it is known."""
        units = [unit for unit in CAP_SETTINGS["Budget"] if unit in self.caps and self.knows(unit)]
        if units:
            return max(units, key=lambda unit: self.spent(unit, self.last) / self.caps[unit])
        return "usd" if self.is_priced else "tokens"

    def knows(self, unit: str) -> bool:
        return getattr(self.totals[-1], unit) is not None

    def spent(self, unit: str, index: int) -> float:
        return float(getattr(self.totals[index], unit))

    def cost_text(self, index: int) -> str | None:
        cost = self.costs[index]
        price = f" · {figure('usd', float(cost.usd))}" if cost.usd else ""
        return counted(cost.tokens, "token") + price if cost.calls else None

    def marks(self, message: Message) -> list[str]:
        """What is worth noting about a message, in a word or two each."""
        unapproved = marked if isinstance(marked := message.raw.get("not_approved"), list) else []
        marks = {
            message.kind: message.kind != "reply" and not _is_system(message.raw),
            "calls": bool(message.calls),
            "not approved": bool(unapproved),
            "failed": any(each.failed and not (each.call and each.call.id in unapproved) for each in message.results),
            "cut short": message.cut_short,
            "repeated": message.index in self.repeated,
        }
        return [mark for mark, applies in marks.items() if applies]

    def headline(self, finding: Finding) -> str:
        return "Ended here" if finding.effect == "stop" and self.outcome.status == "ended" else _EFFECTS[finding.effect]

    def colour(self, speaker: str) -> str:
        """Whoever sets the task is grey, and the others take turns through the palette."""
        place = self._places.get(speaker, 0)
        return f"agent{(place - 1) % _AGENT_COLOURS + 1 if place else 0}"


def facts_of(outcome: LoggedOutcome) -> list[tuple[str, str]]:
    """What a logged run's line says beyond its verdict and its usage, each fact with a label."""
    reason, outer = outcome.run.fields.reason, outcome.run.fields.nested_in
    facts = [
        ("Tool", ", ".join(reason.tools())),
        ("Exception", reason.exception()),
        *(("Watched", str(watched)) for watched in outcome.watched),
        *(("Nudged", str(nudge)) for nudge in outcome.nudges),
        ("Job", outcome.job_id),
        ("Inside", outer[0] if outer else None),
        ("Resumes", outcome.resumed_from),
    ]
    return [(label, fact) for label, fact in facts if fact]


def abridged(text: str) -> str:
    """A very long text without its middle. The end is where a stop word or an error stands."""
    left_out, half = len(text) - _MOST_CHARACTERS, _MOST_CHARACTERS // 2
    return f"{text[:half]}\n[… {counted(left_out, 'character')} not shown …]\n{text[-half:]}" if left_out > 0 else text


def _is_system(raw: Mapping[str, Any]) -> bool:
    return raw.get("role") in SYSTEM_ROLES


def _read(outcome: Outcome) -> Iterator[Message]:
    reader = Reader(runs_code=False)
    for index, raw in enumerate(outcome.messages):
        # A system message is read apart, or it would pass for the task.
        yield (Reader() if _is_system(raw) else reader).read(raw, index)


def _repeated(reason: Reason) -> list[int]:
    # A user's own policy may keep anything under this key.
    indexes = reason.details.get("messages")
    return [index for index in indexes if type(index) is int] if isinstance(indexes, list | tuple) else []
