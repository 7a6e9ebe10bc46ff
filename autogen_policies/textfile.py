"""Text files as people save them: any usual encoding or line ending, with a terminal's colours, or packed by gzip."""

from __future__ import annotations

import codecs
import gzip
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import accumulate, chain
from typing import Any

from .core.text import shorten

MAX_FILE_BYTES = 256 * 2**20
"""For a file that is read whole, once it is unpacked. A log is read in blocks, and may be of any size."""
MAX_LINE_BYTES = 64 * 2**20
MAX_DEPTH = 100

FilePath = str | os.PathLike[str]
Progress = Callable[[int], object]
"""Called with the number of the file's own bytes read since the last call."""
OnLoss = Callable[[int, str], object]
"""Called with the number of a line that cannot be read, and the cause."""

_BLOCK_BYTES = 2**18
_ESCAPE_CODE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B])")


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
    return _decoded(b"".join(_narrowed(path, read_bytes(path, on_damage, max_bytes, progress))))


def read_blocks(path: FilePath, *, on_loss: OnLoss, progress: Progress | None = None) -> Iterator[tuple[int, bytes]]:
    """Runs of whole `cleaned` lines in UTF-8, each with the number of its first line. Memory stays flat."""
    damage: list[str] = []
    number, unfinished = 1, b""
    for data in chain(_narrowed(path, read_bytes(path, damage.append, math.inf, progress)), [b"\n"]):
        rest_of_line, ending, following = data.partition(b"\n")
        if len(unfinished) <= MAX_LINE_BYTES:
            unfinished += rest_of_line
        if not ending:
            continue
        if len(unfinished) > MAX_LINE_BYTES:
            on_loss(number, f"longer than the limit of {MAX_LINE_BYTES / 2**20:g} MB for a line")
            unfinished = b""
        lines, _, unfinished = (unfinished + ending + following).rpartition(b"\n")
        block = _decoded(lines + ending).encode()
        yield number, block
        number += block.count(b"\n")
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


def _narrowed(path: FilePath, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """UTF-16 as UTF-8, so that in every file one byte ends a line."""
    head = next(blocks)
    encoding, blocks = json.detect_encoding(head), chain([head], blocks)
    if re.search("[\0-\x06]", head[:16].decode(encoding, "replace")):
        raise UnreadableFile(path, "not a text file; unpack a zip archive first")
    return blocks if encoding.startswith("utf-8") else map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))


def _decoded(lines: bytes) -> str:
    """Line by line, so that a damaged byte costs only its own, and a log's first accent may come a million lines in."""
    return cleaned(lines.decode() if lines.isascii() else "".join(map(_decoded_line, lines.splitlines(keepends=True))))


def _decoded_line(line: bytes) -> str:
    if line.isascii():
        return line.decode()
    from charset_normalizer import from_bytes

    sample = line.rstrip(bytes(range(128, 256)))  # A file may end inside a character.
    # Judged by its looks, code and terminal output is garbage, so the first encoding that fits is taken.
    match = from_bytes(sample, 1, 1, math.inf, ["utf_8", "cp1252"], preemptive_behaviour=False).best()
    return line.decode(match.encoding if match else "utf_8", "replace")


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
