"""The success on a stop word."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..core.context import RunContext
from ..core.message import Message
from ..core.policy import Check, Names, Policy, as_names, check_flag, store
from ..core.reader import sections
from ..core.stop import Signal, Stop
from ..core.text import printed_by, without_reasoning
from ..wording.signals import is_printed_signal, is_signal, without_words

Mode = Literal["signal", "substring", "suffix", "exact"]
_Test = Callable[[str, int, int], bool]

_NAIVE: dict[str, Callable[[str, str], bool]] = {
    "substring": lambda text, word: word in text,
    "suffix": lambda text, word: text.rstrip().endswith(word),
    "exact": lambda text, word: text.strip() == word,
}
# A letter that joins its neighbours into one word. Thai, Chinese, Japanese and Korean letters do not.
_LETTER = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f]"
_USES_WEIGHED = 10
_BOXED_RESULT = re.compile(r"[: ]{0,2}\\boxed\{.{1,80}\}\Z")
_PLAIN_TEXT = ("", "text", "plaintext", "markdown")


@dataclass(frozen=True, repr=False, init=False)
class Keyword(Policy):
    """Succeed when an agent uses one of `words`, by default TERMINATE, as a signal. Words are case-sensitive.

    A word is no signal when it is negated, asked, promised, quoted, inside reasoning or code, or beside a call
    that has still to run. The other modes are the classic string tests, applied to agents' replies.
    With `in_results`, the output of tools and code that did not fail is read too.
    """

    words: tuple[str, ...]
    by: tuple[str, ...] | None
    mode: Mode
    in_results: bool

    is_success = True
    is_stateless = True

    def __init__(self, *words: str, by: Names | None = None, mode: Mode = "signal", in_results: bool = False) -> None:
        for word in words:
            if not isinstance(word, str) or not word.strip():
                raise ValueError(f"a word is {word!r}; pass each as a string that is not empty: Keyword('A', 'B')")
        if mode not in ("signal", *_NAIVE):
            raise ValueError(f"mode is {mode!r}; pass 'signal', 'substring', 'suffix' or 'exact'")
        check_flag("in_results", in_results)
        unique = tuple(dict.fromkeys(word.strip() for word in words)) or ("TERMINATE",)
        store(self, words=unique, by=None if by is None else as_names("by", by), mode=mode, in_results=in_results)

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
        if self.by is not None and message.speaker not in self.by:
            return None
        if message.kind == "reply" and not (message.calls and self.mode == "signal"):
            return self._read(message.text, words, f"{message.speaker or 'an agent'} said", is_signal)
        for result in message.results if self.in_results else ():
            source = f"{result.name or 'a tool'} gave"
            if not result.failed and (stop := self._read(printed_by(result.text), words, source, is_printed_signal)):
                return stop
        return None

    def _read(self, whole: str, words: tuple[str, ...], source: str, is_meant: _Test) -> Stop | None:
        text = without_reasoning(whole)
        if self.mode == "signal":
            text = _said_once(text, words)
            signals = [use for use in _uses(text, words) if is_meant(text, *use.span())]
            if not signals:
                return None
            word, spans = signals[-1][0], [signal.span() for signal in signals]
        else:
            said = [word for word in words if _NAIVE[self.mode](whole, word)]
            if not said:
                return None
            word = max(said, key=len)
            spans = [(at, at + len(word))] if (at := text.rfind(word)) >= 0 else []
        answer = Signal(without_words(text, spans), word)
        word = word if word in self.words else word.replace("\\_", "_")
        return Stop("keyword", f"{source} {word}", {"word": word}, answer=answer)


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


def _uses(text: str, words: tuple[str, ...]) -> list[re.Match[str]]:
    pattern = _whole_words(words)
    uses: list[re.Match[str]] = []
    for language, start, end in sections(text):
        if language is not None and not _is_emphasis(language, text[start:end].strip(), text[end : end + 40], words):
            continue
        for use in pattern.finditer(text, start, end):
            uses.append(use)
            # A signal opens or closes a message, so of very many uses those in the middle are let go.
            if len(uses) > 2 * _USES_WEIGHED:
                del uses[_USES_WEIGHED]
    return uses


def _is_emphasis(language: str, block: str, after: str, words: tuple[str, ...]) -> bool:
    """A last block that holds the word, and at most a boxed result, is not code."""
    is_last_and_plain = language in _PLAIN_TEXT and not after.strip("`~ \r\n")
    return is_last_and_plain and _BOXED_RESULT.sub("", block) in words
