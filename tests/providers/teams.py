"""One agent with a model and a tool, on whichever AutoGen is installed."""

import asyncio
import importlib.util

from autogen_policies import Guard

TASK = "Do the task."


def search(query: str) -> str:
    return "No results."


def _tool(given):
    """`given` is True, or a function named `search`."""
    return search if given is True else given


def installed_autogen():
    if importlib.util.find_spec("autogen") is None:
        return "agentchat"
    import autogen

    return "0.2" if autogen.__version__.startswith("0.2") else "ag2"


AUTOGEN = installed_autogen()


class ClassicTeam:
    def __init__(self, config, *, streams=False, is_async=False):
        self.config = {**config, **({"stream": True} if streams else {})}
        self.is_async = is_async

    def run(self, policy, *, task=TASK, tools=False, prices=None, wrap_up=None, chats_first=False, **settings):
        """The outcome. With no policy, the text of one unguarded reply. `policy` may be a whole guard."""
        import autogen

        llm_config = {"config_list": [{**self.config, **settings}], "cache_seed": None}
        user = autogen.ConversableAgent("user", llm_config=False, human_input_mode="NEVER", default_auto_reply="Go on.")
        agent = autogen.ConversableAgent("agent", llm_config=llm_config, human_input_mode="NEVER")
        if chats_first:
            user.initiate_chat(agent, message=task, max_turns=1, silent=True)
        if tools:
            autogen.register_function(_tool(tools), caller=agent, executor=user, name="search", description="Searches.")
        if policy is not None:
            self.guard = policy if isinstance(policy, Guard) else Guard(policy, prices=prices, wrap_up=wrap_up)
            self.guard.attach(user, agent)
        options = {"message": task, "silent": True, **({"max_turns": 1} if policy is None else {})}
        if self.is_async:
            result = asyncio.run(user.a_initiate_chat(agent, **options))
        else:
            result = user.initiate_chat(agent, **options)
        return str(result.chat_history[-1]["content"]) if policy is None else self.guard.outcome


class AgentChatTeam:
    """`config` has the client's class, by its path in `autogen_ext.models`, and its arguments."""

    def __init__(self, config, *, streams=False):
        self.config = config
        self.streams = streams

    def run(self, policy, *, task=TASK, tools=False, prices=None, **settings):
        return asyncio.run(self._run(policy, task, tools, prices, {**self.config, **settings}))

    async def _run(self, policy, task, tools, prices, config):
        from autogen_agentchat.agents import AssistantAgent
        from autogen_agentchat.teams import RoundRobinGroupChat

        from autogen_policies.agentchat import TeamGuard

        module, _, name = config.pop("client").partition(".")
        client = getattr(importlib.import_module(f"autogen_ext.models.{module}"), name)(**config)
        options = {
            "tools": [_tool(tools)] if tools else None,
            "model_client_stream": self.streams,
            "system_message": None,
        }
        try:
            if policy is None:
                return (await AssistantAgent("agent", client, **options).run(task=task)).messages[-1].to_text()
            self.guard = TeamGuard(policy, prices=prices)
            agent = AssistantAgent("agent", client, **options)
            team = RoundRobinGroupChat([agent], termination_condition=self.guard.condition, max_turns=200)
            self.guard.attach(team)
            await team.run(task=task)
            return self.guard.outcome
        finally:
            await client.close()


Team = AgentChatTeam if AUTOGEN == "agentchat" else ClassicTeam


def job(policy, **options):
    if AUTOGEN != "agentchat":
        return Guard(policy, **options).job()
    from autogen_policies.agentchat import TeamGuard

    return TeamGuard(policy, **options).job()
