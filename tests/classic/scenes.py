"""Chats to stop and resume. Each model is a function of its request, so a chat can be built anew and run again."""

import json

from autogen_policies.testing import Reply, ToolCall, tool_call

SUMMARY_PROMPT = "Sum it up."
SUMMARY = {"summary_method": "reflection_with_llm", "summary_args": {"summary_prompt": SUMMARY_PROMPT}}
DONE = "The order is refunded in full, and the customer has been told. TERMINATE"


class Stage:
    """Builds teams on one model, and keeps what they did. `on_step` is called inside each model call and tool."""

    def __init__(self, rig):
        self.rig = rig
        self.ran = []
        self.on_step = lambda: None
        self._models = {}

    def script(self, *replies):
        """The first reply that the request does not yet hold."""

        def answer(request):
            self.on_step()
            if SUMMARY_PROMPT in request.text:
                return f"A summary of {len(request.messages)} messages."
            calls = [call["function"] for message in request.messages for call in message.get("tool_calls") or ()]
            made = [ToolCall(call["name"], json.loads(call["arguments"])) for call in calls]
            is_new = lambda reply: reply not in request.text if isinstance(reply, str) else reply.calls[0] not in made  # noqa: E731
            return next(filter(is_new, replies), replies[-1])

        return answer

    def agent(self, name, *replies, **options):
        """Agents of one name share a client, which takes most of the time that building one does."""
        agent = self.rig.agent(name, **options)
        return self.with_model(agent, name, self.script(*replies)) if replies else agent

    def with_model(self, agent, name, script):
        self.rig.model.client_config(name, script)
        if name not in self._models:
            self._models[name] = self.rig.agent(name, script)
        agent.llm_config, agent.client = self._models[name].llm_config, self._models[name].client
        return agent

    def did(self, *what):
        self.ran.append(what)
        self.on_step()
        return " ".join(map(str, what)) + ": done"

    def clerk_of_shop(self, name="user", **options):
        """Runs two tools, and code."""
        from autogen.coding import CodeResult, MarkdownCodeExtractor

        stage = self

        class Executor:
            code_extractor = MarkdownCodeExtractor()

            def execute_code_blocks(self, code_blocks):
                return CodeResult(exit_code=0, output="".join(stage.did(block.code) + "\n" for block in code_blocks))

            def restart(self):
                pass

        async def a_lookup(order):
            return self.did("lookup", order)

        lookup = a_lookup if self.rig.is_async and name == "user" else lambda order: self.did("lookup", order)
        tools = {"lookup": lookup, "refund": lambda usd: self.did("refund", usd)}
        options = {"code_execution_config": {"executor": Executor()}, "default_auto_reply": "Go on.", **options}
        return self.agent(name, function_map=tools, **options)


BATCH = Reply(
    calls=(ToolCall("lookup", {"order": 1}), ToolCall("refund", {"usd": 900}), ToolCall("lookup", {"order": 2}))
)
CODE = "```python\nprint(1)\n```\n```python\nprint(2)\n```"

# A scene builds a team. It returns what `resume` is given, the initiator and recipient, and `initiate_chat`'s options.


def pair(stage):
    team = stage.clerk_of_shop(), stage.agent("clerk", "I will look.", BATCH, CODE, tool_call("refund", usd=5), DONE)
    return team, team, SUMMARY


def pair_with_max_turns(stage):
    team = stage.agent("ann", "Ann 1.", "Ann 2.", "Ann 3."), stage.agent("bob", "Bob 1.", "Bob 2.", "Bob 3.", "Bob 4.")
    return team, team, {"max_turns": 3}


def pair_with_a_reply_cap(stage):
    ann = stage.agent("ann", "Ann 1.", "Ann 2.", "Ann 3.", "Ann 4.", "Ann 5.", max_consecutive_auto_reply=4)
    team = ann, stage.agent("bob", "Bob 1.", "Bob 2.", "Bob 3.", "Bob 4.", "Bob 5.", "Bob 6.")
    return team, team, {}


def round_robin(stage):
    """It has introductions and an initiator from outside, and ends on max_round."""
    planner = stage.agent("planner", "Plan 1.", "Plan 2.", "Plan 3.")
    members = [planner, stage.agent("coder", CODE, BATCH), stage.agent("critic", "Run it."), stage.clerk_of_shop()]
    manager = stage.rig.group(None, members, max_round=9, send_introductions=True)
    return [manager], (stage.agent("boss"), manager), {}


def group_with_max_turns(stage):
    """The initiator is a member, and also takes a turn of its own between the manager's two passes."""
    user = stage.agent("user", "More.")
    members = [stage.agent("ann", "Ann 1.", "Ann 2."), stage.agent("bob", "Bob 1.", "Bob 2."), user]
    manager = stage.rig.group(None, members, max_round=3, send_introductions=True)
    return [manager], (user, manager), {"max_turns": 2}


def auto(stage):
    def choose(request):
        stage.on_step()
        if SUMMARY_PROMPT in request.text:
            return f"A summary of {len(request.messages)} messages."
        return "writer" if "lookup 2: done" in request.text else "clerk" if "Plan." in request.text else "planner"

    user = stage.clerk_of_shop()
    members = [user, stage.agent("writer", DONE), stage.agent("clerk", BATCH), stage.agent("planner", "Plan.")]
    manager = stage.with_model(stage.rig.group(None, members, select="auto"), "selector", choose)
    return [manager], (user, manager), SUMMARY


