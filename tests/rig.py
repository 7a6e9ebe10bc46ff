"""Builds real AutoGen teams on a scripted model, and runs them."""

import asyncio
import itertools

import pydantic
import pytest

from autogen_policies.testing import Reply, tool_call


class Rig:
    def __init__(self, model, *, is_async=False, attaches=True):
        import autogen

        self.autogen = autogen
        self.model = model
        self.is_async = is_async
        self.attaches = attaches

    def agent(self, name, script=None, *, config=None, kind=None, **options):
        """An agent whose model answers from `script`; with no script it has no model."""
        llm_config = False if script is None else self.model.llm_config(name, script, **(config or {}))
        options = {"llm_config": llm_config, "human_input_mode": "NEVER", **options}
        try:
            return (kind or self.autogen.ConversableAgent)(name, **options)
        except pydantic.ValidationError as error:
            unknown = [problem["loc"][-1] for problem in error.errors() if problem["type"] == "extra_forbidden"]
            if not unknown:
                raise
            pytest.skip(f"this AutoGen takes no {unknown[0]} in a config")

    def needs_ag2(self):
        if not hasattr(self.autogen.ConversableAgent, "run"):
            pytest.skip("needs AG2")

    def tool(self, function, *, callers, executor):
        for caller in callers:
            caller.register_for_llm(description=function.__name__)(function)
        executor.register_for_execution()(function)

    def group(self, guard, agents, *, select="round_robin", selector=None, max_round=50, kind=None, **options):
        """A guarded manager. `selector` is the script of the model that does "auto" selection."""
        by_constructor = guard is not None and not self.attaches
        method = guard.speaker_selection(select) if by_constructor else select
        chat = self.autogen.GroupChat(agents, [], max_round=max_round, speaker_selection_method=method, **options)
        manager = (kind or self.autogen.GroupChatManager)(
            chat,
            llm_config=False if selector is None else self.model.llm_config("selector", selector),
            **({"is_termination_msg": guard} if by_constructor else {}),
        )
        if guard is not None and self.attaches:
            guard.attach(manager)
        return manager

    def pair(self, guard, script, *, user=None, assistant=None):
        """A guarded user, who has no model unless `user` gives a script, and an assistant."""
        wiring = {} if self.attaches else {"is_termination_msg": guard}
        first = self.agent("user", **{"default_auto_reply": "Go on.", **wiring, **(user or {})})
        second = self.agent("assistant", script, **{**wiring, **(assistant or {})})
        if self.attaches:
            guard.attach(first, second)
        return first, second

    def call(self, owner, method, *args, **kwargs):
        """Call `method`, or in an async rig its `a_` twin."""
        if self.is_async:
            return asyncio.run(getattr(owner, f"a_{method}")(*args, **kwargs))
        return getattr(owner, method)(*args, **kwargs)

    def chat(self, initiator, recipient, message="Do the task.", **options):
        return self.call(initiator, "initiate_chat", recipient, message=message, **{"silent": True, **options})

    def writer_and_critic(self, guard, critic="Needs work.", writer=None, *, task="Do the task.", **options):
        """Runs a group in which the two alternate. Returns the manager and the ChatResult."""
        agents = [self.agent("writer", writer or numbered("Draft")), self.agent("critic", critic)]
        manager = self.group(guard, agents, **options)
        return manager, self.chat(self.agent("user"), manager, task)

    def searchers(self, guard, search, script=None, **options):
        """A user who runs `search` for two agents that call it, under "auto" selection."""
        script = script or tool_call("search", query="AI safety")
        user, ann, bob = self.agent("user"), self.agent("ann", script), self.agent("bob", script)
        self.tool(search, callers=[ann, bob], executor=user)
        options = {"select": "auto", "selector": itertools.cycle(["ann", "bob"]), **options}
        return user, self.group(guard, [user, ann, bob], **options)

    def assert_usage_is_the_bill(self, outcome):
        usage, bill = outcome.usage, self.model.bill
        assert (usage.calls, usage.prompt_tokens, usage.completion_tokens) == (
            bill.calls,
            bill.prompt_tokens,
            bill.completion_tokens,
        )
        assert abs(usage.usd - bill.usd()) < 1e-12
        assert not usage.estimated


def numbered(text, **settings):
    return (Reply(f"{text} {number}.", **settings) for number in itertools.count(1))


def counting_search(result="3 papers"):
    """A search tool, and the list of the queries that it has run."""
    queries = []

    def search(query: str) -> str:
        queries.append(query)
        return result

    return search, queries


def ending(outcome):
    return outcome.status, outcome.reason.code, outcome.reason.index
