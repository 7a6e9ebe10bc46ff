"""What a policy is sure to do, read from its data, so that it works on logged policies that cannot be rebuilt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.policy import Policy
from .log_reader import is_figure
from .policy_data import logged_leaf, to_data

CAP_SETTINGS = {
    "MaxTurns": {"turns": "n"},
    "MaxMessages": {"messages": "n"},
    "Timeout": {"seconds": "seconds"},
    "Budget": {unit: unit for unit in ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls")},
}
"""For each type of fuse, the measures of a run that it can cap, and the setting that caps each."""

_SUCCESSES = ("Keyword", "JsonDone", "ToolDone", "Handoff", "Spoke")


class Caution(NamedTuple):
    code: str
    sentence: str


def review(policy: Policy) -> list[Caution]:
    """What is valid about a policy, and yet is unlikely to be meant."""
    data = to_data(policy, logged_leaf)
    cautions = []
    if not _can_succeed(data):
        cure = "add Keyword, JsonDone, ToolDone, Handoff or Spoke"
        cautions.append(Caution("no_success_policy", f"no success policy, so no run can yield an answer; {cure}"))
    if not _always_ends(data):
        cure = "add MaxTurns, MaxMessages, Budget or Timeout"
        cautions.append(Caution("no_unconditional_fuse", f"no unconditional fuse, so a run may never end; {cure}"))
    return cautions


def alternatives(data: object) -> Iterator[Mapping[str, Any]]:
    """The parts of a policy that are joined by `|` at its top."""
    if not isinstance(data, Mapping):
        return
    if data.keys() == {"any"} and isinstance(data["any"], list):
        for member in data["any"]:
            yield from alternatives(member)
    else:
        yield data


def caps_of(data: Mapping[str, Any]) -> dict[str, float]:
    """The tightest limit on each measure. A fuse under `&`, `.watch()` or `.nudge()` is not a cap."""
    caps: dict[str, float] = {}
    for part in alternatives(data):
        for measure, limit in own_caps(part).items():
            caps[measure] = min(limit, caps.get(measure, limit))
    return caps


def own_caps(part: Mapping[str, Any]) -> dict[str, float]:
    return {} if "watch" in part or "nudge" in part else _limits(part)


def _limits(leaf: Mapping[str, Any]) -> dict[str, float]:
    limits = {}
    for measure, setting in CAP_SETTINGS.get(str(leaf.get("type")), {}).items():
        limit: Any = leaf.get(setting)
        if isinstance(limit, str):  # A Decimal.
            with suppress(ValueError):
                limit = float(limit)
        if is_figure(limit):
            limits[measure] = limit
    return limits


def _members(data: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [data["policy"]] if "policy" in data else data.get("any") or data.get("all") or []


def _can_succeed(data: Mapping[str, Any]) -> bool:
    if "watch" in data:
        return False
    members = _members(data)
    # An `&` with a watched side never fires, whatever its other side is.
    if "all" in data and any("watch" in member for member in members):
        return False
    return data.get("type") in _SUCCESSES or data.get("success") is True or any(map(_can_succeed, members))


def _always_ends(data: Mapping[str, Any]) -> bool:
    """Loop detectors and limits on tools do not count: a team can talk for ever without meeting them."""
    if "watch" in data:
        return False
    if members := _members(data):
        return (all if "all" in data else any)(map(_always_ends, members))
    return data["type"] == "SharedBudget" or bool(_limits(data))
