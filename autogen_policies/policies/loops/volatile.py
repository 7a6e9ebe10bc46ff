"""The parts of a result that change by themselves, and so must not make it look new.

Other digits stay, because they are how progress shows. So does the date of a timestamp, which may be a cursor.
"""

from __future__ import annotations

import re

_ASSIGNED = r"""\\?["']?[ ]?[:=#]?[ ]?\\?["']?"""
# Each quantifier is bounded or begins only at the start of a word, so a scan takes linear time.
_VOLATILE = re.compile(
    rf"""
    (?<=\d[t ])\d\d:\d\d:\d\d(?:[.,]\d{{1,9}})?
    | (?<![a-z0-9])(?:
        [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}
        | (?=\d{{0,63}}[a-f])(?=[a-f]{{0,63}}\d)[0-9a-f]{{8,64}}(?![a-z0-9])
        | 0x[0-9a-f]{{8,16}}
        | (?<=[/\\])tmp[a-z0-9_]{{8}}\b | tmp\.[a-z0-9]{{10}}\b
        | (?:req|msg|call|run|txn|trace)[_-](?=[a-z]{{0,40}}\d)[a-z0-9]{{6,64}}
        | (?:(?:request|req|trace|span|correlation|message|msg)[ _-]?id|pid|nonce)(?![a-z]){_ASSIGNED}[\w-]{{1,64}}
        | (?:timestamp|ts|time|now|at){_ASSIGNED}(?:1\d{{9}}(?:\d{{3}})?|\d\d:\d\d:\d\d)(?:\.\d{{1,9}})?(?!\d)
        | (?<=\[)\d\d:\d\d:\d\d(?:[.,]\d{{1,9}})?(?=\])
        | (?:took|elapsed|duration|latency)\w{{0,12}}{_ASSIGNED}\d{{1,9}}(?:\.\d{{1,20}})?
        | (?:in|after)[ ](?:\d{{1,9}}\.\d{{1,9}}[ ]?(?:s|sec|seconds)|[\d.]{{1,12}}[ ]?ms)\b
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCANNED_AT_EACH_END = 16_000
_WORD = re.compile(r"[^\W\d_]{2}")
_NUMBER = re.compile(r"\d+")


def steady(text: str) -> str:
    """`text` less its ids, times and temporary names. Where they are all that it says, they are the result."""
    masked = _masked(text)
    return (masked if _WORD.search(masked) else text).strip()


def without_numbers(text: str) -> str:
    return _NUMBER.sub("#", _masked(text))


def numbers_in(text: str) -> tuple[int, ...]:
    """The numbers of a short text that are not volatile."""
    return tuple(map(int, _NUMBER.findall(_masked(text))))


def _masked(text: str) -> str:
    """The middle of a huge result is kept as it is: ids and times sit in headers and footers, and the scan is slow."""
    end = _SCANNED_AT_EACH_END
    if len(text) <= 2 * end:
        return _VOLATILE.sub("#", text)
    return _VOLATILE.sub("#", text[:end]) + text[end:-end] + _VOLATILE.sub("#", text[-end:])
