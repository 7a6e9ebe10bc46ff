import codecs
import contextlib
import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from click.testing import CliRunner

from autogen_policies.cli import main
from autogen_policies.core.reader import tool_calls

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = sorted(path.parent.name for path in FIXTURES.glob("*/truth.json"))
SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "formats"
RULE = "-" * 80

WAYS_OF_SAVING = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip of powershell": lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16")),
    "colours": lambda text: "\x1b[1;32m" + text.replace("\n", "\x1b[0m\n\x1b[K"),
    "blank lines around": lambda text: f"\n \n{text}\n\n",
    "blank lines between": lambda text: text.replace("\n", "\n\n"),
}

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the published samples in ../shared are missing")


def fixture_text(name):
    data = (FIXTURES / name).read_bytes()
    return (gzip.decompress(data) if name.endswith(".gz") else data).decode()


def unpacked(name, folder):
    """The fixture as the file that AutoGen wrote."""
    if not name.endswith(".sql.gz"):
        return saved(folder, fixture_text(name))
    with contextlib.closing(sqlite3.connect(folder / "logs.db")) as database:
        database.executescript(fixture_text(name))
    return folder / "logs.db"


def saved(folder, content):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    (folder / "chat").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "chat"


def transcript(*messages):
    return "".join(f"{sender} (to {recipient}):\n\n{text}\n\n{RULE}\n" for sender, recipient, text in messages)


def essence(messages, speakers=True):
    """Who said what, without the ids that differ from run to run, or the blank lines that the console hides."""
    found = []
    for message in messages:
        calls = [(call.name, call.arguments) for call in tool_calls(message)]
        parts = message.get("tool_responses") or [message]
        texts = [(part.get("content") or "").strip("\n") for part in parts]
        found.append((speakers and message["name"], [""] if calls and texts == ["None"] else texts, calls))
    return found


def texts(recording):
    return [[message["content"] for message in chat.messages] for chat in recording.chats]


def speakers(recording):
    return [[message["name"] for message in chat.messages] for chat in recording.chats]


def billed(recording):
    amounts = [c.amount for chat in recording.chats if chat.nested_in is None for c in chat.charges or ()]
    return len(amounts), sum(a.prompt_tokens for a in amounts), sum(a.completion_tokens for a in amounts)


def run(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
