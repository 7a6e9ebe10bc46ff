"""The messages of a run, with its stop and its repeats marked."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from ..core.message import Call, Message
from ..core.text import counted, shorten
from ..ledger.address import without_passwords
from .markup import Html, div, element, section, span
from .story import Finding, Story, abridged

_OPENING, _CLOSING = 3, 6
_MOST_MARKED = 30
_SHORTEST_FOLD, _LONGEST_FOLD = 3, 60
_REEL = 30
_PREVIEW_CHARACTERS, _PREVIEW_LINES = 420, 6
_TAIL_CHARACTERS = 80
_MOST_CALLS = 10
_PILLS = {"failed": "pill error", "cut short": "pill error", "repeated": "pill fuse", "not approved": "pill stopped"}


def transcript(story: Story, *, whole: bool = False) -> Html:
    """The opening, the close and the marked messages stand open, and the stretches between them are folded.

    A long stretch is left out, to keep a notebook small, unless the transcript must be `whole`.
    """
    count = len(story.messages)
    marked = sorted({*story.repeated, *story.findings})[-_MOST_MARKED:]
    kept = {*range(_OPENING), *range(count - _CLOSING, count), *marked, *(index + 1 for index in marked)}
    parts: list[Html] = []
    for is_kept, group in groupby(story.messages, lambda message: message.index in kept):
        stretch = list(group)
        if is_kept or len(stretch) < _SHORTEST_FOLD:
            parts += (_message(story, message) for message in stretch)
            continue
        label = f"{len(stretch):,} more messages, {stretch[0].index:,} to {stretch[-1].index:,}"
        if len(stretch) > _LONGEST_FOLD and not whole:
            parts.append(div("gap soft", f"{label}. Player, in autogen_policies.lab, steps through them all."))
        else:
            folded = (_message(story, message) for message in stretch)
            parts.append(element("details", "", element("summary", "gap soft", label), folded))
    return section("Transcript", counted(count, "message"), _column(story, parts), classes="transcript")


def reel(story: Story, until: int) -> Html:
    """The messages up to `until`, in a box that stays scrolled to the latest."""
    first = max(0, until + 1 - _REEL)
    earlier = [div("gap soft", f"{counted(first, 'earlier message')}; drag the slider back")] if first else []
    shown = [_message(story, message) for message in story.messages[first : until + 1]]
    return div("transcript reel", _column(story, earlier + shown), tabindex="0")


def text_block(text: str, classes: str = "", stop_word: str = "") -> Html:
    """`text`, or if that is long, its two ends and a way to see more. A `stop_word` in it stays in view."""
    text = text.strip("\r\n").rstrip()
    head = "\n".join(text[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES])
    if len(text) - len(head) < 2 * _TAIL_CHARACTERS and text.count("\n") < _PREVIEW_LINES + 2:
        return div(f"text {classes}", text)
    if len(head) == _PREVIEW_CHARACTERS and " " in head[-30:]:
        head = head.rpartition(" ")[0]
    end = text.rfind(stop_word) + len(stop_word) if stop_word in text else len(text)
    tail = text[max(len(head), end - _TAIL_CHARACTERS - len(stop_word)) : end].rpartition("\n")[2]
    if len(tail) >= _TAIL_CHARACTERS and " " in tail[:30]:
        tail = tail.partition(" ")[2]
    preview = f"{head.rstrip()} … {tail}" + " …" * (len(head) < end < len(text))
    more = element("details", "more", element("summary", "soft", "Show more"), div(f"text {classes}", abridged(text)))
    return div("long", div(f"text {classes}", preview), more)


def _column(story: Story, parts: list[Html]) -> Html:
    return div("", parts, style=f"--digits:{len(str(story.last))}ch")


def _message(story: Story, message: Message) -> Html:
    findings = story.findings.get(message.index, [])
    if message.index == story.outcome.reason.index:
        look = f"marked stop {story.outcome.status}"
    else:
        look = "marked fuse" if message.index in story.repeated else "marked plain" if findings else ""
    speaker = span(f"strong ink {story.colour(message.speaker)}", shorten(message.speaker, 60) or "unnamed")
    marks = (span(_PILLS.get(mark, "soft"), mark) for mark in story.marks(message))
    cost = story.cost_text(message.index)
    header = div("row", speaker, marks, span("soft end", cost) if cost else None)
    stop_word = next((str(each.reason.details.get("word", "")) for each in findings if each.effect == "stop"), "")
    notes = (_note(story, finding) for finding in findings)
    return div(
        f"message {look}", div("number soft", str(message.index)), div("", header, _body(message, stop_word), notes)
    )


def _body(message: Message, stop_word: str) -> Iterator[Html]:
    if message.text.strip():
        yield text_block(message.text, "code" if message.kind == "result" else "", stop_word)
    elif not message.calls and not message.has_media:
        yield div("soft", "(empty)")
    if message.has_media:
        yield div("soft", "(an image or other media)")
    yield from map(_call, message.calls[:_MOST_CALLS])
    if len(message.calls) > _MOST_CALLS:
        yield div("soft", f"and {counted(len(message.calls) - _MOST_CALLS, 'more call')}")


def _call(call: Call) -> Html:
    return text_block(f"{call.name}({call.arguments})", "code")


def _note(story: Story, finding: Finding) -> Html:
    sentence = shorten(without_passwords(finding.reason.sentence), 400)
    return div("note", span("strong ink", f"{story.headline(finding)}:"), sentence)
