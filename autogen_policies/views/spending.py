"""What a run spent: its totals beside their caps, the curve, and each agent's part."""

from __future__ import annotations

from ..core.text import counted, shorten
from ..fleet.figures import figure, name
from .charts import bar, limit_text, plot, section, tile
from .markup import Html, div, element, span
from .story import Story

_MOST_POINTS = 200
_MOST_DOTS = 41
_MOST_AGENTS = 6
# A limit this many times the spending would press the curve flat, so it is named above the plot instead.
_FARTHEST_LIMIT = 6


def totals(story: Story, message_count: int) -> Html:
    outcome, usage = story.outcome, story.outcome.usage
    values = {
        "turns": outcome.turns,
        "messages": message_count,
        **{unit: getattr(usage, unit) for unit in ("calls", "tokens", "prompt_tokens", "completion_tokens", "usd")},
        "seconds": outcome.seconds,
    }
    usual = {"turns", "calls", "tokens", "usd", *(["seconds"] if outcome.seconds >= 1 else [])}
    tiles = (_total(story, key, value) for key, value in values.items() if key in usual or key in story.caps)
    return div("section tiles", tiles)


def running_totals(story: Story, index: int) -> Html:
    units = ["tokens", *(["usd"] if story.is_priced else [])]
    figures = [
        ("Message", f"{index:,}", f"{story.last:,}"),
        *((_label(story, unit), *(figure(unit, story.spent(unit, at)) for at in (index, -1))) for unit in units),
    ]
    return div("tiles", (tile(label, so_far, None, div("soft", f"of {whole}")) for label, so_far, whole in figures))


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


def by_agent(story: Story) -> Html:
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
