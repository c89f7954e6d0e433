"""Scratch folders and claims that a kill does not leave behind, and the error of a full disk."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from entanglement.common.errors import InputError

PREFIX, LOCK = ".nasprobe-scratch-", ".lock"
OUT_OF_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder in ``parent``, by default the system's place for temporary files.

    Its owner holds a lock in it, which the system frees however the owner ends. Those that nobody
    holds are removed first.
    """
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{PREFIX}*"):
        if _is_abandoned(other / LOCK):
            shutil.rmtree(other, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with (folder / LOCK).open("wb", buffering=0) as lock:
            with suppress(OSError):  # on a file system without locks, it is never removed by others
                _hold(lock.fileno())
                lock.write(b"held")
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def writing(place: object, remedy: str = "Free some space, or write elsewhere.") -> Iterator[None]:
    """Turn a full disk into one message, however a library has wrapped the error."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and getattr(cause, "errno", None) not in OUT_OF_ROOM:
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise InputError(f"Can't write {place}: {cause.strerror}. {remedy}") from error


@contextmanager
def claim(file: Path) -> Iterator[bool]:
    """Whether this block alone holds ``file``, among all processes. A kill frees it."""
    with file.open("ab") as lock:
        try:
            _hold(lock.fileno())
            is_ours = os.path.samestat(os.fstat(lock.fileno()), file.stat())
        except (BlockingIOError, PermissionError, FileNotFoundError):  # held, or just given up
            is_ours = False
        except OSError:  # a file system without locks
            is_ours = True
        try:
            yield is_ours
        finally:
            if is_ours:
                if sys.platform == "win32":  # where an open file can't be removed
                    lock.close()
                with suppress(OSError):
                    file.unlink()


def _hold(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_abandoned(lock: Path) -> bool:
    """An empty lock is not yet held by its owner."""
    try:
        if not lock.stat().st_size:
            return False
        with lock.open("r+b") as stream:
            _hold(stream.fileno())
        lock.unlink()
    except OSError:
        return False
    return True
