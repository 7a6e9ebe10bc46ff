"""One text, read by itself: its words, figures and code, and what its first and last sentences do."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ..core.text import without_reasoning
from . import cues

_HEAD, _TAIL = 3000, 1000
_OPENING_SENTENCES, _CLOSING_SENTENCES = 4, 3
_LONGEST_SENTENCE = 400
_STEM = 5

_SENTENCE_END = re.compile(r"(?<=[.!?…])[\"'”)\]]*\s+|(?<=[。！？])|\n")
_OPENING_CLAUSE = re.compile(r"([^，]+(?=，)|[^,]{1,9}(?=, \S+ \S+ \S)(?!, (?:\S+ ){0,3}for ))[,，] ?(.+)")
_EMPHASIS = re.compile(r"[*`#>¡¿]+")
_FENCED = re.compile(r"```[^\n`]*\n(.*?)(?:```|\Z)", re.DOTALL)
_TOKEN = re.compile(r"#.*|(\w+)")
_NUMBERING = re.compile(r"^[ \t(]{0,8}\d{1,2}[.)] (?=\D)|\bstep \d+|\b100 ?% (?=sure|confiden)", re.MULTILINE)
_FIGURE = re.compile(r"\d(?<![a-z_\d.]\d)\d*(?:,\d{3})*(?:[.:]\d+)?")
_OPTION = re.compile(r"\W{0,8}([A-E])\W{0,8}")
"""The letter of a choice, which counts as a figure."""
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}][^\W_{_UNSPACED}]*")
_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_CALL_AS_TEXT = re.compile(
    r"(?:```\w*\s*)?\[?\s*\{(?=.{0,200}?\"(?:name|tool|tool_name|function|action|recipient_name)\"\s*:)"
    r"(?=.{0,300}?\"(?:arguments|parameters|args|action_input|tool_input)\"\s*:\s*[{\"\[]).*"
    r"|<(?:tool_call|function_call|function=|\|python_tag\|).*|\[TOOL_CALLS\].*|^functions\.\w+\(.*"
    r"|tool call name: \S+ tool call arguments: .*",
    re.DOTALL | re.MULTILINE,
)


class Act(Enum):
    """What a sentence does. An aside is a statement about the team or its work, and not about the subject."""

    STATEMENT = auto()
    ASIDE = auto()
    COURTESY = auto()
    VERDICT = auto()
    FAILURE = auto()
    OBJECTION = auto()
    PROMISE = auto()
    REQUEST = auto()


CLOSING = frozenset({Act.COURTESY, Act.VERDICT})
# The first that matches decides, so "Thanks, but it is wrong" objects.
_OPEN_CUES = {
    Act.FAILURE: cues.FAILURE,
    Act.OBJECTION: cues.OBJECTION,
    Act.PROMISE: cues.PROMISE,
    Act.REQUEST: cues.REQUEST,
}
OPEN = frozenset(_OPEN_CUES)


class Sentence(NamedTuple):
    text: str
    act: Act
    stems: frozenset[str]
    figures: frozenset[str]


class Remark:
    """A reply. Manners and intentions show at its two ends, so the middle of a long one counts as one statement."""

    def __init__(self, text: str) -> None:
        self.signs_off = cues.SIGN_OFF.search(text[-_LONGEST_SENTENCE:]) is not None
        text, calls = _CALL_AS_TEXT.subn("", cues.CONTROL_WORDS.sub("", clipped(text)))
        self.writes_a_call = bool(calls)
        parts = _FENCED.split(text)
        self.code = frozenset(filter(None, _TOKEN.findall("\n".join(parts[1::2]))))
        prose = _NUMBERING.sub(" ", _EMPHASIS.sub("", "\n".join(parts[::2])).replace("’", "'").lower())
        pieces = [piece.strip() for piece in _SENTENCE_END.split(prose) if any(map(str.isalnum, piece))]
        last = max(_OPENING_SENTENCES, len(pieces) - _CLOSING_SENTENCES)
        self.sentences = [part for piece in pieces[:_OPENING_SENTENCES] for part in _read_apart(piece)]
        if middle := " ".join(pieces[_OPENING_SENTENCES:last]):
            self.sentences.append(Sentence("", Act.STATEMENT, stems_of(middle), figures_of(middle)))
        self.sentences += map(_read, pieces[last:])
        if option := _OPTION.fullmatch(text):
            self.sentences = [Sentence(option[1], Act.STATEMENT, frozenset(), frozenset(option[1]))]
        self.acts = frozenset(sentence.act for sentence in self.sentences)
        self.stems = self.stems_where(*Act)
        self.figures = frozenset().union(*(sentence.figures for sentence in self.sentences))

    @property
    def asks_about_a_blank(self) -> bool:
        return len(self.sentences) < _OPENING_SENTENCES and self.has(cues.BLANK_MESSAGE)

    @property
    def states_a_fact(self) -> bool:
        """Rather than asking what a blank meant. A few words are more likely to do that, in any language."""
        if self.asks_about_a_blank:
            return False
        stated = (each for each in self.sentences if not each.text.endswith(("?", "？")))
        return any(each.figures or len(each.stems) >= (3 if each.text.count(" ") > 4 else 6) for each in stated)

    @property
    def refuses(self) -> bool:
        return Act.FAILURE in self.acts or self.has(cues.REFUSAL, slice(2))

    def stems_where(self, *acts: Act) -> frozenset[str]:
        return frozenset().union(*(sentence.stems for sentence in self.sentences if sentence.act in acts))

    def has(self, cue: re.Pattern[str], where: slice = slice(None)) -> bool:
        return any(cue.search(sentence.text) for sentence in self.sentences[where])


def stems_of(text: str) -> frozenset[str]:
    """The first letters of each word that is no filler, or in a script without spaces, each pair of letters."""
    text = clipped(text).lower()
    stems = frozenset([word.removesuffix("s")[:_STEM] for word in set(_WORD.findall(text)) - cues.FILLER])
    if text.isascii():
        return stems
    # A Korean letter is a whole syllable, and endings follow the first two.
    return frozenset([stem[:2] if "가" <= stem <= "힣" else stem for stem in stems] + _PAIR.findall(text))


def in_words(terms: frozenset[str]) -> float:
    """How much the terms say, in English words. Other languages keep their grammar, or are counted in pairs."""
    return sum(1 if term.isascii() else 0.4 if _PAIR.match(term) else 0.8 for term in terms)


def figures_of(text: str) -> frozenset[str]:
    """The numbers, spelt so that 1,060, 1060.0 and 1059.9999999999 are equal."""
    return frozenset(map(_spelt_plainly, _FIGURE.findall(clipped(text).lower())))


@lru_cache(maxsize=64)  # A stretch of talk is weighed again as it grows.
def is_small_talk(text: str) -> bool:
    """Whether a text is nothing but manners and grammar. Beside thanks, one word that the lists lack is let pass."""
    if len(text) > _LONGEST_SENTENCE or any(map(str.isdigit, text)):
        return False
    text = without_reasoning(text).lower()
    if not any(map(str.isalpha, text)):  # An emoji or "...", unless it is long enough to be a board or a drawing.
        return len(text.strip()) <= 3
    words = _WORD.findall(text)
    unknown = [word for word in words if word not in cues.SMALL_TALK]
    if _PAIR.search(text):  # A script without spaces has no words to look up.
        sentences = Remark(text).sentences
        return not unknown and all(each.act is Act.COURTESY and len(each.stems) < 10 for each in sentences)
    return not unknown or (len(unknown) == 1 and len(words) > 3 and Remark(text).acts <= CLOSING)


def is_a_notice(text: str) -> bool:
    return cues.NOTICE.match(text[:_LONGEST_SENTENCE].lower()) is not None


def clipped(text: str) -> str:
    """The start and the end, so that reading takes no longer as a message grows."""
    return text if len(text) <= _HEAD + _TAIL + 1 else f"{text[:_HEAD]}\n{text[-_TAIL:]}"


def _spelt_plainly(figure: str) -> str:
    whole, _, decimals = figure.replace(",", "").partition(".")
    if len(decimals) >= 10:
        whole, _, decimals = f"{float(f'{whole}.{decimals}'):.2f}".partition(".")
    return f"{whole}.{decimals}".rstrip("0").rstrip(".")


def _read_apart(sentence: str) -> list[Sentence]:
    """Thanks that open a sentence must not colour the work that follows the comma."""
    clauses = _OPENING_CLAUSE.fullmatch(sentence) if len(sentence) < _LONGEST_SENTENCE else None
    if clauses and _act(clauses[1]) in CLOSING and not cues.OFFER.search(sentence):
        return list(map(_read, clauses.groups()))
    return [_read(sentence)]


def _read(sentence: str) -> Sentence:
    cued = sentence[:_LONGEST_SENTENCE]
    act, figures = (Act.VERDICT, frozenset[str]()) if cues.SCORE.search(cued) else (_act(cued), figures_of(sentence))
    if cues.NO_SOLUTION.search(cued) and not cues.FAILURE.search(cues.NO_SOLUTION.sub("", cued)):
        act, figures = Act.STATEMENT, figures | {cues.NO_FIGURE}
    return Sentence(cued, act, stems_of(sentence), figures)


def _act(sentence: str) -> Act:
    if cues.OFFER.search(sentence):
        return Act.COURTESY
    rest, harmless = cues.HARMLESS.subn(" ", sentence)
    for act, cue in _OPEN_CUES.items():
        if cue.search(rest):
            return act
    if cues.VERDICT.search(sentence) and not cues.NO_VERDICT.search(sentence):
        return Act.VERDICT
    if cues.COURTESY.search(sentence):
        return Act.COURTESY
    return Act.ASIDE if harmless or cues.THE_WORK.search(sentence) else Act.STATEMENT
