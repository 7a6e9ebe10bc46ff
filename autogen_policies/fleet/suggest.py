"""Limits that leave room for the runs that end well, and what they would have done to the runs in a log."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.policy import Policy
from ..core.text import counted
from ..policies.policy_data import Data, exact_leaf, from_data, to_data
from .log_reader import MEASURES, STATUSES
from .policy_review import CAP_SETTINGS, Caution, alternatives, caps_of, limits_whole_run, own_caps, review
from .run_table import Ending, RunTable, in_units

VERSION = 1

_AUTOGENS_CAPS = {"max_round", "autogen_max_turns", "reply_cap"}
_CAP_CODES = {"max_turns", "max_messages", "max_tool_calls", "budget", "shared_budget", "timeout", *_AUTOGENS_CAPS}
# These endings count as healthy only in a log with no better ones, such as that of a team built to run set rounds.
_MAY_BE_HEALTHY = {"no_answer", "no_edge", "direct_call", *_AUTOGENS_CAPS}
# A hard budget holds a call's worst case, and without the model's tokenizer it counts each byte of the prompt as a
# token. So a run needs room for more than it is billed.
_BYTES_PER_TOKEN = 5
_HELD_MEASURES = ("usd", "tokens", "prompt_tokens")
# A cap this many times past the new limits hid nothing: the log shows that successes had died out well before it.
_CLEAR_OF_SUCCESSES = 2
_LEAST_SECONDS = 10  # A cold start or one retry takes seconds, however quick the logged runs were.
_SAVINGS = ("usd", "tokens", "turns", "seconds")


def suggest_limits(table: RunTable, *, keep: float = 99, headroom: float = 25) -> tuple[Policy, dict[str, Any]]:
    """The log's latest policy with new limits, and the evidence as data. `keep` and `headroom` are percentages."""
    if not 0 < keep < 100 or not 0 <= headroom <= 10_000:
        raise ValueError("keep must lie between 0 and 100, and headroom from 0 to 10,000")
    endings, doubts = _healthy_endings(table)
    count = len(healthy := table.rows_of(endings))
    parts, cautions = _rebuildable_parts(table.latest_policy)
    current = caps_of({"any": parts})
    has_prices = not table.unpriced and table.columns["usd"][healthy].any()
    is_hard = all(part.get("hard", True) for part in parts if part.get("type") == "Budget" and own_caps(part))
    wanted = {"turns", "seconds", "usd" if has_prices else "tokens", *current}
    # With n healthy runs, a new one passes the value of this rank with a chance of at most 1 - keep.
    rank = math.ceil((count + 1) * Decimal(str(keep)) / 100)
    limits: dict[str, Data] = {}
    for measure in filter(wanted.__contains__, MEASURES):
        needs = _needs(table, measure) if is_hard and measure in _HELD_MEASURES else table.columns[measure]
        used, needed = (_at_rank(values[healthy], rank) for values in (table.columns[measure], needs))
        if needed or measure in ("turns", "seconds"):
            limits[measure] = {
                "used": in_units(measure, used),
                "needed": in_units(measure, needed),
                "limit": _limit(measure, needed, headroom),
                "current": current.get(measure),
            }
    policy = _with_limits(parts, {measure: figures["limit"] for measure, figures in limits.items()})
    effect, censored = _effect(table, limits, endings)
    cautions += doubts + _too_few(count, rank, keep) + _censoring(censored, count, keep) + review(policy)
    if table.in_jobs:
        sentence = "these limits are for one run, but inside a job Budget and Timeout cover all of its runs together"
        cautions.append(Caution("jobs", f"{sentence}; `report --by job_id --json` gives each job's totals"))
    return policy, {
        "version": VERSION,
        "files": table.selection.files,
        "where": table.selection.filters.where,
        "runs": len(table),
        "successes": sum(runs for (status, _), runs in table.counts().items() if status == "success"),
        "healthy": count,
        "keep": keep,
        "headroom": headroom,
        "limits": limits,
        "policy": to_data(policy, exact_leaf),
        **effect,
        "warnings": [caution._asdict() for caution in cautions + table.cautions()],
    }


def _healthy_endings(table: RunTable) -> tuple[set[Ending], list[Caution]]:
    """The endings of the runs that the limits must leave room for: successes, and teams that stop by themselves."""
    finished = {ending for ending in table.endings if ending.status in ("success", "ended")}
    if sure := {ending for ending in finished if ending.code not in _MAY_BE_HEALTHY}:
        return sure, []
    likely = {ending for ending in table.endings if ending.code in _MAY_BE_HEALTHY}
    if not likely:
        raise ValueError(f"no success in {counted(len(table), 'run')} to draw limits from; `report` says why they stop")
    codes = " or ".join(sorted(ending.code for ending in likely))
    sentence = f"no run succeeded, so the limits come from those that ended as {codes}; check that they did their work"
    return likely, [Caution("no_successes", sentence)]


