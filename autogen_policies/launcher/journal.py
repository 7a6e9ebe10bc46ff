"""The launcher's private folder: what it asks of its command's processes, and what it learns from them.

settings.json    the launcher's options
runs.jsonl       an ordinary run log, with its live records
notes            a line for each thing that a run's line cannot say: its kind, a space, and its text
"""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.policy import Policy
from ..core.usage import Usage
from ..fleet.live import log_killed_runs, records_beside
from ..ledger.address import parse_address
from ..policies.policy_data import Data, exact_leaf, to_data

DEFAULT_POLICY: Data = {"any": [{"type": "Finished"}, {"type": "Loop"}]}
RUNS, NOTES = "runs.jsonl", "notes"

_SETTINGS = "settings.json"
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
    """The launcher's running account of its command. It keeps no run that has ended."""

    def __init__(self, folder: str) -> None:
        self.endings: Counter[tuple[str, str]] = Counter()
        self.watched: Counter[str] = Counter()
        self.open_runs: dict[str, Usage] = {}
        self.killed = 0
        self.processes: set[str] = set()
        """The ids of those that have had a run."""
        self.checked_in: set[int] = set()
        """The ids of the Pythons that the launcher has reached."""
        self.budgets_reached: set[str] = set()
        """The keys of the shared budgets that have cut some work short."""
        self.escapes: dict[str, None] = {}
        self._notes: dict[str, None] = {}
        self._names: dict[str, str | None] = {}
        self._of_ended_runs = Usage()
        self._folder = Path(folder)
        self._read_to = {RUNS: 0, NOTES: 0}
        for name in self._read_to:
            (self._folder / name).touch(0o600)

    def read_on(self, with_open_runs: bool) -> list[Entry]:
        """Take in what is new, and return the runs that have ended since the last reading."""
        log_killed_runs(str(self._folder / RUNS))
        if with_open_runs:
            self.open_runs = {run.run_id: Entry.of(run.line).usage for run in records_beside(self._folder / RUNS)}
        for line in self._new_lines(NOTES):
            self._take_note(*line.decode(errors="replace").rstrip("\n").partition(" ")[::2])
        ended = []
        for line in self._new_lines(RUNS):
            try:
                ended.append(entry := Entry.of(line))
            except ValueError:
                self.escapes[_LOSS] = None
                continue
            self.open_runs.pop(entry.run_id, None)
            self._of_ended_runs = _sum([self._of_ended_runs, entry.usage])
            self.watched.update(entry.watched)
            if (entry.status, entry.code) == ("error", "killed"):
                self.killed += 1
            else:
                self.endings[entry.status, entry.code] += 1
        return ended

    @property
    def usage(self) -> Usage:
        return _sum([self._of_ended_runs, *self.open_runs.values()])

    @property
    def unfinished(self) -> int:
        return self.killed + len(self.open_runs)

    @property
    def is_whole(self) -> bool:
        """Whether `usage` holds all that the command spent, as far as can be known."""
        return bool(self.processes) and not (self.unfinished or self.escapes)

    @property
    def notes(self) -> list[str]:
        return [*self.escapes, *self._notes, *filter(None, self._names.values())]

    def _take_note(self, kind: str, text: str) -> None:
        name, _, complaint = text.partition("\t")
        if kind == "python" and text.isdigit():
            self.checked_in.add(int(text))
        elif kind == "chats":
            self.processes.add(text)
        elif kind == "reached":
            self.budgets_reached.add(text)
        elif kind == "had":
            self._names[name] = None
        elif kind == "lacking":
            if self._names.get(name, complaint):  # Unless a chat of some other process had it.
                self._names[name] = complaint
        elif kind == "note":
            self._notes[text] = None
        else:
            self.escapes[text if kind == "escape" else _LOSS] = None

    def _new_lines(self, name: str) -> Iterator[bytes]:
        try:
            with open(self._folder / name, "rb") as file:
                file.seek(self._read_to[name])
                while (line := file.readline()).endswith(b"\n"):
                    self._read_to[name] += len(line)
                    yield line
            if not shutil.disk_usage(self._folder).free:
                self.escapes[_LOSS] = None
        except OSError:
            self.escapes[_LOSS] = None


def _sum(usages: Sequence[Usage]) -> Usage:
    costs = [usage.usd for usage in usages if usage.usd is not None]
    return Usage(
        sum(usage.prompt_tokens for usage in usages),
        sum(usage.completion_tokens for usage in usages),
        sum(usage.calls for usage in usages),
        sum(costs) if len(costs) == len(usages) else None,
        any(usage.estimated for usage in usages),
    )
