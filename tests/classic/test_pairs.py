import asyncio
import time

import pytest

from autogen_policies import Guard, Incomplete, JsonDone, Keyword, Loop, MaxMessages, MaxTurns, Timeout, ToolLoop
from autogen_policies.testing import Reply, tool_call
from tests.rig import counting_search, ending, numbered


@pytest.mark.parametrize("max_turns", [None, 2, 10])
def test_a_pair_stops_on_a_success(rig, max_turns):
    guard = Guard(Keyword())
    result = rig.chat(*rig.pair(guard, ["Working.", "It is 144. TERMINATE"]), max_turns=max_turns)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 3, "It is 144.")
    assert (len(result.chat_history), rig.model.bill.calls) == (4, 2)


@pytest.mark.parametrize("max_turns", [None, 10])
@pytest.mark.parametrize("turns", [2, 3])
def test_a_pair_stops_on_a_fuse_whoever_spoke_last(rig, max_turns, turns):
    guard = Guard(MaxTurns(turns))
    rig.chat(*rig.pair(guard, numbered("Answer"), user={"script": numbered("Question")}), max_turns=max_turns)
    assert (*ending(guard.outcome), rig.model.bill.calls) == ("fuse", "max_turns", turns, turns)


@pytest.mark.parametrize("max_turns", [None, 3, 10])
def test_a_looping_call_is_answered_and_not_run(rig, max_turns):
    search, queries = counting_search()
    guard = Guard(ToolLoop())
    user, assistant = rig.pair(guard, tool_call("search", query="x"))
    rig.tool(search, callers=[assistant], executor=user)
    result = rig.chat(user, assistant, max_turns=max_turns)
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)
    assert (guard.outcome.reason.speaker, len(result.chat_history)) == ("assistant", 7)
    rig.chat(user, assistant, max_turns=1, clear_history=False)
    assert rig.model.rejected == []


def test_register_alone_refuses_a_looping_call(either):
    search, queries = counting_search()
    user, assistant = either.agent("user"), either.agent("assistant", tool_call("search", query="x"))
    either.tool(search, callers=[assistant], executor=user)
    guard = Guard(ToolLoop())
    guard.register(user)
    either.chat(user, assistant)
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)
    either.assert_usage_is_the_bill(guard.outcome)


def test_a_legacy_function_call_is_refused_in_its_own_shape(rig):
    search, queries = counting_search()
    guard = Guard(ToolLoop())
    user, assistant = rig.pair(guard, tool_call("search", query="x"), user={"function_map": {"search": search}})
    schema = {"name": "search", "description": "Search.", "parameters": {"type": "object", "properties": {}}}
    assistant.update_function_signature(schema, is_remove=False)
    last = rig.chat(user, assistant).chat_history[-1]
    assert (len(queries), last["role"], last["name"]) == (2, "function", "search")


def test_autogens_own_caps_are_fuses(rig):
    guard = Guard(Keyword())
    rig.chat(*rig.pair(guard, numbered("Answer")), max_turns=2)
    assert ending(guard.outcome) == ("fuse", "autogen_max_turns", 3)
    for cap in (1, 2, 3):
        rig.chat(*rig.pair(guard, numbered("Answer"), user={"max_consecutive_auto_reply": cap}))
        assert (guard.outcome.status, guard.outcome.reason.code) == ("fuse", "reply_cap")


def test_an_agent_with_no_reply_ends_the_chat(rig):
    guard = Guard(Keyword())
    rig.chat(*rig.pair(guard, "Hello.", user={"default_auto_reply": None}))
    assert ending(guard.outcome) == ("ended", "no_reply", 1)


def test_a_chat_driven_by_send_is_one_run(rig):
    stops = []
    guard = Guard(MaxMessages(5), on_stop=stops.append)
    user, assistant = rig.pair(guard, numbered("Answer"))
    user.reply_at_receive[assistant] = assistant.reply_at_receive[user] = True
    rig.call(user, "send", "Some background.", assistant, request_reply=False, silent=True)
    rig.call(user, "send", "Start.", assistant, silent=True)
    assert [ending(outcome) for outcome in stops] == [("fuse", "max_messages", 5)]
    rig.assert_usage_is_the_bill(stops[0])


def test_a_group_driven_by_send_stops(rig):
    guard = Guard(Keyword())
    user = rig.agent("user")
    manager = rig.group(guard, [user, rig.agent("writer", ["A draft.", "TERMINATE"])])
    rig.call(user, "send", "Start.", manager, request_reply=True, silent=True)
    assert (*ending(guard.outcome), guard.outcome.answer) == ("success", "keyword", 3, "A draft.")


