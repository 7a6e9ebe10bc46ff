"""Save one AgentChat run in each usual way: python -m tests.importers.make_agentchat_fixtures"""

import asyncio
import dataclasses
import json
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from autogen_policies.testing import Reply, ScriptedModel, ToolCall, tool_call

FOLDER = Path(__file__).parent / "fixtures" / "agentchat"


def search(query: str) -> str:
    """Search the web."""
    if query == "broken":
        raise RuntimeError("the index is down")
    return "TERMINATE"


async def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with ScriptedModel() as model:
        thinking = Reply("Let me look.", (ToolCall("search", {"query": "broken"}),))
        scripts = {"researcher": [thinking, tool_call("search", query="AI")], "critic": ["More.", "APPROVE"]}
        clients = {name: OpenAIChatCompletionClient(**model.client_config(name, s)) for name, s in scripts.items()}
        researcher = AssistantAgent("researcher", clients["researcher"], tools=[search])
        critic = AssistantAgent("critic", clients["critic"])
        team = RoundRobinGroupChat([researcher, critic], termination_condition=MaxMessageTermination(7))
        result = await team.run(task="Find papers.")
        saved = {
            "model_dump_json.json": result.model_dump_json(),
            "model_dump_default_str.json": json.dumps(result.model_dump(), default=str, indent=1),
            "messages.json": json.dumps([message.dump() for message in result.messages]),
            "messages.jsonl": "\n".join(message.model_dump_json() for message in result.messages),
            "team_state.json": json.dumps(await team.save_state(), default=str),
            "str.txt": str(result),
            "repr.txt": repr(result),
            "bill.json": json.dumps(dataclasses.asdict(model.bill)),
        }
    for name, text in saved.items():
        (FOLDER / name).write_text(text + "\n")


if __name__ == "__main__":
    asyncio.run(main())
