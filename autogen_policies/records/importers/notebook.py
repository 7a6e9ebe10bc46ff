"""The transcripts in a Jupyter notebook's saved output."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..textfile import cleaned
from .chat import Chat, Problems, Recording, mappings, string
from .console import has_transcript, read_console
from .runtime_events import joined


def is_notebook(data: object) -> bool:
    return isinstance(data, Mapping) and "cells" in data and "nbformat" in data


def read_notebook(data: Mapping[str, Any], problems: Problems) -> Recording:
    chats: list[Chat] = []
    for cell in mappings(data["cells"]):
        printed = [output.get("text") for output in mappings(cell.get("outputs")) if output.get("name") == "stdout"]
        text = cleaned("".join("".join(map(string, t)) if isinstance(t, list) else string(t) for t in printed))
        if has_transcript(text):
            joined(chats, read_console(text, problems).chats)
    if not chats:
        raise ValueError("a notebook with no chat in its saved output")
    return Recording("notebook", chats, problems.listed())
