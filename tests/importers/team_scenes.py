"""Teams of every shape, run on whichever AgentChat is installed, and what its `Console` prints for them.

To save them for a release with the other style of banner: python -m tests.importers.team_scenes
"""

import asyncio
import contextlib
import io
import json
from importlib.metadata import version
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
from autogen_agentchat.conditions import HandoffTermination, MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.ui import Console
from autogen_core.memory import ListMemory, MemoryContent, MemoryMimeType
from autogen_ext.models.openai import OpenAIChatCompletionClient

from autogen_policies.records.importers.agentchat_messages import from_agentchat
from autogen_policies.testing import Reply, ScriptedModel, ToolCall, tool_call


def search(query: str) -> str:
    """Search the web."""
    if query == "broken":
        raise RuntimeError("the index is down")
    return f'It\'s "{query}",\non two lines.'


def agent(model, name, script, **settings):
    config = model.client_config(name, script)
    # An idle connection would outlive its event loop, and log an error in whichever test collects it.
    config["default_headers"]["Connection"] = "close"
    return AssistantAgent(name, OpenAIChatCompletionClient(**config), **settings)


async def tools(model):
    both = Reply(None, (ToolCall("search", {"query": "café"}), ToolCall("search", {"query": "broken"})))
    memory = ListMemory()
    await memory.add(MemoryContent(content="Be brief.", mime_type=MemoryMimeType.TEXT))
    finder = agent(model, "finder", [both, "Nothing else."], tools=[search], memory=[memory])
    critic = agent(model, "critic", ["More.\n\nalice (to bob):\n\n" + "-" * 80, "TERMINATE"])
    return RoundRobinGroupChat([finder, critic], termination_condition=TextMentionTermination("TERMINATE"))


async def streaming(model):
    script = [tool_call("search", query="tides"), "Twice a day. TERMINATE"]
    teller = agent(model, "teller", script, tools=[search], model_client_stream=True)
    return RoundRobinGroupChat([teller], termination_condition=TextMentionTermination("TERMINATE"))


async def person(model):
    def typed(prompt):
        print(prompt, end="")  # As `input` does when the output is redirected.
        return "Shorter."

    members = [agent(model, "poet", ["A long poem.", "A poem. TERMINATE"]), UserProxyAgent("user", input_func=typed)]
    return RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(4))


async def swarm(model):
    desk = agent(model, "desk", [tool_call("transfer_to_refunds")], handoffs=["refunds"])
    refunds = agent(model, "refunds", ["Which order?", tool_call("transfer_to_user")], handoffs=["user"])
    return Swarm([desk, refunds], termination_condition=HandoffTermination("user"))


SCENES = [tools, streaming, person, swarm]


def record(scenes, **settings):
    """What `Console` printed, and each run's `TaskResult`."""

    async def play(model):
        return [await Console((await s(model)).run_stream(task=f"Try {s.__name__}."), **settings) for s in scenes]

    with ScriptedModel() as model, contextlib.redirect_stdout(io.StringIO()) as printed:
        results = asyncio.run(play(model))
    return printed.getvalue(), results


def messages_of(result):
    return [message for item in result.messages if (message := from_agentchat(item.model_dump()))]


if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / f"agentchat-{version('autogen-agentchat')}"
    folder.mkdir(exist_ok=True)
    (folder / "console.txt").write_text(record(SCENES)[0])
    text, results = record(SCENES, output_stats=True)
    (folder / "console_with_stats.txt").write_text(text)
    (folder / "chats.json").write_text(json.dumps(list(map(messages_of, results))) + "\n")
