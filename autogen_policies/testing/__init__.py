"""A scripted OpenAI-compatible model on loopback, to test a team without a key or a network."""

from .script import Bill, Fault, Reply, Request, ToolCall, tool_call
from .server import ScriptedModel

__all__ = ["Bill", "Fault", "Reply", "Request", "ScriptedModel", "ToolCall", "tool_call"]
