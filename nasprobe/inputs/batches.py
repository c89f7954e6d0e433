"""A batch is what a model takes: a tensor, or tuples and dicts of tensors."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from entanglement.common import InputError

Batch = Any


def tensors_in(value: Any) -> Iterator[Tensor]:
    """The tensors in nested tuples, lists, dicts and records, in order."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)
    elif dataclasses.is_dataclass(value) or isinstance(value, Distribution):
        yield from tensors_in(getattr(value, "__dict__", None))


def map_leaves(change: Callable[[Any], Any], batch: Batch) -> Batch:
    if isinstance(batch, Mapping):
        return {key: map_leaves(change, item) for key, item in batch.items()}
    if isinstance(batch, tuple | list):
        return tuple(map_leaves(change, item) for item in batch)
    return change(batch)


def map_samples(change: Callable[[Tensor], Any], batch: Batch) -> Batch:
    """Change each tensor that has a row for each sample. A flag, a shared mask or a graph stays."""
    rows = (count(batch),)

    def has_rows(leaf: Any) -> bool:
        return isinstance(leaf, Tensor) and leaf.shape[:1] == rows and leaf.layout is torch.strided

    return map_leaves(lambda leaf: change(leaf) if has_rows(leaf) else leaf, batch)


def content(tensor: Tensor) -> bytes:
    """The values of a dense or sparse tensor, for a digest."""
    if tensor.layout is not torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return content(sparse.indices()) + content(sparse.values())
    flat = tensor.detach().cpu().resolve_conj().contiguous().view(-1)
    return flat.view(torch.uint8).numpy().tobytes() if len(flat) else b""


def leading(batch: Batch) -> Tensor:
    """The tensor that gives a batch its length and its shape."""
    return next(tensor for tensor in tensors_in(batch) if tensor.ndim)


def count(batch: Batch) -> int:
    return len(leading(batch))


def take(batch: Batch, rows: Any) -> Batch:
    return map_samples(lambda tensor: tensor[rows], batch)


def copied_to(device: str, batch: Batch) -> Batch:
    """Always a copy, since a model may change its input in place."""
    return map_leaves(
        lambda leaf: leaf.to(device, copy=True) if isinstance(leaf, Tensor) else leaf, batch
    )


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
        return {key: collated([item[key] for item in inputs]) for key in first}
    if isinstance(first, tuple | list) and not np.isscalar(first[0]):
        return tuple(collated(list(parts)) for parts in zip(*inputs, strict=True))
    try:
        tensors = [as_batch(x if isinstance(x, Tensor) else np.array(x)) for x in inputs]
        if tensors[0].ndim == 1 and not tensors[0].is_floating_point():
            # Each batch of text is padded to its own length, with zeros in the ids and the mask.
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)
        return torch.stack(tensors)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(
            f"The samples must be numbers, in one shape ({error}). Pad or resize them, or give "
            "one batch as example=."
        ) from error
