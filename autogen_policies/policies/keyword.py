"""The success on a stop word."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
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
_USES_WEIGHED = 50
_WRAPPERS = dict(zip("*_`\"'“‘«「[(<【", "*_`\"'”’»」])>】", strict=True))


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
        words = self.words

        def check(message: Message) -> Stop | None:
            for word in words:
                if word in message.text:
                    return self._judge(message)
            return None

        return check

    def _judge(self, message: Message) -> Stop | None:
        if message.kind != "reply" or (self.by is not None and message.speaker not in self.by):
            return None
        text = without_reasoning(message.text)
        if self.mode == "signal":
            signals = [] if message.calls else list(_signals(text, self.words))
            if not signals:
                return None
            word, spans = signals[-1][0], [signal.span() for signal in signals]
        else:
            said = [word for word in self.words if _NAIVE[self.mode](message.text, word)]
            if not said:
                return None
            word = max(said, key=len)
            spans = [(at, at + len(word))] if (at := text.rfind(word)) >= 0 else []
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
            choice += rf"(?<!{_LETTER}{literal})(?<!{_LETTER}[_/=-]{literal})(?<![$@\\]{literal})"
        if re.match(_LETTER, word[-1]):
            choice += rf"(?!{_LETTER}|[_/-]{_LETTER}|\.[a-z]|\()"
        choices.append(choice)
    return re.compile("|".join(choices))


def _signals(text: str, words: tuple[str, ...]) -> Iterator[re.Match[str]]:
    pattern = _whole_words(words)
    uses: list[re.Match[str]] = []
    for language, start, end in sections(text):
        if language is None:
            uses += pattern.finditer(text, start, end)
        del uses[_USES_WEIGHED:-_USES_WEIGHED]
    return (use for use in islice(uses, None) if is_signal(text, *use.span()))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """`text` less the words at `spans`, each with its emphasis, and with its full stop if it is a sentence."""
    for start, end in reversed(spans):
        head, tail = text[:start], text[end:]
        if stop := re.match(r"[.!。！]{1,3}(?=[*_`\"'”’])", tail):
            tail = tail[stop.end() :] if head[-1:] in _WRAPPERS else tail
        for _ in range(8):
            if head[-1:] in _WRAPPERS and tail.startswith(_WRAPPERS[head[-1]]):
                head, tail = head[:-1], tail[1:]
        head = head.rstrip(" \t")
        line = head[-40:].rpartition("\n")[2]
        if not any(map(str.isalnum, line)) and not line.strip("#-*+ \t"):
            head = head[: len(head) - len(line)]
            tail = tail.lstrip(".!。！:：,;—– \t")
            tail = tail.lstrip("\r\n") if head.endswith("\n\n") else tail.removeprefix("\r").removeprefix("\n")
        elif head.endswith(tuple(".!?。！？")):
            tail = tail.lstrip(".!。！")
        else:
            head = head.rstrip(",，;—–- ")
        text = head + tail
    return text.strip()
