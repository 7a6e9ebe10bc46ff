"""Tells a file's format from what it holds, never from its name."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from ...fleet import run_log
from ...textfile import MAX_FILE_BYTES, FilePath, Progress, UnreadableFile, read_bytes, read_lines, read_text
from .agentchat_prints import read_agentchat_prints
from .chat import Problems, Recording
from .database import SIGNATURE, opened
from .documents import looks_like_data, parse_document
from .histories import read_histories
from .notebook import is_notebook, read_notebook
from .own_log import read_own_log
from .runtime_database import read_runtime_database
from .runtime_file import is_runtime_line, read_runtime_file
from .studio_database import read_studio_database
from .transcripts import read_transcripts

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


def _read(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    def on_loss(number: int, cause: str) -> None:
        problems.add(f"line {number:,} was skipped: {cause}")

    if _is_database(path):
        return _read_database(path, problems, progress)
    damage: list[str] = []
    lines = read_lines(path, max_bytes=MAX_FILE_BYTES, on_loss=lambda _, cause: damage.append(cause))
    opening = [line for _, line in islice(lines, _LINES_TO_TRY)]
    if not opening:
        raise ValueError(damage[0] if damage else "the file is empty")
    if any(map(_OWN_LINE.match, opening)):
        return read_own_log(path, problems, progress)
    if any(map(is_runtime_line, opening)):
        return read_runtime_file(read_lines(path, progress=progress, on_loss=on_loss), problems)
    del lines, opening  # One line may be the whole file.
    text = read_text(path, progress=progress, on_loss=on_loss)
    # No line of JSON can be a transcript's header, but a transcript may begin with JSON that its program printed.
    if chats := read_transcripts(text, problems):
        return Recording("console", chats, problems.listed())
    if not looks_like_data(text.lstrip()):
        if chats := read_agentchat_prints(text, problems):
            return Recording("task_result", chats, problems.listed())
        raise ValueError("; ".join(problems.listed()) or f"no chat was found in it; expected {_KNOWN}")
    data = parse_document(text, problems)
    return read_notebook(data, problems) if is_notebook(data) else read_histories(data, problems)


def _read_database(path: FilePath, problems: Problems, progress: Progress | None) -> Recording:
    with opened(path, progress) as database:
        if "chat_completions" in database.tables:
            return read_runtime_database(database, problems)
        if "message" in database.tables:
            return read_studio_database(database, problems)
    raise ValueError(
        "a SQLite database, but it has no chat_completions table, as runtime_logging's has, nor Studio's message table"
    )


def _is_database(path: FilePath) -> bool:
    return next(read_bytes(path, lambda _: None)).startswith(SIGNATURE)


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
            copy.writelines(read_bytes(path, problems.add, max_bytes=MAX_FILE_BYTES))
        yield copy.name
