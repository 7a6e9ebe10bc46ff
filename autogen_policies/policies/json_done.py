"""The success on a JSON object that says the work is done. No part of a schema is ever fetched."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Names, Policy, as_names, store
from ..core.reader import sections
from ..core.stop import Stop
from ..core.text import shorten, without_reasoning
from ..wording.signals import is_only_shown
from .json_scan import Found, same, top_level_objects

_DEFAULT_MATCH = {"status": "complete"}
_DATA_LANGUAGES = frozenset({"", "json", "jsonc", "json5", "jsonl", "text", "txt", "plaintext", "js", "javascript"})
_OBJECTS_WEIGHED = 20

JsonObject = dict[str, Any]

Test = Callable[[dict[str, Any]], bool]


@dataclass(frozen=True, repr=False, eq=False)
class JsonDone(Policy):
    """Succeed when an agent's own top-level JSON object holds `match` and fits `schema`. The object is the answer.

    `schema` is a JSON Schema or a pydantic model. With neither, `match` is {"status": "complete"}.
    """

    match: Mapping[str, Any] | None = None
    schema: Mapping[str, Any] | type | None = None
    by: Names | None = None

    is_success = True
    is_stateless = True

    if TYPE_CHECKING:
        # The settings as text, which nobody can edit: runs, equality and the hash use only these.
        @property
        def _match(self) -> str: ...
        @property
        def _schema(self) -> str | type | None: ...

    def __post_init__(self) -> None:
        match = json.dumps(_DEFAULT_MATCH if self.schema is None else {})
        if self.match is not None:
            match = _as_json("match", self.match, 'a dict such as {"status": "complete"}')
            store(self, match=json.loads(match))
        schema: object = self.schema
        if schema is not None and not is_model(schema):
            schema = _as_json("schema", schema, "a JSON Schema as a dict, or a pydantic model class")
            schema_test(schema)
            store(self, schema=json.loads(schema))
        store(self, _match=match, _schema=schema, by=None if self.by is None else as_names("by", self.by))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JsonDone) and type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        settings = (json.loads(text) if isinstance(text, str) else text for text in (self._match, self._schema))
        return (*(item if isinstance(item, type) else json.dumps(item, sort_keys=True) for item in settings), self.by)

    def start(self, run: RunContext) -> Check:
        by, schema, match = self.by, self._schema, json.loads(self._match)
        run.require_agents(by or ())
        fits = None if schema is None else schema_test(schema) if isinstance(schema, str) else model_test(schema)
        wanted = " and ".join([shorten(self._match)] * bool(match) + ["the schema"] * (fits is not None)) or "{}"

        def check(message: Message) -> Stop | None:
            if "{" not in message.text or message.kind != "reply" or message.calls:
                return None
            if by is not None and message.speaker not in by:
                return None
            answer = _agreed_answer(message.text, match, fits)
            if answer is None:
                return None
            sentence = f"{message.speaker or 'an agent'} sent an object that matches {wanted}"
            return Stop("json_done", sentence, {"match": json.loads(self._match)}, answer=answer)

        return check


def _as_json(name: str, value: object, cure: str) -> str:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} is {value!r}; pass {cure}")
    try:
        return json.dumps(_plain(value), allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not JSON ({error}); pass {cure}") from None


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the key {key!r} is not a string")
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _agreed_answer(text: str, match: JsonObject, fits: Test | None) -> JsonObject | None:
    """The fullest object that passes, unless another that speaks of the same things contradicts it."""
    # Without an escape, a key can be spelt only one way, so most JSON needs no parsing.
    if not all(key in text for key in match) and "\\" not in text:
        return None
    text = _without_reasoning(text)
    objects = [found for found in _outside_code(text) if not match or any(key in match for key in found.value)]
    if not any(_holds(found.value, match) for found in objects):
        return None
    # Reading the prose around an object is slow, so in a long listing only the last ones can be the answer.
    listed = [found.value for found in objects[:-_OBJECTS_WEIGHED]]
    own = [value for value, start, end in objects[-_OBJECTS_WEIGHED:] if not is_only_shown(text, start, end)]
    passing = [value for value in own if _holds(value, match) and (fits is None or fits(value))]
    if not passing:
        return None
    answer = max(reversed(passing), key=len)
    rivals = [value for value in listed + own if any(key in (match or answer) for key in value)]
    return answer if _agree(rivals) else None


def _agree(objects: list[JsonObject]) -> bool:
    said: JsonObject = {}
    pairs = (pair for value in objects for pair in value.items())
    return all(said.setdefault(key, item) is item or same(said[key], item) for key, item in pairs)


def _outside_code(text: str) -> Iterator[Found]:
    """The objects in prose and in blocks of data. One in a block has the whole block as its span."""
    prose_end = 0
    for language, start, end in sections(text):
        if language is None:
            prose_end = end
            yield from top_level_objects(text, start, end)
        elif language in _DATA_LANGUAGES:
            for found in top_level_objects(text, start, end):
                if _stands_alone(text, found.start):
                    yield Found(found.value, prose_end, end)


def _stands_alone(text: str, position: int) -> bool:
    """Whether an object in a fenced block opens its line, and is no argument or assigned value."""
    head = text[max(0, position - 40) : position]
    return not head.rpartition("\n")[2].strip() and not head.rstrip().endswith(("(", "=", ","))


def _without_reasoning(text: str) -> str:
    """As `without_reasoning`, except that a tag inside one of an object's strings is data."""
    if len(without_reasoning(text)) == len(text):
        return text
    pieces, position = [], 0
    for _, start, end in top_level_objects(text):
        pieces += [text[position:start], text[start:end].replace("<", "\\u003c")]
        position = end
    return without_reasoning("".join(pieces) + text[position:])


