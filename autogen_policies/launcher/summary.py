"""What the launcher says of its command: a line for each run, and the summary. Neither claims more than was seen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import get_args

from ..core.outcome import Status
from ..core.policy import Policy
from ..core.stop import in_units
from ..core.text import counted, dollars
from ..core.usage import Usage
from ..meter.allowance import Limits
from ..policies.budget import Budget
from .journal import Entry, Journal

_NO_CHAT = "no chat was guarded: no AutoGen chat or model call was seen"


def progress_line(run: Entry, policy: Policy | None, so_far: Usage, total: Limits) -> str:
    limits: dict[str, int | Decimal] = {}
    leaves = () if policy is None else policy.leaves()
    for budget in (leaf for leaf in leaves if isinstance(leaf, Budget) and leaf.by is None):
        # The highest, since a lower one beside it is as a rule only a warning.
        limits |= {unit: max(limit, limits.get(unit, limit)) for unit, limit in budget.limits.items()}
    spending = _against(limits, run.usage) if limits else str(run.usage)
    line = f"run {run.run_id[:8]} {run.status} ({run.code}): {counted(run.turns, 'turn')}, {spending}"
    return f"{line}; total {_against(total, so_far)}" if total else line


def summary_lines(journal: Journal, total: Limits, was_cut_short: bool) -> Iterator[str]:
    if journal.processes:
        processes = f"{journal.processes:,} process{'es' * (journal.processes > 1)}"
        runs = counted(journal.endings.total() + journal.unfinished, "run")
        yield f"{runs} in {processes}: {', '.join(_by_status(journal))}"
        yield _bill(journal, total)
    else:
        yield _NO_CHAT
    if journal.watched:
        yield f"would have fired: {_tally(journal.watched)}"
    if journal.unfinished:
        yield "an unfinished run may have spent more: its process was killed, or is still running"
    if was_cut_short:
        yield "the total cut some work short"
    yield from journal.remarks


def summary_data(journal: Journal, was_cut_short: bool) -> dict[str, object]:
    usage = journal.usage.to_dict()
    del usage["by_agent"]
    return {
        "version": 1,
        "processes": journal.processes,
        "endings": [{"status": status, "code": code, "runs": runs} for (status, code), runs in journal.endings.items()],
        "unfinished": journal.unfinished,
        "watched": journal.watched,
        "usage": usage if journal.processes else None,
        "usage_is_whole": journal.is_whole,
        "total_reached": was_cut_short,
        "notes": [*([] if journal.processes else [_NO_CHAT]), *journal.remarks],
    }


def _by_status(journal: Journal) -> Iterator[str]:
    for status in get_args(Status):
        if codes := Counter({code: count for (each, code), count in journal.endings.items() if each == status}):
            yield f"{codes.total():,} {status} ({_tally(codes)})"
    if journal.unfinished:
        yield f"{journal.unfinished:,} unfinished"


def _tally(codes: Counter[str]) -> str:
    return ", ".join(f"{code} {count:,}" for code, count in codes.most_common())


def _bill(journal: Journal, total: Limits) -> str:
    usage = journal.usage
    if not journal.is_whole and not usage.calls:
        bill = "unknown"
    else:
        bill = f"{'' if journal.is_whole else 'at least '}{usage}"
        bill += ", cost unknown: a model has no price" if usage.usd is None else ""
    cap = " and ".join(in_units(unit, limit) for unit, limit in total.items())
    return f"bill: {bill}; the cap was {cap}" if cap else f"bill: {bill}"


def _against(limits: Mapping[str, int | Decimal], usage: Usage) -> str:
    def used(unit: str) -> str:
        if unit != "usd":
            return f"{getattr(usage, unit):,}"
        return "an unknown cost" if usage.usd is None else dollars(usage.usd)

    spending = ", ".join(f"{used(unit)} of {in_units(unit, limit)}" for unit, limit in limits.items())
    return spending + " (estimated)" * usage.estimated
