"""From a data set or an example batch to the `Samples` that probe every candidate."""

import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common.errors import InputError, check_choice
from entanglement.data import Dataset, load_dataset
from entanglement.data.limits import choose_rows
from entanglement.data.photos import photo_crops
from entanglement.data.splits import distinct_rows
from entanglement.data.streams import is_indexed
from nasprobe.inputs.batches import Batch, count, leading, map_samples, take, tensors_in
from nasprobe.inputs.pairs import as_batch, collated, read_pairs, split
from nasprobe.inputs.samples import MIN_SAMPLES, Samples, vocabulary_of
from nasprobe.inputs.tasks import Shape, Task, get_task, resized

POOL = 256
PHOTO_PIXELS = 32, 64  # at least, at most
DEFAULT_CLASSES = 10
IMAGE_CHANNELS = 4  # at most
MEMORY = "the data"
FILE_OPTIONS = "label", "drop", "embed"


def probing_samples(
    dataset: Any,
    example: Any,
    wanted: int,
    seed: int,
    side: int | None,
    shape: Shape | None,
    **loading: Any,
) -> Samples:
    """The arguments are `Scorer`'s. ``side`` overrules the size of images."""
    if dataset is not None and example is not None:
        raise InputError("Give either dataset or example, not both.")
    if dataset is None and check_choice("split", loading["split"], ("train", "test")) != "train":
        raise InputError("The built-in photos have no test split. Name a data set too.")
    if dataset is None and (given := [name for name in FILE_OPTIONS if _is_set(loading[name])]):
        raise InputError(f"{given[0]} says how to read a data set. Name one too.")
    if example is not None:
        samples = _example_samples(example)
    elif dataset is None:
        samples = _stand_in_samples(wanted, seed, side or (shape[-1] if shape else 0))
    else:
        samples = choose_samples(dataset, wanted, seed, image_size=side, **loading)
    if side is None:
        return samples
    images = [task for task in samples.tasks if task.form == "images"]
    if not images or samples.values is None:
        raise InputError(f"image_size is for one batch of images, which {samples.name} is not.")
    return replace(samples, tasks=(resized(images[0], (images[0].channels, side, side)),))


