"""Users' files: finding inputs, and writing outputs atomically without harming an input."""

import csv
import dataclasses
import errno
import json
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any

from entanglement.common.errors import InputError

# These win over files and folders of the same name.
DATASET_NAMES = (
    *("cifar10", "cifar100", "ImageNet16-120", "svhn"),
    *("mnist", "fashion-mnist", "digits"),
)
JUNK = ("__MACOSX", "Thumbs.db", "desktop.ini")
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".ppm", ".pgm"),
)
RESULT_SUFFIXES = (".csv", ".json")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
PREFIX, LOCK = ".nasprobe-scratch-", ".lock"
OUT_OF_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def canonical_name(text: str) -> str | None:
    """The data set that ``text`` names, in any letter case, with or without hyphens."""
    return next((name for name in DATASET_NAMES if _spelling(name) == _spelling(text)), None)


def _spelling(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def user_path(path: str | os.PathLike) -> Path:
    """``path`` with its ``~`` expanded. A name such as ``~draft.csv`` stays as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def path_text(path: str | os.PathLike) -> str:
    """A path as text that can be shown and saved, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def sqlite_uri(path: PurePath) -> str:
    """An absolute path for SQLite, which takes the server of a UNC path only as a part of it."""
    address = path.as_uri().removeprefix("file://")
    return f"file://{address}" if address.startswith("/") else f"file:////{address}"


def entries(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without hidden files and what file managers leave behind."""
    return sorted(
        path for path in folder.iterdir() if path.name[0] != "." and path.name not in JUNK
    )


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Everything under ``folder``. Links are followed, unless they lead back up."""
    above = (*above, folder.resolve())
    for entry in entries(folder):
        if not entry.is_dir():
            yield entry
        elif not any(passed.is_relative_to(entry.resolve()) for passed in above):
            yield entry
            yield from walk(entry, above)


def checked_output(
    path: str | os.PathLike | None, suffixes: Collection[str], inputs: Collection[object] = ()
) -> Path | None:
    """Refuse, before any work is done, an output that can't be written or that is an input."""
    if path is None:
        return None
    path = user_path(path)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Can't write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"Can't write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Can't write {path}: the folder {path.parent} is read-only.")
    check_apart(path, inputs)
    return path


def check_apart(output: Path, others: Iterable[object]) -> None:
    """Refuse an output that is one of the paths among ``others``, or a sample in one of them."""
    is_sample = output.suffix.lower() in (*IMAGE_SUFFIXES, ".parquet")
    for other in others:
        if not isinstance(other, str | os.PathLike) or not other:
            continue
        path = user_path(other)
        if _same(path, output):
            raise InputError(
                f"Can't write {output}: it is an input of this run, the store, or another of its "
                "outputs. Choose another name."
            )
        if is_sample and path.is_dir() and not (isinstance(other, str) and canonical_name(other)):
            held = (path, *walk(path))
            if any(_same(entry, output.parent if entry.is_dir() else output) for entry in held):
                raise InputError(
                    f"Can't write {output}: it is in {path}, an input of this run, where it would "
                    "replace a sample or become one. Write it somewhere else."
                )


def _same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # one of them is yet to be written
        return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces ``path`` only on success."""
    with writing(path), scratch_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)


def plain(value: Any) -> Any:
    """Turn records, arrays and paths into JSON's types. A non-finite number becomes ``None``."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {item.name: plain(getattr(value, item.name)) for item in dataclasses.fields(value)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), indent=2, allow_nan=False)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write ``rows`` under the union of their keys. Missing values are left empty."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as stream:
        # The writer quotes a carriage return only if its own lines end in one.
        writer = csv.writer(SimpleNamespace(write=lambda row: stream.write(row[:-2] + "\n")))
        writer.writerow(map(_spreadsheet_cell, columns))
        writer.writerows([_spreadsheet_cell(row.get(key)) for key in columns] for row in rows)


def write_result(path: Path | None, result: Any, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``rows`` to a .csv file, or the whole ``result`` to a .json one."""
    if path and path.suffix.lower() == ".csv":
        write_csv(path, list(rows))
    elif path:
        write_text(path, to_json(result) + "\n")


def _spreadsheet_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    value = plain(value)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return value if NEGATIVE_NUMBER.fullmatch(value) else f"'{value}"
    return value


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
