"""Record the scenes on the classic AutoGen that is installed: python -m tests.importers.make_fixtures"""

import contextlib
import dataclasses
import gzip
import importlib.util
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

os.environ["FORCE_COLOR"] = "1"

import autogen

from tests.importers import scenes

FOLDER = Path(__file__).resolve().parent / "fixtures" / autogen.__version__


def save(name, text):
    for path in (os.getcwd(), sys.prefix, str(Path.home()), str(FOLDER.parents[3])):
        assert path not in text, f"{name} names {path}"
    data = text.encode()
    (FOLDER / name).write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    chosen = scenes.SCENES
    if not hasattr(autogen.runtime_logging, "log_event"):  # Too old for max_turns and nested chats as used here.
        chosen = [scenes.code, scenes.group, scenes.two_tasks]
    printed, chats, bill, database = scenes.record(chosen, "sqlite")
    save("console.txt", printed)
    save("truth.json", json.dumps({"bill": dataclasses.asdict(bill), "chats": chats}) + "\n")
    with contextlib.closing(sqlite3.connect(database)) as connection:
        save("logs.sql.gz", "\n".join(connection.iterdump()))
    if importlib.util.find_spec("autogen.logger.file_logger"):
        save("runtime.log.gz", scenes.record(chosen, "file")[3].read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
