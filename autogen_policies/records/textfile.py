"""Text files as people save them: any usual encoding or line ending, with or without a terminal's colours."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from ..core.text import shorten

MAX_FILE_BYTES = 256 * 2**20
"""For a file that is read whole. A stream of lines may be of any size."""
MAX_LINE_CHARS = 64 * 2**20
MAX_DEPTH = 100
"""Levels of nesting in JSON."""

FilePath = str | os.PathLike[str]
Progress = Callable[[int], object]
"""Called with the number of bytes read since the last call."""

_BLOCK_BYTES = 2**18
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it begins with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_SIGNATURES = {
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"%PDF-": "a PDF",
    b"SQLite format 3\0": "a SQLite database",
}
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_ESCAPE_CODE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B])")
_JSON_STRING = re.compile(r'"[^"]*"')
_NOT_A_BRACKET = re.compile(r"[^\[\]{}]+")
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# Windows-1252 leaves five bytes undefined; like Windows, read those as Latin-1.
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}


class UnreadableFile(ValueError):
    """A file cannot be read or understood. The message is one printable line: the file, then the cause."""

    def __init__(self, path: FilePath, cause: str) -> None:
        super().__init__(path, cause)
        self.path = os.fspath(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{shorten(self.path, 400)}: {shorten(self.cause, 600)}"


def read_text(path: FilePath, *, max_bytes: int = MAX_FILE_BYTES, progress: Progress | None = None) -> str:
    """The whole file, with "\\n" for every line ending and with no byte order mark or escape code."""
    return "".join(_clean_blocks(path, max_bytes, progress))


def read_lines(
    path: FilePath, *, progress: Progress | None = None, keep_blank: bool = False
) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, without its ending, and its number as an editor shows it. Memory stays flat."""
    number = 0
    for block in _clean_blocks(path, None, progress):
        for line in block.removesuffix("\n").split("\n"):
            number += 1
            if keep_blank or (line and not line.isspace()):
                yield number, line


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


def _clean_blocks(path: FilePath, max_bytes: int | None, progress: Progress | None) -> Iterator[str]:
    """Runs of whole lines, so that no line ending or escape code is split between two."""
    unfinished: list[str] = []
    length = 0
    for text in _decoded(path, _byte_blocks(path, max_bytes, progress)):
        # Returns at the very end may be the start of a CRLF.
        end = text.rfind("\n") + 1 or text.rstrip("\r").rfind("\r") + 1
        if end:
            yield cleaned("".join([*unfinished, text[:end]]))
            unfinished, length = [], 0
        unfinished.append(text[end:])
        length += len(text) - end
        if max_bytes is None and length > MAX_LINE_CHARS:
            raise UnreadableFile(path, f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters")
    if rest := "".join(unfinished):
        yield cleaned(rest)


def cleaned(text: str) -> str:
    """`text` with "\\n" for every line ending, and with no byte order mark or escape code."""
    if "\r" in text:  # Windows writes CRCRLF when a text that already has CRLF is saved in text mode.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _ESCAPE_CODE.sub("", text)
    if "\ufeff" in text:  # Files that were joined keep a mark each.
        text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text


def _byte_blocks(path: FilePath, max_bytes: int | None, progress: Progress | None) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            size, read = os.fstat(file.fileno()).st_size, 0
            while block := file.read(_BLOCK_BYTES):
                read += len(block)  # A pipe has no size until it is read.
                if max_bytes is not None and max(size, read) > max_bytes:
                    raise UnreadableFile(path, f"larger than the limit of {max_bytes / 2**20:g} MB")
                if progress:
                    progress(len(block))
                yield block
    except IsADirectoryError:
        raise UnreadableFile(path, "a folder, not a file") from None
    except OSError as error:
        raise UnreadableFile(path, (error.strerror or str(error)).lower()) from None


def _decoded(path: FilePath, blocks: Iterator[bytes]) -> Iterator[str]:
    head = next(blocks, b"")
    decode = _decoder(head)
    text = decode(head, False)
    _refuse_binary(path, head, text)
    yield text
    for block in blocks:
        yield decode(block, False)
    yield decode(b"", True)


def _decoder(head: bytes) -> Callable[[bytes, bool], str]:
    if encoding := _wide_encoding(head):
        return codecs.getincrementaldecoder(encoding)("replace").decode
    utf8 = codecs.getincrementaldecoder("utf-8")("strict")

    def decode(block: bytes, final: bool) -> str:
        """UTF-8, and Windows-1252 for bytes that are not: one file may hold both, if two programs wrote to it."""
        utf8.errors = "strict"
        try:
            return utf8.decode(block, final)
        except UnicodeDecodeError:
            utf8.errors = "surrogateescape"
            return utf8.decode(block, final).translate(_STRAY_BYTES)

    return decode


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero byte beside each ASCII character.
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > 4 * min(even, odd) + len(head[:4096]) // 16:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _refuse_binary(path: FilePath, head: bytes, text: str) -> None:
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise UnreadableFile(path, f"not a text file: it is {kind}")
    # A crash can leave a run of zeros in a log that is otherwise sound.
    sample = re.sub(r"\n\0+", "\n", text[:4096]).rstrip("\0") or text[:4096]
    if len(_CONTROL.findall(sample)) > len(sample) / 20:
        raise UnreadableFile(path, "not a text file")
