import codecs
import gzip
import json
import pickle
import random
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import textfile
from autogen_policies.textfile import UnreadableFile, parse_json
from tests.importers.helpers import WAYS_OF_SAVING, saved

TEXT = "first “café”\n\n  \nlast € line\n"


def read_text(path, max_bytes=2**24, progress=None, on_damage=pytest.fail):
    return textfile.read_text(path, on_damage, max_bytes, progress)


def read_lines(path, on_loss=pytest.fail, progress=None):
    blocks = textfile.read_blocks(path, on_loss, progress)
    lines = (line for first, block in blocks for line in enumerate(block.split("\n"), first))
    return [(number, line) for number, line in lines if line.strip()]


@pytest.mark.parametrize("way", [way for way in WAYS_OF_SAVING if "blank" not in way])
@pytest.mark.parametrize("block_bytes", [17, 2**18])
def test_every_way_of_saving_reads_the_same(way, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "_BLOCK_BYTES", block_bytes)
    path = saved(tmp_path, WAYS_OF_SAVING[way](TEXT))

    assert read_text(path) == TEXT
    assert list(read_lines(path)) == [(1, "first “café”"), (4, "last € line")]


def test_windows_1252_is_read_however_late_its_first_accent_and_the_guess_is_told_once(tmp_path, caplog):
    text = "plain\n" * 100_000 + TEXT
    path = saved(tmp_path, text.encode("cp1252"))

    assert read_text(path) == read_text(path) == text
    assert caplog.messages == [f"{path} is not valid UTF-8, so it was read as cp1252; check its accents"]


@pytest.mark.parametrize("damage", [b"\xff", b"\x81", "日".encode()[:2], "日".encode()[1:], "é!".encode("cp1252")])
@pytest.mark.parametrize("read", [read_text, lambda path: "\n".join(line for _, line in read_lines(path))])
def test_damaged_utf_8_is_never_misread_in_silence(damage, read, tmp_path, caplog):
    lines = read(saved(tmp_path, b"\n".join(["“café”".encode(), damage, b"plain", b""]))).split("\n")

    assert lines[2] == "plain"
    assert "is not valid UTF-8" in caplog.text


def test_a_bad_byte_far_into_a_log_makes_its_line_invalid_json_and_costs_no_other(tmp_path):
    sound = '"“café”"\n'.encode() * 30_000
    *before, (_, damaged), (_, after) = read_lines(saved(tmp_path, sound + b'"caf\xe9"\n' + sound[:14]))

    assert {line for _, line in before} == {after} == {'"“café”"'}
    with pytest.raises(ValueError, match="escape"):
        parse_json(damaged)


@pytest.mark.parametrize("kept", range(10, 17))
def test_utf_8_that_is_cut_inside_a_character_stays_utf_8(kept, tmp_path):
    torn = "café: 日本語です".encode()[:kept]
    assert read_text(saved(tmp_path, torn)) == torn.decode(errors="backslashreplace")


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
    [
        (b"PK\x03\x04text", "zip archive"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"\0" * 100, "not a text file"),
        (TEXT.encode("utf-16-le"), "save it as UTF-8"),
    ],
    ids=["zip", "binary", "zeros", "utf-16 with no mark"],
)
def test_what_is_not_text_is_refused(content, cause, tmp_path):
    with pytest.raises(UnreadableFile, match=cause):
        read_text(saved(tmp_path, content))


def test_an_error_is_one_line_with_the_file_and_the_cause(tmp_path):
    with pytest.raises(UnreadableFile) as caught:
        read_text(tmp_path / "no\nsuch")

    assert str(caught.value) == f"{tmp_path / 'no such'}: no such file or directory"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("way", ["crlf", "powershell", "gzip"])
@pytest.mark.parametrize("after", ["\n\nlast\n", "\n", ""])
def test_an_oversized_line_is_named_and_the_rest_is_read(way, after, tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(textfile, "_BLOCK_BYTES", 64)
    path = saved(tmp_path, WAYS_OF_SAVING[way](f"{'a' * 998}\n{'b' * 1001}{after}"))
    losses = {}

    lines = list(read_lines(path, on_loss=losses.__setitem__))

    assert lines == [(1, "a" * 998), *[(4, "last")] * ("last" in after)]
    assert list(losses) == [2]
    assert "longer than the limit" in losses[2]


@settings(derandomize=True, database=None, max_examples=200)
@given(text=st.text(st.characters(min_codepoint=32, exclude_categories=["Cs", "Co"], exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text, tmp_path_factory):
    assert read_text(saved(tmp_path_factory.getbasetemp(), f"a line\n{text}")) == f"a line\n{text}"


def test_an_archive_counts_against_the_limit_as_it_unpacks(tmp_path):
    steps = []
    path = saved(tmp_path, gzip.compress(b"a" * 2**20) * 1000)
    with pytest.raises(UnreadableFile, match="limit of 2 MB"):
        read_text(path, max_bytes=2 * 2**20, progress=steps.append)
    assert sum(steps) < path.stat().st_size / 4


def test_progress_through_an_archive_adds_up_to_its_size(tmp_path):
    steps = []
    path = saved(tmp_path, gzip.compress(random.Random(0).randbytes(300_000).hex().encode()))
    read_text(path, progress=steps.append)
    assert sum(steps) == path.stat().st_size


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9999])
def test_a_torn_archive_gives_all_that_can_be_unpacked(kept, tmp_path):
    whole = gzip.compress("".join(f"line {n}\n" for n in range(50_000)).encode())
    torn = whole[: int(len(whole) * kept)]
    readable = zlib.decompressobj(wbits=31).decompress(torn).decode()
    damage, losses = [], {}

    assert read_text(saved(tmp_path, torn), on_damage=damage.append) == readable
    assert len(read_lines(saved(tmp_path, torn), on_loss=losses.__setitem__)) == len(readable.splitlines())
    assert damage == ["the gzip archive is cut off"]
    assert losses == {readable.count("\n") + 1: damage[0]}


def test_text_that_was_appended_to_an_archive_is_named(tmp_path):
    damage = []
    assert read_text(saved(tmp_path, gzip.compress(b"a\n") + b"plain\n"), on_damage=damage.append) == "a\n"
    assert damage == ["the gzip archive is damaged"]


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
