"""Text files as people save them: any usual encoding or line ending, with a terminal's colours, or packed by gzip."""

from __future__ import annotations

import codecs
import gzip
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from itertools import accumulate, chain
from typing import Any

from .core.text import shorten

MAX_FILE_BYTES = 256 * 2**20
"""For a file that is read whole, once it is unpacked. A stream of lines may be of any size."""
MAX_LINE_BYTES = 64 * 2**20
"""For a line of a stream, in UTF-8."""
MAX_DEPTH = 100
"""Levels of nesting in JSON."""

FilePath = str | os.PathLike[str]
Progress = Callable[[int], object]
"""Called with the number of the file's own bytes read since the last call."""
OnLoss = Callable[[int, str], object]
"""Called with the number of a line that cannot be read, and the cause. Reading then goes on, if it can."""

_BLOCK_BYTES = 2**18
_GZIP = b"\x1f\x8b"
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"%PDF-": "a PDF",
    b"SQLite format 3\0": "a SQLite database",
}
_NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f\ue000-\uf8ff]")
_ESCAPE_CODE = re.compile(rb"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B])")
_JSON_STRING = re.compile(r'"[^"]*"')
_NOT_A_BRACKET = re.compile(r"[^\[\]{}]+")
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}


class UnreadableFile(ValueError):
    """A file cannot be read or understood. The message is one printable line: the file, then the cause."""

    def __init__(self, path: FilePath, cause: str) -> None:
        super().__init__(path, cause)
        self.path = os.fspath(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{shorten(self.path, 400)}: {shorten(self.cause, 600)}"


def read_text(
    path: FilePath, *, max_bytes: int = MAX_FILE_BYTES, progress: Progress | None = None, on_loss: OnLoss | None = None
) -> str:
    """The whole file, as `read_blocks` gives it. Its lines may be of any length."""
    if os.path.isfile(path):
        _check_size(path, os.path.getsize(path), max_bytes)
    blocks = read_blocks(path, max_bytes=max_bytes, progress=progress, on_loss=on_loss)
    return "".join(block.decode(errors="replace") for _, block in blocks)


def read_lines(
    path: FilePath, *, max_bytes: int | None = None, progress: Progress | None = None, on_loss: OnLoss | None = None
) -> Iterator[tuple[int, str]]:
    """Each line of `read_blocks` that is not blank, without its ending, and its number."""
    for first, block in read_blocks(path, max_bytes=max_bytes, progress=progress, on_loss=on_loss):
        for number, line in enumerate(block.decode(errors="replace").split("\n"), first):
            if line and not line.isspace():
                yield number, line


def read_blocks(
    path: FilePath, *, max_bytes: int | None = None, progress: Progress | None = None, on_loss: OnLoss | None = None
) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines in UTF-8, each with the number of its first line as an editor shows it. Memory stays flat.

    Lines end in "\\n", and hold no byte order mark or escape code. A line that is in no known encoding is left as it
    is. `max_bytes` limits the file; without it, each line is limited instead. A line over that limit, and the end of a
    damaged archive, go to `on_loss`, or else raise `UnreadableFile`.
    """
    number = 1

    def lose(cause: str) -> None:
        if on_loss is None:
            raise UnreadableFile(path, f"line {number:,}: {cause}")
        on_loss(number, cause)

    damage: list[str] = []
    data = _narrowed(path, read_bytes(path, damage.append, max_bytes=max_bytes, progress=progress))
    for lines in _whole_lines(data, MAX_LINE_BYTES if max_bytes is None else math.inf):
        if lines is None:
            lose(f"longer than the limit of {MAX_LINE_BYTES / 2**20:g} MB for a line")
            continue
        lines = _cleaned(lines)
        yield number, lines if lines.isascii() else b"\n".join(map(_in_utf8, lines.split(b"\n")))
        number += lines.count(b"\n")
    for cause in damage:
        lose(cause)


def read_bytes(
    path: FilePath,
    on_damage: Callable[[str], object],
    *,
    max_bytes: int | None = None,
    progress: Progress | None = None,
) -> Iterator[bytes]:
    """What the file holds, unpacked. A damaged archive gives all that comes before the damage."""
    block, size, position = b"", 0, 0
    try:
        with open(path, "rb") as file:
            for piece in _unpacked(file, on_damage):
                block, size = block + piece, size + len(piece)
                _check_size(path, size, max_bytes)
                if progress:
                    previous, position = position, file.tell() if file.seekable() else size
                    progress(position - previous)
                if len(block) >= _BLOCK_BYTES:
                    yield block
                    block = b""
    except IsADirectoryError:
        raise UnreadableFile(path, "a folder, not a file") from None
    except OSError as error:
        raise UnreadableFile(path, (error.strerror or str(error)).lower()) from None
    yield block


def cleaned(text: str) -> str:
    """`text` with "\\n" for every line ending, and with no byte order mark or escape code."""
    return _cleaned(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def parse_json(text: str) -> Any:
    """Like `json.loads`, but every failure is a ValueError, nesting beyond `MAX_DEPTH` included."""
    check_depth(text)
    return json.loads(text)


def check_depth(text: str) -> None:
    """Raise ValueError if this JSON is nested beyond `MAX_DEPTH`."""
    if text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(text):
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} levels deep")


def _is_too_deep(text: str) -> bool:
    outside_strings = _JSON_STRING.sub("", text.replace("\\\\", "").replace('\\"', ""))
    depths = accumulate(map(_DEPTH_CHANGE.__getitem__, _NOT_A_BRACKET.sub("", outside_strings)))
    return any(map(MAX_DEPTH.__lt__, depths))


def _check_size(path: FilePath, size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise UnreadableFile(path, f"larger than the limit of {max_bytes / 2**20:g} MB")


def _unpacked(file: BufferedReader, on_damage: Callable[[str], object]) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    try:
        # Not `read`, which drops what it has unpacked when it meets the damage.
        while piece := stream.read1(_BLOCK_BYTES):
            yield piece
    except EOFError:
        on_damage("the gzip archive is cut off here")
    except (gzip.BadGzipFile, zlib.error) as error:
        on_damage(f"the gzip archive is damaged here or earlier ({error})")


def _narrowed(path: FilePath, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """UTF-16 and UTF-32 as UTF-8, so that in every file one byte ends a line."""
    head = next(blocks)
    encoding = json.detect_encoding(head)
    _refuse_binary(path, head[:4096], head[:4096].decode(encoding, "replace"))
    blocks = chain([head], blocks)
    return blocks if encoding.startswith("utf-8") else map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))


def _in_utf8(line: bytes) -> bytes:
    """Line by line, since a log's first accent may come a million lines in."""
    if line.isascii():
        return line
    from charset_normalizer import from_bytes

    # Its sample is kept to one character: by their looks, it takes code and terminal output for garbage.
    match = from_bytes(
        line, cp_isolation=["utf_8", "cp1252"], steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    return str(match).encode() if match else line


def _whole_lines(blocks: Iterable[bytes], max_line_bytes: float) -> Iterator[bytes | None]:
    """Runs of whole lines, so that no ending or escape code is split. For a longer line: None, then its ending."""
    unfinished: list[bytes] = []
    length = 0
    for block in blocks:
        # Returns at the very end may be the start of a CRLF.
        ending = b"\n" if b"\n" in block or b"\r" not in block.rstrip(b"\r") else b"\r"
        start, end = block.find(ending), block.rstrip(b"\r").rfind(ending) + 1
        length += start if end else len(block)
        if length > max_line_bytes:
            unfinished.clear()
        if not end:
            unfinished.append(block)
            continue
        if length > max_line_bytes:
            yield None
        yield b"".join([*unfinished, block[start if length > max_line_bytes else 0 : end]])
        unfinished, length = [block[end:]], len(block) - end
    if length:
        yield None if length > max_line_bytes else b"".join(unfinished)


def _cleaned(lines: bytes) -> bytes:
    if b"\r" in lines:  # Windows writes CRCRLF when a text that already has CRLF is saved in text mode.
        lines = lines.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x1b" in lines:
        lines = _ESCAPE_CODE.sub(b"", lines)
    if not lines.isascii():  # Files that were joined keep a mark each.
        lines = lines.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return lines


def _refuse_binary(path: FilePath, head: bytes, text: str) -> None:
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise UnreadableFile(path, f"not a text file: it is {kind}")
    # A crash can leave a run of zeros in a log that is otherwise sound.
    sample = re.sub(r"\n\0+", "\n", text).rstrip("\0") or text
    if len(_NOT_TEXT.findall(sample)) > len(sample) / 20:
        raise UnreadableFile(path, "not a text file")
