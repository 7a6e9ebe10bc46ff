import json
import logging
import pickle

import pytest

from autogen_policies import (
    Budget,
    BudgetExceededError,
    Incomplete,
    Keyword,
    LoopDetectedError,
    MaxTurns,
    Price,
    ToolLoop,
    WiringError,
    replay,
)
from tests.policies.helpers import TASK, ask, ending, results, say, talk

PRICES = {"house": Price(usd_per_million_input=1000, usd_per_million_output=2000)}
BILLED = [
    TASK,
    say("writer", "A draft.", usage={"prompt_tokens": 200, "completion_tokens": 100}),
    say("critic", "Too long.", usage={"prompt_tokens": 100, "completion_tokens": 20}),
    say("writer", "Shorter.", usage={"prompt_tokens": 200, "completion_tokens": 100}),
]


@pytest.mark.parametrize(
    ("policy", "error"), [(MaxTurns(2), Incomplete), (Keyword(), Incomplete), (Budget(calls=1), BudgetExceededError)]
)
def test_only_a_success_has_an_answer(policy, error):
    outcome = replay(BILLED, policy)
    with pytest.raises(error, match=outcome.reason.code) as raised:
        _ = outcome.answer
    assert raised.value.outcome is outcome


def test_a_loops_error_says_what_repeated():
    with pytest.raises(LoopDetectedError) as raised:
        _ = replay([TASK, *[ask("search", q="tea"), results("nothing")] * 4], ToolLoop()).answer
    assert raised.value.repeats == 3
    assert "search" in str(raised.value.pattern)


def test_partial_is_the_last_message_with_substance():
    assert replay(talk("A draft.", "  ", "<think>Hm.</think>", None), MaxTurns(4)).partial == "A draft."


def test_when_nothing_fires_the_reason_is_at_the_last_message():
    assert ending(BILLED, Keyword()) == ("ended", "end_of_messages", 3)
    assert ending([*BILLED, {"role": "system", "content": "Be brief."}], Keyword()) == ("ended", "end_of_messages", 4)


def test_an_empty_chat_ends_with_nothing():
    outcome = replay([], Keyword())
    assert (outcome.status, outcome.messages, outcome.partial, outcome.usage.tokens) == ("ended", [], "", 0)


def test_messages_are_a_copy_that_ends_at_the_stop():
    chat = [TASK, ask("search"), results("3 hits")]
    outcome = replay(chat, MaxTurns(1))
    chat[1]["tool_calls"][0]["function"]["name"] = "edited"
    assert outcome.messages == [TASK, ask("search")]


def test_an_outcome_prints_as_one_line():
    outcome = replay(BILLED, MaxTurns(2), model="house", prices=PRICES)
    assert str(outcome) == "fuse: max_turns at message 2: agents took 2 turns; 2 calls, 420 tokens, $0.54"


def test_to_dict_is_json_without_the_transcript_or_the_answer():
    logged = json.dumps(replay(talk("The secret. TERMINATE"), Keyword() | MaxTurns(1).watch()).to_dict())
    assert "secret" not in logged
    assert json.loads(logged)["watched"][0]["code"] == "max_turns"


def test_each_run_has_its_own_id():
    assert replay(BILLED, Keyword()).run_id != replay(BILLED, Keyword()).run_id


@pytest.mark.parametrize("model", ["house", "gpt-4o"])
def test_an_outcome_can_cross_to_another_process(model):
    outcome = replay(BILLED, MaxTurns(2), model=model, prices=PRICES)
    assert pickle.loads(pickle.dumps(Incomplete(outcome))).outcome.to_dict() == outcome.to_dict()


def test_usage_is_what_the_messages_carry():
    usage = replay(BILLED, Keyword()).usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.calls, usage.estimated) == (500, 220, 3, False)
    assert {name: own.tokens for name, own in usage.by_agent.items()} == {"writer": 600, "critic": 120}


def test_without_usage_each_reply_is_estimated_with_all_that_came_before_it():
    outcome = replay([TASK, ask("search"), results("hit " * 500), say("agent", "Found.")], Keyword())
    first, second = (charge.amount for charge in outcome.charges)
    assert outcome.usage.estimated
    assert second.prompt_tokens > first.tokens + 400


def test_tokens_are_not_estimated_until_someone_asks(monkeypatch):
    counted = []
    monkeypatch.setattr("autogen_policies.records.replay.rough_counter", lambda model: counted.append(model) or len)
    outcome = replay(talk("A draft."), Keyword() | MaxTurns(5))
    assert not counted
    assert outcome.usage.completion_tokens == len("A draft.")


def test_a_budget_in_dollars_is_reached_exactly():
    assert replay(BILLED, Budget(usd=0.54), model="house", prices=PRICES).reason.index == 2


@pytest.mark.parametrize(("model", "named"), [(None, "model="), ("house", "house")])
def test_a_missing_price_is_never_zero(model, named):
    assert replay(BILLED, Keyword(), model=model).usage.usd is None
    with pytest.raises(WiringError, match=named):
        replay(BILLED, Budget(usd=1), model=model)


def test_the_debug_trace_has_a_line_for_each_message_and_none_of_its_text(caplog):
    with caplog.at_level(logging.DEBUG, logger="autogen_policies"):
        replay(talk("The secret. TERMINATE"), Keyword() | MaxTurns(5))
    assert caplog.messages == [
        "message 0 from 'admin': Keyword('TERMINATE'): go on; MaxTurns(5): go on",
        "message 1 from 'writer': Keyword('TERMINATE'): keyword; MaxTurns(5): go on",
    ]
