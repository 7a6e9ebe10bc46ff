"""Data out of what Python prints for it. The text is parsed and never run."""

from __future__ import annotations

import ast
import warnings
from typing import Any

from ..textfile import MAX_DEPTH

MAX_REPR_CHARS = 4 * 2**20
"""Python's parser can need several hundred bytes for each character."""


def parse_repr(text: str) -> Any:
    """`Name(a=1)` becomes `{"a": 1}`, and whatever else is not a literal becomes None. Failure is a ValueError."""
    if len(text) > MAX_REPR_CHARS:
        raise ValueError(f"printed Python is longer than the limit of {MAX_REPR_CHARS:,} characters; save it as JSON")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.strip(), mode="eval")
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"not valid printed Python: {error or 'nested too deeply'}") from None
    return _data(tree.body, MAX_DEPTH)


def _data(node: ast.expr | None, depth: int) -> Any:
    if depth < 0:
        raise ValueError(f"printed Python is nested more than {MAX_DEPTH} levels deep")
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = _data(node.operand, depth - 1)
        return -number if isinstance(number, int | float) else None
    if isinstance(node, ast.List | ast.Tuple):
        return [_data(item, depth - 1) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_data(key, depth - 1)): _data(value, depth - 1) for key, value in pairs}
    if isinstance(node, ast.Call):
        return {str(keyword.arg): _data(keyword.value, depth - 1) for keyword in node.keywords}
    return None
