"""The folder of live records beside a log, and the locks that tell a living process from a dead one.

    .runs.jsonl.live/OWNER.lock           locked by a process for as long as it has runs on this log
                     OWNER.RUN.json       the record of one of those runs
                     OWNER.RUN.closing    the same record, renamed just before the run's line is written
                     OWNER.RUN.stop       asks that run to stop
                     OWNER.sweep          locked by whoever is logging the runs that a dead owner left

The kernel frees a lock however its process dies, which no process id or heartbeat could tell for certain.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from .append import set_lock

_TRIES = 10


def folder_of(log: str) -> str:
    """Hidden, so that `runs.jsonl*` does not match it."""
    parent, name = os.path.split(os.path.realpath(log))
    return os.path.join(parent, f".{name}.live")


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


class Owner:
    """This process's lock in one folder. Its runs share it, since a file descriptor for each might use them all up."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.stem = os.path.join(folder, os.urandom(8).hex())
        self.runs: set[object] = set()
        self.file = self._create()
        # An empty lock file counts as held, so nobody takes it for dead before this, or where there are no locks.
        with suppress(OSError):
            set_lock(self.file, True)
            os.lseek(self.file, 0, os.SEEK_SET)
            os.write(self.file, b"%d\n" % os.getpid())

    def renew(self) -> bool:
        """Keep the lock file from whatever clears away old files. False if it has gone already."""
        try:
            os.utime(f"{self.stem}.lock")
        except FileNotFoundError:
            return False
        return True

    def _create(self) -> int:
        for _ in range(_TRIES):
            with suppress(FileExistsError):
                os.mkdir(self.folder)
            with suppress(FileNotFoundError):  # Another process has just removed the empty folder.
                return os.open(f"{self.stem}.lock", os.O_RDWR | os.O_CREAT, 0o666)
        raise OSError(f"{self.folder} keeps being removed")


def join(folder: str, run: object) -> Owner:
    """Hold this process's lock in `folder` until `run` leaves."""
    with _lock:
        held = (each for each in _owners if each.folder == folder and each.renew())
        owner = next(held, None) or Owner(folder)
        _owners.add(owner)
        owner.runs.add(run)
    return owner


def leave(owner: Owner, run: object) -> None:
    with _lock:
        owner.runs.discard(run)
        if not owner.runs and owner in _owners:
            _owners.remove(owner)
            os.close(owner.file)
            with suppress(OSError):  # Other processes have records here.
                remove(f"{owner.stem}.lock")
                os.rmdir(owner.folder)


def is_alive(stem: str) -> bool:
    """Whether that owner still holds its lock. In doubt, it does."""
    try:
        with open(f"{stem}.lock", "rb", buffering=0) as file:
            if not os.fstat(file.fileno()).st_size:
                return True
            set_lock(file.fileno(), True, shared=True)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


_owners: set[Owner] = set()
_lock = threading.RLock()


def _leave_locks_to_the_parent() -> None:
    """A forked child shares its parent's locks, and would keep a dead parent's runs alive."""
    while _owners:
        owner = _owners.pop()
        owner.runs.clear()
        os.close(owner.file)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_leave_locks_to_the_parent)
