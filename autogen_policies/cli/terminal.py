"""The helpers that commands share."""

from ..views.figures import clipped
from ..views.terminal import console, inert, print_json, print_table, progress, say, warn
from . import json_option

__all__ = ["clipped", "console", "inert", "json_option", "print_json", "print_table", "progress", "say", "warn"]
