import enum
import pprint
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies.records.importers.documents import MAX_REPR_CHARS, parse_repr

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(VALUES))
def test_what_python_prints_comes_back(value):
    assert parse_repr(repr(value)) == value
    assert parse_repr(pprint.pformat(value, width=10)) == value


def test_what_is_no_literal_becomes_none():
    kind = enum.Enum("Kind", {"TEXT": "text/plain"}).TEXT
    assert parse_repr(repr([kind, object(), b"it's", datetime.now(UTC).date(), len, 1])) == [None] * 5 + [1]


@pytest.mark.parametrize("text", ["['a'", "['a'}", "['a']]", "['a", "['\\N{nothing}']", "[1e]", "['a' $]"])
def test_what_python_cannot_have_printed_is_refused(text):
    with pytest.raises(ValueError, match="not valid printed Python"):
        parse_repr(text)


@pytest.mark.parametrize("piece", ["0,", "[],", "a(b=0),", "{0:0},"])
def test_the_limit_on_length_keeps_memory_under_500_mb(piece):
    text = f"[{piece * 5000}]"
    tracemalloc.start()
    try:
        parse_repr(text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / len(text) * MAX_REPR_CHARS < 300e6
