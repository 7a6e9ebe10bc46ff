"""A small record for each run in progress, by which it can be seen and stopped, and is counted if it is killed.

A run is counted exactly once. Whoever writes its line, be it the run or someone who finds it dead, first renames its
record to `.closing`, and removes the record afterwards. So a dead run's `.json` has no line yet, and only for a
`.closing` must the log be searched. docs/formats.md describes the record.
"""

from __future__ import annotations

import glob
import json
import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec

from ..core.errors import log
from ..core.judge import Judge
from ..core.outcome import Outcome
from ..core.policy import Policy
from ..core.stop import Reason
from ..core.usage import LiveMeter, Usage
from ..policies.policy_data import logged_leaf, to_data
from ..textfile import UnreadableFile, read_blocks
from . import run_log
from .locks import Owner, append_line, folder_of, join, leave, owners_in, remove, set_lock
from .run_log import RunLog, as_line, logged_reason, time_text

FORMAT = "autogen_policies.live"
VERSION = 1

_Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e10)]
_WRITE = os.O_WRONLY | getattr(os, "O_BINARY", 0)
# A run looks for a request to stop no more often than this, so whoever makes one waits as long.
_STOP_SECONDS = 0.1
_MESSAGES_A_SECOND = 5
_complained_of: set[str] = set()


