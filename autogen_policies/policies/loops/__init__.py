"""Fuses that tell a chat going round in circles from one that is working."""

from .error_loop import ErrorLoop
from .loop import Loop
from .stall import Stall
from .tool_loop import ToolLoop

__all__ = ["ErrorLoop", "Loop", "Stall", "ToolLoop"]
