"""Save the database of the installed AutoGen Studio after a few runs: python -m tests.importers.make_studio_fixtures"""

import asyncio
import contextlib
import dataclasses
import gzip
import json
import logging
import os
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

from autogenstudio import datamodel

from autogen_policies.testing import Fault, ScriptedModel, tool_call

RELEASE = version("autogenstudio")
FOLDER = Path(__file__).parent / "fixtures" / f"studio-{RELEASE}"


# Studio 0.1 drops the header that tells the scripted model who is asking.
REPLIES = ["Thinking.", "Seven. TERMINATE", "A draft.", "Good. TERMINATE"]


def search(query: str) -> str:
    """Search the web."""
    return "No results."


class Browser:
    """The far end of Studio's web socket."""

    async def accept(self):
        pass

    async def send_json(self, message):
        pass


async def run_teams(model, address):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.conditions import TextMentionTermination
    from autogen_agentchat.messages import TextMessage
    from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient
    from autogenstudio.database import DatabaseManager
    from autogenstudio.web.managers.connection import WebSocketManager

    def client(name, script, **settings):
        return OpenAIChatCompletionClient(**model.client_config(name, script, **settings))

    def agent(name, script, **settings):
        return AssistantAgent(name, client(name, script), system_message="Help.", description="A helper", **settings)

    ending = {"termination_condition": TextMentionTermination("TERMINATE"), "selector_prompt": "{history} Who?"}
    finder = agent("finder", [tool_call("search", query="peas"), "In March."], tools=[search])
    critic = agent("critic", "Right. TERMINATE")
    selector = client("selector", ["finder", "finder", "critic"], model="gpt-4o-mini")
    poet = agent("poet", "A poem.")
    lost = agent("lost", Fault(400))
    teams = [
        SelectorGroupChat([finder, critic], selector, allow_repeated_speaker=True, **ending).dump_component(),
        RoundRobinGroupChat([poet, lost], max_turns=2).dump_component(),
        RoundRobinGroupChat([poet]).dump_component().model_copy(update={"provider": "no.such.Team"}),
    ]
    database = DatabaseManager(address, base_dir=Path.cwd())
    database.initialize_database()
    logging.getLogger("autogen_core.events").disabled = False  # Creating the database turns every logger off.
    database.upsert(datamodel.Session(name="Trial"))
    for number, team in enumerate(teams, 1):
        database.upsert(datamodel.Run(session_id=1, user_id="guest", task={}, team_result=None))
        sockets = WebSocketManager(database)
        await sockets.connect(Browser(), number)
        config = json.loads(team.model_dump_json())
        await sockets.start_stream(number, [TextMessage(source="user", content=f"Task {number}.")], config)
    await database.close()
    with contextlib.closing(sqlite3.connect("studio.db")) as file, file:  # A traceback holds this machine's paths.
        file.execute("UPDATE run SET error_message = substr(error_message, 1, 49)")


def run_workflows(model, address):
    from autogenstudio import workflowmanager
    from autogenstudio.database import DBManager

    workflowmanager.load_code_execution_config = lambda *_, **__: False  # Or it would look for Docker.

    def agent(name, kind="assistant", **more):
        config = {"name": name, "human_input_mode": "NEVER", "code_execution_config": "none", "system_message": "Help."}
        llm = kind != "userproxy" and model.llm_config()
        return {"type": kind, "config": {**config, "llm_config": llm}, **more}

    members = [agent("writer"), agent("critic")]
    team = agent("manager", "groupchat", agents=members)
    team["config"] |= {"speaker_selection_method": "round_robin", "max_round": 3}
    database = DBManager(address)
    database.create_db_and_tables()
    for number, receiver in enumerate([agent("bot"), team], 1):
        links = [{"agent": agent("user", "userproxy"), "link": {"agent_type": "sender"}}]
        links.append({"agent": receiver, "link": {"agent_type": "receiver"}})
        workflow = workflowmanager.WorkflowManager({"type": "autonomous", "agents": links}, work_dir="work")
        database.upsert(datamodel.Message(role="user", content=f"Task {number}."))
        database.upsert(workflow.run(message=f"Task {number}."))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(REPLIES) as model:
        os.chdir(folder)
        if RELEASE.startswith("0.1"):
            run_workflows(model, "sqlite:///studio.db")
        else:
            asyncio.run(run_teams(model, "sqlite:///studio.db"))
        with contextlib.closing(sqlite3.connect("studio.db")) as database:
            script = "\n".join(database.iterdump())
    (FOLDER / "studio.sql.gz").write_bytes(gzip.compress(script.encode(), mtime=0))
    (FOLDER / "bill.json").write_text(json.dumps(dataclasses.asdict(model.bill)) + "\n")
