"""Policies in TOML or JSON files, so that limits change without a deploy. docs/formats.md describes them."""

from __future__ import annotations

import json
import os
import re
import shutil
import tomllib
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core.policy import Policy, as_policy
from ..core.text import shorten
from ..textfile import MAX_DEPTH, FilePath, UnreadableFile, check_depth, read_text
from .policy_data import JSON_SETTINGS, Data, Unsavable, exact_leaf, from_data, to_data

VERSION = 1
MAX_BYTES = 2**20

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
# The TOML parser takes quadratic time over the parts of a dotted key.
_ENDLESS_KEY = re.compile(rf"""(?:\.[ \t]*(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*){{{MAX_DEPTH}}}""")


def load_policy(path: FilePath) -> Policy:
    """The policy in a TOML or JSON file. Raises ValueError, naming the file and the fault. It runs no code."""
    os.stat(path)  # A missing file is a FileNotFoundError, for callers that fall back to a default.
    damage: list[str] = []
    text = read_text(path, damage.append, MAX_BYTES)
    try:
        if damage:
            raise ValueError(damage[0])
        return _parsed(text, is_json=Path(path).suffix.lower() == ".json" or text.lstrip().startswith("{"))
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None


def save_policy(policy: Policy, path: FilePath) -> None:
    """Write `policy` to a .toml or .json file, in one step, so that a reader never sees half of it.

    Raises ValueError, and leaves the file alone, unless `load_policy` would give back an equal policy.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".toml", ".json"):
        raise ValueError(f"path is {os.fspath(path)!r}; end it with .toml or .json to choose the format")
    content = policy_text(as_policy(policy), is_json=suffix == ".json").encode()
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def policy_text(policy: Policy, *, is_json: bool = False) -> str:
    """What `save_policy` writes."""
    import tomli_w

    data = {"version": VERSION, **to_data(policy, exact_leaf if is_json else _toml_leaf)}
    try:
        text = json.dumps(data, indent=2, allow_nan=False) + "\n" if is_json else tomli_w.dumps(data)
        if len(text.encode()) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        loaded = _parsed(text, is_json)
    except ValueError as error:
        raise Unsavable(f"the policy cannot be saved: {error}") from None
    if loaded != policy:
        raise Unsavable(f"the policy cannot be saved without loss: it would load as {loaded!r}")
    return text


def _toml_leaf(policy: Policy) -> Data:
    """TOML has no null: a setting of None is written as false, and an object that holds one as JSON text."""
    data = exact_leaf(policy)
    for key, value in data.items():
        if value is None:
            data[key] = False
        elif key in JSON_SETTINGS and any(None in level for level in _levels(value)):
            data[key] = json.dumps(value)
    return data


def _parsed(text: str, is_json: bool) -> Policy:
    if not text.strip():
        raise ValueError("the file is empty")
    if '"autogen_policies.run"' in text[:40]:
        raise ValueError("a run log, not a policy file; `suggest` makes a policy from a log")
    data = _read_json(text) if is_json else _read_toml(text)
    if not isinstance(data, dict):
        raise ValueError('not a policy file; expected an object such as {"version": 1, "any": [...]}')
    version = data.pop("version", VERSION)
    if type(version) is not int or version < 1:
        raise ValueError(f"version is {version!r}; write version = {VERSION}")
    if version > VERSION:
        raise ValueError(f"version {version} is newer than this release reads ({VERSION}); upgrade autogen_policies")
    return from_data(data)


def _read_json(text: str) -> Any:
    check_depth(text)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Data:
    data: Data = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {shorten(key)!r} is given twice in one object")
        data[key] = value
    return data


def _read_toml(text: str) -> Data:
    if _ENDLESS_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if sum(1 for _ in _levels(data)) > MAX_DEPTH + 1:
        raise ValueError(_TOO_DEEP)
    return data


def _levels(value: object) -> Iterable[list[object]]:
    """`value`, then all that it holds, then all that those hold, and so on."""
    level = [value]
    while level:
        yield level
        containers = [each.values() if isinstance(each, dict) else each for each in level]
        level = [
            item for each in containers if isinstance(each, Iterable) and not isinstance(each, str) for item in each
        ]
