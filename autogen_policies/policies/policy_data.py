"""A policy to and from plain data, in the shape that policy files and the run log share.

Data can name only the built-in types, so reading it runs no one's code.
"""

from __future__ import annotations

import difflib
import importlib
import inspect
import operator
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal, InvalidOperation
from functools import reduce
from typing import Any

from ..core.policy import AllOf, AnyOf, Authored, Nudged, Policy, Watched
from ..core.text import shorten
from ..ledger.address import without_passwords
from ..textfile import parse_json

Data = dict[str, Any]

BUILT_IN = {
    "Keyword": "keyword",
    "JsonDone": "json_done",
    "Settled": "triggers",
    "Finished": "triggers",
    "ToolDone": "triggers",
    "Handoff": "triggers",
    "Spoke": "triggers",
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
    "Timeout": "counts",
    "ToolFailed": "triggers",
}
"""Every type that data may name, and its module in `policies`."""
JSON_SETTINGS = ("match", "schema")

_SHAPES = ("type", "any", "all", "policy")
_MODIFIERS = ("watch", "nudge", "answer_from")
_QUANTITIES = ("usd", "seconds", "per_call", "per_tool")
_IN_A_FILES_WORDS = {
    "None for no limit": "false for no limit",
    "None for all time": "false for all time",
    "None for the default": "leave it out for the default",
    "True or False": "true or false",
}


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
    if kind.__name__ not in BUILT_IN or not kind.__module__.startswith(f"{__package__}."):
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


class _Misplaced(ValueError):
    """An error that already says where it is."""


def from_data(data: object, where: str = "") -> Policy:
    """Raises ValueError, naming the entry at fault as in "any[2].all[1]", counting from 1."""
    try:
        return _policy(data, where)
    except _Misplaced:
        raise
    except (TypeError, ValueError) as error:
        cause = str(error)
        for python, words in _IN_A_FILES_WORDS.items():
            cause = cause.replace(python, words)
        raise _Misplaced((f"{where}: " if where else "") + without_passwords(cause)) from None


def _policy(data: object, where: str) -> Policy:
    if not isinstance(data, Mapping):
        raise ValueError(f'expected a table such as {{ type = "MaxTurns", n = 30 }}, not {shorten(repr(data))}')
    shapes = [key for key in _SHAPES if key in data]
    if not shapes:
        _refuse_unknown(data, _SHAPES + _MODIFIERS, "key")
        raise ValueError('no policy is given; write type = "...", or a list named any or all')
    if len(shapes) > 1:
        raise ValueError(f"{' and '.join(shapes)} are in one table; give each policy a table of its own")
    shape = shapes[0]
    inside = f"{where}.{shape}".lstrip(".")
    if shape == "type":
        policy = _leaf(data)
    else:
        _refuse_unknown(data, (shape, *_MODIFIERS), "key")
        policy = from_data(data[shape], inside) if shape == "policy" else _joined(shape, data[shape], inside)
    if "answer_from" in data:
        policy = policy.answer_from(data["answer_from"])
    return _modified(policy, data.get("nudge", False), data.get("watch", False))


def _joined(shape: str, members: object, where: str) -> Policy:
    if not isinstance(members, list) or not members:
        raise ValueError(f"{shape} must be a list of one policy or more; in TOML, begin each with [[{shape}]]")
    policies = [from_data(member, f"{where}[{number}]") for number, member in enumerate(members, 1)]
    return reduce(operator.or_ if shape == "any" else operator.and_, policies)


def _modified(policy: Policy, nudge: object, watch: object) -> Policy:
    if isinstance(nudge, Mapping):
        _refuse_unknown(nudge, ("text", "times"), "nudge setting")
        policy = policy.nudge(**nudge)
    elif nudge is True:
        policy = policy.nudge()
    elif nudge is not False:
        raise ValueError(f"nudge is {nudge!r}; write true, or a table of text and times")
    if not isinstance(watch, bool):
        raise ValueError(f"watch is {watch!r}; write true or false")
    return policy.watch() if watch else policy


def _leaf(data: Mapping[str, Any]) -> Policy:
    name = str(data["type"])
    if name in ("DoneWhen", "StopWhen"):
        raise ValueError(f"{name} holds code, which a policy file cannot; join it with | after load_policy")
    _refuse_unknown([name], BUILT_IN, "type")
    kind: type[Policy] = getattr(importlib.import_module(f".{BUILT_IN[name]}", __package__), name)
    parameters = inspect.signature(kind).parameters
    settings = _with_json_read({key: value for key, value in data.items() if key not in ("type", *_MODIFIERS)})
    _refuse_unknown(settings, [*parameters, *_MODIFIERS], f"{name} setting")
    if "ask" in settings:
        raise ValueError(f"{name}'s ask is code, which a policy file cannot hold; join it with | after load_policy")
    positional: list[object] = []
    for key, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            values = settings.pop(key, [])
            positional = values if isinstance(values, list) else [values]
        elif key in settings:
            settings[key] = _value(key, settings[key], parameter.default)
        elif parameter.default is parameter.empty:
            raise ValueError(f"{name} needs the setting {key}")
    return kind(*positional, **settings)


def _with_json_read(settings: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null, so an object that holds one is written as JSON text."""
    for key in JSON_SETTINGS:
        if isinstance(settings.get(key), str):
            try:
                settings[key] = parse_json(settings[key])
            except ValueError as error:
                raise ValueError(f"{key} is text that is not JSON: {error}") from None
    return settings


def _value(key: str, value: object, default: object) -> object:
    if value is False and not isinstance(default, bool) and key not in JSON_SETTINGS:
        return None
    if key in _QUANTITIES and isinstance(value, str):
        try:
            return Decimal(value)
        except InvalidOperation:
            raise ValueError(f"{key} is {value!r}; write a bare number, such as 0.5") from None
    return value


def _refuse_unknown(names: Collection[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            lowered = {each.lower(): each for each in known}
            close = difflib.get_close_matches(name[:100].lower(), lowered, n=1)
            cure = f"did you mean {lowered[close[0]]}?" if close else f"the choices are {', '.join(known)}"
            raise ValueError(f"unknown {what} {shorten(name)!r}; {cure}")