def _holds(value: object, match: object) -> bool:
    if isinstance(value, dict) and isinstance(match, dict):
        return all(key in value and _holds(value[key], wanted) for key, wanted in match.items())
    return same(value, match)


def is_model(schema: object) -> bool:
    """Whether `schema` is a model class of pydantic 2 or 1, found without importing either."""
    return isinstance(schema, type) and (hasattr(schema, "model_validate_json") or hasattr(schema, "parse_obj"))


def model_test(model: Any) -> Test:
    def accepts(value: dict[str, Any]) -> bool:
        try:
            if hasattr(model, "model_validate_json"):
                # As JSON, because strict mode takes a date or an enum from a string only there.
                model.model_validate_json(json.dumps(value), strict=True)
            else:
                model.parse_obj(value)
        except ValueError:
            return False
        return True

    return accepts


@lru_cache(maxsize=256)
def schema_test(schema_json: str) -> Test:
    """Raises ValueError for a schema that is invalid, points outside itself, or can accept no object."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = json.loads(schema_json)
    known = isinstance(schema.get("$schema"), str)
    dialect = validators.validator_for(schema, default=Draft202012Validator) if known else Draft202012Validator
    try:
        dialect.check_schema(schema)
        _check_references(schema, dialect)
    except SchemaError as error:
        raise ValueError(f"schema is not a valid JSON Schema at {error.json_path}: {error.message}") from None
    if "object" not in schema.get("type", "object"):
        raise ValueError(f"schema has type {schema['type']!r}, but JsonDone reads objects; wrap the value in one")
    validator = dialect(schema, registry=Registry())
    try:
        validator.is_valid({})
    except RecursionError:
        raise ValueError("schema refers to itself without end; remove the circular $ref") from None

    def accepts(value: dict[str, Any]) -> bool:
        try:
            return bool(validator.is_valid(value))
        except (RecursionError, OverflowError):  # Too deep, or a number too large for a float.
            return False

    return accepts


def _check_references(schema: dict[str, Any], dialect: Any) -> None:
    """Follow every reference now: the validator would meet a bad one only in the middle of a chat."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    specification = specification_with(dialect.ID_OF(dialect.META_SCHEMA))
    root = specification.create_resource(schema)
    waiting = [(root, Registry().resolver_with_root(root))]
    seen = set()
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(resource.contents, dict) or id(resource.contents) in seen:
            continue
        seen.add(id(resource.contents))
        waiting += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        for reference in (resource.contents[key] for key in ("$ref", "$dynamicRef") if key in resource.contents):
            try:
                target = resolver.lookup(str(reference))
            except Unresolvable:
                raise ValueError(
                    f"schema refers to {reference!r}, which is not in it, and nothing is fetched; copy it into $defs"
                ) from None
            dialect.check_schema(target.contents)
            waiting.append((specification.create_resource(target.contents), target.resolver))
