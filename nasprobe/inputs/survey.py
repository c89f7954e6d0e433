"""What all of a torch source asks of a network, which its probing samples alone may not show."""

from collections.abc import Iterator, Mapping, Sized
from itertools import chain
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate

from entanglement.common.console import progress
from entanglement.common.errors import InputError
from entanglement.data.arrays import as_array
from entanglement.data.labels import Target, is_classes, target_of
from entanglement.data.streams import Pair, axes_of, class_names_of, inputs_of, read_pairs, split

MOST_TEXTS = 1_000_000, 100_000  # rows read for their ids, from a source with a length and without
MOST_VALUES = 2_000_000  # read for the targets alone, in 10,000 rows at most


def survey(source: Any, pairs: list[Pair], seed: int) -> tuple[Target | None, int | None, tuple]:
    """The target, the vocabulary and warnings, of a source that has given ``pairs``."""
    data, first = _unsampled(source), _leading(pairs[0][0])
    whole = data.dataset if isinstance(data, DataLoader) else data
    length = len(whole) if isinstance(whole, Sized) else None
    has_ids = first.dtype.kind in "biu" and first.ndim <= 1
    limit = MOST_TEXTS[length is None] if has_ids else MOST_VALUES // max(first.size, 200)
    targets: Any
    if type(data) is TensorDataset:
        inputs, labels = split(data[0])
        column = -1 if isinstance(inputs, tuple) else 1
        targets = None if labels is None else data.tensors[column]
        largest, is_part = int(data.tensors[0].max()) if has_ids else 0, False
    else:
        targets, largest, limit = [], 0, max(limit, len(pairs))
        is_needed = (has_ids or pairs[0][1] is not None) and length != len(pairs)
        with read_pairs(data if is_needed else pairs, limit, seed) as (more, count):
            # An iterator goes on after the pairs that it gave.
            rows = chain(pairs if isinstance(data, Iterator) else (), more)
            for inputs, label in progress(rows, "Samples", count):
                targets.append(as_targets([label]))
                largest = max(largest, int(_leading(inputs).max(initial=0)) if has_ids else 0)
        is_part = len(targets) >= limit and length != len(targets)
        is_usable = all(row is not None and row.shape == targets[0].shape for row in targets)
        targets = np.concatenate(targets) if is_usable else None
    y = as_targets(targets)
    target = None if y is None else target_of(y, is_part)
    if y is not None and y.size == len(y) and y.dtype.kind in "iu" and y.min() >= 0:
        # A loss takes these as they are, so that each number up to the largest needs an output.
        named, needed = len(class_names_of(source)), int(y.max()) + 1
        classes = target.outputs if target and is_classes(target) else 0
        if needed <= max(named, (20 if is_part else 2) * classes):
            target = Target("classes", max(needed, named))
    warning = f"The vocabulary covers the ids of {limit:,} samples. For more, give it in task=."
    return target, largest + 1 if has_ids else None, (warning,) * (has_ids and is_part)


def as_targets(targets: Any) -> Any:
    """As an array with a value or a row for each sample, or ``None`` for masks and the like."""
    try:
        y = as_array("y", targets)
    except (InputError, TypeError):
        return None
    y = y.reshape(-1) if y.ndim > 1 and y.size == len(y) else y
    is_other = y.dtype == object and (not y.size or isinstance(y.flat[0], Mapping | None))
    return y if y.ndim in (1, 2) and not is_other else None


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
    inputs = inputs_of(inputs)
    if isinstance(inputs, Mapping):
        return _leading(next(iter(inputs.values())))
    is_several = isinstance(inputs, tuple | list) and axes_of(inputs) > 1
    return _leading(inputs[0]) if is_several else as_array("A sample", inputs)
