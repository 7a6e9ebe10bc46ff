"""The parts of a result that change by themselves, and so must not make it look new.

Other digits stay, because they are how progress shows. So does the date of a timestamp, which may be a cursor.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_IS = r"""\\?["']?[ ]?[:=#]?[ ]?\\?["']?"""
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
# For lower-case ASCII. Each quantifier is bounded, so a scan takes linear time. The lookaheads only make it fast.
_VOLATILE = re.compile(
    rf"""
    t(?<=\dt){_CLOCK}
    | (?<![a-z0-9])(?=[a-z0-9])(?:
        (?=[0-9a-f]{{8}})(?:
            [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}
            | (?=\d{{0,63}}[a-f])(?=[a-f]{{0,63}}\d)[0-9a-f]{{8,64}}(?![a-z0-9])
        )
        | (?=\d)(?:0x[0-9a-f]{{8,16}} | (?<=\d[ ]){_CLOCK} | (?<=\[){_CLOCK}(?=\]))
        | tmp(?:(?<=[/\\]tmp)[a-z0-9_]{{8}} | \.[a-z0-9]{{10}})\b
        | (?:req|msg|call|run|txn|trace)[_-](?=[a-z]{{0,40}}\d)[a-z0-9]{{6,64}}
        | (?:(?:request|req|trace|span|correlation|message|msg)[ _-]?id|pid|nonce)(?![a-z]){_IS}[\w-]{{1,64}}
        | (?:timestamp|ts|time|now|at){_IS}(?:1\d{{9}}(?:\d{{3}})?(?:\.\d{{1,9}})?|{_CLOCK})(?!\d)
        | (?:took|elapsed|duration|latency)\w{{0,12}}{_IS}\d{{1,9}}(?:\.\d{{1,20}})?
        | (?:in|after)[ ](?:\d{{1,9}}\.\d{{1,9}}[ ]?(?:s|sec|seconds)|[\d.]{{1,12}}[ ]?ms)\b
    )
    """.encode(),
    re.VERBOSE,
)
_RECEIPT = re.compile(rf"(?:(?:\b|_)(?i:s?id)|(?<=[a-z])I[dD])\b{_IS}[\w-]{{1,64}}|#\d+")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_REACH = 40
_SCANNED_AT_EACH_END = 16_000
_WORD = re.compile(r"[^\W\d_]{2}")
_NUMBER = re.compile(r"\d+")


def steady(text: str) -> str:
    """`text` less its ids, times and temporary names. Where they are all that it says, they are the result."""
    masked = _masked(text)
    return (masked if _WORD.search(masked) else text).strip()


def without_receipts(text: str) -> str:
    """What a write answered, less the id that it gave to the thing it made."""
    return _RECEIPT.sub("#", text[:_SCANNED_AT_EACH_END]) + text[_SCANNED_AT_EACH_END:]


def without_numbers(text: str) -> str:
    return _NUMBER.sub("#", _masked(text))


def numbers_in(text: str) -> tuple[int, ...]:
    """The numbers of a short text that are not volatile."""
    return tuple(map(int, _NUMBER.findall(_masked(text))))


def _masked(text: str) -> str:
    """The middle of a huge result is kept as it is: ids and times sit in headers and footers, and the scan is slow."""
    end = _SCANNED_AT_EACH_END
    if len(text) > 2 * end:
        return _masked(text[:end]) + text[end:-end] + _masked(text[-end:])
    plain = text.encode("ascii", "replace").lower()  # One byte to a character, so positions carry over.
    kept, position = [], 0
    for start, stop in _suspect_stretches(plain):
        for found in _VOLATILE.finditer(plain, start, stop):
            kept.append(text[position : found.start()])
            position = found.end()
    return "#".join([*kept, text[position:]])


def _suspect_stretches(plain: bytes) -> Iterator[tuple[int, int]]:
    """A volatile part holds a digit or "tmp", so only the text within reach of those needs a scan."""
    clues = plain.translate(_DIGITS_AS_ZEROS).replace(b"tmp", b"000")
    stop = 0
    while (first := clues.find(b"0", stop)) >= 0:
        last = first
        while (further := clues.rfind(b"0", last + 1, last + 2 * _REACH + 1)) >= 0:
            last = further
        stop = last + _REACH
        yield max(0, first - _REACH), stop
