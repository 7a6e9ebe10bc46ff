"""The launcher's private folder: what it asks of its command's processes, and what it learns from them.

settings.json    the launcher's options
runs.jsonl       an ordinary run log, with its live records
notes            a line for each thing that a run's line cannot say: its kind, a space, and its text

The kinds of note:

python PID                 that Python has been reached
chats PID                  that process has had a run
reached KEY                that shared budget has cut some work short
had NAME                   a chat had that agent or tool, which the policy names
lacking NAME<tab>TEXT      a chat lacked it, and this is what to say if all do
note TEXT, escape TEXT     a remark for the summary; after an escape, the bill is not whole
"""

from __future__ import annotations

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from ..core.policy import Policy
from ..core.usage import Usage
from ..fleet.live import log_killed_runs, records_beside
from ..ledger.address import parse_address
from ..policies.policy_data import Data, exact_leaf, to_data

DEFAULT_POLICY: Data = {"any": [{"type": "Finished"}, {"type": "Loop"}]}
RUNS = "runs.jsonl"

_SETTINGS = "settings.json"
_KINDS = ("python", "chats", "reached", "had", "lacking", "note", "escape")
_LOSS = "the launcher's temporary folder was removed or its disk was full, so runs may be missing here"


class Settings(NamedTuple):
    """One launcher's options. Every path is absolute, since the command may change its directory."""

    policy: Data
    """As in a policy file, so that the launcher need not load the policies that only its command runs."""
    watch: bool
    raises: bool
    log: str | None
    log_messages: bool
    tags: dict[str, str]
    otel: bool

    def save(self, folder: str) -> None:
        """A store's password may be among them, so only the owner may read the file."""
        path = Path(folder, _SETTINGS)
        path.touch(0o600)
        path.write_text(json.dumps(self._asdict()))

    @classmethod
    def load(cls, folder: str) -> Settings:
        try:
            return cls(**json.loads(Path(folder, _SETTINGS).read_bytes()))
        except FileNotFoundError:
            raise OSError(
                "its launcher has exited; keep the command in the foreground until its work is done"
            ) from None
        except PermissionError:
            raise OSError("it runs as another user than its launcher; start the launcher as that user") from None


def as_setting(policy: Policy) -> Data:
    return to_data(policy, _anchored)


def _anchored(leaf: Policy) -> Data:
    data = exact_leaf(leaf)
    if "url" in data and (address := parse_address(data["url"])).kind == "sqlite":
        data["url"] = f"sqlite:///{address.location}"
    return data


class Entry(NamedTuple):
    """What the summary needs of one run."""

    run_id: str
    usage: Usage
    status: str
    code: str
    turns: int
    watched: set[str]

    @classmethod
    def of(cls, line: str | bytes) -> Entry:
        run = json.loads(line)
        totals = (run["usage"][name] for name in ("prompt_tokens", "completion_tokens", "calls", "usd", "estimated"))
        watched = {reason["code"] for reason in run["watched"]}
        usage = Usage() if run.get("nested_in") else Usage(*totals)  # The run around it is charged for its calls.
        return cls(run["run_id"], usage, run["status"], run["reason"]["code"], run["turns"], watched)


class Journal:
    """The launcher's running account of its command. It gives each run that ends to `on_end`, and keeps only totals."""

    def __init__(self, folder: str, log: str | None, on_end: Callable[[Entry, Usage], None]) -> None:
        self.endings: Counter[tuple[str, str]] = Counter()
        self.watched: Counter[str] = Counter()
        self.notes: dict[str, dict[str, None]] = {kind: {} for kind in _KINDS}
        """The distinct texts of each kind, in order."""
        self.escapes = self.notes["escape"]
        self.notes_path, self._runs_path = os.path.join(folder, "notes"), os.path.join(folder, RUNS)
        self._folder, self._log, self._on_end = folder, log, on_end
        self._open_runs: dict[str, Usage] = {}
        self._of_ended_runs, self._killed = Usage(), 0
        self._read_to = {self.notes_path: 0, self._runs_path: 0}
        for path in self._read_to:
            Path(path).touch(0o600)

    def read_on(self) -> set[int]:
        """Take in what is new, and return the ids of the Pythons that have checked in since the last reading."""
        log_killed_runs(self._runs_path)
        for line in self._new_lines(self._runs_path):
            try:
                entry = Entry.of(line)
            except ValueError:
                self.escapes[_LOSS] = None
            else:
                self._count(entry)
        for line in self._new_lines(self.notes_path):
            kind, _, text = line.decode(errors="replace").rstrip("\n").partition(" ")
            self.notes.get(kind, self.escapes)[text if kind in self.notes else _LOSS] = None
        checked_in, self.notes["python"] = self.notes["python"], {}
        return {int(pid) for pid in checked_in if pid.isdigit()}

    def read_to_the_end(self) -> None:
        """Count the runs that are still open too. The log is read last, since any of them may end meanwhile."""
        self._open_runs = {run.run_id: Entry.of(run.line).usage for run in records_beside(self._runs_path)}
        self.read_on()

    @property
    def usage(self) -> Usage:
        return reduce(_plus, self._open_runs.values(), self._of_ended_runs)

    @property
    def processes(self) -> int:
        """How many have had a run."""
        return len(self.notes["chats"])

    @property
    def unfinished(self) -> int:
        return self._killed + len(self._open_runs)

    @property
    def is_whole(self) -> bool:
        """Whether `usage` holds all that the command spent, as far as can be known."""
        return bool(self.processes) and not (self.unfinished or self.escapes)

    @property
    def remarks(self) -> list[str]:
        complaints = dict(text.partition("\t")[::2] for text in self.notes["lacking"])
        unmet = [complaint for name, complaint in complaints.items() if name not in self.notes["had"]]
        return [*self.escapes, *self.notes["note"], *unmet]

    def _count(self, entry: Entry) -> None:
        self._open_runs.pop(entry.run_id, None)
        self._of_ended_runs = _plus(self._of_ended_runs, entry.usage)
        self.watched.update(entry.watched)
        if (entry.status, entry.code) != ("error", "killed"):
            self.endings[entry.status, entry.code] += 1
        else:
            self._killed += 1
            if self._log:
                log_killed_runs(self._log)
        self._on_end(entry, self._of_ended_runs)

    def _new_lines(self, path: str) -> Iterator[bytes]:
        try:
            with open(path, "rb") as file:
                file.seek(self._read_to[path])
                while (line := file.readline()).endswith(b"\n"):
                    self._read_to[path] += len(line)
                    yield line
            if not shutil.disk_usage(self._folder).free:
                self.escapes[_LOSS] = None
        except OSError:
            self.escapes[_LOSS] = None


def _plus(one: Usage, other: Usage) -> Usage:
    return Usage(
        one.prompt_tokens + other.prompt_tokens,
        one.completion_tokens + other.completion_tokens,
        one.calls + other.calls,
        None if one.usd is None or other.usd is None else one.usd + other.usd,
        one.estimated or other.estimated,
    )
