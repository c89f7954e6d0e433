"""A digest of all the data and its labels, of which a scorer holds only a few samples."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from entanglement.common import IMAGE_SUFFIXES, canonical_name, own_random_state, user_path, walk
from entanglement.data import MOST_STREAMED, Dataset, GivenData, load_dataset

DATA_SUFFIXES = (*IMAGE_SUFFIXES, ".parquet")


class WholeData:
    """The source is read only when its digest is asked for, and kept only if there is a store."""

    def __init__(self, given: GivenData, store: object) -> None:
        source, label = given.source, given.label
        self._source = source if store else None
        if _is_path(source) and not (isinstance(source, str) and canonical_name(source)):
            self._source = _file_or_name(source)
        if _is_path(label) and os.fspath(label).lower().endswith(".npy"):
            label = _file_or_name(label)
        self._given = replace(given, source=None, label=label)
        self._digest: str | None = None

    def digest(self, of_samples: str) -> str:
        """The digest ``of_samples`` stands for a source that can't be read again."""
        source = self._source
        if isinstance(source, Iterator) or (isinstance(source, Path) and not source.exists()):
            return of_samples
        return self._digest or self._read()

    def __getstate__(self) -> dict[str, Any]:
        """Data in memory may be large, or can't be pickled, so its digest travels instead."""
        if isinstance(self._source, Iterator):
            return vars(self) | {"_source": iter(())}
        if self._source is None or _is_path(self._source):
            return vars(self)
        return vars(self) | {"_source": None, "_digest": self._read()}

    def _read(self) -> str:
        source, given, digest = self._source, self._given, hashlib.sha256()
        if isinstance(source, str):
            source = load_dataset(
                source, split=given.split, data_dir=given.data_dir, need_labels=False
            )
        drop = given.drop
        dropped = [drop] if isinstance(drop, str | int) else () if drop is None else drop
        options = given.split.lower(), given.label, sorted(map(str, dropped)), str(given.embed)
        with own_random_state():  # for a data set that augments at random
            for part in itertools.chain(_file_or_parts(source), *map(_file_or_parts, options)):
                digest.update(memoryview(part).nbytes.to_bytes(8))
                digest.update(part)
        return digest.hexdigest()[:32]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _file_or_name(source: str | os.PathLike) -> Path | str:
    return path.absolute() if (path := user_path(source)).exists() else os.fspath(source)


def _file_or_parts(value: Any) -> Iterator[Any]:
    if not isinstance(value, Path):
        yield from _parts(value)
        return
    in_folder = (file for file in walk(value) if file.suffix.lower() in DATA_SUFFIXES)
    for file in filter(Path.is_file, in_folder if value.is_dir() else [value]):
        yield os.fsencode(file.relative_to(value).as_posix())  # a folder's name is a label
        with file.open("rb") as stream:
            yield hashlib.file_digest(stream, "sha256").digest()


def _parts(value: Any) -> Iterator[Any]:
    """Buffers that hold the content of ``value``, and nothing of where it lies in memory."""
    if value is None or isinstance(value, str | bytes | int | float | os.PathLike | np.generic):
        yield repr(value).encode()
    elif isinstance(value, Tensor):
        dense = value.detach().cpu().to_dense()
        is_half = dense.is_floating_point() and dense.dtype.itemsize < 4
        yield from _parts((dense.float() if is_half else dense).numpy())
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield repr((value.shape, value.dtype)).encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif (inside := _inside(value)) is not None:
        yield b"("
        for item in inside:
            yield from _parts(item)
        yield b")"
    else:
        import joblib

        yield joblib.hash(value).encode()


def _inside(value: Any) -> Iterable | None:
    if isinstance(value, np.ndarray):
        return value.flat
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, Dataset):
        return value.X, value.y, value.labels, value.texts
    if isinstance(value, DataLoader):
        return value.dataset, getattr(value.sampler, "indices", None)
    if type(value) is TensorDataset:
        return value.tensors
    if hasattr(value, "iloc"):
        columns = value.reset_index() if any(value.index.names) else value  # it may be the label
        return columns.items() if value.ndim == 2 else [value.to_numpy()]
    if hasattr(value, "tocsr"):
        return (rows := value.tocsr()).shape, rows.data, rows.indices, rows.indptr
    if hasattr(value, "collect"):  # a lazy frame
        return [value.collect()]
    if hasattr(value, "to_pandas") and hasattr(value, "__len__"):
        return [value.to_pandas()]
    if hasattr(value, "__array_interface__"):  # a picture
        return [np.asarray(value)]
    if isinstance(value, Iterable):
        return value if isinstance(value, Sized) else itertools.islice(value, MOST_STREAMED)
    if isinstance(value, Sized) and hasattr(value, "__getitem__"):
        return (value[row] for row in range(len(value)))
    return None
