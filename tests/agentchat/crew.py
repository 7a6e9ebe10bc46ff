"""Builds real AgentChat teams on a scripted model, and runs them."""

import asyncio
import gc

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from autogen_policies.testing import Reply, tool_call
from tests.rig import Rig, numbered

SEARCH = tool_call("search", query="AI safety")
HUNG = Reply("Too late.", delay_seconds=120)


class Crew:
    """One event loop for the whole test, because a team that has run is bound to its loop."""

    assert_usage_is_the_bill = Rig.assert_usage_is_the_bill

    def __init__(self, model):
        self.model = model
        self.streams = False
        self._loop = asyncio.new_event_loop()
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for client in self._clients:
            self.wait(client.close())
        self.wait(self._loop.shutdown_asyncgens())
        self._loop.close()

    def wait(self, work):
        async def bounded():
            try:
                return await asyncio.wait_for(work, 60)
            finally:
                gc.collect(1)  # So that an exception that nobody retrieved is logged within the test.

        return self._loop.run_until_complete(bounded())

    def run(self, team, task="Do the task.", **options):
        return self.wait(team.run(task=task, **options))

    def client(self, guard, name, script, **settings):
        """Wrapped, unless `guard` is None."""
        self._clients.append(OpenAIChatCompletionClient(**self.model.client_config(name, script, **settings)))
        return guard.client(self._clients[-1]) if guard else self._clients[-1]

    def agent(self, guard, name, script, *, config=None, **options):
        return self.agent_on(self.client(guard, name, script, **(config or {})), name, **options)

    def agent_on(self, client, name, **options):
        return AssistantAgent(name, client, model_client_stream=self.streams, system_message=None, **options)

    def team(self, guard, agents, kind=RoundRobinGroupChat, **options):
        team = kind(agents, **{"termination_condition": guard.condition, "max_turns": 40, **options})
        guard.attach(team)
        return team

    def writer_and_critic(self, guard, critic="Needs work.", writer=None, **options):
        agents = [self.agent(guard, "writer", writer or numbered("Draft")), self.agent(guard, "critic", critic)]
        return self.team(guard, agents, **options)


def speakers(result):
    return [message.source for message in result.messages]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


class Clock:
    """The run's time, which passes only when something hangs, so that a slow machine changes nothing."""

    now = 0

    def monotonic(self):
        return self.now

    def pass_an_hour(self):
        self.now += 3600

    def hang_once(self, request):
        """A script."""
        if self.now:
            return "Hm."
        self.pass_an_hour()
        return HUNG