class _Heading(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A record's first line, which never changes."""

    format: str
    version: int
    run_id: str
    began: _Seconds
    tags: dict[str, Any]
    policy: dict[str, Any]
    job_id: str | None = None
    nested_in: list[str] | None = None
    resumed_from: str | None = None


class _Progress(msgspec.Struct):
    """A record's second line, which is overwritten as the run goes on."""

    seconds: _Seconds = 0
    turns: int = 0
    message_count: int = 0
    speaker: str | None = None
    largest_prompt_tokens: int = 0
    usage: Usage = Usage()
    watched: list[dict[str, Any]] = []
    nudges: list[dict[str, Any]] = []


class LiveRecord:
    """One run's place in one log: a record while it lasts, and then its line. Trouble with it never fails the run."""

    def __init__(self, run_log: RunLog) -> None:
        self._log = run_log
        self._owner: Owner | None = None
        self._stem = ""
        self._length = self._largest_prompt = self._messages_noted = 0
        self._look_again_at = 0.0
        self._updating = threading.Lock()

    def open(self, judge: Judge, meter: LiveMeter, policy: Policy, links: Mapping[str, object]) -> None:
        try:
            mode = os.stat(self._log.path).st_mode
        except OSError:
            mode = stat.S_IFREG | 0o666
        if not stat.S_ISREG(mode):  # Nothing can stand beside a pipe or a terminal.
            return
        heading = {"format": FORMAT, "version": VERSION, "run_id": judge.id, "began": time.time(), "tags": judge.tags}
        heading |= {name: link for name, link in links.items() if link}
        try:
            line = as_line({**heading, "policy": to_data(policy, logged_leaf)}) + b"\n"
            self._owner = join(folder_of(self._log.path), self)
            self._judge, self._meter, self._offset = judge, meter, len(line)
            self._stem = f"{self._owner.stem}.{judge.id}"
            self._write(0, line, os.O_CREAT, mode & 0o666 | 0o600)
        except Exception as error:
            # If the log's own folder is missing, the failure to write its line says so.
            if self._log.path not in _complained_of and not isinstance(error, FileNotFoundError):
                _complained_of.add(self._log.path)
                log.warning("runs on %s cannot be seen or stopped until they end: %s", self._log.path, error)

    def update(self, prompt_tokens: int = 0) -> None:
        # A forked child, or a task that outlives the run, may still charge its meter.
        if not (self._stem and self._owner and self in self._owner.runs):
            return
        judge = self._judge
        # OSError: the run has just ended, or someone has removed the folder.
        with self._updating, suppress(OSError, ValueError):
            self._largest_prompt = max(self._largest_prompt, prompt_tokens)
            progress = _Progress(
                seconds=judge.stopwatch.wall_time(),
                turns=judge.transcript.turns,
                message_count=len(judge.transcript.messages),
                speaker=judge.last.speaker if judge.last else None,
                largest_prompt_tokens=self._largest_prompt,
                usage=self._meter.usage(),
                watched=[_stored(reason) for reason in judge.watched],
                nudges=[_stored(nudge.reason) for nudge in judge.nudges],
            )
            line = msgspec.json.encode(progress)
            self._length = max(self._length, len(line))
            self._write(self._offset, line.ljust(self._length) + b"\n")

    def note_message(self) -> None:
        """Update at most a few times a second. A message only moves the count of turns; a charge always updates."""
        if self._stem and self._messages_noted < _MESSAGES_A_SECOND * (1 + self._judge.stopwatch.wall_time()):
            self._messages_noted += 1
            self.update()

    def is_told_to_stop(self) -> bool:
        if not self._stem or (now := time.monotonic()) < self._look_again_at:
            return False
        if os.access(f"{self._stem}.stop", os.F_OK):
            return True
        self._look_again_at = now + _STOP_SECONDS
        return False

    def close(self, outcome: Outcome, nested_in: Sequence[str]) -> None:
        """Put the run's line in the log in place of its record, after those of any killed runs. This may block."""
        if self._owner is None:
            self._log.write(outcome, nested_in)
            return
        _log_killed_runs_once(self._log.path, second=int(time.monotonic()))
        with suppress(OSError):
            os.rename(f"{self._stem}.json", f"{self._stem}.closing")
        self._log.write(outcome, nested_in)
        for ending in ("closing", "stop"):
            with suppress(OSError):
                os.unlink(f"{self._stem}.{ending}")
        leave(self._owner, self)

    def _write(self, offset: int, data: bytes, flags: int = 0, mode: int = 0) -> None:
        file = os.open(f"{self._stem}.json", _WRITE | flags, mode)
        try:
            os.lseek(file, offset, os.SEEK_SET)
            os.write(file, data)
        finally:
            os.close(file)


class LiveRun(NamedTuple):
    """A run that has a record and no line. `line` is what the log would say: it is `running`, or was `killed`."""

    run_id: str
    is_alive: bool
    line: str
    stem: str

    def tell_to_stop(self) -> bool:
        """Once this returns, the run begins no more work. False if it had ended already."""
        with suppress(FileNotFoundError):
            os.close(os.open(f"{self.stem}.stop", _WRITE | os.O_CREAT, 0o666))
        if not (is_running := os.path.exists(f"{self.stem}.json")):
            remove(f"{self.stem}.stop")
        time.sleep(_STOP_SECONDS)
        return is_running


class _NewerRecord(Exception):
    """A later release wrote it, and is left to log it."""


def records_beside(path: str | os.PathLike[str]) -> list[LiveRun]:
    """Read these before the log, and drop those that it turns out to have: a line may be written at any moment."""
    path, runs = os.fspath(path), list[LiveRun]()
    for owner, lives in owners_in(folder_of(path)).items():
        try:
            runs += _unlogged(path, owner, lives)
        except (_NewerRecord, OSError) as error:
            log.warning("a run beside %s is left out: %s", path, error)
    return runs


def log_killed_runs(path: str) -> None:
    """Write a line for each run whose process has died, and clear away its files."""
    folder = folder_of(path)
    for owner in (owner for owner, lives in owners_in(folder).items() if not lives):
        # OSError: someone else is at it, or we may not write here. Readers count the runs meanwhile.
        with suppress(OSError, _NewerRecord):
            with open(f"{owner}.sweep", "ab") as turn:
                set_lock(turn.fileno(), True)
                for run in list(_unlogged(path, owner, lives=False)):
                    with suppress(FileNotFoundError):
                        os.rename(f"{run.stem}.json", f"{run.stem}.closing")
                    append_line(path, run.line.encode())
                for name in glob.glob(f"{glob.escape(owner)}.*.*"):
                    remove(name)
            remove(f"{owner}.lock")
            remove(f"{owner}.sweep")
            os.rmdir(folder)


@lru_cache(maxsize=64)
def _log_killed_runs_once(path: str, second: int) -> None:
    """A busy process need not look at every other one after each of its runs."""
    log_killed_runs(path)


def _stored(reason: Reason) -> dict[str, Any]:
    """A policy of the user's own may put anything in its details."""
    stored: dict[str, Any] = json.loads(as_line(logged_reason(reason, quotes=False)))
    return stored


def _unlogged(path: str, owner: str, lives: bool) -> Iterator[LiveRun]:
    for stem in sorted({name.rpartition(".")[0] for name in glob.glob(f"{glob.escape(owner)}.*.*")}):
        for ending in ("json",) if lives else ("json", "closing"):
            with suppress(FileNotFoundError):
                with open(f"{stem}.{ending}", "rb") as file:
                    run, written = _run_in(file.read(), stem, lives), os.fstat(file.fileno()).st_mtime
                if run and not (ending == "closing" and _is_logged(run.run_id, path, written)):
                    yield run
                break


def _run_in(record: bytes, stem: str, lives: bool) -> LiveRun | None:
    # If the second line grows between two reads of the file, its new end turns up as a third.
    first, second, *_ = *record.split(b"\n"), b""
    try:
        fields = json.loads(first)
        if fields["version"] > VERSION:
            raise _NewerRecord("its record is newer than this release reads; upgrade autogen_policies")
        heading = msgspec.convert(fields, _Heading)
    except (ValueError, LookupError, TypeError, msgspec.ValidationError):
        return None  # It is being created, so the run has not begun.
    try:
        progress = msgspec.convert(json.loads(second), _Progress)
    except (ValueError, msgspec.ValidationError):
        progress = _Progress(usage=Usage(usd=None if second else 0))  # Torn, or else it has spent nothing yet.
    line = {**fields, **msgspec.structs.asdict(progress), "format": run_log.FORMAT, "version": run_log.VERSION}
    if lives:
        line["seconds"] = max(progress.seconds, time.time() - heading.began)
    line["usage"] = progress.usage.to_dict() | ({} if lives else {"estimated": True})  # A call may have been lost.
    line["time"] = time_text(line.pop("began") + line["seconds"])
    line["status"], code = ("running", "running") if lives else ("error", "killed")
    index = max(progress.message_count - 1, 0)
    line["reason"] = {"code": code, "index": index, "speaker": line.pop("speaker"), "details": {}}
    return LiveRun(heading.run_id, lives, as_line(line).decode(), stem)


def _is_logged(run_id: str, path: str, since: float) -> bool:
    """Whether the log has that run's whole line, or a file that the log was rotated to since then does."""
    mark = f'"run_id":"{run_id}"'
    for name in glob.glob(f"{glob.escape(os.path.realpath(path))}*"):
        with suppress(FileNotFoundError, UnreadableFile):
            if os.path.isfile(name) and os.path.getmtime(name) >= int(since):
                blocks = (block for _, block in read_blocks(name, lambda *_: None) if mark in block)
                for line in (line for block in blocks for line in block.split("\n") if mark in line):
                    with suppress(ValueError):  # Its writer died in the middle of it.
                        if json.loads(line)["run_id"] == run_id:
                            return True
    return False
