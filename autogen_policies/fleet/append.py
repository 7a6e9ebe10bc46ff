"""Files that several threads and processes use at once: locking one, and adding a whole line to one."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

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
