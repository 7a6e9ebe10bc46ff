"""No tool or code starts on a paused key, whenever the pause comes. The runs are on a tenant of the key."""

import pytest

from autogen_policies import Approve, Guard, MaxTurns, SharedBudget
from autogen_policies.testing import tool_call
from tests.ledger.teams import agent, talk


class Trial:
    """A model asks for work that leaves a file behind. The key is paused at `moment`."""

    def __init__(self, store, folder, work, moment):
        self.store, self.folder, self.work, self.moment = store, folder, work, moment
        self.trace = folder / "ran"
        self.policy = SharedBudget(store.url, key="support", key_tag="tenant", usd=1) | MaxTurns(3)
        if moment == "approval":
            self.policy |= (
                Approve("refund", ask=self.approve) if work == "tool" else Approve(code=True, ask=self.approve)
            )

    def reply(self, request):
        self._pause_at("model call")
        return tool_call("refund") if self.work == "tool" else f"```sh\necho done > {self.trace}\n```"

    def approve(self, call):
        self._pause_at("approval")
        return True

    def tool(self):
        def refund() -> str:
            """Refund the order."""
            self.trace.touch()
            return "Refunded."

        return refund

    def _pause_at(self, moment):
        if moment == self.moment:
            self.store.ledger.pause("support")


def classic(trial, model, is_async=False):
    from autogen.coding import LocalCommandLineCodeExecutor

    assistant = agent("assistant", model.llm_config("assistant", trial.reply))
    if trial.work == "tool":
        user = agent("user")
        user.register_for_execution()(assistant.register_for_llm(description="Refund.")(trial.tool()))
    else:
        user = agent("user", code_execution_config={"executor": LocalCommandLineCodeExecutor(work_dir=trial.folder)})
    guard = Guard(trial.policy, tags={"tenant": "acme"})
    guard.attach(user, assistant)
    talk(user, assistant, is_async)
    return guard.outcome


def classic_async(trial, model):
    return classic(trial, model, is_async=True)


def agentchat(trial, model):
    from tests.agentchat.crew import Crew  # isort: skip

    from autogen_agentchat.agents import CodeExecutorAgent
    from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor

    from autogen_policies.agentchat import TeamGuard

    guard, model.served = TeamGuard(trial.policy, tags={"tenant": "acme"}), "gpt-4o-2024-08-06"
    with Crew(model) as crew:
        if trial.work == "tool":
            members = [crew.agent(guard, "assistant", trial.reply, tools=[trial.tool()])]
        else:
            executor = CodeExecutorAgent("user", LocalCommandLineCodeExecutor(work_dir=trial.folder))
            members = [crew.agent(guard, "assistant", trial.reply), executor]
        crew.run(crew.team(guard, members))
    return guard.outcome


@pytest.mark.filterwarnings("ignore:Using LocalCommandLineCodeExecutor", "ignore:No approval function")
@pytest.mark.parametrize("moment", ["model call", "approval", "never"])
@pytest.mark.parametrize("work", ["tool", "code"])
@pytest.mark.parametrize("run", [classic, classic_async, agentchat])
def test_what_was_asked_for_before_the_pause_does_not_run(sqlite_store, model, tmp_path, run, work, moment):
    trial = Trial(sqlite_store, tmp_path, work, moment)
    outcome = run(trial, model)
    if moment == "never":
        assert (outcome.reason.code, trial.trace.exists()) == ("max_turns", True)
    else:
        assert (outcome.status, outcome.reason.code, trial.trace.exists()) == ("stopped", "paused", False)
        assert model.bill.calls == 1