def _needs(table: RunTable, measure: str) -> NDArray[np.float64]:
    """What each run spent, plus the room to hold its largest prompt, at the run's average price of a token."""
    spent, tokens = table.columns[measure], table.columns["prompt_tokens" if measure == "prompt_tokens" else "tokens"]
    price = np.divide(spent, tokens, out=np.zeros(len(table)), where=tokens > 0)
    return np.asarray(spent + price * (_BYTES_PER_TOKEN - 1) * table.largest_prompts)


def _at_rank(values: NDArray[np.float64], rank: int) -> float:
    sample = np.sort(values[~np.isnan(values)])
    return float(sample[min(rank, len(sample)) - 1]) if len(sample) else 0


def _limit(measure: str, needed: float, headroom: float) -> float:
    """Rounded up to two figures, and always above `needed`: a limit that is merely reached can still stop a run."""
    base = Decimal(f"{needed:.12g}")
    two_figures = Context(prec=2, rounding=ROUND_CEILING)
    limit = max(two_figures.plus(base * (1 + Decimal(str(headroom)) / 100)), two_figures.next_plus(base))
    return float(limit) if measure == "usd" else max(_LEAST_SECONDS if measure == "seconds" else 1, math.ceil(limit))


def _rebuildable_parts(data: Mapping[str, Any]) -> tuple[list[Data], list[Caution]]:
    parts, cautions = [], []
    for part in alternatives(data):
        try:
            from_data(part)
        except ValueError:
            name = part.get("type", "a combination")
            sentence = f"the log does not hold all of {name}, so the policy leaves it out; add it back with |"
            cautions.append(Caution("left_out", sentence))
        else:
            parts.append(dict(part))
    return parts, cautions


def _with_limits(parts: list[Data], limits: Mapping[str, float]) -> Policy:
    """Change the caps that are there, keeping their other settings, and add the ones that are not."""
    for kind, settings in CAP_SETTINGS.items():
        new = {setting: limits[measure] for measure, setting in settings.items() if measure in limits}
        holders = [part for part in parts if part.get("type") == kind and limits_whole_run(part)]
        for holder in holders:
            holder.update(new)
        if new and not holders:
            parts.append({"type": kind, **new})
    return from_data({"any": parts})


def _effect(table: RunTable, limits: Mapping[str, dict[str, Any]], healthy: set[Ending]) -> tuple[Data, Counter[str]]:
    """What the limits would have cut and saved; and, by code, the runs that a cap stopped near or under them."""
    reach = np.zeros(len(table))  # How far each run went, as a multiple of the first limit that it would have met.
    for measure, figures in limits.items():
        multiples = table.columns[measure] / figures["limit"]
        figures["runs_over"] = int((multiples > 1).sum())
        reach = np.fmax(reach, multiples)  # fmax ignores the NaN of a run with no price.
    over, near = (table.counts(np.flatnonzero(rows)) for rows in (reach > 1, reach < _CLEAR_OF_SUCCESSES))
    cut = {status: sum(runs for ending, runs in over.items() if ending.status == status) for status in STATUSES}
    capped = (ending for ending in near if ending.status == "fuse" and ending.code in _CAP_CODES)
    censored = Counter({ending.code: near[ending] for ending in capped if ending not in healthy})
    spent, saved = {}, {}
    for measure in _SAVINGS:
        rows = table.addends(measure, np.arange(len(table)))
        values = np.nan_to_num(table.columns[measure][rows])
        spent[measure] = in_units(measure, math.fsum(values.data))
        saved[measure] = in_units(measure, math.fsum((values - values / np.maximum(reach, 1)[rows]).data))
    if table.unpriced == len(table):
        del spent["usd"], saved["usd"]
    return {"cut": cut, "healthy_cut": sum(over[end] for end in healthy), "spent": spent, "saved": saved}, censored


def _too_few(count: int, rank: int, keep: float) -> list[Caution]:
    if rank <= count:
        return []
    enough = math.ceil(Decimal(str(keep)) / (100 - Decimal(str(keep))))
    sentence = (
        f"only {counted(count, 'healthy run')}, and it takes {enough:,} to keep {keep:g}%. The limits rest on the "
        f"largest, which 1 in {count + 1:,} will exceed before headroom"
    )
    return [Caution("few_runs", sentence)]


def _censoring(censored: Counter[str], count: int, keep: float) -> list[Caution]:
    """Had the capped runs all gone on to succeed, would the limits still keep `keep` percent?"""
    if censored.total() * 100 <= (100 - keep) * (count + censored.total()):
        return []
    codes = ", ".join(f"{code} {runs:,}" for code, runs in censored.most_common())
    sentence = (
        f"earlier caps censored the log: they stopped {counted(censored.total(), 'run')} ({codes}) close to where "
        "others ended well, so these limits may be too tight. Raise those caps for a while, then suggest again"
    )
    return [Caution("censored", sentence)]
