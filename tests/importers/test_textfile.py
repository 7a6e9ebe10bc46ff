import codecs
import gzip
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies.records import textfile
from autogen_policies.records.textfile import UnreadableFile, parse_json, read_lines, read_text
from tests.importers.helpers import WAYS_OF_SAVING, saved

TEXT = "first “café”\n\n  \nlast € line\n"


@pytest.mark.parametrize("way", [way for way in WAYS_OF_SAVING if "blank" not in way])
@pytest.mark.parametrize("block_bytes", [17, 2**18])
def test_every_way_of_saving_reads_the_same(way, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "_BLOCK_BYTES", block_bytes)
    path = saved(tmp_path, WAYS_OF_SAVING[way](TEXT))

    assert read_text(path) == TEXT
    assert list(read_lines(path)) == [(1, "first “café”"), (4, "last € line")]


def test_windows_1252_is_read_even_beside_utf_8(tmp_path):
    assert read_text(saved(tmp_path, TEXT.encode("cp1252") + TEXT.encode())) == TEXT * 2


def test_files_that_were_joined_lose_every_mark(tmp_path):
    assert read_text(saved(tmp_path, (codecs.BOM_UTF8 + b"a\n") * 2)) == "a\na\n"


def test_only_line_endings_end_lines(tmp_path):
    assert list(read_lines(saved(tmp_path, "a\u2028b\x0cc\x85d"))) == [(1, "a\u2028b\x0cc\x85d")]


def test_progress_adds_up_to_the_size(tmp_path):
    steps = []
    path = saved(tmp_path, "line\n" * 200_000)

    assert sum(1 for _ in read_lines(path, progress=steps.append)) == 200_000
    assert len(steps) > 1
    assert sum(steps) == path.stat().st_size


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(b"text"), "gzip"), (bytes(range(256)) * 4, "not a text file"), (b"\0" * 100, "not a text file")],
    ids=["gzip", "binary", "zeros"],
)
def test_what_is_not_text_is_refused(content, cause, tmp_path):
    with pytest.raises(UnreadableFile, match=cause):
        read_text(saved(tmp_path, content))


def test_an_error_is_one_line_with_the_file_and_the_cause(tmp_path):
    with pytest.raises(UnreadableFile) as caught:
        read_text(tmp_path / "no\nsuch")

    assert str(caught.value) == f"{tmp_path / 'no such'}: no such file or directory"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_file_over_the_limit_is_refused_before_it_is_read(tmp_path):
    steps = []
    with pytest.raises(UnreadableFile, match="limit of 1 MB"):
        read_text(saved(tmp_path, "a" * (2**20 + 1)), max_bytes=2**20, progress=steps.append)
    assert steps == []


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_LINE_CHARS", 1000)
    with pytest.raises(UnreadableFile, match="line is longer"):
        list(read_lines(saved(tmp_path, "a" * 1001)))


@settings(derandomize=True, database=None, max_examples=100)
@given(depth=st.integers(95, 105), text=st.text('[]{}"\\a'))
def test_nesting_is_limited_and_brackets_in_strings_do_not_count(depth, text):
    value = text
    for _ in range(depth):
        value = [text, value]

    if depth <= textfile.MAX_DEPTH:
        assert parse_json(json.dumps(value)) == value
    else:
        with pytest.raises(ValueError, match="more than 100 levels"):
            parse_json(json.dumps(value))
