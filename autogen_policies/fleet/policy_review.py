"""What a policy is sure to do, read from its data, so that it works on logged policies that cannot be rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.policy import Policy
from ..policies.policy_data import logged_leaf, to_data

LARGEST_FIGURE = 1e18
"""A figure in a log that is this large is taken for damage."""

CAP_SETTINGS = {
    "MaxTurns": {"turns": "n"},
    "MaxMessages": {"messages": "n"},
    "Timeout": {"seconds": "seconds"},
    "Budget": {unit: unit for unit in ("usd", "tokens", "prompt_tokens", "completion_tokens", "calls")},
}
"""For each type of fuse, the measures of a run that it can cap, and the setting that caps each."""

_SUCCESSES = ("Keyword", "JsonDone", "ToolDone", "Handoff", "Spoke", "Settled", "Finished")


class Caution(NamedTuple):
    code: str
    sentence: str


def review(policy: Policy) -> list[Caution]:
    """What is valid about a policy, and yet is unlikely to be meant."""
    data = to_data(policy, logged_leaf)
    cautions = []
    if not _can_succeed(data):
        cure = f"add {', '.join(_SUCCESSES[:-1])} or {_SUCCESSES[-1]}"
        cautions.append(Caution("no_success_policy", f"no success policy, so no run can yield an answer; {cure}"))
    if not _is_sure_to_fire(data, _ends_any_chat):
        cure = "add MaxTurns, MaxMessages, Budget or Timeout"
        cautions.append(Caution("no_unconditional_fuse", f"no unconditional fuse, so a run may never end; {cure}"))
    return cautions


def notes_on(policy: Policy) -> list[Caution]:
    """What matters only to some programs, which a policy does not show."""
    if _is_sure_to_fire(to_data(policy, logged_leaf), _ends_any_nested_chat):
        return []
    cure = "if there are any, add Budget, Timeout or MaxTurns(n, nested=True)"
    return [Caution("no_nested_limit", f"no limit bounds a nested chat; {cure}")]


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
    return _limits(part) if limits_whole_run(part) else {}


def limits_whole_run(part: Mapping[str, Any]) -> bool:
    """A limit on some agents, or on nested turns too, counts something other than the run's own measure."""
    return not any(map(part.get, ("by", "nested"))) and not part.keys() & {"watch", "nudge"}


def _limits(leaf: Mapping[str, Any]) -> dict[str, float]:
    limits = {}
    for measure, setting in CAP_SETTINGS.get(str(leaf.get("type")), {}).items():
        limit: Any = leaf.get(setting)
        if isinstance(limit, str):  # A Decimal.
            with suppress(ValueError):
                limit = float(limit)
        if type(limit) in (int, float) and 0 <= limit < LARGEST_FIGURE:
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


def _is_sure_to_fire(data: Mapping[str, Any], is_sure: Callable[[Mapping[str, Any]], bool]) -> bool:
    if "watch" in data:
        return False
    if members := _members(data):
        return (all if "all" in data else any)(_is_sure_to_fire(member, is_sure) for member in members)
    return is_sure(data)


def _ends_any_chat(leaf: Mapping[str, Any]) -> bool:
    """A team can talk for ever without meeting a loop detector, a limit on tools, or a limit on some of its agents."""
    return leaf["type"] == "SharedBudget" or (bool(_limits(leaf)) and "by" not in leaf)


def _ends_any_nested_chat(leaf: Mapping[str, Any]) -> bool:
    return _ends_any_chat(leaf) and (leaf["type"] not in ("MaxTurns", "MaxMessages") or "nested" in leaf)
