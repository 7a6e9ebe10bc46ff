"""The chats in a Jupyter notebook's saved output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from ...textfile import cleaned
from .agentchat_prints import read_agentchat_prints
from .chat import Chat, Problems, Recording, joined, mapping, mappings, string
from .documents import is_printed_python, parse_document
from .histories import read_histories
from .transcripts import read_transcripts


def is_notebook(data: object) -> bool:
    return isinstance(data, Mapping) and "cells" in data and "nbformat" in data


def read_notebook(data: Mapping[str, Any], problems: Problems) -> Recording:
    chats: list[Chat] = []
    for cell in mappings(data["cells"]):
        joined(chats, _chats_of(mappings(cell.get("outputs")), problems))
    if not chats:
        raise ValueError("a notebook with no chat in its saved output")
    return Recording("notebook", chats, problems.listed())


def _chats_of(outputs: list[Mapping[str, Any]], problems: Problems) -> list[Chat]:
    printed = _text(output.get("text") for output in outputs if output.get("name") == "stdout")
    shown = [_text([mapping(output.get("data")).get("text/plain")]) for output in outputs]
    chats = read_transcripts(printed, problems) or read_agentchat_prints(printed, problems)
    results = [chat for text in (*shown, "" if chats else printed) for chat in _task_results(text)]
    if chats and results:
        # `Console` returns the result of the run that it printed last, which has the usage too.
        return [*chats[:-1], results[-1]] if _speakers(chats[-1]) == _speakers(results[-1]) else chats
    return chats or results


def _task_results(text: str) -> list[Chat]:
    """A cell may show anything, so what is no `TaskResult` or list of its messages is no problem."""
    if "models_usage=" in text and is_printed_python(text):
        with suppress(ValueError):
            return read_histories(parse_document(text, Problems()), Problems()).chats
    return []


def _text(pieces: Iterable[object]) -> str:
    return cleaned("".join("".join(map(string, p)) if isinstance(p, list) else string(p) for p in pieces))


def _speakers(chat: Chat) -> list[object]:
    """Turn by turn, since under a bare banner a thought passes for one more message."""
    return [name for name, _ in groupby(message.get("name") for message in chat.messages)]
