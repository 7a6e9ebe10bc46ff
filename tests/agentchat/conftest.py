import logging

import pytest


class NeedsAgentChat(pytest.Module):
    def collect(self):
        for name in ("autogen_agentchat", "autogen_ext.models.openai"):
            pytest.importorskip(name, reason="needs the agentchat extra")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    """Without the extra, each module of this folder is skipped before it is imported."""
    return NeedsAgentChat.from_parent(parent, path=module_path)


@pytest.fixture
def crew(model):
    from tests.agentchat.crew import Crew

    model.served = "gpt-4o-2024-08-06"
    with Crew(model) as built:
        yield built


@pytest.fixture(params=[False, True], ids=["create", "create_stream"])
def either_crew(request, crew):
    crew.streams = request.param
    return crew


@pytest.fixture(autouse=True)
def _no_errors_logged(request, caplog):
    """A stop is no error: neither AgentChat's runtime nor asyncio may log one."""
    yield
    if "failing" not in request.fixturenames:
        assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture
def failing():
    """Marks a test in which a run fails, which AgentChat logs."""


@pytest.fixture
def clock(monkeypatch):
    from tests.agentchat.crew import Clock

    monkeypatch.setattr("autogen_policies.core.judge.time", clock := Clock())
    return clock
