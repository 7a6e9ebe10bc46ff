"""The termination lab's figures."""

import itertools

import pytest

from autogen_policies import Guard
from autogen_policies.testing import Reply
from autogen_policies.views.lab import Experiment

IGNORED = "The approval at message 6 was ignored"
FIGURES = [
    ({"matching": "substring"}, "Premature stop", 2, 420),
    ({"matching": "substring", "approves_at": None}, "Premature stop", 2, 420),
    ({}, "Approved", 6, 1260),
    ({"approves_at": 2}, "Approved", 4, 840),
    ({"matching": "substring", "objections_quote": False}, "Approved", 6, 1260),
    ({"matching": "substring", "approves_at": 1}, "Approved", 2, 420),
    ({"message_cap": 6}, "Approved", 6, 1260),
    ({"approves_at": 20}, "Approved", 40, 8400),
    ({"approves_at": None, "message_cap": 10}, "Bounded failure", 10, 2100),
    ({"approves_at": None, "token_budget": 2000}, "Bounded failure", 10, 2100),
    ({"message_cap": 4}, "Bounded failure", 4, 840),
    ({"stop_on_approve": False, "token_budget": 1000}, "Bounded failure", 5, 1140),
    ({"approves_at": None}, "Runaway", 40, 8400),
    ({"approves_at": None, "stop_on_approve": False}, "Runaway", 40, 8400),
    ({"stop_on_approve": False}, IGNORED, 40, 8400),
    ({"stop_on_approve": False, "message_cap": 10}, IGNORED, 10, 2100),
    ({"stop_on_approve": False, "message_cap": 6}, IGNORED, 6, 1260),
]


@pytest.mark.parametrize(("settings", "title", "messages", "tokens"), FIGURES, ids=[str(row[0]) for row in FIGURES])
def test_the_verdict_names_the_case_and_its_cost(settings, title, messages, tokens):
    trial = Experiment(**settings).run()
    assert (trial.title, trial.outcome.turns, trial.outcome.usage.tokens) == (title, messages, tokens)


def test_signal_matching_waits_for_the_approval_whichever_review_gives_it():
    for review, quotes in itertools.product(range(1, 21), [True, False]):
        trial = Experiment(approves_at=review, objections_quote=quotes).run()
        assert (trial.title, trial.outcome.turns) == ("Approved", 2 * review)


@pytest.mark.parametrize(("approves_at", "budget", "is_over"), [(5, 2000, True), (None, 2000, True), (5, 2100, False)])
def test_spending_past_the_budget_is_explained(approves_at, budget, is_over):
    trial = Experiment(approves_at=approves_at, token_budget=budget).run()
    assert (trial.outcome.usage.tokens, "the last one went past 2,000" in trial.lesson) == (2100, is_over)
    assert ("a success beats a fuse" in trial.lesson) == (is_over and trial.title == "Approved")


def test_an_ignored_approval_says_what_was_wasted():
    assert "7,140 more tokens bought nothing" in Experiment(stop_on_approve=False).run().lesson


@pytest.mark.parametrize(
    "settings", [{}, {"matching": "substring"}, {"approves_at": None, "token_budget": 2000}], ids=str
)
def test_real_agents_with_the_same_lines_end_as_the_lab_says(either, settings):
    experiment = Experiment(**settings)
    task, *replies = experiment.messages()
    script = [Reply(reply["content"], prompt_tokens=0, **reply["usage"]) for reply in replies]
    guard = Guard(experiment.policy)
    either.writer_and_critic(guard, writer=script[::2], critic=script[1::2], task=task["content"])
    trial = experiment.run()
    assert (guard.outcome.status, guard.outcome.turns) == (trial.outcome.status, trial.outcome.turns)
    assert either.model.bill.tokens == trial.outcome.usage.tokens


@pytest.mark.parametrize(
    ("name", "value"),
    [("matching", "regex"), ("approves_at", 0), ("approves_at", 21), ("message_cap", -1), ("stop_on_approve", "no")],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        Experiment(**{name: value})
