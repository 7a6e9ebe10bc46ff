"""Hand-off calls repeat in every round of a swarm. The conversations are model-written."""

import pytest

from autogen_policies import Loop, ToolLoop
from tests.loops.helpers import NAMES, batch, reason, say

NOTICES = {
    "AG2": lambda to: (f"transfer_to_{to}_1", {}, f"Transfer to {to}"),
    "a tool of any name": lambda to: (f"ask{len(to)}", {}, "Over to you."),
    "one tool for all": lambda to: ("delegate", {"agent": to}, "ok"),
    "a long notice": lambda to: (f"transfer_to_{to}", {}, f"Transferred to {to}, adopting the role immediately. " * 3),
}


def rounds(hand_off, work, between=()):
    return [
        batch(hand_off("search_agent"), speaker="lead")
        + [message for use in between for message in batch(use, speaker="search_agent")]
        + batch(hand_off("lead"), speaker="search_agent", text=work(name))
        for name in NAMES
    ]


@pytest.mark.parametrize("policy", [Loop(), ToolLoop()], ids=repr)
@pytest.mark.parametrize("kind", NOTICES)
def test_rounds_that_bring_new_work_are_no_loop(kind, policy):
    assert reason(policy, *rounds(NOTICES[kind], lambda name: f"Plant the {name} in autumn.")) is None


@pytest.mark.parametrize("words", [None, "Back to you, lead."])
@pytest.mark.parametrize("kind", NOTICES)
def test_a_swarm_that_only_passes_the_turn_round_is_a_loop(kind, words):
    assert reason(Loop(), *rounds(NOTICES[kind], lambda name: words)).code == "tool_loop"


def test_a_lookup_that_works_may_be_made_in_each_round():
    lookup = ("get_season", {}, "autumn")
    assert reason(Loop(), *rounds(NOTICES["AG2"], lambda name: f"Plant the {name}.", [lookup])) is None


def test_hand_offs_do_not_hide_a_search_that_finds_nothing():
    search = ("search", {"query": "trees"}, "[]")
    found = reason(Loop(), *rounds(NOTICES["AG2"], lambda name: f"No luck. Ask {name}.", [search]))
    assert (found.code, found.details["tools"]) == ("tool_loop", ["search"])


def test_new_words_do_not_excuse_a_transfer_of_money():
    pay = ("transfer_to_account", {"usd": 5}, "sent")
    turns = [batch(pay, speaker="ab"[n % 2], text=f"Paying {name}.") for n, name in enumerate(NAMES)]
    assert reason(Loop(), *turns, say("a", "Done.")).code == "tool_loop"
