"""Text files as people save them: in UTF-8, UTF-16 or Windows-1252, with any line ending or colours, or gzipped."""

from __future__ import annotations

import codecs
import gzip
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

from .core.errors import log
from .core.text import shorten

MAX_FILE_BYTES = 256 * 2**20
"""For a file that is read whole, once it is unpacked. A log is read in blocks, and may be of any size."""
MAX_LINE_BYTES = 64 * 2**20
MAX_DEPTH = 100

FilePath = str | os.PathLike[str]
Progress = Callable[[int], object]
"""Called with the number of the file's own bytes read since the last call."""

_BLOCK_BYTES = 2**18
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_ESCAPE_CODE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B])")
_warn_once = lru_cache(log.warning)


class UnreadableFile(ValueError):
    """A file cannot be read or understood. The message is one printable line: the file, then the cause."""

    def __init__(self, path: FilePath, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = os.fspath(path), cause

    def __str__(self) -> str:
        return f"{shorten(self.path, 400)}: {shorten(self.cause, 600)}"


def read_text(
    path: FilePath, on_damage: Callable[[str], object], max_bytes: int, progress: Progress | None = None
) -> str:
    """The whole file, `cleaned`."""
    return cleaned("".join(_decoded(path, b"".join(read_bytes(path, on_damage, max_bytes, progress)))))


def read_blocks(
    path: FilePath, on_loss: Callable[[int, str], object], progress: Progress | None = None
) -> Iterator[tuple[int, str]]:
    """Runs of whole `cleaned` lines, each with its first line's number. `on_loss` gets a line's number and a cause."""
    damage: list[str] = []
    blocks = read_bytes(path, damage.append, math.inf, progress)
    number, unfinished = 1, ""
    for text in chain(_decoded(path, next(blocks), blocks), "\n"):
        rest_of_line, ending, following = text.partition("\n")
        if len(unfinished) <= MAX_LINE_BYTES:
            unfinished += rest_of_line
        if not ending:
            continue
        if len(unfinished) > MAX_LINE_BYTES:
            on_loss(number, f"longer than the limit of {MAX_LINE_BYTES / 2**20:g} MB for a line")
            unfinished = ""
        lines, _, unfinished = f"{unfinished}\n{following}".rpartition("\n")
        yield number, (block := cleaned(lines + "\n"))
        number += block.count("\n")
    for cause in damage:
        on_loss(number - 1, cause)


def read_bytes(
    path: FilePath, on_damage: Callable[[str], object], max_bytes: float, progress: Progress | None = None
) -> Iterator[bytes]:
    """What the file holds, unpacked, in one block or more. A damaged archive gives all that comes before the damage."""
    block, size, position = b"", 0, 0
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            while piece := stream.read1(_BLOCK_BYTES):  # `read` would drop what it has unpacked when it meets damage.
                block, size = block + piece, size + len(piece)
                if size > max_bytes:
                    raise UnreadableFile(path, f"larger than the limit of {max_bytes / 2**20:g} MB")
                if progress:
                    previous, position = position, file.tell() if file.seekable() else size
                    progress(position - previous)
                if len(block) >= _BLOCK_BYTES:
                    yield block
                    block = b""
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        on_damage(f"the gzip archive is {'cut off' if isinstance(error, EOFError) else 'damaged'}")
    except OSError as error:
        cause = "a folder, not a file" if os.path.isdir(path) else (error.strerror or str(error)).lower()
        raise UnreadableFile(path, cause) from None
    yield block


def _decoded(path: FilePath, head: bytes, rest: Iterable[bytes] = ()) -> Iterator[str]:
    """A byte that does not fit the encoding of `head` is spelled out as \\xff, which no JSON parser lets pass."""
    from charset_normalizer import from_bytes

    sample = head[: len(head.rstrip(bytes(range(128, 256)))) // 2 * 2]  # `head` may end inside a character.
    # With no limit on how garbled a text may look, since code and terminal output do, the first that fits is taken.
    match = from_bytes(sample, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False).best()
    if match is None or re.search("[\0-\x06]", str(match)[:16]):
        raise UnreadableFile(path, "not a text file; save it as UTF-8, or unpack a zip archive first")
    if not match.encoding.startswith("utf"):  # Any bytes fit one of the others, so those are only a guess.
        _warn_once(f"{path!s} is not valid UTF-8, so it was read as {match.encoding}; check its accents")
    return codecs.iterdecode(chain([head], rest), match.encoding, "backslashreplace")


def cleaned(text: str) -> str:
    """`text` with "\\n" for every line ending, and with no byte order mark or escape code."""
    if "\r" in text:  # Windows writes CRCRLF when a text that already has CRLF is saved in text mode.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _ESCAPE_CODE.sub("", text)
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # Files that were joined keep a mark each.


def parse_json(text: str) -> Any:
    """Like `json.loads`, but every failure is a ValueError, nesting beyond `MAX_DEPTH` included."""
    check_depth(text)
    return json.loads(text)


def check_depth(text: str) -> None:
    """Raise ValueError if this JSON is nested beyond `MAX_DEPTH`."""
    if text.count("{") + text.count("[") > MAX_DEPTH:
        outside_strings = re.sub(r'"[^"]*"', "", text.replace("\\\\", "").replace('\\"', ""))
        steps = map({"[": 1, "{": 1, "]": -1, "}": -1}.__getitem__, re.sub(r"[^\[\]{}]+", "", outside_strings))
        if max(accumulate(steps), default=0) > MAX_DEPTH:
            raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")
