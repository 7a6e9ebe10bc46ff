"""Another program's SQLite database, opened for reading only. Its tables and columns differ from release to release."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ...textfile import MAX_LINE_BYTES, FilePath, Progress, parse_json
from .chat import string

SIGNATURE = b"SQLite format 3\0"

Row = dict[str, Any]


class Database:
    """The rows of each table. `progress` hears of each row's share of the file."""

    def __init__(self, connection: sqlite3.Connection, size: int, progress: Progress | None) -> None:
        self._connection = connection
        self._progress = progress
        # Not views: one could compute for ever.
        self.tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        large = self.tables & {"chat_completions", "events", "agents", "message", "run"}
        count = sum(connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in large)
        self._row_bytes = size // max(count, 1)

    def rows(self, table: str) -> Iterator[Row]:
        """In the order of writing. A table that this release lacks has none."""
        if table not in self.tables:
            return
        cursor = self._connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
        columns = [column[0] for column in cursor.description]
        for row in cursor:
            yield dict(zip(columns, row, strict=True))
            if self._progress:
                self._progress(self._row_bytes)


@contextmanager
def opened(path: FilePath, progress: Progress | None) -> Iterator[Database]:
    file = Path(path).resolve()
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            yield Database(connection, file.stat().st_size, progress)
    except sqlite3.Error as error:
        raise ValueError(f"the SQLite database cannot be read: {error}") from None


def json_in(row: Row, column: str) -> Any:
    text = string(row.get(column)) or "null"
    if len(text) > MAX_LINE_BYTES:
        raise ValueError(f"its {column} is longer than the limit of {MAX_LINE_BYTES:,} characters")
    return parse_json(text)
