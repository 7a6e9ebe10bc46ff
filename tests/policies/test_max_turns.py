"""`MaxTurns` for some agents, and with nested chats."""

import pickle

import pytest

from autogen_policies import Guard, MaxTurns, WiringError, load_policy, replay, save_policy
from autogen_policies.fleet.policy_review import caps_of
from autogen_policies.policies.policy_data import exact_leaf, to_data
from tests.loops.helpers import chat, dialogue, use
from tests.rig import ending, numbered

REVIEW = chat(dialogue(*"abcdefghi", speakers=("writer", "critic", "editor")))


@pytest.mark.parametrize(("by", "index"), [("critic", 5), (["writer", "editor"], 3), ("user", 9)])
def test_only_the_named_agents_replies_count(by, index):
    outcome = replay(REVIEW, MaxTurns(2, by=by))
    assert (outcome.status, outcome.reason.index) == ("ended" if by == "user" else "fuse", index)


def test_the_reason_names_the_agents_and_their_tools_results_are_no_turns():
    reason = replay(chat(*[use("search", "ok")] * 3), MaxTurns(2, by=["assistant", "user"])).reason
    assert str(reason) == "max_turns at message 3: assistant and user took 2 turns"
    assert reason.details == {"limit": 2, "observed": 2, "by": ["assistant", "user"]}


@pytest.mark.parametrize("suffix", ["toml", "json"])
def test_it_is_a_value_that_a_file_holds(tmp_path, suffix):
    policy = MaxTurns(2, by="critic", nested=True)
    save_policy(policy, tmp_path / f"policy.{suffix}")
    loaded = load_policy(tmp_path / f"policy.{suffix}")
    assert loaded == policy == eval(repr(policy)) == pickle.loads(pickle.dumps(policy))
    assert replay(REVIEW, loaded).reason.index == 5


@pytest.mark.parametrize("settings", [{"by": []}, {"by": ""}, {"by": 3}, {"nested": "yes"}], ids=str)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} is "):
        MaxTurns(2, **settings)


def test_a_limit_that_counts_other_turns_is_not_reported_as_the_runs_cap():
    policy = MaxTurns(2, by="critic") | MaxTurns(5, nested=True) | MaxTurns(9)
    assert caps_of(to_data(policy, exact_leaf)) == {"turns": 9}


def test_a_live_chat_stops_at_the_named_agents_last_turn(rig):
    guard = Guard(MaxTurns(2, by="critic"))
    rig.writer_and_critic(guard)
    assert (*ending(guard.outcome), rig.model.bill.calls) == ("fuse", "max_turns", 4, 4)


def test_an_unknown_agent_raises_before_any_call(rig):
    with pytest.raises(WiringError, match="critik"):
        rig.writer_and_critic(Guard(MaxTurns(2, by="critik")))
    assert rig.model.requests == []


def consulting(rig, policy, max_turns=None):
    """The assistant answers each message by a nested chat between a junior and an expert."""
    guard = Guard(policy)
    user, assistant = rig.pair(guard, "Unused.")
    junior, expert = rig.agent("junior", numbered("Question")), rig.agent("expert", numbered("Answer"))
    nested = {"sender": junior, "recipient": expert, "max_turns": max_turns, "silent": True}
    assistant.register_nested_chats([nested], trigger=user)
    rig.chat(user, assistant)
    return guard.outcome


def test_nested_replies_stop_a_nested_chat_that_would_not_end(rig):
    outcome = consulting(rig, MaxTurns(5, nested=True))
    assert (outcome.status, outcome.reason.code, rig.model.bill.calls) == ("fuse", "max_turns", 5)


@pytest.mark.parametrize(("nested", "calls"), [(True, 4), (False, 9)])
def test_nested_replies_count_with_the_rest_only_if_asked(rig, nested, calls):
    outcome = consulting(rig, MaxTurns(6, nested=nested), max_turns=2)
    assert (outcome.reason.code, rig.model.bill.calls) == ("max_turns", calls)


def test_the_named_agent_may_be_in_a_nested_chat(rig):
    outcome = consulting(rig, MaxTurns(3, by="expert", nested=True))
    assert (outcome.reason.code, outcome.usage.by_agent["expert"].calls) == ("max_turns", 3)


def test_a_lone_reply_inside_a_turn_counts(rig):
    guard, expert = Guard(MaxTurns(3, nested=True)), rig.agent("expert", numbered("Answer"))
    user, assistant = rig.pair(guard, "Unused.")

    def ask_around(*_, **__):
        return True, str([expert.generate_reply([{"role": "user", "content": "Well?"}]) for _ in range(9)])

    assistant.register_reply([user], ask_around)
    rig.chat(user, assistant)
    assert (guard.outcome.reason.code, rig.model.bill.calls) == ("max_turns", 3)
