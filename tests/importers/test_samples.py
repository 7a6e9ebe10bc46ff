"""Small model-written files, one for each kind that is hard to read."""

import gzip
import json

import pytest

from autogen_policies.records import importers
from autogen_policies.records.importers import UnreadableFile, read_chats
from tests.importers.helpers import fixture_text, report, saved, speakers, transcript, unpacked

EXPECTED = json.loads(fixture_text("samples/expected.json"))


@pytest.mark.parametrize("is_packed", [False, True], ids=["plain", "gzip"])
@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_gives_its_speakers(name, is_packed, tmp_path):
    path = unpacked(f"samples/{name.replace('.db', '.sql.gz')}", tmp_path)
    if is_packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    recording = read_chats(path)

    assert speakers(recording) == EXPECTED[name]
    assert bool(recording.problems) == (name == "console_one_rule_missing.txt")
    assert len(report(path)["files"][0]["chats"]) == len(EXPECTED[name])


def test_a_torn_archive_gives_what_it_holds_and_says_so(tmp_path):
    turns = [(*("ab" if n % 2 else "ba"), f"Message {n}") for n in range(2000)]
    whole = gzip.compress(transcript(*turns).encode())
    recording = read_chats(saved(tmp_path, whole[: len(whole) * 3 // 4]))

    assert 1000 < len(recording.chats[0].messages) < 2000
    assert "the gzip archive is cut off" in recording.problems[0]
    with pytest.raises(UnreadableFile, match="gzip archive is cut off"):
        read_chats(saved(tmp_path, whole[:12]))


@pytest.mark.parametrize("opening", [b"SQLite format 3\0", b"one line ", b"\n"])
def test_an_archive_is_refused_once_it_unpacks_past_the_limit(opening, tmp_path, monkeypatch):
    monkeypatch.setattr(importers, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(UnreadableFile, match="limit of 1 MB"):
        read_chats(saved(tmp_path, gzip.compress(opening * 2**21)))
