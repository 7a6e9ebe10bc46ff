"""Chats of every shape, run on whichever classic AutoGen is installed, and recorded in every way that it can."""

import asyncio
import contextlib
import copy
import io
import json
import logging
import os
from pathlib import Path
from unittest import mock

import autogen
from autogen import ConversableAgent, GroupChat, GroupChatManager

from autogen_policies.testing import Reply, ScriptedModel, ToolCall, tool_call

RULE = "-" * 80


def llm_config(model, name, script):
    config = model.llm_config(name, script)
    # AG2 0.14 cannot log a base_url, so `record` puts it in the environment.
    assert os.environ["OPENAI_BASE_URL"] == config["config_list"][0].pop("base_url")
    return config


def agent(name, model=None, script=None, **settings):
    settings.setdefault("human_input_mode", "NEVER")
    settings.setdefault("is_termination_msg", lambda message: (message.get("content") or "").endswith("TERMINATE"))
    return ConversableAgent(name, llm_config=llm_config(model, name, script) if model else False, **settings)


def give_search(caller, executor):
    def search(query: str) -> str:
        if query == "broken":
            raise RuntimeError("the index is down")
        return f"No results for {query}.\n{RULE}\nTry again."

    autogen.register_function(search, caller=caller, executor=executor, description="Search the web")


def pair_history(one, other):
    """The messages of a two-agent chat, each with its speaker."""
    history = copy.deepcopy(one.chat_messages[other])
    return [{**message, "name": (one, other)[index % 2].name} for index, message in enumerate(history)]


def team(model, members, selections, max_round):
    chat = GroupChat(members, [], max_round=max_round)
    return chat, GroupChatManager(chat, llm_config=llm_config(model, "manager", selections))


def two_agents(model):
    draft = f"# Café ☕\n\nA table:\n{RULE}\nend of table"
    quote = "The log said:\nalice (to bob):\n\nhello"
    writer = agent("writer", model, [draft, "Second draft. TERMINATE.", "Thanks!"])
    critic = agent("critic", model, [quote, "Thank you!"])
    critic.initiate_chat(writer, message="Write about coffee.", max_turns=3)
    return [pair_history(critic, writer)]


def tools(model):
    both = Reply("Two at once.", (ToolCall("search", {"query": "a"}), ToolCall("search", {"query": "broken"})))
    researcher = agent("researcher", model, [both, tool_call("search", query="AI safety")])
    runner = agent("runner")
    give_search(researcher, runner)
    runner.initiate_chat(researcher, message="Find papers.", max_turns=6)
    return [pair_history(runner, researcher)]


def code(model):
    coder = agent("coder", model, ["```sh\nexit 3\n```", "Again:\n```python\nprint(6 * 7)\n```", "42. TERMINATE"])
    shell = agent("shell", code_execution_config={"work_dir": "work", "use_docker": False})
    shell.initiate_chat(coder, message="Multiply 6 by 7.")
    return [pair_history(shell, coder)]


def planning_team(model, max_round=7):
    admin = agent("admin")
    planner = agent("planner", model, [tool_call("search", query="plans"), "Plan: ship it.", "Nothing to add."])
    judge = agent("judge", model, ['{"status": "complete"}', "As I said."])
    give_search(planner, admin)
    return admin, *team(model, [admin, planner, judge], ["planner", "planner", "judge", "judge", "planner"], max_round)


def group(model):
    admin, chat, manager = planning_team(model)
    admin.initiate_chat(manager, message="Plan the release.")
    return [copy.deepcopy(chat.messages)]


def group_async(model):
    admin, chat, manager = planning_team(model)
    asyncio.run(admin.a_initiate_chat(manager, message="Plan the release."))
    return [copy.deepcopy(chat.messages)]


def nested(model):
    author = agent("author", model, ["Draft one.", "Draft two."])
    editor, checker = agent("editor"), agent("checker", model, ["Too short.", "Fine."])
    inner = []

    def summary(sender, recipient, summary_args):
        inner.append(pair_history(sender, recipient))
        return inner[-1][-1]["content"]

    editor.register_nested_chats([{"recipient": checker, "max_turns": 1, "summary_method": summary}], trigger=author)
    for entry in editor._reply_func_list:  # 0.2.27 logs the name of every reply function, but gives this one none.
        vars(entry["reply_func"]).setdefault("__name__", "nested_chats")
    editor.initiate_chat(author, message="Write a note.", max_turns=3)
    return [pair_history(editor, author), *inner]


def chat_in_a_tool(model):
    lead, desk = (
        agent("lead", model, [tool_call("ask", topic="a"), tool_call("ask", topic="b"), "Done."]),
        agent("desk"),
    )
    clerk, expert = agent("clerk"), agent("expert", model, ["A is fine.", "B is fine."])
    inner = []

    def ask(topic: str) -> str:
        clerk.initiate_chat(expert, message=f"About {topic}?", max_turns=1)
        inner.append(pair_history(clerk, expert))
        return inner[-1][-1]["content"]

    autogen.register_function(ask, caller=lead, executor=desk, description="Ask the expert")
    desk.initiate_chat(lead, message="Ask twice.", max_turns=3)
    return [pair_history(desk, lead), *inner]


def sequential(model):
    boss = agent("boss")
    analyst, poet = agent("analyst", model, ["Sales rose.", "They rose."]), agent("poet", model, "Up they go.")
    first = {"recipient": analyst, "message": "Sales?", "max_turns": 1, "summary_method": "reflection_with_llm"}
    boss.initiate_chats([first, {"recipient": poet, "message": "A poem.", "max_turns": 1}])
    return [pair_history(boss, analyst), pair_history(boss, poet)]


def two_tasks(model):
    asker, helper = agent("asker"), agent("helper", model, ["Paris. TERMINATE", "Rome. TERMINATE"])
    chats = []
    for task in ("The capital of France?", "The capital of Italy?"):
        asker.initiate_chat(helper, message=task)
        chats.append(pair_history(asker, helper))
    return chats


def person(model):
    human, guide = agent("human", human_input_mode="ALWAYS"), agent("guide", model, "Go left. TERMINATE")
    answers = iter(["And then?", "exit"])

    def ask(prompt):
        print(prompt, end="")  # As `input` does when the output is redirected: what is typed is not echoed.
        return next(answers)

    with mock.patch("builtins.input", ask):
        human.initiate_chat(guide, message="Which way?")
    return [pair_history(human, guide)]


SCENES = [two_agents, tools, code, group, nested, chat_in_a_tool, sequential, two_tasks, person, group_async]


def record(scenes, logger_type):
    """Run the scenes in the working directory. Returns what was printed, the true chats, the bill and the log."""
    log = Path("logs.db") if logger_type == "sqlite" else Path("autogen_logs", "runtime.log")
    printed = io.StringIO()
    with (
        ScriptedModel() as model,
        mock.patch.dict(os.environ, OPENAI_BASE_URL=model.base_url),
        contextlib.redirect_stdout(printed),
        # AG2 0.14 prints through this logger, which keeps the first stdout that it meets.
        mock.patch.object(logging.getLogger("ag2.event.processor"), "handlers", []),
    ):
        autogen.runtime_logging.start(logger_type=logger_type, config={"dbname": log.name, "filename": log.name})
        try:
            chats = [chat for scene in scenes for chat in scene(model)]
        finally:
            autogen.runtime_logging.stop()
            logging.getLogger("autogen.logger.file_logger").handlers.clear()
    return printed.getvalue(), json.loads(json.dumps(chats)), model.bill, log
