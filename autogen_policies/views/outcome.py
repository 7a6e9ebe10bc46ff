"""An `Outcome` as a notebook shows it."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ..core.outcome import Outcome
from ..core.text import shorten, text_of
from ..ledger.address import without_passwords
from .charts import section
from .markup import Content, Html, div, root, span, stylesheet
from .spending import by_agent, curve, totals
from .story import Story
from .style import BASE, CHAT
from .transcript import text_block, transcript

_TITLES = {
    "success": "Finished, with an answer",
    "fuse": "Cut off, with no answer",
    "stopped": "Stopped from outside, with no answer",
    "error": "Failed, with no answer",
    "ended": "Ended before any policy fired",
}
_MOST_TAGS = 12


def outcome_html(outcome: Outcome) -> Html:
    story = Story(outcome)
    parts = (
        verdict(outcome),
        section("Answer", None, _answer(outcome.answer)) if outcome.status == "success" else None,
        totals(story, len(outcome.messages)),
        div("columns", curve(story), by_agent(story)) if outcome.charges else None,
        transcript(story) if outcome.messages else None,
    )
    return root(stylesheet(BASE, CHAT), div("card", parts))


def verdict(outcome: Outcome, *more: Content) -> Html:
    reason = outcome.reason
    sentence = shorten(without_passwords(reason.sentence), 400)
    why = (span("code strong", reason.code), f"at message {reason.index:,}" + (f": {sentence}" if sentence else ""))
    tags = [shorten(f"{tag}={text_of(value)}") for tag, value in list(outcome.tags.items())[:_MOST_TAGS]]
    return banner(
        outcome.status,
        "Ended, with no answer" if reason.code == "no_answer" else _TITLES[outcome.status],
        span("pill", outcome.status),
        div("", why),
        *more,
        div("row", policy_line(outcome), (span("pill plain", tag) for tag in tags)),
    )


def banner(colour: str, title: str, aside: Content, *lines: Content) -> Html:
    return div(f"verdict {colour}", div("row", span("title", title), aside), *lines)


def policy_line(outcome: Outcome) -> Html:
    return span("code soft", shorten(without_passwords(repr(outcome.policy)), 600))


def _answer(answer: object) -> Html:
    if isinstance(answer, str):
        return text_block(answer) if answer.strip() else div("soft", "(empty)")
    try:
        is_json = isinstance(answer, Mapping | list)
        return text_block(json.dumps(answer, ensure_ascii=False) if is_json else repr(answer), "code")
    except (TypeError, ValueError, RecursionError):
        return text_block(text_of(answer), "code")
