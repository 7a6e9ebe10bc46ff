"""Merged into policy_data."""

from .policy_data import from_data

__all__ = ["from_data"]
