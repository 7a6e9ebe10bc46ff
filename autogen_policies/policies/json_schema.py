"""A JSON Schema or a pydantic model as a test of one JSON object. Nothing is ever fetched."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Test = Callable[[dict[str, Any]], bool]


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
