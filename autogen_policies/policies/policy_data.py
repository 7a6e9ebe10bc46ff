"""A policy as plain data: the shape that policy files and the run log share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from ..core.policy import AllOf, AnyOf, Authored, Nudged, Policy, Watched
from ..ledger.address import without_passwords

Data = dict[str, Any]

BUILT_IN = {
    "Keyword": "keyword",
    "JsonDone": "json_done",
    "Settled": "settled",
    "Finished": "finished",
    "ToolDone": "tools",
    "Handoff": "speakers",
    "Spoke": "speakers",
    "ToolLoop": "loops",
    "ErrorLoop": "loops",
    "Stall": "loops",
    "Loop": "loops",
    "Budget": "budget",
    "SharedBudget": "shared_budget",
    "MaxMessages": "counts",
    "MaxTurns": "counts",
    "MaxToolCalls": "counts",
    "Approve": "approve",
    "Timeout": "timeout",
    "ToolFailed": "tools",
}
"""Every type that data may name, and its module in `policies`."""
JSON_SETTINGS = ("match", "schema")

_POLICIES = __name__.rsplit(".", 2)[0] + ".policies."


class Unsavable(ValueError):
    """Part of a policy is code, or a value that data cannot hold."""


def to_data(policy: Policy, leaf_data: Callable[[Policy], Data]) -> Data:
    if isinstance(policy, AnyOf | AllOf):
        members = [to_data(member, leaf_data) for member in policy.policies]
        return {"any" if isinstance(policy, AnyOf) else "all": members}
    if isinstance(policy, Authored):
        return {**leaf_data(policy.policy), "answer_from": policy.author}
    if not isinstance(policy, Watched | Nudged):
        return leaf_data(policy)
    inner = to_data(policy.policy, leaf_data)
    # One table nudges first and watches second; any other order needs a table around it.
    if "watch" in inner or (isinstance(policy, Nudged) and "nudge" in inner):
        inner = {"policy": inner}
    if isinstance(policy, Watched):
        return {**inner, "watch": True}
    return {**inner, "nudge": {"times": policy.times} | ({} if policy.text is None else {"text": policy.text})}


def exact_leaf(policy: Policy) -> Data:
    """One built-in policy, with the settings that differ from their defaults."""
    kind = type(policy)
    if kind.__name__ not in BUILT_IN or not kind.__module__.startswith(_POLICIES):
        raise Unsavable(f"{kind.__name__} holds code, which a policy file cannot; join it with | after load_policy")
    data: Data = {"type": kind.__name__}
    for name, parameter in inspect.signature(kind).parameters.items():
        value = getattr(policy, name)
        if type(value) is not type(parameter.default) or value != parameter.default:
            data[name] = str(value) if isinstance(value, Decimal) else _plain(value, f"{kind.__name__}'s {name}")
    return data


def logged_leaf(policy: Policy) -> Data:
    """Any policy, without secrets. Of code it keeps only the name, since a user's settings may hold anything."""
    try:
        data = exact_leaf(policy)
    except (Unsavable, RecursionError):
        return {"type": type(policy).__name__, "unsaved": True, "success": bool(policy.is_success)}
    if "url" in data and (url := without_passwords(data["url"])) != data["url"]:
        data.update(url=url, unsaved=True, success=False)
    return data


def _plain(value: object, where: str) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, where) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item, where) for key, item in value.items()}
    cure = "; pass its model_json_schema() instead" if hasattr(value, "model_json_schema") else ""
    raise Unsavable(f"{where} holds {value!r}, which a policy file cannot{cure}")
