"""The same policies on AutoGen AgentChat (0.4 and later). Nothing here imports classic AutoGen."""

from importlib.util import find_spec

if find_spec("autogen_agentchat") is None:
    raise ModuleNotFoundError(
        "autogen_policies.agentchat needs AutoGen AgentChat; install this package with its [agentchat] extra",
        name="autogen_agentchat",
    )

from .guard import TeamGuard

__all__ = ["TeamGuard"]
