"""One run as a card, in a notebook or on a page: its verdict, what it spent, and its transcript."""

from __future__ import annotations

import json
from collections.abc import Mapping

from ..core.message import Call
from ..core.outcome import Outcome
from ..core.text import counted, shorten, text_of
from ..fleet.run_line import LoggedOutcome
from ..ledger.address import without_passwords
from .markup import BASE, CHAT, Content, Html, bar, div, element, page, plot, root, section, span, stylesheet, tile
from .story import Story, facts_of
from .tables import figure, limit_text, minute, name, short_ids
from .transcript import text_block, transcript

_TITLES = {
    "success": "Finished, with an answer",
    "fuse": "Cut off, with no answer",
    "stopped": "Stopped from outside, with no answer",
    "error": "Failed, with no answer",
    "ended": "Ended before any policy fired",
}
_TITLES_BY_CODE = {"no_answer": "Ended, with no answer", "approval_needed": "Stopped for approval"}
_MOST_TAGS = 12
_MOST_POINTS = 200
_MOST_DOTS = 41
_MOST_AGENTS = 6
# A limit this many times the spending would press the curve flat, so it is named above the plot instead.
_FARTHEST_LIMIT = 6


def outcome_html(outcome: Outcome) -> Html:
    resumed = outcome.resumed_from and _fact("Resumes", outcome.resumed_from)
    return root(stylesheet(BASE, CHAT), div("card", verdict(outcome, resumed), result(outcome), _record(outcome)))


def run_page(outcome: LoggedOutcome) -> str:
    facts = (_fact(label, fact) for label, fact in facts_of(outcome))
    note = div("section soft", outcome.transcript_note) if outcome.transcript_note else None
    card = div("card", verdict(outcome, facts), result(outcome), _record(outcome), note)
    subtitle = span("soft", f"{shorten(outcome.run_id)} · ended {minute(outcome.run.ended)} UTC")
    return page(f"Run {short_ids([outcome.run_id])[0]}", subtitle, card)


def result(outcome: Outcome) -> Html | None:
    """What the run hands back: its answer, or the calls that wait for approval."""
    if outcome.pending:
        return section("Pending", "guard.resume takes a verdict for each id", map(_pending, outcome.pending))
    if outcome.status != "success":
        return None
    if isinstance(outcome, LoggedOutcome) and outcome.lacks_answer:
        return section("Answer", None, div("soft", "The log does not hold it."))
    return section("Answer", None, _answer(outcome.answer))


def _record(outcome: Outcome) -> Content:
    story, is_logged = Story(outcome), isinstance(outcome, LoggedOutcome)
    spenders = _by_agent(story) if outcome.usage.by_agent else None
    return (
        _totals(story),
        div("columns", curve(story), spenders) if outcome.charges else spenders,
        transcript(story, whole=is_logged) if outcome.messages else None,
    )


def verdict(outcome: Outcome, *more: Content) -> Html:
    reason = outcome.reason
    sentence = shorten(without_passwords(reason.sentence), 400)
    why = (span("code strong", reason.code), f"at message {reason.index:,}" + (f": {sentence}" if sentence else ""))
    tags = [shorten(f"{tag}={text_of(value)}") for tag, value in list(outcome.tags.items())[:_MOST_TAGS]]
    return banner(
        outcome.status,
        _TITLES_BY_CODE.get(reason.code, _TITLES[outcome.status]),
        span("pill", outcome.status),
        div("", why),
        *more,
        div("row", policy_line(outcome), (span("pill plain", tag) for tag in tags)),
    )


def banner(colour: str, title: str, aside: Content, *lines: Content) -> Html:
    return div(f"verdict {colour}", div("row", span("title", title), aside), *lines)


def policy_line(outcome: Outcome) -> Html:
    return span("code soft", shorten(without_passwords(repr(outcome.policy)), 600))


def _fact(label: str, fact: str) -> Html:
    return div("", span("strong", f"{label}:"), shorten(fact, 400))


def _pending(call: Call) -> Html:
    asks = f"{shorten(call.speaker or 'an agent', 60)} asks to run"
    what = span("code strong", "a code block" if call.is_code else shorten(call.name))
    return div(
        "pending", div("row", span("", asks), what, span("code soft end", call.id)), text_block(call.arguments, "code")
    )


def _answer(answer: object) -> Html:
    if isinstance(answer, str):
        return text_block(answer) if answer.strip() else div("soft", "(empty)")
    try:
        is_json = isinstance(answer, Mapping | list)
        return text_block(json.dumps(answer, ensure_ascii=False) if is_json else repr(answer), "code")
    except (TypeError, ValueError, RecursionError):
        return text_block(text_of(answer), "code")


def _totals(story: Story) -> Html:
    outcome, usage = story.outcome, story.outcome.usage
    values = {
        "turns": outcome.turns,
        "messages": outcome.run.fields.message_count if isinstance(outcome, LoggedOutcome) else len(outcome.messages),
        **{unit: getattr(usage, unit) for unit in ("calls", "tokens", "prompt_tokens", "completion_tokens", "usd")},
        "seconds": outcome.seconds,
    }
    usual = {"turns", "calls", "tokens", "usd", *(["seconds"] if outcome.seconds >= 1 else [])}
    tiles = (_total(story, key, value) for key, value in values.items() if key in usual or key in story.caps)
    return div("section tiles", tiles)


