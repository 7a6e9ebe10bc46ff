"""The same policies on AutoGen AgentChat (0.4 and later). Nothing here imports classic AutoGen."""

try:
    # First, because under a job or the launcher this import comes back here to instrument AgentChat.
    import autogen_agentchat  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "autogen_policies.agentchat needs AutoGen AgentChat; install this package with its [agentchat] extra",
        name=error.name,
    ) from None

from .guard import TeamGuard

__all__ = ["TeamGuard"]
