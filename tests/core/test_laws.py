"""`|` and `&` obey their laws, on generated chats and policies."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from autogen_policies import JsonDone, Keyword, MaxMessages, MaxToolCalls, MaxTurns, Spoke, ToolDone, ToolFailed, replay
from tests.policies.helpers import TASK, ask, results, say

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

EXCHANGES = [
    [say("writer", "A draft.")],
    [say("critic", "Too long.")],
    [say("writer", "It is 7. TERMINATE")],
    [say("writer", '{"status": "complete"}')],
    [ask("submit"), results("id 7")],
    [ask("submit"), results("Error: busy")],
]
LEAVES = [
    Keyword(),
    JsonDone(),
    Spoke("critic"),
    ToolDone("submit"),
    ToolFailed(),
    MaxToolCalls(1),
    MaxTurns(3),
    MaxMessages(6),
]

chats = st.lists(st.sampled_from(EXCHANGES), min_size=3, max_size=8).map(lambda parts: sum(parts, [TASK]))
joins = st.sampled_from([operator.or_, operator.and_])
leaves = st.sampled_from(LEAVES)
policies = leaves | st.builds(lambda join, a, b: join(a, b), joins, leaves, leaves)
NEVER = float("inf")


def stop(chat, policy):
    outcome = replay(chat, policy)
    return NEVER if outcome.status == "ended" else outcome.reason.index, outcome.status


@seeded
@given(chats, policies, policies)
def test_or_stops_with_the_earlier_and_a_success_wins_a_tie(chat, a, b):
    earlier = min(stop(chat, a), stop(chat, b), key=lambda ending: (ending[0], ending[1] != "success"))
    assert stop(chat, a | b) == earlier


@seeded
@given(chats, leaves, leaves)
def test_and_stops_with_the_later_and_is_a_success_if_either_is(chat, a, b):
    index = max(stop(chat, a)[0], stop(chat, b)[0])
    status = "ended" if index == NEVER else "success" if a.is_success or b.is_success else "fuse"
    assert stop(chat, a & b) == (index, status)


@seeded
@given(chats, joins, policies, policies, policies)
def test_both_are_commutative_associative_and_idempotent(chat, join, a, b, c):
    assert stop(chat, join(a, b)) == stop(chat, join(b, a))
    assert stop(chat, join(join(a, b), c)) == stop(chat, join(a, join(b, c)))
    assert stop(chat, join(a, a)) == stop(chat, a)


@seeded
@given(chats, policies, policies, policies)
def test_each_distributes_over_the_other_in_where_it_stops(chat, a, b, c):
    assert stop(chat, a & (b | c))[0] == stop(chat, (a & b) | (a & c))[0]
    assert stop(chat, a | (b & c))[0] == stop(chat, (a | b) & (a | c))[0]


@seeded
@given(chats, policies, policies)
def test_watching_changes_nothing_and_reports_what_would_have_happened(chat, a, b):
    assert replay(chat, a | b.watch()).reason == replay(chat, a).reason
    alone = replay(chat, b)
    assert replay(chat, b.watch()).watched == (() if alone.status == "ended" else (alone.reason,))
