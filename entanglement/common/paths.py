"""Users' paths: what a name refers to, what a folder holds, and where an output may go."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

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
