"""One reply, read sentence by sentence: what each does, and which words and figures it holds."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from . import phrases

_HEAD, _TAIL = 3000, 1000
_STEM = 5
NO_SOLUTION = frozenset({"no solution"})

_SENTENCE_END = re.compile(r"(?<=[.!?…])[\"'”)\]]*\s+|(?<=[。！？])|\n")
_EMPHASIS = re.compile(r"[*`#>¡¿]")
_FENCED = re.compile(r"```[^\n`]*\n.*?(?:```|\Z)", re.DOTALL)
_NO_FIGURE = re.compile(
    r"^[ \t(]{0,8}\d{1,2}[.)] (?=\D)|\b(?:step|agent|round|message) \d+|\b(?:24/7|10/10)\b"
    r"|\b100 ?% (?=sure|right|correct|agree|confiden|certain|accura)"
    r"|(?:(?<=score)|(?<=rating))\D{1,12}[\d.]+(?:/| out of )\d+",
    re.MULTILINE | re.IGNORECASE,
)
_FIGURE = re.compile(r"(?<![a-z_\d.])\d+(?:,\d{3})*(?:[.:]\d+)?")
_RAW_FLOAT = re.compile(r"(?<![\d.])[1-9]\d{0,11}\.\d{10,20}\b")
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_{_UNSPACED}][^\W_{_UNSPACED}]*")
_PROPER_NOUN = re.compile(r"(?<=[a-z] )[A-Z][a-z]{2,}")
_CALL_AS_TEXT = re.compile(
    r"(?:```\w*\s*)?\[?\s*\{(?=.{0,200}?\"(?:name|tool|tool_name|function|action|recipient_name)\"\s*:)"
    r"(?=.{0,300}?\"(?:arguments|parameters|args|action_input|tool_input)\"\s*:\s*[{\"\[]).*[}\]]\s*(?:```)?"
    r"|<(?:tool_call|function_call|function=|\|python_tag\|).*|\[TOOL_CALLS\].*|^functions\.\w+\(.*\)",
    re.DOTALL | re.MULTILINE,
)


class Act(Enum):
    """What a sentence does."""

    STATEMENT = auto()
    COURTESY = auto()
    PRAISE = auto()
    VERDICT = auto()
    OBJECTION = auto()
    FAILURE = auto()
    PROPOSAL = auto()
    PROMISE = auto()
    REQUEST = auto()


CLOSING = frozenset({Act.COURTESY, Act.PRAISE, Act.VERDICT})
OPEN = frozenset(Act) - CLOSING - {Act.STATEMENT}

# The first that matches decides, so "Thanks, but it is wrong" objects.
_CUES = (
    (Act.FAILURE, phrases.FAILURE),
    (Act.OBJECTION, phrases.FAULT),
    (Act.OBJECTION, phrases.CONTRAST),
    (Act.PROPOSAL, phrases.PROPOSAL),
    (Act.PROMISE, phrases.PROMISE),
    (Act.REQUEST, phrases.REQUEST),
)
_CLOSING_CUES = ((Act.VERDICT, phrases.VERDICT), (Act.PRAISE, phrases.PRAISE), (Act.COURTESY, phrases.COURTESY))


class Sentence(NamedTuple):
    text: str
    act: Act
    stems: frozenset[str]
    figures: frozenset[str]


class Remark:
    """The prose of a reply, less what says nothing: AutoGen's control words and a proxy's prods.

    In reply to a puzzle, the finding that it has no solution counts as a figure, and not as a fault or a failure.
    """

    def __init__(self, text: str, to_a_puzzle: bool = False) -> None:
        plain = _NO_FIGURE.sub(" ", _prose(text))
        self.sentences = [_read(sentence, to_a_puzzle) for sentence in _split(plain)]
        self.acts = frozenset(sentence.act for sentence in self.sentences)
        self.figures = frozenset().union(*(sentence.figures for sentence in self.sentences))
        self.proper_nouns = stems_of(" ".join(_PROPER_NOUN.findall(plain))) & self.stems(but=CLOSING)
        self.has_block = _FENCED.search(clipped(text)) is not None

    @property
    def is_empty(self) -> bool:
        return not (self.sentences or self.has_block)

    @property
    def is_sociable(self) -> bool:
        """Whether it thanks or approves, leaves nothing open, and is mostly said to the team or about it."""
        if self.acts.isdisjoint(CLOSING) or self.acts & OPEN:
            return False
        plain = [each for each in self.impersonal() if each.act not in CLOSING or len(each.stems) > 1]
        return 2 * len(plain) < len(self.sentences)

    @property
    def is_review(self) -> bool:
        """Whether it opens by approving of some work, and most of the rest weighs that work."""
        opens = any(each.act in (Act.PRAISE, Act.VERDICT) or _appraises(each) for each in self.sentences[:2])
        rest = [each for each in self.sentences if each.act not in CLOSING]
        weighing = sum(each.act in OPEN or _appraises(each) for each in rest)
        is_judged = not self.acts.isdisjoint({Act.PRAISE, Act.VERDICT})
        only_describes = bool(rest) and all(phrases.DESCRIBES_IT.match(each.text) for each in rest)
        weighs = only_describes or (weighing > 1 and 2 * weighing >= len(rest))
        return opens and is_judged and weighs and not self.has(phrases.HERE_IS)

    def stems(self, but: Collection[Act] = ()) -> frozenset[str]:
        return frozenset().union(*(sentence.stems for sentence in self.sentences if sentence.act not in but))

    def has(self, cue: re.Pattern[str], where: slice = slice(None)) -> bool:
        return any(cue.search(sentence.text) for sentence in self.sentences[where])

    def stated_stems(self) -> frozenset[str]:
        """Those of the sentences that neither thank nor appraise."""
        stated = (each for each in self.sentences if each.act not in CLOSING and not _appraises(each))
        return frozenset().union(*(sentence.stems for sentence in stated))

    def on_the_subject(self) -> list[frozenset[str]]:
        """The stems of each sentence that is about the task's subject, and not about the team."""
        return [
            each.stems
            for each in self.sentences
            if each.act not in CLOSING
            and (
                phrases.ADDITION.match(each.text)
                or not (phrases.APPRAISAL.search(each.text) or phrases.ABOUT_THE_TEAM.search(each.text))
            )
        ]

    def impersonal(self) -> list[Sentence]:
        """The sentences that speak to no colleague, whatever kind words they hold: "Happy mornings start here"."""
        cues = (phrases.ABOUT_THE_TEAM, phrases.ADDRESSED, phrases.OFFER)
        return [each for each in self.sentences if not any(cue.search(each.text) for cue in cues)]

    def presented_stems(self) -> frozenset[str]:
        """Those that are held out as a result: after "here is" or a colon, or in quotation marks."""
        stems: set[str] = set()
        for at, sentence in enumerate(self.sentences):
            if sentence.text.endswith((":", "：")):
                stems.update(*(later.stems for later in self.sentences[at + 1 :]))
            elif cue := phrases.PRESENTING.search(sentence.text):
                stems |= stems_of(sentence.text[cue.end() :])
        return frozenset(stems)


