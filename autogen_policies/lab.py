"""The notebook widgets: the termination lab, and a player for any chat. They need the `notebook` extra."""

from .views.lab import Lab
from .views.player import Player

__all__ = ["Lab", "Player"]