def test_a_hand_written_loop_over_generate_reply_is_refused_its_third_lap(rig):
    search, queries = counting_search()
    guard = Guard(ToolLoop())
    user, assistant = rig.pair(guard, tool_call("search", query="x"))
    rig.tool(search, callers=[assistant], executor=user)
    history = [{"role": "user", "content": "Search."}]
    for _ in range(3):
        reply = rig.call(assistant, "generate_reply", history)
        history.append({key: reply[key] for key in ("role", "content", "tool_calls")})
        history.append(rig.call(user, "generate_reply", history))
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)
    assert history[-1]["tool_responses"][0]["tool_call_id"] == history[-2]["tool_calls"][0]["id"]


def run_queue(rig, user, assistant):
    queue = [{"recipient": assistant, "message": task, "silent": True} for task in ("One.", "Two.")]
    if not rig.is_async:
        return user.initiate_chats(queue)
    queue = [{**chat, "chat_id": n, "prerequisites": list(range(n))} for n, chat in enumerate(queue)]
    return list(asyncio.run(asyncio.wait_for(user.a_initiate_chats(queue), 20)).values())


@pytest.mark.filterwarnings("ignore:Repetitive recipients")
def test_each_chat_of_a_queue_is_its_own_run(rig):
    guard = Guard(Keyword() | MaxTurns(3))
    results = run_queue(rig, *rig.pair(guard, ["First. TERMINATE", "Still going."]))
    assert [ending(guard.outcome_of(result)) for result in results] == [
        ("success", "keyword", 1),
        ("fuse", "max_turns", 3),
    ]


@pytest.mark.filterwarnings("ignore:Repetitive recipients")
def test_raises_halts_a_queue(rig):
    with pytest.raises(Incomplete):
        run_queue(rig, *rig.pair(Guard(MaxTurns(1), raises=True), "Going."))
    assert rig.model.bill.calls == 1


def with_person(rig, guard, script, typed, mode="TERMINATE", **options):
    user, assistant = rig.pair(guard, script, user={"human_input_mode": mode})
    answers, prompts = iter(typed), []

    def ask(prompt, **_):
        prompts.append(prompt)
        return next(answers)

    async def a_ask(prompt, **_):
        return ask(prompt)

    # Not through stdin: AG2 0.9 cannot read it in an async chat.
    user.get_human_input, user.a_get_human_input = ask, a_ask
    rig.chat(user, assistant, **options)
    return len(prompts)


@pytest.mark.parametrize("mode", ["TERMINATE", "ALWAYS"])
@pytest.mark.parametrize("max_turns", [None, 5])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ([""], ("success", "keyword", 1)),
        (["Shorter, please.", ""], ("success", "keyword", 3)),
        (["exit"], ("stopped", "human_exit", 1)),
    ],
)
def test_a_person_has_the_last_word_on_a_success(rig, mode, max_turns, typed, expected):
    guard = Guard(Keyword())
    prompts = with_person(rig, guard, ["Long. TERMINATE", "Short. TERMINATE"], typed, mode, max_turns=max_turns)
    assert (ending(guard.outcome), prompts) == (expected, len(typed))


def test_a_person_can_leave_at_any_prompt(rig):
    guard = Guard(Keyword())
    with_person(rig, guard, "Working.", ["More.", "exit"], "ALWAYS")
    assert ending(guard.outcome) == ("stopped", "human_exit", 3)


@pytest.mark.parametrize("mode", ["TERMINATE", "ALWAYS"])
def test_a_fuse_does_not_ask_the_person(rig, mode):
    guard = Guard(MaxTurns(1))
    assert with_person(rig, guard, "Working.", [], mode) == 0


def test_waiting_for_a_person_is_outside_the_timeout(rig, monkeypatch):
    skipped, real = [0], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + skipped[0])

    def slowly():
        for answer in ("Again.", ""):
            skipped[0] += 3600
            yield answer

    guard = Guard(Keyword() | Timeout(60))
    with_person(rig, guard, "Done. TERMINATE", slowly())
    assert ending(guard.outcome) == ("success", "keyword", 3)


@pytest.mark.parametrize(
    "content",
    ["", [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "data:,"}}], "word " * 250_000],
    ids=["empty", "list", "megabyte"],
)
def test_odd_content_never_raises(rig, content):
    guard = Guard(Keyword() | JsonDone() | Loop() | MaxTurns(3))
    user, assistant = rig.pair(guard, Reply("{" * 1_000_000), user={"default_auto_reply": {"content": content}})
    rig.chat(user, assistant, {"content": content}, summary_method=None)
    assert ending(guard.outcome) == ("fuse", "max_turns", 3)


def test_a_stateless_policy_works_bare(either):
    user = either.agent("user", is_termination_msg=Keyword() | JsonDone(), default_auto_reply="Go on.")
    result = either.chat(user, either.agent("assistant", ["Do not TERMINATE yet.", '{"status": "complete"}']))
    assert len(result.chat_history) == 4
