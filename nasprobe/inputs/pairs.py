"""Taking ``(input, target)`` pairs from data in memory, whatever form each of the two has."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common.errors import InputError
from entanglement.data.streams import LABEL_KEYS, SAMPLE_KEYS, Pair, pairs_of, seeded_source
from nasprobe.inputs.batches import Batch, count, map_leaves, take, tensors_in


def read_pairs(source: Any, limit: int, seed: int) -> list[Pair]:
    """A seeded choice from an indexed source, or the first of a loader or any other iterable."""
    with seeded_source(source, seed):
        pairs, _ = pairs_of(source, limit, seed, split, _unbatched)
        return [map_leaves(_owned, pair) for pair in pairs]


def split(item: Any, axes: int = 0) -> Pair:
    """The input and the target of one item, or of a batch if ``axes`` is 1."""
    if isinstance(item, Mapping):
        target = next((item[key] for key in LABEL_KEYS if key in item), None)
        rest = {k: v for k, v in item.items() if k not in LABEL_KEYS and not _is_text(v)}
        first = [key for key in (*SAMPLE_KEYS, "input_ids") if key in rest][:1]
        rest = {key: rest[key] for key in (*first, *rest)}
        main = next(iter(rest.values()), None)
        return (main if len(rest) == 1 or _is_raw_image(main, axes) else rest), target
    if not isinstance(item, tuple | list) or not item or np.isscalar(item[0]):
        return item, None
    # After a class come extras, such as an index. Otherwise the target is last, after each input.
    if len(item) > 2 and getattr(item[1], "ndim", 0) > axes and not _is_raw_image(item[0], axes):
        return tuple(item[:-1]), item[-1]
    return item[0], item[1] if len(item) > 1 else None


def as_batch(value: Any) -> Batch:
    """Arrays become tensors on the CPU, with floats as float32."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            leaf = torch.from_numpy(np.array(leaf))
        if not isinstance(leaf, Tensor):
            return leaf
        return leaf.detach().to("cpu", torch.float32 if leaf.is_floating_point() else None)

    return map_leaves(convert, value)


def collated(inputs: list[Any]) -> Batch:
    first = inputs[0]
    if isinstance(first, Mapping):
        return {key: collated([each[key] for each in inputs]) for key in first}
    if isinstance(first, tuple | list) and not np.isscalar(first[0]):
        return tuple(collated(list(parts)) for parts in zip(*inputs, strict=True))
    try:
        tensors = [
            as_batch(each if isinstance(each, Tensor) else np.array(each)) for each in inputs
        ]
        if tensors[0].ndim == 1 and not tensors[0].is_floating_point():
            # Each batch of text is padded to its own length, with zeros in the ids and the mask.
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
        return torch.stack(tensors)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(
            f"The samples must be numbers, in one shape ({error}). Pad or resize them, or give "
            "one batch as example=."
        ) from error


def _unbatched(batch: Any) -> Iterator[Pair]:
    inputs, targets = split(batch, axes=1)
    if not list(tensors_in(inputs)) or _is_listed(inputs):
        rows = list(inputs)  # collated into a list, as pictures of mixed sizes are
    else:
        rows = [take(inputs, row) for row in range(count(inputs))]
    has_rows = isinstance(targets, Tensor | np.ndarray | list | tuple) and len(targets) == len(rows)
    return zip(rows, targets if has_rows else [None] * len(rows), strict=True)


def _owned(leaf: Any) -> Any:
    """A source may fill one buffer again and again."""
    return leaf.detach().clone() if isinstance(leaf, Tensor) else copy.copy(leaf)


def _is_image(value: Any, axes: int) -> bool:
    return hasattr(value, "getbands") or getattr(value, "ndim", 0) == 3 + axes


def _is_raw_image(value: Any, axes: int) -> bool:
    """One that no model takes as it is, so that whatever comes with it is not an input either."""
    is_ready = isinstance(value, Tensor) and value.is_floating_point()
    return _is_image(value, axes) and not is_ready


def _is_listed(inputs: Any) -> bool:
    """Whether these are single images, and not a batch for each of the model's arguments."""
    is_list = isinstance(inputs, tuple | list)
    return is_list and all(_is_image(each, 0) and len(each) in (1, 3) for each in inputs)


def _is_text(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list | tuple) and value else value, str)
