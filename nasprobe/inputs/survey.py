"""What all of a torch source asks of a network, which its probing samples alone may not show."""

from collections.abc import Iterator, Mapping, Sized
from itertools import chain
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate

from entanglement.common import InputError, progress
from entanglement.data import (
    Pair,
    Target,
    as_array,
    axes_of,
    class_names_of,
    inputs_of,
    read_pairs,
    split,
    target_of,
)

MOST_TEXTS = 1_000_000, 100_000  # rows read for their ids, from a source with a length and without
MOST_VALUES = 2_000_000  # read for the targets alone, in 10,000 rows at most


def survey(source: Any, pairs: list[Pair], seed: int) -> tuple[Target, int, tuple[str, ...]]:
    """The target, the vocabulary or 0, and warnings, of a source that has given ``pairs``."""
    data, first = _unsampled(source), _leading(pairs[0][0])
    whole = data.dataset if isinstance(data, DataLoader) else data
    length = len(whole) if isinstance(whole, Sized) else None
    has_ids = first.dtype.kind in "biu" and first.ndim <= 1
    limit = MOST_TEXTS[length is None] if has_ids else MOST_VALUES // max(first.size, 200)
    if type(data) is TensorDataset:  # all of its rows are at hand
        last = -1 if isinstance(split(data[0])[0], tuple) else 1
        y = as_targets(data.tensors[last] if data.tensors[1:] else None)
        vocabulary, is_part = int(data.tensors[0].max()) + 1 if has_ids else 0, False
    else:
        labels, vocabulary, limit = [], 0, max(limit, len(pairs))
        is_needed = (has_ids or pairs[0][1] is not None) and length != len(pairs)
        with read_pairs(data if is_needed else pairs, limit, seed) as (more, count):
            rows = chain(pairs, more) if isinstance(data, Iterator) else more  # it has gone on
            for inputs, label in progress(rows, "Samples", count):
                labels.append(None if axes_of(label) > 1 else as_array("y", label).tolist())
                vocabulary = max(vocabulary, has_ids and int(_leading(inputs).max(initial=0)) + 1)
        y, is_part = as_targets(labels), limit <= len(labels) != length
    target = target_of(y, is_part)
    if y.ndim == 1 and y.dtype.kind in "iu" and y.min() >= 0:
        # A loss takes these as they are, so that each number up to the largest needs an output.
        named, needed = len(class_names_of(source)), int(y.max()) + 1
        seen = target.outputs if target.kind == "classes" else 0
        if needed <= max(named, (20 if is_part else 2) * seen):
            target = Target("classes", max(needed, named))
    warning = f"The vocabulary covers the ids of {limit:,} samples. For more, give it in task=."
    return target, vocabulary, (warning,) * (has_ids and is_part)


def as_targets(targets: Any) -> np.ndarray:
    """A value or a row for each sample. Masks, boxes and the like give an array of no axes."""
    try:
        y = as_array("y", targets)
    except (InputError, TypeError):
        return np.array(None)
    y = y.reshape(-1) if y.ndim > 1 and y.size == len(y) else y
    is_other = y.ndim > 2 or not y.size or isinstance(y.flat[0], Mapping | None)
    return np.array(None) if is_other else y


def _unsampled(source: Any) -> Any:
    """The rows behind a loader, which may itself leave some out or give them sorted by class."""
    if not isinstance(source, DataLoader) or source.batch_sampler is None:
        return source
    rows = getattr(source.sampler, "indices", None)
    data = source.dataset if rows is None else Subset(source.dataset, rows)
    if source.collate_fn is default_collate:
        return data
    shuffle = hasattr(source.sampler, "__len__")
    return DataLoader(data, source.batch_size or 1, shuffle, collate_fn=source.collate_fn)


def _leading(inputs: Any) -> np.ndarray:
    while isinstance(inputs := inputs_of(inputs), Mapping):
        inputs = next(iter(inputs.values()))
    is_several = isinstance(inputs, tuple | list) and axes_of(inputs) > 1
    return _leading(inputs[0]) if is_several else as_array("A sample", inputs)
