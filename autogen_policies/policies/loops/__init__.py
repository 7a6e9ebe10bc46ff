"""Fuses that tell a chat going round in circles from one that is working."""

from .fuses import ErrorLoop, Loop, Stall, ToolLoop

__all__ = ["ErrorLoop", "Loop", "Stall", "ToolLoop"]
