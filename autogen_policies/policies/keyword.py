"""The success on a stop word."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Policy
from ..core.settings import Names, as_names, store
from ..core.stop import Stop
from ..core.text import without_reasoning
from .fences import sections
from .phrasing import is_signal

Mode = Literal["signal", "substring", "suffix", "exact"]

_NAIVE: dict[str, Callable[[str, str], bool]] = {
    "substring": lambda text, word: word in text,
    "suffix": lambda text, word: text.rstrip().endswith(word),
    "exact": lambda text, word: text.strip() == word,
}
# A letter that joins its neighbours into one word. Thai, Chinese, Japanese and Korean letters do not.
_LETTER = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f]"
_USES_WEIGHED = 10
_PLAIN_TEXT = ("", "text", "plaintext", "markdown")
_EMPTIED_FENCE = re.compile(r"(?:```|~~~)\w*\s+(?:```|~~~)\Z")
_WRAPPERS = dict(zip("*_`\"'“‘«「[(<【", "*_`\"'”’»」])>】", strict=True))
_OPENING_MARKS = re.compile(f"[{re.escape(''.join(_WRAPPERS))}]+$")
_LEADING_PUNCTUATION = re.compile(r"\A[.!。！:：,;]*[ \t]*(?:[—–-] )?")


@dataclass(frozen=True, repr=False, init=False)
class Keyword(Policy):
    """Succeed when an agent uses one of `words`, by default TERMINATE, as a signal. Words are case-sensitive.

    A word is no signal when it is negated, asked, promised, quoted, inside reasoning or code, or beside a call
    that has still to run. The other modes are the classic string tests, applied to agents' replies.
    """

    words: tuple[str, ...]
    by: tuple[str, ...] | None
    mode: Mode

    is_success = True
    is_stateless = True

    def __init__(self, *words: str, by: Names | None = None, mode: Mode = "signal") -> None:
        for word in words:
            if not isinstance(word, str) or not word.strip():
                raise ValueError(f"a word is {word!r}; pass each as a string that is not empty: Keyword('A', 'B')")
        if mode not in ("signal", *_NAIVE):
            raise ValueError(f"mode is {mode!r}; pass 'signal', 'substring', 'suffix' or 'exact'")
        unique = tuple(dict.fromkeys(word.strip() for word in words)) or ("TERMINATE",)
        store(self, words=unique, by=None if by is None else as_names("by", by), mode=mode)

    def start(self, run: RunContext) -> Check:
        run.require_agents(self.by or ())
        # Some models escape underscores, as Markdown asks.
        escaped = [word.replace("_", "\\_") for word in self.words if "_" in word and self.mode == "signal"]
        words = (*self.words, *escaped)

        def check(message: Message) -> Stop | None:
            for word in words:
                if word in message.text:
                    return self._judge(message, words)
            return None

        return check

    def _judge(self, message: Message, words: tuple[str, ...]) -> Stop | None:
        if message.kind != "reply" or (self.by is not None and message.speaker not in self.by):
            return None
        text = without_reasoning(message.text)
        if self.mode == "signal":
            text = _said_once(text, words)
            signals = [] if message.calls else _signals(text, words)
            if not signals:
                return None
            word, spans = signals[-1][0], [signal.span() for signal in signals]
        else:
            said = [word for word in words if _NAIVE[self.mode](message.text, word)]
            if not said:
                return None
            word = max(said, key=len)
            spans = [(at, at + len(word))] if (at := text.rfind(word)) >= 0 else []
        word = word if word in self.words else word.replace("\\_", "_")
        sentence = f"{message.speaker or 'an agent'} said {word}"
        return Stop("keyword", sentence, {"word": word}, answer=_without(text, spans))


@lru_cache(maxsize=256)
def _whole_words(words: tuple[str, ...]) -> re.Pattern[str]:
    """Matches a word unless it is part of a longer one, a name (ON_DONE, job.DONE) or a path."""
    choices = []
    for word in sorted(words, key=len, reverse=True):
        choice = literal = re.escape(word)
        # Looking back from the word's end lets the search skip ahead to the literal.
        if re.match(_LETTER, word[0]):
            digit = "" if word[0].isdigit() else r"(?<!\d)"  # "144TERMINATE" lacks only a space.
            choice += rf"(?<!{_LETTER}{digit}{literal})(?<!{_LETTER}[_/=-]{literal})(?<![$@\\]{literal})"
        if re.match(_LETTER, word[-1]):
            choice += rf"(?!{_LETTER}|[_/-]{_LETTER}|\.[a-z]|\()"
        choices.append(choice)
    return re.compile("|".join(choices))


def _said_once(text: str, words: tuple[str, ...]) -> str:
    """Small models repeat a stop word until their output limit; a run of it is one use."""
    for word in map(re.escape, words):
        text = re.sub(rf"{word}[\s.!]{{1,8}}(?={word}(?!\w))", "", text)
    return text


def _signals(text: str, words: tuple[str, ...]) -> list[re.Match[str]]:
    pattern = _whole_words(words)
    uses: list[re.Match[str]] = []
    for language, start, end in sections(text):
        # A last block that holds the word and nothing else is emphasis, not code.
        if language is not None and not (
            language in _PLAIN_TEXT and text[start:end].strip() in words and not text[end : end + 40].strip("`~ \r\n")
        ):
            continue
        for use in pattern.finditer(text, start, end):
            uses.append(use)
            # A signal opens or closes a message, so of very many uses those in the middle are let go.
            if len(uses) > 2 * _USES_WEIGHED:
                del uses[_USES_WEIGHED]
    return [use for use in uses if is_signal(text, *use.span())]


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` less the words at `spans`."""
    for start, end in reversed(spans):
        text = _closed_up(text[:start], text[end:])
    text = text.strip()
    emptied = _EMPTIED_FENCE.search(text, max(0, len(text) - 40))
    return text[: emptied.start()].rstrip() if emptied else text


def _closed_up(head: str, tail: str) -> str:
    """The text on both sides of a word, less the emphasis and punctuation that were the word's."""
    left, right = head.rpartition("\n")[2], tail.partition("\n")[0]
    if not any(map(str.isalnum, left + right)) and "```" not in left:
        head, tail = head.removesuffix(left), tail[len(right) + 1 :]
        return head + (tail.lstrip("\r\n") if head.endswith(("\n\n", "\n\r\n")) else tail)
    if wrapped := _OPENING_MARKS.search(left[-8:]):
        closing = re.escape("".join(_WRAPPERS[mark] for mark in reversed(wrapped[0])))
        if closed := re.match(rf"[.!:。！]?{closing}", tail):
            head, tail = head.removesuffix(wrapped[0]), tail[closed.end() :]
    head = head.rstrip(" \t")
    if not head or head.endswith("\n"):
        return head + _LEADING_PUNCTUATION.sub("", tail, count=1)
    if head.endswith(tuple(".!?。！？")):
        return head + tail.lstrip(".!。！")
    return head.rstrip(",，;—–- ") + tail
