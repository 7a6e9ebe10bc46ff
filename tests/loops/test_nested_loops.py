"""Loops inside nested chats, on real AutoGen, sync and async."""

import gc
import itertools
import weakref

import pytest

from autogen_policies import ErrorLoop, Guard, Loop, MaxTurns, Stall, ToolLoop
from autogen_policies.core.judge import Judge
from autogen_policies.core.reader import Reader
from autogen_policies.core.usage import LiveMeter
from autogen_policies.testing import tool_call
from autogen_policies.wording.progress import Progress
from tests.loops.helpers import NAMES, chat, dialogue, use
from tests.rig import counting_search, numbered


def consulting(rig, policy, junior, expert, **nested):
    """The assistant answers each of the user's messages by a nested chat between the two."""
    guard = Guard(policy)
    user, assistant = rig.pair(guard, "Unused.", user={"script": numbered("Case")})
    assistant.register_nested_chats([{"sender": junior, "recipient": expert, "silent": True, **nested}], trigger=user)
    rig.chat(user, assistant)
    return guard.outcome


@pytest.mark.parametrize("policy", [Loop(), Stall()], ids=repr)
def test_talk_that_stalls_in_a_nested_chat_ends_the_run(rig, policy):
    junior, expert = rig.agent("junior", "Send the schema first."), rig.agent("expert", "Send the dataset first.")
    outcome = consulting(rig, policy | MaxTurns(5), junior, expert)
    assert (outcome.status, outcome.reason.code, rig.model.bill.calls) == ("fuse", "stall", 8)
    assert outcome.reason.sentence.startswith("in a nested chat, 6 messages in a row added nothing")


def test_a_nested_chat_that_winds_down_ends_the_run(rig):
    praise = ["well done", "great work", "good job", "nice work", "excellent work", "lovely work", "fine work"]
    expert = rig.agent("expert", ["Each guest pays 24.", *(f"Thanks for checking 24, {words}." for words in praise)])
    junior = rig.agent("junior", [f"24 is correct, {words}." for words in praise])
    outcome = consulting(rig, Loop(), junior, expert)
    assert (outcome.reason.details["rule"], rig.model.bill.calls) == ("winding_down", 14)


@pytest.mark.parametrize("policy", [Loop(), Stall()], ids=repr)
def test_short_nested_chats_that_say_the_same_do_not_add_up_to_a_stall(rig, policy):
    junior, expert = rig.agent("junior", "Are you sure?"), rig.agent("expert", "Yes.")
    rulings = (f"Ruling {number}." for number in itertools.count())
    nested = {"max_turns": 2, "message": "Check it.", "summary_method": lambda *_: next(rulings)}
    assert consulting(rig, policy | MaxTurns(16), junior, expert, **nested).reason.code == "max_turns"


@pytest.mark.parametrize("policy", [Loop(), ToolLoop()], ids=repr)
def test_a_call_that_each_of_many_nested_chats_repeats_is_a_loop(rig, policy):
    search, queries = counting_search("[]")
    runner = rig.agent("runner")
    expert = rig.agent("expert", itertools.cycle([tool_call("search", query="x"), "Nothing found."]))
    rig.tool(search, callers=[expert], executor=runner)
    outcome = consulting(rig, policy | MaxTurns(16), runner, expert, max_turns=2)
    assert (outcome.reason.code, len(queries)) == ("tool_loop", 2)


def side_by_side(policy, *chats):
    """The verdict of a run whose nested chats go on at once, a message each in turn."""
    run = Judge(policy, progress=Progress(), meter=LiveMeter(), live=False)
    readers = [Reader(nested=True) for _ in chats]
    for messages in zip(*chats, strict=False):
        for raw, reader in zip(messages, readers, strict=True):
            run.observe_nested(raw, reader)
    return run.verdict and run.verdict.reason.code


@pytest.mark.parametrize(
    ("policy", "looping", "code"),
    [
        (Loop(), [use("search", "[]")] * 6, "tool_loop"),
        (ToolLoop(), [use("search", "[]")] * 6, "tool_loop"),
        (ErrorLoop(), [use("fetch", "Error: not found", page=n) for n in range(6)], "error_loop"),
        (Stall(), [dialogue("Send it.", "Which draft?")] * 6, "stall"),
    ],
    ids=["Loop", "ToolLoop", "ErrorLoop", "Stall"],
)
def test_work_in_one_nested_chat_does_not_hide_a_loop_in_another(policy, looping, code):
    working = chat(*[use("fetch", f"All about {name}", page=name) for name in NAMES])
    assert side_by_side(policy, working, chat(*looping)) == code


def test_one_lookup_for_each_new_question_is_work_in_a_nested_chat_too():
    turns = [use("get_menu", "tea, cake") + dialogue(f"We have {x} tea.", f"And {x} cake?") for x in NAMES]
    assert side_by_side(Loop(), chat(*turns)) is None


def test_a_nested_chat_that_is_over_is_not_kept():
    run, reader = Judge(Loop(), progress=Progress(), meter=LiveMeter(), live=False), Reader(nested=True)
    for raw in chat(dialogue("Is it big?", "No."), use("search", "[]")):
        run.observe_nested(raw, reader)
    key = weakref.ref(reader)
    del reader
    gc.collect()
    assert key() is None
