"""Chats out of the files that people already have. A format is told by what the file holds, never by its name.

Nothing here imports AutoGen.
"""

from __future__ import annotations

import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ...fleet import run_log
from ...textfile import MAX_FILE_BYTES, FilePath, Progress, UnreadableFile, read_blocks, read_bytes, read_text
from ..messages import checked
from .agentchat_console import read_agentchat_prints
from .chat import Chat, Problems, Recording
from .databases import SIGNATURE, read_database
from .documents import looks_like_data, parse_document
from .histories import classic_chat, read_histories, read_notebook, read_own_log
from .runtime_log import is_runtime_line, read_runtime_file
from .transcripts import read_transcripts

__all__ = ["Chat", "Recording", "UnreadableFile", "read_chats", "read_messages"]

_OWN_LINE = re.compile(rf'\s*\{{.*?"format": ?"{re.escape(run_log.FORMAT)}"')
# More than one, since a log that was rotated or cut with `tail -c` begins with half a line.
_LINES_TO_TRY = 3
_KNOWN = "a console transcript, a JSON list of messages, a runtime_logging log, a run log or a saved TaskResult"


def read_chats(path: FilePath, *, progress: Progress | None = None) -> Recording:
    """The chats in a file of any format that docs/replay.md lists. Raises `UnreadableFile`, a ValueError.

    `progress` is called with each further number of bytes read.
    """
    problems = Problems()
    try:
        with _rereadable(path, problems) as file:
            return _read(file, problems, progress)
    except UnreadableFile as error:
        raise UnreadableFile(path, error.cause) from None
    except OSError as error:
        raise UnreadableFile(path, (error.strerror or str(error)).lower()) from None
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None


def read_messages(messages: Iterable[Mapping[str, Any]]) -> Recording:
    """The chats in a list of message dicts, read as that list would be in a file."""
    (listed, is_agentchat), problems = checked(messages), Problems()
    if is_agentchat:
        return read_histories(listed, problems)
    return Recording("history", [classic_chat(listed, problems)], problems.listed())


def _read(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    if _is_database(path):
        return read_database(path, problems, progress)
    opening = [line for _, line in islice(_lines(path, Problems(), None), _LINES_TO_TRY)]
    if any(map(_OWN_LINE.match, opening)):
        return read_own_log(path, problems, progress)
    if any(map(is_runtime_line, opening)):
        return read_runtime_file(_lines(path, problems, progress), problems)
    del opening  # One line may be the whole file.
    text = read_text(path, problems.add, MAX_FILE_BYTES, progress)
    # No line of JSON can be a transcript's header, but a transcript may begin with JSON that its program printed.
    if chats := read_transcripts(text, problems):
        return Recording("console", chats, problems.listed())
    if looks_like_data(text):
        data = parse_document(text, problems)
        is_notebook = isinstance(data, Mapping) and "cells" in data and "nbformat" in data
        return read_notebook(data, problems) if is_notebook else read_histories(data, problems)
    if chats := read_agentchat_prints(text, problems):
        return Recording("task_result", chats, problems.listed())
    lack = f"no chat was found in it; expected {_KNOWN}" if text.strip() else "the file is empty"
    raise ValueError("; ".join(problems.listed()) or lack)


def _lines(path: FilePath, problems: Problems, progress: Progress | None) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""

    def on_loss(number: int, cause: str) -> None:
        problems.add(f"line {number:,} was skipped: {cause}")

    for first, block in read_blocks(path, on_loss, progress):
        yield from ((number, line) for number, line in enumerate(block.split("\n"), first) if line.strip())


def _is_database(path: FilePath) -> bool:
    return next(read_bytes(path, lambda _: None, math.inf)).startswith(SIGNATURE)


@contextmanager
def _rereadable(path: FilePath, problems: Problems) -> Iterator[FilePath]:
    """A pipe can be read only once, and SQLite cannot read an archive, so those are kept in a temporary file."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            is_plain_database = file.read(len(SIGNATURE)) == SIGNATURE
        if is_plain_database or not _is_database(path):
            yield path
            return
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "copy"), "wb") as copy:
            copy.writelines(read_bytes(path, problems.add, MAX_FILE_BYTES))
        yield copy.name
