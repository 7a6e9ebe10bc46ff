import inspect
import re

import pytest

from autogen_policies import Guard, Keyword, MaxMessages, MaxTurns, Spoke, ToolLoop, WiringError
from autogen_policies.testing import tool_call
from tests.rig import Rig, counting_search, ending, numbered


def test_a_predicate_that_returns_a_match_object_still_ends_the_chat(either):
    user, writer = either.agent("user"), either.agent("writer", ["Working.", "FINISHED"])
    chat = either.autogen.GroupChat([user, writer], [], max_round=4, speaker_selection_method="round_robin")
    manager = either.autogen.GroupChatManager(
        chat, llm_config=False, is_termination_msg=lambda message: re.search("FINISHED", message["content"])
    )
    guard = Guard(MaxTurns(9)).attach(manager)
    either.chat(user, manager)
    assert ending(guard.outcome) == ("ended", "own_predicate", 3)


def test_a_predicate_that_fails_on_none_survives_a_tool_call(either):
    search, queries = counting_search()
    user = either.agent("user", is_termination_msg=lambda message: message.get("content", "").endswith("DONE"))
    assistant = either.agent("assistant", [tool_call("search", query="x"), "DONE"])
    either.tool(search, callers=[assistant], executor=user)
    guard = Guard(MaxTurns(9)).attach(user, assistant)
    either.chat(user, assistant)
    assert (*ending(guard.outcome), queries) == ("ended", "own_predicate", 3, ["x"])


def test_a_members_own_predicate_is_named_as_the_cause(rig):
    guard = Guard(MaxTurns(9))
    critic = rig.agent("critic", "Fine.", is_termination_msg=lambda message: "2" in message["content"])
    rig.chat(rig.agent("user"), rig.group(guard, [rig.agent("writer", numbered("Draft")), critic]))
    assert ending(guard.outcome) == ("ended", "own_predicate", 3)


def test_a_selector_may_end_the_chat_with_none(rig):
    guard = Guard(MaxTurns(9))
    manager, _ = rig.writer_and_critic(
        guard, select=lambda last, chat: None if last.name == "critic" else "round_robin"
    )
    assert ending(guard.outcome) == ("ended", "own_selector", 2)
    assert (len(manager.groupchat.messages), rig.model.bill.calls) == (3, 2)


def test_subclassed_managers_and_agents_are_guarded(rig):
    class Manager(rig.autogen.GroupChatManager):
        def receive(self, message, sender, request_reply=None, silent=False):
            return super().receive(message, sender, request_reply, silent)

    class Canned(rig.autogen.ConversableAgent):
        replies = 0

        def generate_reply(self, messages=None, sender=None, **options):
            self.replies += 1
            return "Canned."

        async def a_generate_reply(self, messages=None, sender=None, **options):
            return self.generate_reply(messages, sender)

    class Polite(rig.autogen.ConversableAgent):
        def generate_reply(self, *args, **options):
            return super().generate_reply(*args, **options) + " Thanks."

        async def a_generate_reply(self, *args, **options):
            return await super().a_generate_reply(*args, **options) + " Thanks."

    guard = Guard(MaxTurns(4))
    canned, polite = rig.agent("canned", kind=Canned), rig.agent("polite", "Hello.", kind=Polite)
    rig.chat(rig.agent("user"), rig.group(guard, [canned, polite], kind=Manager))
    assert [message["content"] for message in guard.outcome.messages[1:]] == ["Canned.", "Hello. Thanks."] * 2
    assert canned.replies == 2
    assert "generate_reply" not in vars(canned)


def test_a_manager_with_a_loop_of_its_own_is_guarded(model):
    rig = Rig(model)
    guard = Guard(MaxTurns(3))
    writer = rig.agent("writer", numbered("Draft"))
    manager = rig.group(guard, [rig.agent("user"), writer])

    def own_loop(manager, messages, sender, config):
        while writer.generate_reply(messages, sender=manager) is not None:
            pass
        return True, None

    manager.register_reply([rig.autogen.Agent], own_loop)
    rig.chat(rig.agent("outsider"), manager)
    assert (*ending(guard.outcome), model.bill.calls) == ("fuse", "max_turns", 3, 3)


def test_a_later_hook_at_position_0_neither_outruns_the_guard_nor_is_lost(either):
    search, queries = counting_search()
    user, assistant = either.agent("user"), either.agent("assistant", tool_call("search", query="x"))
    either.tool(search, callers=[assistant], executor=user)
    guard = Guard(ToolLoop())
    guard.register(user, assistant)
    user.register_reply([either.autogen.Agent], lambda agent, messages, **_: agent.generate_tool_calls_reply(messages))
    either.chat(user, assistant)
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "tool_loop", 5, 2)


def test_trimmed_histories_do_not_reset_the_count(rig):
    def forgetful(last, chat):
        del chat.messages[:-1]
        return "round_robin"

    guard = Guard(MaxMessages(7))
    agents = [rig.agent("writer", "Same."), rig.agent("critic", "Same.")]
    for agent in agents:
        agent.register_hook("process_all_messages_before_reply", lambda messages: [dict(messages[-1])])
    rig.chat(rig.agent("user"), rig.group(guard, agents, select=forgetful))
    assert (*ending(guard.outcome), len(guard.outcome.messages)) == ("fuse", "max_messages", 6, 7)