def acts_in(text: str) -> Iterator[Act]:
    """What each sentence does whatever the task, for a reader that may stop early."""
    for sentence in _split(_prose(text)):
        act = _act(sentence)
        if act not in OPEN or not phrases.NO_SOLUTION.search(sentence):
            yield act


def stems_of(text: str) -> frozenset[str]:
    """The first letters of each word that is no filler, or in a script without spaces, each pair of letters."""
    words = _WORD.findall(clipped(text).lower())
    filler = phrases.FILLER
    return frozenset(word.removesuffix("s")[:_STEM] for word in words if word not in filler and word[:-1] not in filler)


def figures_of(text: str) -> frozenset[str]:
    """The numbers, spelt so that 1,060, 1060.0 and 1059.9999999999 are equal."""
    plain = _RAW_FLOAT.sub(lambda raw: f"{float(raw[0]):.2f}", _NO_FIGURE.sub(" ", clipped(text).lower()))
    figures = (figure.replace(",", "") for figure in _FIGURE.findall(plain))
    return frozenset(figure.rstrip("0").rstrip(".") if "." in figure else figure for figure in figures)


def is_call_as_text(text: str) -> bool:
    """Whether a model wrote a tool call where its reply should be, with at most an announcement beside it."""
    text = clipped(text)
    if not (call := _CALL_AS_TEXT.search(text)):
        return False
    return all(said.act is Act.PROMISE or not said.stems for said in Remark(text.replace(call[0], "\n")).sentences)


def clipped(text: str) -> str:
    """The start and the end, so that reading takes no longer as a message grows."""
    return text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]}\n{text[-_TAIL:]}"


def _appraises(sentence: Sentence) -> bool:
    return phrases.APPRAISAL.search(sentence.text) is not None


def _prose(text: str) -> str:
    return _EMPHASIS.sub("", _FENCED.sub("\n", clipped(text)).replace("’", "'"))


def _split(text: str) -> Iterator[str]:
    for piece in _SENTENCE_END.split(text):
        if phrases.PROD.search(piece.strip().lower()):
            continue
        sentence = phrases.CONTROL_WORDS.sub("", piece).strip().lower()
        if opening := phrases.INTERJECTION.match(sentence):
            yield opening[0].rstrip(",—–- ")
            sentence = sentence[opening.end() :]
        if any(map(str.isalnum, sentence)):
            yield sentence


def _read(sentence: str, to_a_puzzle: bool) -> Sentence:
    if to_a_puzzle and phrases.NO_SOLUTION.search(sentence):
        agrees = phrases.VERDICT.search(phrases.NO_SOLUTION.sub(" ", sentence))
        return Sentence(sentence, Act.VERDICT if agrees else Act.STATEMENT, stems_of(sentence), NO_SOLUTION)
    act, content = _act(sentence), sentence
    if act in CLOSING:  # The words that make it thanks or a verdict are not its content.
        for _, cue in _CLOSING_CUES:
            content = cue.sub(" ", content)
    return Sentence(sentence, act, stems_of(content), figures_of(sentence))


def _act(sentence: str, may_concede: bool = True) -> Act:
    if phrases.OFFER.search(sentence):
        return Act.VERDICT if phrases.VERDICT.match(sentence) else Act.COURTESY
    conceded = may_concede and phrases.CONCESSION.match(sentence)
    if conceded and not phrases.FAULT.search(sentence) and (act := _act(sentence[conceded.end() :], False)) in CLOSING:
        return act
    rest, harmless = phrases.HARMLESS.subn(" ", sentence)
    for act, cue in _CUES:
        if cue.search(rest):
            return act
    for act, cue in _CLOSING_CUES:
        if cue.search(sentence) and not (act is Act.VERDICT and phrases.UNDECIDED.search(sentence)):
            return act
    return Act.COURTESY if harmless and not stems_of(rest) else Act.STATEMENT
