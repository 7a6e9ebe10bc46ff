"""Guarded AutoGen chats for the ledger's tests."""

import asyncio

from autogen import ConversableAgent, GroupChat, GroupChatManager

GPT_4O = [0.0025, 0.01]
"""For AutoGen's `price` key. A stated price is not doubted, so a run's first call is sized like any other."""


def agent(name, llm_config=False, **settings):
    return ConversableAgent(name, llm_config=llm_config, human_input_mode="NEVER", **settings)


def endless_group(llm_config, guard):
    """Two agents that talk until the guard stops them. Returns who starts the chat, and with whom."""
    members = [agent("writer", llm_config), agent("critic", llm_config)]
    chat = GroupChat(members, [], max_round=1000, speaker_selection_method=guard.speaker_selection("round_robin"))
    return members[0], GroupChatManager(chat, llm_config=False, is_termination_msg=guard)


def talk(sender, recipient, is_async, **options):
    if is_async:
        return asyncio.run(sender.a_initiate_chat(recipient, message="Begin.", silent=True, **options))
    return sender.initiate_chat(recipient, message="Begin.", silent=True, **options)