def test_after_detach_autogen_is_stock(either):
    stops = []
    guard = Guard(MaxTurns(1), on_stop=stops.append)
    user, writer = either.agent("user"), either.agent("writer", numbered("Draft"))
    manager = either.group(None, [user, writer], max_round=5)
    before = [(dict(vars(agent)), list(agent._reply_func_list)) for agent in (user, writer, manager)]
    guard.attach(manager)
    guard.attach(manager)
    guard.register(user, writer)
    guard.detach()
    assert [(vars(agent), agent._reply_func_list) for agent in (user, writer, manager)] == before
    either.chat(user, manager)
    assert (len(manager.groupchat.messages), stops) == (5, [])


def test_an_agents_other_chats_are_not_guarded(either):
    stops = []
    guard = Guard(MaxTurns(1) | Keyword("Draft"), on_stop=stops.append)
    user, writer, stranger = (either.agent(name, numbered("Draft")) for name in ("user", "writer", "stranger"))
    either.chat(user, either.group(guard, [user, writer]))
    guard.attach(user, writer)
    either.chat(user, writer)
    assert len(either.chat(user, stranger, max_turns=3).chat_history) == 6
    assert len(either.chat(stranger, writer, max_turns=3).chat_history) == 6
    assert len(stops) == 2


def test_a_long_pair_chat_is_no_nearer_the_recursion_limit(model):
    rig = Rig(model)
    for guarded in (False, True):
        depths = []
        guard = Guard(Keyword())
        user, other = (rig.agent(name, max_consecutive_auto_reply=5, default_auto_reply="Hi.") for name in "ab")
        user.register_reply([other], lambda *_, depths=depths, **__: (depths.append(len(inspect.stack(0))), None))
        if guarded:
            guard.attach(user, other)
        rig.chat(user, other)
        assert depths[3] - depths[2] == 4  # AutoGen's own send and receive, twice.


def test_a_new_guard_replaces_an_attached_one_and_says_so(either):
    old, new = Guard(MaxTurns(1)), Guard(MaxTurns(3))
    user = either.agent("user")
    manager = either.group(old, [user, either.agent("writer", "Draft.")])
    with pytest.warns(UserWarning, match="no longer guards"):
        new.attach(manager)
    either.chat(user, manager)
    assert new.outcome.turns == 3


def test_context_for_the_opening_message_may_have_any_name(rig):
    guard = Guard(MaxTurns(1))
    user, assistant = rig.pair(guard, "Hi.")
    rig.chat(user, assistant, lambda sender, recipient, context: context["agent"], agent="Ask Bond.", original=True)
    assert guard.outcome.messages[0]["content"] == "Ask Bond."


def test_a_wrapper_of_the_teams_own_around_a_client_is_kept_and_billed(rig):
    guard = Guard(MaxTurns(1))
    user, assistant = rig.pair(guard, "Hi.")
    client, seen = assistant.client._clients[0], []
    create = client.create
    client.create = lambda params: seen.append(params["model"]) or create(params)
    rig.chat(user, assistant)
    assert seen == ["gpt-4o"]
    rig.assert_usage_is_the_bill(guard.outcome)


@pytest.mark.parametrize("wiring", ["attach", "register"])
def test_the_last_message_is_kept_when_the_teams_own_predicate_fires_too(either, wiring):
    user, writer = either.agent("user"), either.agent("writer", "It is 42. TERMINATE")
    chat = either.autogen.GroupChat([user, writer], [], speaker_selection_method="round_robin")
    manager = either.autogen.GroupChatManager(
        chat, llm_config=False, is_termination_msg=lambda message: "TERMINATE" in message["content"]
    )
    guard = Guard(Keyword())
    guard.attach(manager) if wiring == "attach" else guard.register(writer)
    assert [message["content"] for message in either.chat(user, manager).chat_history][1:] == ["It is 42. TERMINATE"]
    assert guard.outcome.answer == "It is 42."


def test_a_dead_end_in_the_speaker_transitions_is_an_ending(rig):
    guard = Guard(MaxTurns(9))
    user, writer = rig.agent("user"), rig.agent("writer", "Draft.")
    graph = {"allowed_or_disallowed_speaker_transitions": {user: [writer]}, "speaker_transitions_type": "allowed"}
    rig.chat(user, rig.group(guard, [user, writer], **graph))
    assert ending(guard.outcome) == ("ended", "own_selector", 1)


def test_a_group_that_is_driven_past_its_manager_raises(either):
    user, writer = either.agent("user"), either.agent("writer", "Draft.")
    manager = either.group(Guard(Spoke("writer")), [user, writer])
    with pytest.raises(WiringError, match="outside any run"):
        either.call(manager, "run_chat", [{"role": "user", "content": "Go."}], user, manager.groupchat)
    assert either.model.requests == []


def test_a_proxys_canned_reply_is_not_the_partial_result(rig):
    guard = Guard(MaxTurns(2))
    rig.chat(*rig.pair(guard, "A draft.", user={"default_auto_reply": "Please continue."}))
    assert guard.outcome.partial == "A draft."
