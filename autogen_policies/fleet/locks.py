"""How processes share a log: by one lock to add a line, and by another that shows that they are alive.

The second kind is kept in a folder beside the log, with the records of the runs in progress:

    .runs.jsonl.live/OWNER.lock           locked by a process for as long as it has runs on this log
                     OWNER.RUN.json       the record of one of those runs
                     OWNER.RUN.closing    the same record, renamed just before the run's line is written
                     OWNER.RUN.stop       asks that run to stop
                     OWNER.sweep          locked by whoever is logging the runs that a dead owner left

The kernel frees a lock however its process dies, which no process id or heartbeat could tell for certain.
"""

from __future__ import annotations

import glob
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TRIES = 10
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_PATIENCE_SECONDS = 5.0

if sys.platform == "win32":
    import msvcrt

    _FAR_BYTE = 2**31 - 2  # Locks are mandatory here, so lock a byte that readers seldom want.

    def set_lock(file: int, locked: bool, shared: bool = False) -> None:
        os.lseek(file, _FAR_BYTE, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

    def _open(path: str) -> int:
        return os.open(path, _FLAGS, 0o666)

else:
    import fcntl

    def set_lock(file: int, locked: bool, shared: bool = False) -> None:
        """Never waits: it raises OSError if someone else has the lock."""
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(file, kind | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)

    def _open(path: str) -> int:
        file = os.open(path, _FLAGS | os.O_NONBLOCK, 0o666)  # A pipe that nobody reads fails, and does not hang.
        os.set_blocking(file, True)
        return file


def append_line(path: str, line: bytes) -> None:
    """The file is opened for each line, so it can be rotated or deleted at any time."""
    file = _open(path)
    try:
        with _locked(file):
            rest = memoryview(b"\n" * _ends_mid_line(file, path) + line + b"\n")
            while rest:
                rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


@contextmanager
def _locked(file: int) -> Iterator[None]:
    """Go on unlocked where there are no locks, or a frozen process holds this one: a local append is still atomic."""
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        try:
            set_lock(file, True)
        except (BlockingIOError, PermissionError):
            time.sleep(0.001)
            continue
        except OSError:
            pass
        break
    try:
        yield
    finally:
        # Closing is not enough: a child forked meanwhile would keep the lock.
        with suppress(OSError):
            set_lock(file, False)


def _ends_mid_line(file: int, path: str) -> bool:
    status = os.fstat(file)
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return False
    try:
        with open(path, "rb", buffering=0) as reading:
            reading.seek(status.st_size - 1)
            return reading.read(1) not in (b"\n", b"")
    except OSError:  # It may be written but not read, or it has just been rotated.
        return False


def folder_of(log: str) -> str:
    """Hidden, so that `runs.jsonl*` does not match it."""
    parent, name = os.path.split(os.path.realpath(log))
    return os.path.join(parent, f".{name}.live")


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


def owners_in(folder: str) -> dict[str, bool]:
    """Whether each is alive. Ask this before reading its records: an owner that ends well removes them first."""
    stems = {os.path.join(folder, name.partition(".")[0]) for name in glob.glob("*", root_dir=folder)}
    return {stem: _is_alive(stem) for stem in stems}


def _is_alive(stem: str) -> bool:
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
