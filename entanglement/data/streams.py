"""Reading sources that give one sample or batch at a time: torch data, and any iterable."""

import copy
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from entanglement.common.console import progress
from entanglement.common.errors import InputError
from entanglement.common.randomness import own_random_state
from entanglement.data.arrays import as_array, channels_last, from_arrays
from entanglement.data.dataset import Dataset
from entanglement.data.images import pixels, resized, stack_samples
from entanglement.data.limits import check_size, choose_rows

NAME = "arrays"
SAMPLE_KEYS = ("image", "img", "images", "pixel_values", "x", "X", "data", "features", "input")
LABEL_KEYS = ("label", "labels", "y", "target")

Pair = tuple[Any, Any]


def read_stream(
    source: Any, y: Any, *, size: int | None, need_labels: bool, limit: int | None, seed: int
) -> Dataset:
    """Read a seeded random ``limit`` of an indexed source, or the first ``limit`` of any other."""
    samples, labels = [], []
    items = source if y is None else _with_labels(source, as_array("y", y))
    with seeded_source(source, seed):
        pairs, count = pairs_of(items, limit, seed, _pair, _unbatched)
        for sample, label in progress(pairs, "Samples", count):
            samples.append(_sample(sample, size))
            check_size(NAME, (count or len(samples), *samples[-1].shape), "Pass limit=N.")
            labels.append(None if label is None else as_array("A label", label).squeeze().tolist())
    X = stack_samples(NAME, samples)
    y = None if all(label is None for label in labels) else labels
    data = from_arrays(NAME, X, y, need_labels=need_labels, is_channels_last=True)
    return _with_class_names(data, source)


def _is_torch(source: Any, kind: str) -> bool:
    # Without torch already imported, the source can't be one of its classes.
    module = sys.modules.get("torch.utils.data")
    return module is not None and isinstance(source, getattr(module, kind))


def is_indexed(source: Any) -> bool:
    has_rows = hasattr(source, "__getitem__") and isinstance(source, Sized)
    return has_rows and not _is_torch(source, "IterableDataset")


def pairs_of(
    source: Any,
    limit: int | None,
    seed: int,
    split: Callable[[Any], Pair],
    unbatch: Callable[[Any], Iterable[Pair]],
) -> tuple[Iterable[Pair], int | None]:
    """Samples with their labels, and how many there will be if that is known.

    ``split`` reads one item, and ``unbatch`` one batch of a loader.
    """
    if _is_torch(source, "DataLoader"):
        loader = copy.copy(source)
        loader._iterator = None  # the caller's persistent workers may be in mid-epoch
        is_batched = loader.batch_sampler is not None
        pairs = chain.from_iterable(map(unbatch, loader)) if is_batched else map(split, loader)
        return islice(pairs, limit), _loader_count(loader, limit)
    if is_indexed(source):
        rows = choose_rows(len(source), limit, seed).tolist()
        return (split(source[row]) for row in rows), len(rows)
    return islice(map(split, source), limit), None


def _with_labels(source: Any, y: np.ndarray) -> list[Pair]:
    if not isinstance(source, Sequence) or y.shape[:1] != (len(source),):
        raise InputError(
            "y goes with an array or a list, and has one label per sample. "
            "A torch Dataset, a DataLoader or a generator must give (sample, label) pairs."
        )
    return list(zip(source, y, strict=True))


def _loader_count(loader: Any, limit: int | None) -> int | None:
    if not isinstance(loader.sampler, Sized) or loader.batch_size is None:
        return None
    return min(len(loader.sampler), limit or sys.maxsize)


def _unbatched(batch: Any) -> Iterable[Pair]:
    samples, labels = _pair(batch)
    return zip(samples, [None] * len(samples) if labels is None else labels, strict=True)


def _pair(item: Any) -> Pair:
    if isinstance(item, Mapping):
        key = next((key for key in SAMPLE_KEYS if key in item), None)
        if key is None:
            raise InputError(
                f"Can't tell which of {list(item)} is the sample. Give (sample, label) pairs."
            )
        return item[key], next((item[key] for key in LABEL_KEYS if key in item), None)
    if isinstance(item, tuple | list) and item and not np.isscalar(item[0]):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _sample(sample: Any, size: int | None) -> np.ndarray:
    if hasattr(sample, "getbands"):
        return pixels(sample, size)
    values = as_array(NAME, sample).copy()  # a source may fill one buffer again and again
    if values.ndim not in (2, 3):
        return values
    image = channels_last(values[None])[0]
    return image if size is None else resized(image, size)


def _with_class_names(data: Dataset, source: Any) -> Dataset:
    """Use the ``classes`` that torchvision-style data sets carry, through loaders and subsets."""
    while _is_torch(source, "DataLoader") or _is_torch(source, "Subset"):
        source = source.dataset
    names = getattr(source, "classes", None)
    if not isinstance(names, Sequence) or getattr(source, "target_transform", None):
        return data
    if data.labels.dtype.kind not in "iu" or data.labels[0] < 0 or data.labels[-1] >= len(names):
        return data
    classes = tuple(str(names[label]) for label in data.labels)
    return replace(data, classes=classes) if len(set(classes)) == len(classes) else data


def seeded_source(source: Any, seed: int) -> AbstractContextManager:
    """Seed whatever shuffling and augmentation draw from, and put it all back afterwards."""
    batched = getattr(getattr(source, "batch_sampler", None), "sampler", None)
    owners = source, getattr(source, "sampler", None), batched
    return own_random_state(seed, generators=[getattr(each, "generator", None) for each in owners])
