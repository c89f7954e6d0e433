"""From a data set or an example batch to the `Samples` that probe every candidate."""

import copy
import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common.errors import InputError, check_choice
from entanglement.common.paths import user_path
from entanglement.data import Dataset, load_dataset
from entanglement.data.dataset import is_series
from entanglement.data.labels import Target, encode_labels, is_classes, target_of
from entanglement.data.limits import choose_rows
from entanglement.data.numpy_files import read_npy
from entanglement.data.photos import photo_crops
from entanglement.data.splits import distinct_rows
from entanglement.data.streams import inputs_of, is_indexed, read_pairs, split
from nasprobe.inputs.batches import (
    Batch,
    as_batch,
    collated,
    count,
    leading,
    map_leaves,
    map_samples,
    take,
    tensors_in,
)
from nasprobe.inputs.samples import MIN_SAMPLES, Samples, vocabulary_of
from nasprobe.inputs.survey import as_targets, survey
from nasprobe.inputs.tasks import Shape, Task, get_task, resized

POOL = 256
PHOTO_PIXELS = 32, 64  # at least, at most
DEFAULT_CLASSES = 10
IMAGE_CHANNELS = 4  # at most
MOST_IDS = 1_000_000  # larger numbers in a table are measurements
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
    return _from_batch("the example", batch, None, wanted=2, least=2, seed=0)


def choose_samples(source: Any, wanted: int, seed: int, **loading: Any) -> Samples:
    """A seeded choice of at least ``wanted`` samples, where the data has that many."""
    limit = max(wanted, POOL)

    def load(data: Any) -> Samples:
        loaded = load_dataset(data, need_labels=False, limit=limit, seed=seed, **loading)
        return _from_dataset(loaded, wanted, seed, data)

    is_pair = isinstance(source, tuple) and len(source) == 2
    inputs, targets = source if is_pair else split(source) if _is_dict(source) else (source, None)
    is_stream = isinstance(inputs, Iterable) or is_indexed(inputs)
    is_named = isinstance(inputs, str | bytes | os.PathLike | Dataset)
    if is_named or not is_stream or any(_is_set(loading[name]) for name in FILE_OPTIONS):
        return load(source)
    is_block = _is_array(inputs) or _is_dict(inputs) or (is_pair and _are_arrays(inputs))
    y = as_targets(targets)
    if is_block and not (_is_array(inputs) and _is_plain(inputs[0] if len(inputs) else None)):
        batch = as_batch(inputs_of(inputs))
        if not any(tensor.ndim for tensor in tensors_in(batch)):
            raise InputError("The inputs must be tensors or arrays, with a row for each sample.")
        if y is not None and len(y) != count(batch):
            raise InputError(f"There are {count(batch):,} samples but {len(y):,} labels.")
        rows, target = choose_rows(count(batch), limit, seed), None if y is None else target_of(y)
        labels = y[rows] if y is not None and is_classes(target) else None
        samples = _from_batch(MEMORY, take(batch, rows), labels, wanted, MIN_SAMPLES, seed)
        return _for_whole(samples, target, vocabulary_of(batch))
    if is_block or is_pair or hasattr(inputs, "iloc") or hasattr(inputs, "toarray"):
        return load((inputs, y) if is_pair else source)

    with read_pairs(source, limit, seed) as (stream, _):
        pairs = [map_leaves(_owned, pair) for pair in stream]
    if not pairs:
        raise InputError("The data set is empty: it gave no samples.")
    items = [inputs_of(item) for item, _ in pairs]
    target, vocabulary, warnings = survey(source, pairs, seed)
    labels = as_targets([label for _, label in pairs]) if is_classes(target) else None
    if _is_plain(items[0]):
        samples = load(items if labels is None else (items, labels))
    else:
        samples = _from_batch(MEMORY, collated(items), labels, wanted, MIN_SAMPLES, seed)
    return _for_whole(replace(samples, warnings=samples.warnings + warnings), target, vocabulary)


def _for_whole(samples: Samples, target: Target | None, vocabulary: int | None) -> Samples:
    """With the outputs and the token ids that all of the data needs, and not these rows alone."""
    is_known = target is not None and (target.outputs > 1 or not is_classes(target))
    outputs = target.outputs if target and is_known else DEFAULT_CLASSES
    tasks = [
        replace(task, classes=outputs, vocabulary=task.vocabulary and vocabulary)
        for task in samples.tasks
        if vocabulary or not task.vocabulary
    ]
    return replace(samples, tasks=tuple(tasks))


def _owned(leaf: Any) -> Any:
    """A source may fill one buffer again and again."""
    return leaf.detach().clone() if isinstance(leaf, Tensor) else copy.copy(leaf)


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


def _from_dataset(data: Dataset, wanted: int, seed: int, source: Any = None) -> Samples:
    pool = max(wanted, POOL)
    order = np.random.default_rng(seed).permutation(len(data.X))[: 2 * pool]
    rows = order[np.sort(distinct_rows(data.X[order]))][:pool]
    warnings = _check_distinct(data.name, len(rows), len(order), wanted, MIN_SAMPLES)
    values = torch.from_numpy(data.scaled(rows))
    values = (values.permute(0, 3, 1, 2) if data.is_images else values).contiguous()
    tasks, series, ids, vocabulary = [Task.for_shape(values.shape[1:], 1)], None, None, None
    is_file = isinstance(source, str | os.PathLike)
    if is_file and data.may_be_series and data.X.shape[1] != data.X.shape[2]:
        series = torch.from_numpy(data.X[rows, ..., 0])
        tasks += _as_given(series)
    elif _may_be_ids(data, rows):
        is_sampled = is_file and str(source).lower().endswith(".npy")
        vocabulary = int((read_npy(user_path(source)) if is_sampled else data.X).max()) + 1
        ids = torch.from_numpy(data.X[rows]).long()
        tasks.append(Task.for_shape(ids.shape[1:], 1, vocabulary))
    target = data.target or Target("classes", len(data.classes))
    labels, warnings = torch.from_numpy(data.y[rows] * is_classes(target)), data.warnings + warnings
    samples = Samples(data.name, tuple(tasks), labels, values, series, warnings, ids=ids)
    return _for_whole(samples, target, vocabulary)


def _may_be_ids(data: Dataset, rows: np.ndarray) -> bool:
    are_numbers = all(how.kind in ("number", "vector", "left out") for how in data.encoding.columns)
    X = data.X[rows]
    return X.ndim == 2 and are_numbers and 0 <= X.min() <= X.max() < MOST_IDS and not (X % 1).any()


def _as_given(batch: Batch) -> list[Task]:
    """The task of a batch as it is and, for series whose steps come first, transposed."""
    shape = tuple(leading(batch).shape[1:])
    shapes = [shape, shape[::-1]] if is_series(shape) and shape[0] > shape[1] else [shape]
    return [Task.for_shape(sides, DEFAULT_CLASSES, vocabulary_of(batch)) for sides in shapes]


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
    codes = np.zeros(total, int) if labels is None else encode_labels(name, labels, total)[0]
    first, tasks = leading(batch), _as_given(batch)
    values = _plain_reading(first)
    if values is not None:
        is_likelier = first.min() < 0 if tasks[0].vocabulary else first.shape[-1] == first.shape[-2]
        tasks.insert(0 if is_likelier else 1, Task.for_shape(values.shape[1:], DEFAULT_CLASSES))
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