def function(stage):
    """The selection function counts messages, and ends the chat itself."""

    def choose(last, group):
        left = group.max_round - len(group.messages)
        return group.agent_by_name(["writer", "writer", "user", "clerk", "writer"][left - 3]) if left > 2 else None

    user, writer = stage.clerk_of_shop(), stage.agent("writer", "Draft 1.", "Draft 2.", "Draft 3.")
    manager = stage.rig.group(None, [user, stage.agent("clerk", BATCH), writer], select=choose, max_round=8)
    return [manager], (user, manager), {}


def nested(stage):
    """The lead answers with a chat of its own, which needs two approvals, and keeps its history from turn to turn."""
    user, lead, runner = stage.agent("user", "Once more.", DONE), stage.agent("lead"), stage.clerk_of_shop("runner")
    inner = stage.agent("inner", BATCH, tool_call("refund", usd=5), "Refunded.", "Nothing is left.")
    runner.update_max_consecutive_auto_reply(9)
    runner._is_termination_msg = lambda message: not message.get("tool_calls")
    chat = {"sender": runner, "recipient": inner, "silent": True, "clear_history": False}
    lead.register_nested_chats([chat], trigger=user)
    return (user, lead), (user, lead), {}


def tool_that_opens_a_chat(stage):
    def delegate():
        runner, inner = stage.clerk_of_shop("runner"), stage.agent("inner", tool_call("refund", usd=5), "Refunded.")
        return runner.initiate_chat(inner, message="Refund it.", max_turns=2, silent=True).summary

    user = stage.clerk_of_shop()
    user.register_function({"delegate": delegate})
    team = user, stage.agent("clerk", Reply(calls=(ToolCall("lookup", {"order": 1}), ToolCall("delegate"))), DONE)
    return team, team, {}


def pattern(stage):
    """AG2: a hand-off by a tool's result, one by the model, one by context and one after work."""
    from autogen import UpdateSystemMessage
    from autogen.agentchat import group
    from autogen.agentchat.group.patterns import DefaultPattern

    def lookup(order: int, context_variables: group.ContextVariables) -> group.ReplyResult:
        """Look an order up."""
        context_variables["orders"].append(order)
        target = group.AgentNameTarget(agent_name="cashier") if order == 1 else None
        return group.ReplyResult(message=stage.did("lookup", order), target=target, context_variables=context_variables)

    def refund(usd: int, context_variables: group.ContextVariables) -> group.ReplyResult:
        """Refund an order."""
        context_variables["paid"] += usd
        return group.ReplyResult(message=stage.did("refund", usd), context_variables=context_variables)

    def count_turns(agent, messages) -> str:
        agent.context_variables["turns"] += 1
        return f"You know {sorted(agent.context_variables.to_dict().items())}."

    options = lambda: {"update_agent_state_before_reply": [UpdateSystemMessage(count_turns)]}  # noqa: E731
    triage = stage.rig.agent("triage", stage.script(BATCH), functions=[lookup, refund], **options())
    cashier = stage.rig.agent("cashier", stage.script(tool_call("transfer_to_auditor_1")), **options())
    auditor, checker = stage.agent("auditor", "Never asked."), stage.agent("checker", "It is in order.", **options())
    writer = stage.agent("writer", DONE, **options())
    cashier.handoffs.add_llm_condition(
        group.OnCondition(target=group.AgentTarget(auditor), condition=group.StringLLMCondition(prompt="Paid."))
    )
    is_paid = group.StringContextCondition(variable_name="paid")
    auditor.handoffs.add_context_condition(
        group.OnContextCondition(target=group.AgentTarget(checker), condition=is_paid)
    )
    checker.handoffs.set_after_work(group.AgentTarget(writer))
    context = group.ContextVariables({"orders": [], "paid": 0, "turns": 0})
    built = DefaultPattern(triage, [triage, cashier, auditor, checker, writer], context_variables=context)
    return [built], built, {}


def auto_pattern(stage):
    from autogen.agentchat.group.patterns import AutoPattern

    def choose(request):
        stage.on_step()
        return "writer" if "Checked." in request.text else "checker"

    agents = [stage.agent("planner", "Plan."), stage.agent("writer", DONE), stage.agent("checker", "Checked.")]
    manager = {"llm_config": stage.rig.model.llm_config("selector", choose)}
    built = AutoPattern(agents[0], agents, group_manager_args=manager)
    return [built], built, {}


def start(stage, guard, scene):
    """Run a scene from its task, and return its `ChatResult`."""
    team, ends, options = scene(stage)
    if isinstance(ends, tuple):
        guard.attach(*team)
        return stage.rig.chat(*ends, **json.loads(json.dumps(options)))
    from autogen.agentchat.group import multi_agent_chat

    guard.attach(*ends.agents)
    return stage.rig.call(multi_agent_chat, "initiate_group_chat", ends, "Do the task.")[0]


def resume(stage, guard, scene, checkpoint, **options):
    """Go on with a team that is built anew, from a checkpoint that has been through JSON."""
    return stage.rig.call(guard, "resume", json.loads(json.dumps(checkpoint)), *scene(stage)[0], **options)
