"""Reading ``.npy`` and ``.npz`` files, and pickles of arrays, whose code is never run."""

import pickle
import zipfile
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy._core import multiarray, numeric
from numpy.lib import format as formats

from entanglement.common import InputError, MissingSplit, path_text, user_path
from entanglement.data.arrays import as_array, check_size, choose_rows, is_too_large, target_of
from entanglement.data.dataset import GROUP_NAME, TIME_NAME, Dataset, Request, SplitKey, from_arrays

SAMPLE_KEYS = ("x", "data", "images", "features", "inputs", "embeddings", "arr_0")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")
PRUNED_GROUPS = ("source_groups", "source_rows")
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


def read_array(name: str, X: np.ndarray, request: Request) -> Dataset:
    """An array in memory or from `read_npy`, with labels from y, a column or a second file."""
    y, label, column = request.y, request.label or "", None
    if label.lower().endswith(".npy"):
        if not user_path(label).is_file():
            raise InputError(f"The file of labels, {label}, does not exist.")
        y = read_npy(user_path(label))
    elif X.ndim == 2 and label in map(str, range(-X.shape[1], X.shape[1])):
        y = X[:, column := int(label)]
    elif label or (y is None and request.need_labels and name != "arrays"):
        raise InputError(
            f"{name}, of the shape {X.shape}, has no labels{f' in {label!r}' * bool(label)}. Give "
            "--label a .npy file of them or, for vectors, a column's number from 0 (-1: the last)."
        )
    y, whole, is_mapped = None if y is None else as_array("y", y), None, isinstance(X, np.memmap)
    if X.ndim and request.limit and (is_mapped or is_too_large(X.shape)):
        if y is not None and y.shape[:1] != X.shape[:1]:
            raise InputError(f"{name} has {len(X):,} samples but labels of the shape {y.shape}.")
        rows = choose_rows(len(X), request.limit, request.seed)
        check_size(name, (len(rows), *X.shape[1:]))
        X, y, whole = X[rows], None if y is None else y[rows], y
    check_size(name, X.shape)
    if column is not None or is_mapped:  # the result must outlive the file
        X = np.array(X) if column is None else np.delete(X, column, axis=1)
    data = from_arrays(name, X, y, request.need_labels)
    return data if whole is None else replace(data, target=target_of(whole))


def read_npz(path: Path, request: Request) -> Dataset:
    with _explained(path), zipfile.ZipFile(path) as archive:
        keys = [member[:-4] for member in archive.namelist() if member.endswith(".npy")]
        samples, labels = _samples_and_labels(path, keys, request)
        X, y = _read_member(archive, samples), labels and _read_member(archive, labels)
        y = y if request.y is None else request.y
        if y is None and request.need_labels:
            raise InputError(
                f"{path} has no labels. Save them in it as y, or name them by --label."
            )
        data = from_arrays(path_text(path), X, y, request.need_labels)
        split_keys = tuple(_split_keys(archive, keys, len(data.y), request))
        if request.split == "train" and not request.like:
            split_keys += tuple(_pruned_groups(archive, keys, len(data.y)))
    return replace(data, split_keys=split_keys)


def _samples_and_labels(path: Path, keys: list[str], request: Request) -> tuple[str, str | None]:
    """The names of these two arrays."""
    samples = _find_key(keys, SAMPLE_KEYS, request.split)
    labels = request.label or _find_key(keys, LABEL_KEYS, request.split)
    others = [key for key in keys if key != labels]
    if samples is None and (request.split != "train" or len(others) != 1):
        wanted = "X and y" if request.split == "train" else "X_test and y_test"
        raise MissingSplit(
            f"Can't tell which array of {path} holds the {request.split} samples. "
            f"It has: {', '.join(keys)}. Save them as {wanted}."
        )
    if request.label not in (None, *keys):
        raise InputError(f"{path} has no array {request.label!r}. Choose from: {', '.join(keys)}.")
    return samples or others[0], labels


def _split_keys(
    archive: zipfile.ZipFile, keys: list[str], count: int, request: Request
) -> Iterator[SplitKey]:
    """The arrays that were asked for as groups or times, and those that are named like one."""
    asked = {name: role for role, name in request.key_columns.items()}
    if request.like:  # each pruned file numbers its groups afresh
        keys = [key for key in keys if key not in PRUNED_GROUPS]
    for name in dict.fromkeys(key.removesuffix(f"_{request.split}") for key in keys):
        is_group = GROUP_NAME.search(name.removesuffix("s")) or name.lower().endswith("_id")
        role = asked.get(name, "group" if is_group else "time" if TIME_NAME.search(name) else None)
        if not role or not (key := _find_key(keys, [name.lower()], request.split)):
            continue
        values = _read_member(archive, key)
        is_usable = values.shape == (count,) and name != request.label and not request.limit
        if name in asked or is_usable:
            from entanglement.data.columns import key_of_values

            with suppress(*[InputError] * (name not in asked)):
                yield key_of_values(role, name, values, count)._replace(standing="named")


def _pruned_groups(archive: zipfile.ZipFile, keys: list[str], count: int) -> Iterator[SplitKey]:
    """What pruning wrote: the input's own groups, or else the row that each noisy copy is of."""
    has_copies = "is_copy" in keys and _read_member(archive, "is_copy").any()
    for name in PRUNED_GROUPS if has_copies else PRUNED_GROUPS[:1]:
        if name in keys and (values := _read_member(archive, name)).shape == (count,):
            yield SplitKey("group", name, values.astype(str), "asked")
            return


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