def _stand_in_samples(wanted: int, seed: int, side: int) -> Samples:
    """Crops of the built-in photos, with enough detail for a network that takes ``side`` pixels."""
    pool = max(wanted, POOL)
    pixels = int(np.clip(side, *PHOTO_PIXELS))
    crops = photo_crops(pool + pool // 8, pixels, seed)  # a few crops come twice
    task = Task.for_shape(get_task(None).input_shape, DEFAULT_CLASSES)
    return replace(_from_dataset(crops, wanted, seed), tasks=(task,), is_stand_in=True)


def _example_samples(example: Any) -> Samples:
    """One batch, to be passed as it is."""
    batch = as_batch(example)
    if not any(tensor.ndim for tensor in tensors_in(batch)):
        raise InputError(
            "example must be one batch as the model takes it: a tensor, or a tuple or dict of "
            f"tensors, not a {type(example).__name__}. Give a data set or a loader as dataset=."
        )
    samples = _from_batch("the example", batch, None, wanted=2, least=2, seed=0)
    return replace(samples, example=batch)


def choose_samples(source: Any, wanted: int, seed: int, **loading: Any) -> Samples:
    """A seeded choice of at least ``wanted`` samples, where the data has that many."""
    limit = max(wanted, POOL)

    def load(data: Any) -> Samples:
        loaded = load_dataset(data, need_labels=False, limit=limit, seed=seed, **loading)
        return _from_dataset(loaded, wanted, seed, isinstance(data, str | os.PathLike))

    is_pair = isinstance(source, tuple) and len(source) == 2
    inputs, targets = (
        source if is_pair else split(source, 1) if _is_dict(source) else (source, None)
    )
    is_stream = isinstance(inputs, Iterable) or is_indexed(inputs)
    is_named = isinstance(inputs, str | bytes | os.PathLike | Dataset)
    if is_named or not is_stream or any(_is_set(loading[name]) for name in FILE_OPTIONS):
        return load(source)
    classes = 0
    if _is_array(inputs) or _is_dict(inputs) or (is_pair and _are_arrays(inputs)):
        labels = _as_classes(targets)
        if _is_array(inputs) and _is_plain(inputs[0] if len(inputs) else None):
            return load((inputs, labels))
        classes = 0 if labels is None else len(np.unique(labels))
        batch, labels = _chosen(inputs, labels, limit, seed)
    elif is_pair or hasattr(inputs, "iloc") or hasattr(inputs, "toarray"):
        return load((inputs, _as_classes(targets)) if is_pair else source)
    else:
        pairs = read_pairs(source, limit, seed)
        if not pairs:
            raise InputError("The data set is empty: it gave no samples.")
        items, labels = [item for item, _ in pairs], _as_classes([target for _, target in pairs])
        if len(pairs) == limit and labels is not None and labels.dtype.kind in "iu":
            classes = int(labels.max()) + 1  # some classes may be missing from so few samples
        if _is_plain(items[0]):
            return _with_classes(load(items if labels is None else (items, labels)), classes)
        batch = collated(items)
    return _with_classes(_from_batch(MEMORY, batch, labels, wanted, MIN_SAMPLES, seed), classes)


def _is_set(option: Any) -> bool:
    return len(option) > 0 if isinstance(option, Sized) else option is not None


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def _are_arrays(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) < MIN_SAMPLES and all(map(_is_array, value))


def _is_dict(value: Any) -> bool:
    return isinstance(value, Mapping)


def _is_plain(sample: Any) -> bool:
    """Whether it can only be a picture or a row of numbers, which the loader knows how to scale."""
    if isinstance(sample, tuple | list | Mapping):
        return not _is_dict(sample) and isinstance(sample[0], float)
    if not _is_array(sample):
        return True
    kind = str(sample.dtype)
    if sample.ndim == 1:
        return "int" not in kind or "uint8" in kind
    if sample.ndim == 2:
        return "int" in kind
    return sample.ndim == 3 and min(sample.shape[0], sample.shape[2]) <= IMAGE_CHANNELS


def _as_classes(targets: Any) -> np.ndarray | None:
    """The targets if they name classes, and None for masks, measurements or no targets at all."""
    if targets is None or _is_dict(targets):
        return None
    if isinstance(targets, list | tuple):
        if any(np.prod(getattr(each, "shape", ())) != 1 for each in targets):
            return None
        targets = [each.item() if hasattr(each, "item") else each for each in targets]
        if not all(isinstance(each, str | int | float) for each in targets):
            return None
    labels = np.asarray(as_batch(targets) if isinstance(targets, Tensor) else targets)
    if labels.size != len(labels) or (labels.dtype.kind == "f" and np.nansum(labels % 1)):
        return None
    return labels.reshape(-1)


def _chosen(inputs: Any, labels: np.ndarray | None, limit: int, seed: int) -> tuple[Batch, Any]:
    batch = as_batch(inputs)
    if not any(tensor.ndim for tensor in tensors_in(batch)):
        raise InputError("The inputs must be tensors or arrays of numbers, a row for each sample.")
    if labels is not None and len(labels) != count(batch):
        raise InputError(f"There are {count(batch):,} samples but {len(labels):,} labels.")
    rows = choose_rows(count(batch), limit, seed)
    return take(batch, rows), None if labels is None else labels[rows]


def _from_dataset(data: Dataset, wanted: int, seed: int, is_file: bool = False) -> Samples:
    pool = max(wanted, POOL)
    order = np.random.default_rng(seed).permutation(len(data.X))[: 2 * pool]
    rows = order[np.sort(distinct_rows(data.X[order]))][:pool]
    warnings = _check_distinct(data.name, len(rows), len(order), wanted, MIN_SAMPLES)
    values = torch.from_numpy(data.scaled(rows))
    values = (values.permute(0, 3, 1, 2) if data.is_images else values).contiguous()
    classes = len(data.classes) if data.classes[1:] else DEFAULT_CLASSES
    tasks = [Task.for_shape(values.shape[1:], classes)]
    series = torch.from_numpy(data.X[rows, ..., 0]) if is_file and _may_be_series(data) else None
    if series is not None:
        tasks.append(Task.for_shape(series.shape[1:], classes))
    labels = torch.from_numpy(data.y[rows])
    return Samples(data.name, tuple(tasks), labels, values, series, data.warnings + warnings)


def _may_be_series(data: Dataset) -> bool:
    """The loader takes any ``(N, channels, steps)`` for grey images."""
    is_plain = data.is_images and data.X.dtype != np.uint8 and data.files is None
    return is_plain and data.X.shape[3] == 1 and data.X.shape[1] != data.X.shape[2]


def _from_batch(
    name: str, batch: Batch, labels: Any, wanted: int, least: int, seed: int
) -> Samples:
    total, parts = count(batch), []
    map_samples(lambda tensor: parts.append(tensor.reshape(total, -1).double()), batch)
    flat = torch.cat(parts, 1)
    if flat.isnan().any() or leading(batch).isinf().any():
        raise InputError(f"There is a NaN or an infinite value in {name}. Drop those samples.")
    rows = np.random.default_rng(seed).permutation(distinct_rows(flat.numpy()))
    warnings = _check_distinct(name, len(rows), total, wanted, least)
    batch = take(batch, rows)
    codes = np.zeros(total, int) if labels is None else np.unique(labels, return_inverse=True)[1]
    classes = int(codes.max()) + 1 if codes.any() else DEFAULT_CLASSES
    first = leading(batch)
    tasks = [Task.for_shape(first.shape[1:], classes, vocabulary_of(batch))]
    values = _plain_reading(first)
    if values is not None:
        is_likelier = first.min() < 0 if tasks[0].vocabulary else first.shape[-1] == first.shape[-2]
        tasks.insert(0 if is_likelier else 1, Task.for_shape(values.shape[1:], classes))
    labels = torch.from_numpy(codes[rows])
    return Samples(name, tuple(dict.fromkeys(tasks)), labels, values, batch, warnings)


def _plain_reading(samples: Tensor) -> Tensor | None:
    """Series may be grey images, and token ids may be counts."""
    values = samples.float()
    if values.ndim == 2:
        return (values - values.mean(0)) / values.std(0, correction=0).clamp(min=1e-12)
    return {3: values[:, None], 4: values}.get(values.ndim)


def _check_distinct(name: str, distinct: int, total: int, wanted: int, least: int) -> tuple:
    if distinct < least:
        held = f"only {distinct}" if distinct == total else f"identical copies of {distinct}"
        raise InputError(
            f"A probe needs at least {least} distinct images or other samples, but {name} holds "
            f"{held}. Give more, or give only their shape as input_shape."
        )
    if distinct < wanted:
        return (f"{name} has {distinct} distinct samples, where {wanted} were wanted.",)
    return ()


def _with_classes(samples: Samples, least: int) -> Samples:
    tasks = tuple(replace(task, classes=max(task.classes, least)) for task in samples.tasks)
    return replace(samples, tasks=tasks)
