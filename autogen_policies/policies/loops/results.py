"""What a result says of itself: that it failed, that the failure may pass, that a job is under way.

These patterns are hints, mostly in English, that move a threshold by a lap or two. No loop needs them to be found.
"""

from __future__ import annotations

import re

from ...core.message import Result
from .volatile import steady

_OPENING = 200
_FAILURE = re.compile(
    r"\W{0,8}(?:error|fatal|fail(?:ed|ure)?|invalid|cannot|could not|unable|traceback|erreur|fehler|ошибка)\b"
    r"|.{0,80}?(?:\b[1-9]\d{0,5} (?:failed|errors?)\b|\bfailed[:.]|错误|失败|エラー"
    r"|: (?:command not found|no such file|permission denied|syntax error|cannot |invalid |missing |unknown ))",
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"time[d ]{0,2}out|\bbusy\b|rate.?limit|too many requests|temporar|unavailable|overloaded|try again|\bretry"
    r"|connection ?(?:error|reset|refused|aborted)|\b(?:429|50[234])\b(?![.,]?\d)|\blocked\b|not ready",
    re.IGNORECASE,
)
_LASTING = re.compile(
    r"not ?found|no such|does(?: not|n't) exist|invalid|denied|forbidden|unauthori[sz]ed|argument|validation"
    r"|(?:Type|Value|Key|Name|Syntax|Attribute|Index)Error|by zero",
    re.IGNORECASE,
)
_UNDER_WAY = re.compile(
    r"\d ?[%％]|\d ?(?:/|of|out of) ?\d|percent|progress|remaining|\b(?:running|pending|queued|processing|waiting)\b",
    re.IGNORECASE,
)
_NOTHING = re.compile(
    r"\W{0,8}(?:none|null|404)?\W{0,8}$|.{0,40}?(?:\b(?:no|0) (?:result|match|hit)|not found|nothing)", re.IGNORECASE
)
_FRAMES = re.compile(r'^  File ".*\n(?:    .*\n)*', re.MULTILINE)
_BARE_EXCEPTION = re.compile(r"^\w{0,80}(?:Error|Exception)\r?$", re.MULTILINE)
_LINE_NUMBER = re.compile(r"\bline \d+")


def reads_as_failure(text: str) -> bool:
    """Whether output that no exit code or "Error:" marks as a failure still opens like one."""
    return _FAILURE.match(text, 0, _OPENING) is not None


def is_failure(result: Result) -> bool:
    return result.failed or reads_as_failure(result.text)


def says_it_will_pass(error: str) -> bool:
    return _PASSING.search(_ends(error)) is not None


def invites_retry(text: str, *, failed: bool, is_code: bool) -> bool:
    """Whether the same call may well succeed next time. A tool's error has the benefit of the doubt."""
    if not failed:
        return len(text) <= _OPENING and says_it_will_pass(text)
    return says_it_will_pass(text) or not (is_code or _LASTING.search(_ends(text)))


def is_under_way(text: str) -> bool:
    return len(text) <= 2 * _OPENING and _UNDER_WAY.search(text) is not None


def found_nothing(text: str) -> bool:
    return len(text) <= _OPENING and _NOTHING.match(text) is not None


def gist(error: str) -> str:
    """An error less what an edit that fixes nothing would change: line numbers, and a traceback's frames."""
    # A bare AssertionError says nothing, so only its frames tell one from another.
    if "  File " in error and not _BARE_EXCEPTION.search(error):
        error = _FRAMES.sub("", error)
    return _LINE_NUMBER.sub("line", steady(error))


def headline(error: str) -> str:
    """The part of an error that a person would quote."""
    return error.partition("Code output:")[2].replace("Traceback (most recent call last):", "").strip() or error


def _ends(text: str) -> str:
    return f"{text[:_OPENING]} {text[-_OPENING:]}"
