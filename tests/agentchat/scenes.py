"""Teams whose models answer from the request alone, so that a resumed chat can be compared with a whole one."""

import json

from autogen_agentchat.agents import (
    CodeExecutorAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    PerSourceFilter,
    SocietyOfMindAgent,
)
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core.code_executor import CodeExecutor, CodeResult
from autogen_core.model_context import BufferedChatCompletionContext
from autogen_core.tools import FunctionTool
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.agentchat.crew import HUNG

REPORT = "Order 7 was paid twice, and 900 has been refunded to the card."
DONE = f"{REPORT} TERMINATE"


def code(*lines):
    return "\n".join(f"```python\n{line}\n```" for line in lines)


class Executor(CodeExecutor):
    def __init__(self, on_run):
        self.on_run = on_run

    async def execute_code_blocks(self, code_blocks, cancellation_token):
        await self.on_run(" ".join(block.code.strip() for block in code_blocks))
        return CodeResult(exit_code=0, output=f"ran {len(code_blocks)}")

    async def start(self):
        pass

    stop = restart = start


class Stage:
    """Builds each scene. `ran` has the tools and code that have run, and `on_work` is told of those and of calls."""

    def __init__(self, crew):
        self.crew, self.ran, self.on_work, self._clients = crew, [], lambda: None, {}
        self.hangs = lambda request: False
        self.max_turns = 9

        async def lookup(order: int) -> str:
            await self.run(f"lookup {order}")
            return f"order {order} was paid twice"

        async def refund(amount: int) -> str:
            await self.run(f"refund {amount}")
            return f"refunded {amount}"

        self.tools = [FunctionTool(lookup, "Look up."), FunctionTool(refund, "Refund.")]

    async def run(self, work):
        self.ran.append(work)
        self.on_work()

    def client(self, name, script):
        """`script` has the reply for each cue. The last cue that the request holds decides."""

        def answer(request):
            self.on_work()
            if self.hangs(request):
                return HUNG
            return [reply for cue, reply in script.items() if cue in request.text][-1]

        if name not in self._clients:
            self._clients[name] = self.crew.client(None, name, answer)
        return self._clients[name]

    def agent(self, name, script, **options):
        script = {"": script} if isinstance(script, str | Reply) else script
        return self.crew.agent_on(self.client(name, script), name, **options)

    def clerk(self, name="clerk", **options):
        both = Reply(calls=(ToolCall("lookup", {"order": 7}), ToolCall("refund", {"amount": 900})))
        script = {"": both, "refunded 900": tool_call("refund", amount=5), "refunded 5": "Both refunds are made."}
        return self.agent(name, script, tools=self.tools, max_tool_iterations=2, reflect_on_tool_use=True, **options)

    def round_robin(self):
        planner = self.agent("planner", {"": "Check order 7.", "Both refunds": DONE})
        return RoundRobinGroupChat(
            [planner, self.clerk(model_context=BufferedChatCompletionContext(20))], max_turns=self.max_turns
        )

    def selector(self):
        script = {"": "nobody", "No valid name": "scout", "scout: order 7": "editor", "editor: Be brief.": "author"}
        scout = self.agent("scout", tool_call("lookup", order=7), tools=self.tools)
        agents = [self.agent("author", DONE), self.agent("editor", "Be brief."), scout]
        return SelectorGroupChat(agents, self.client("selector", script), max_turns=self.max_turns)

    def swarm(self):
        triage = self.agent(
            "triage", {"": tool_call("transfer_to_payer"), "refunded": DONE}, handoffs=["payer"], tools=self.tools
        )
        calls = (ToolCall("refund", {"amount": 900}), ToolCall("transfer_to_triage"))
        payer = self.agent("payer", Reply("Paying now.", calls), handoffs=["triage"], tools=self.tools)
        return Swarm([triage, payer], max_turns=self.max_turns)

    def graph(self):
        first, left, last = self.agent("first", "Check it."), self.clerk("left"), self.agent("last", DONE)
        only_first = MessageFilterConfig(per_source=[PerSourceFilter(source="first", position="last", count=1)])
        right = MessageFilterAgent("right", self.agent("right", "The card is valid."), only_first)
        graph = DiGraphBuilder().add_node(first).add_node(left).add_node(right).add_node(last)
        graph.add_edge(first, left).add_edge(first, right).add_edge(left, last).add_edge(right, last)
        return GraphFlow(graph.get_participants(), graph.build(), max_turns=self.max_turns)

    def code(self):
        executor = Executor(self.run)
        coder = self.agent("coder", {"": code("a()", "b()"), "It printed": DONE})
        batch = Reply(calls=tuple(ToolCall("CodeExecutor", {"code": each}) for each in ("c()", "d()")))
        tester = self.agent("tester", batch, tools=[PythonCodeExecutionTool(executor)])
        client = self.client("solver", {"": code("e()"), "e()": "It printed 1."})
        runners = [
            CodeExecutorAgent("runner", executor),
            tester,
            CodeExecutorAgent("solver", executor, model_client=client),
        ]
        return RoundRobinGroupChat([coder, *runners], max_turns=self.max_turns)

    def participant(self):
        desk = RoundRobinGroupChat(
            [self.agent("opener", "Opened."), self.clerk()], name="desk", termination_condition=MaxMessageTermination(3)
        )
        return RoundRobinGroupChat([desk, self.agent("closer", DONE)], max_turns=self.max_turns)

    def nested(self):
        script = {"": tool_call("clerk", task="Settle order 7."), "Both refunds": "Please write it up."}
        boss = self.agent("boss", script, tools=[AgentTool(self.clerk())], reflect_on_tool_use=True)
        inner = RoundRobinGroupChat([self.agent("ann", "Say it plainly."), self.agent("bob", "Agreed.")], max_turns=2)
        return RoundRobinGroupChat(
            [boss, SocietyOfMindAgent("mind", inner, self.client("mind", {"": DONE}))], max_turns=self.max_turns
        )


def asked(requests):
    """Who sent which messages, without the ids of calls, which are new in each chat."""

    def plain(message):
        calls = [call["function"] for call in message.get("tool_calls", ())]
        return {**message, "tool_calls": calls, "tool_call_id": None}

    return [(request.agent, json.dumps([plain(each) for each in request.messages])) for request in requests]