def running_totals(story: Story, index: int) -> Html:
    """The figures at message `index`. As on the card, "of" is followed by a cap."""
    tiles = [tile("Message", f"{index:,}", None, div("soft", f"{story.last:,} at the end"))]
    for unit in ("tokens", "usd") if story.is_priced else ("tokens",):
        cap = f"of {limit_text(unit, story.caps[unit])}" if unit in story.caps else None
        so_far, whole = (figure(unit, story.spent(unit, at)) for at in (index, -1))
        tiles.append(tile(_label(story, unit), so_far, cap, div("soft", f"{whole} at the end")))
    return div("tiles", tiles)


def curve(story: Story, until: int | None = None) -> Html:
    """Spending against the limit. What comes after message `until` is only sketched."""
    unit = story.measure
    here = story.outcome.reason.index if until is None else until
    until = story.last if until is None else until
    total, limit = story.spent(unit, -1), story.caps.get(unit)
    limit_fits = limit is not None and (limit <= total * _FARTHEST_LIMIT or not total)
    width, height = max(story.last, 1), max(total, limit if limit and limit_fits else 0) * 1.04 or 1

    def points(first: int, last: int) -> str:
        indexes = [*range(first, last, story.last // _MOST_POINTS + 1), last]
        return " ".join(f"{i / width * 100:.2f},{100 - story.spent(unit, i) / height * 100:.2f}" for i in indexes)

    def dot(index: int, classes: str) -> Html:
        spent = story.spent(unit, index)
        place = f"left:{index / width:.2%};bottom:{spent / height:.2%}"
        return div(f"dot {classes}", style=place, title=f"{figure(unit, spent)} by message {index:,}")

    lines = (
        element("polyline", "curve ahead", points=points(until, story.last)),
        element("polygon", "area", points=f"0,100 {points(0, until)} {until / width * 100:.2f},100"),
        element("polyline", "curve", points=points(0, until)),
    )
    drawn = [element("svg", "", lines, viewBox="0 0 100 100", preserveAspectRatio="none")]
    if limit is not None and limit_fits:
        drawn.append(div("limit level ink", f"limit {limit_text(unit, limit)}", style=f"bottom:{limit / height:.2%}"))
    elif limit is not None:
        drawn.append(div("limit beyond ink", f"↑ limit {limit_text(unit, limit)}, off the chart"))
    if story.last < _MOST_DOTS:
        drawn += (dot(index, "") for index in range(1, until + 1) if index != here)
    is_stop = here == story.outcome.reason.index
    drawn.append(dot(min(here, story.last), f"here {story.outcome.status if is_stop else ''}"))
    description = f"{name(unit)} by message, reaching {figure(unit, total)}"
    return section(
        f"{name(unit).capitalize()} so far",
        "by message",
        plot(("messages", width), (unit, height), description, drawn),
        classes="section chart",
    )


def _by_agent(story: Story) -> Html:
    unit = "usd" if story.is_priced else "tokens"
    usage = story.outcome.usage
    ranked = sorted(usage.by_agent, key=lambda agent: -getattr(usage.by_agent[agent], unit))
    named = ranked if len(ranked) <= _MOST_AGENTS else ranked[: _MOST_AGENTS - 1]
    rows = [(shorten(agent, 40), story.colour(agent), [usage.by_agent[agent]]) for agent in named]
    if others := ranked[len(named) :]:
        rows.append((f"{len(others):,} others", "plain", [usage.by_agent[agent] for agent in others]))
    whole = getattr(usage, unit) or 1
    spenders = []
    for label, colour, usages in rows:
        calls, spent = sum(own.calls for own in usages), sum(getattr(own, unit) for own in usages)
        figures = span("soft", counted(calls, "call")), span("end", figure(unit, spent))
        heading = div("row", span(f"strong ink {colour}", label), figures)
        spenders.append(div("spender", heading, bar([(colour, spent / whole)])))
    return section(f"{name(unit).capitalize()} by agent", None, spenders)


def _total(story: Story, measure: str, value: float | None) -> Html:
    if value is None:
        return tile("Cost", "no price")
    label, cap = _label(story, measure), story.caps.get(measure)
    if cap is None:
        return tile(label, figure(measure, value))
    reason = story.outcome.reason
    # A hard budget stops the run before it is reached.
    has_blown = value >= cap or (reason.code == "budget" and reason.details.get("unit") == measure)
    meter = bar([("fuse" if has_blown else "", value / cap)])
    return tile(label, figure(measure, value), f"of {limit_text(measure, cap)}", meter)


def _label(story: Story, measure: str) -> str:
    label = "Model calls" if measure == "calls" else name(measure).capitalize()
    is_estimate = story.outcome.usage.estimated and (measure == "usd" or measure.endswith("tokens"))
    return f"{label}, estimated" if is_estimate else label
