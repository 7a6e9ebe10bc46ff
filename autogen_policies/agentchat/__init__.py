"""The same policies on AutoGen AgentChat. Nothing here imports classic AutoGen."""

from ..core.errors import WiringError

try:
    # This import comes first: under a job or the launcher, it loads this package to instrument AgentChat.
    import autogen_agentchat
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "autogen_policies.agentchat needs AutoGen AgentChat; install this package with its [agentchat] extra",
        name=error.name,
    ) from None

# The guard relies on private names, which differ in other releases.
if not autogen_agentchat.__version__.startswith("0.7."):
    raise WiringError(
        f"autogen-agentchat {autogen_agentchat.__version__} cannot be guarded; install autogen-agentchat 0.7.5"
    )

from .guard import TeamGuard

__all__ = ["TeamGuard"]
