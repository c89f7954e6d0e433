"""Reading ``.npy`` and ``.npz`` files, and pickles of arrays, whose code is never run."""

import pickle
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric
from numpy.lib import format as formats

from entanglement.common import InputError, MissingSplit
from entanglement.data.arrays import check_size

SAMPLE_KEYS = ("x", "data", "images", "features", "inputs", "embeddings", "arr_0")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")
_SAFE_GLOBALS: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": str.encode,
    "numpy.dtype": np.dtype,
    # Arrays name their class only as an argument, so the constructor need not be within reach.
    "numpy.ndarray": None,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": vars(multiarray)["scalar"],
    "numpy.core.numeric._frombuffer": vars(numeric)["_frombuffer"],
}


def read_npy(path: Path) -> np.ndarray:
    """The file's array, mapped rather than read, so that a few rows of a huge file are cheap."""
    with _explained(path), path.open("rb") as stream:
        if _header(stream)[2].hasobject:
            return read_pickle(stream, path)
        return np.load(path, mmap_mode="r")


def read_npz(path: Path, split: str, label: str | None) -> tuple[np.ndarray, Any, int]:
    """The samples of a split, their labels or ``None``, and how many rows `prune` has copied."""
    with _explained(path), zipfile.ZipFile(path) as archive:
        keys = [member[:-4] for member in archive.namelist() if member.endswith(".npy")]
        samples = _find_key(keys, SAMPLE_KEYS, split)
        if samples is None and split == "train":
            others = [key for key in keys if key != (label or _find_key(keys, LABEL_KEYS, split))]
            samples = others[0] if len(others) == 1 else None
        if samples is None:
            wanted = "X and y" if split == "train" else "X_test and y_test"
            raise MissingSplit(
                f"Can't tell which array of {path} holds the {split} samples. "
                f"It has: {', '.join(keys)}. Save them as {wanted}."
            )
        if label is not None and label not in keys:
            raise InputError(f"{path} has no array {label!r}. Choose from: {', '.join(keys)}.")
        labels = label or _find_key(keys, LABEL_KEYS, split)
        copies = np.count_nonzero(_read_member(archive, "is_copy")) if "is_copy" in keys else 0
        return _read_member(archive, samples), labels and _read_member(archive, labels), int(copies)


def read_side_arrays(path: Path, split: str, wanted: Callable[[str], Any]) -> dict[str, np.ndarray]:
    """The ``wanted`` arrays of a split, by their names less ``_train`` or ``_test``."""
    with _explained(path), zipfile.ZipFile(path) as archive:
        keys = [member[:-4] for member in archive.namelist() if member.endswith(".npy")]
        stems = filter(wanted, dict.fromkeys(key.removesuffix(f"_{split}") for key in keys))
        members = {stem: _find_key(keys, [stem.lower()], split) for stem in stems}
        return {stem: _read_member(archive, key) for stem, key in members.items() if key}


def _find_key(keys: Sequence[str], stems: Sequence[str], split: str) -> str | None:
    forms = ["{0}"] * (split == "train") + ["{0}_{1}", "{1}_{0}", "{0}{1}", "{1}{0}"]
    by_spelling = {key.lower(): key for key in keys}
    spellings = (form.format(stem, split) for form in forms for stem in stems)
    return next((by_spelling[spelling] for spelling in spellings if spelling in by_spelling), None)


def _read_member(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    name = f"{key} in {archive.filename}"
    with archive.open(f"{key}.npy") as stream:
        shape, _, dtype = _header(stream)
        check_size(name, shape)
        if dtype.hasobject:  # how NumPy saves a pandas column of class names
            return read_pickle(stream, name)
        stream.seek(0)
        return formats.read_array(stream)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first = formats.read_magic(stream) == (1, 0)
    return (formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0)(stream)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged or is not a {path.suffix} file ({error}). Save it again with NumPy."
        ) from error


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if key not in _SAFE_GLOBALS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is not plain data")
        return _SAFE_GLOBALS[key]


def read_pickle(stream: IO[bytes], name: object) -> Any:
    """Unpickle containers, numbers, text and arrays, from Python 2 or 3. Refuse all else."""
    try:
        return _DataUnpickler(stream, encoding="latin1").load()
    except Exception as error:  # pickle documents no narrower set for damaged input
        raise InputError(f"Can't read {name}: {error}. Replace it with a sound copy.") from error
