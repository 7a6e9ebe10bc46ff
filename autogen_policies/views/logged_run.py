"""One logged run as a page."""

from __future__ import annotations

from ..core.text import shorten
from ..fleet.figures import minute, short_ids
from ..fleet.logged_outcome import LoggedOutcome
from .markup import div, span
from .outcome import verdict
from .page import page
from .spending import by_agent, curve, totals
from .story import Story
from .transcript import transcript


def run_page(outcome: LoggedOutcome) -> str:
    story = Story(outcome)
    facts = [
        *((label, ", ".join(names)) for label, names in outcome.causes.items()),
        *(("Watched", str(watched)) for watched in outcome.watched),
        *(("Nudged", str(nudge)) for nudge in outcome.nudges),
    ]
    spenders = by_agent(story) if outcome.usage.by_agent else None
    parts = (
        verdict(outcome, (div("", span("strong", f"{label}:"), shorten(fact, 400)) for label, fact in facts)),
        totals(story, outcome.message_count),
        div("columns", curve(story), spenders) if outcome.charges else spenders,
        transcript(story, whole=True) if outcome.messages else None,
        div("section soft", outcome.transcript_note) if outcome.transcript_note else None,
    )
    ended = f"{minute(outcome.time)} UTC"
    about = {"Ended": ended, "Id": outcome.run_id, "Job": outcome.job_id, "Inside": outcome.nested_in}
    subtitle = (span("soft", span("strong", label), shorten(text)) for label, text in about.items() if text)
    return page(f"Run {short_ids([outcome.run_id])[0]}", subtitle, div("card", parts))
