"""Guarded AutoGen chats for the ledger's tests, and the worker process that runs five at once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from autogen import ConversableAgent, GroupChat, GroupChatManager

from autogen_policies import Guard, SharedBudget
from autogen_policies.spend.ledger import keeper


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


def work(url, settings, llm_config, log, everyone_ready, is_async):
    keeper.LEASE_SECONDS = 1.0
    teams = [endless_group(llm_config, Guard(SharedBudget(url, usd=0.50, **settings), log=log)) for _ in range(5)]
    everyone_ready.wait(120)
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda team: talk(*team, is_async), teams))
