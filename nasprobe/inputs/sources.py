"""From a data set or an example batch to the `Samples` that probe every candidate."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate

from entanglement.common import InputError, check_choice, progress, user_path
from entanglement.data import (
    Dataset,
    Pair,
    Target,
    as_array,
    as_pandas,
    axes_of,
    choose_rows,
    class_names_of,
    distinct_rows,
    encode_labels,
    inputs_of,
    is_indexed,
    is_series,
    load_dataset,
    photo_crops,
    read_npy,
    read_pairs,
    split,
    target_of,
)
from nasprobe.inputs import batches
from nasprobe.inputs.batches import Batch, as_batch, count, leading, map_samples, take
from nasprobe.inputs.samples import MIN_SAMPLES, MOST_LABELLED, Samples, target_rows, vocabulary_of
from nasprobe.inputs.tasks import Shape, Task, get_task, resized

POOL = 256
NARROW_TABLE = 256  # columns, at most
PHOTO_PIXELS = 32, 64  # at least, at most
DEFAULT_CLASSES = 10
IMAGE_CHANNELS = 4  # at most
MOST_IDS = 1_000_000  # larger numbers in a table are measurements
MEMORY = "the data"
FILE_OPTIONS = "label", "drop", "embed"
MOST_TEXTS = 1_000_000, 100_000  # rows read for their ids, from a source with a length and without
MOST_VALUES = 2_000_000  # read for the targets alone, in 10,000 rows at most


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
        batch = _one_batch(example)
        samples = replace(_from_batch("the example", batch, 2, 2, seed=0), example=batch)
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


def labelled_samples(dataset: Any, chosen: Samples, seed: int, **loading: Any) -> Samples | None:
    """Those that the score reads the targets of, if there are any.

    A narrow table gets more than were ``chosen``. Its rows cost little, and a few hundred show
    only what a linear model could learn.
    """
    if chosen.targets is None:
        return None
    task = chosen.tasks[0]
    if task.form != "vectors" or task.resolution > NARROW_TABLE or isinstance(dataset, Iterator):
        return chosen
    return choose_samples(dataset, MOST_LABELLED, seed, **loading)


def _stand_in_samples(wanted: int, seed: int, side: int) -> Samples:
    """Crops of the built-in photos, with enough detail for a network that takes ``side`` pixels."""
    pool, pixels = max(wanted, POOL), int(np.clip(side, *PHOTO_PIXELS))
    crops = photo_crops(pool + pool // 8, pixels, seed)  # a few crops come twice
    task = Task.for_shape(get_task(None).input_shape, DEFAULT_CLASSES)
    return replace(
        _from_dataset(crops, wanted, seed), tasks=(task,), is_stand_in=True, targets=None
    )


def _one_batch(inputs: Any) -> Batch:
    batch = as_batch(inputs)
    if any(tensor.ndim for tensor in batches.tensors_in(batch)):
        return batch
    raise InputError(
        "The inputs must be one batch as the model takes it: a tensor, or a tuple or dict of "
        f"tensors, not this {type(inputs).__name__}. Give a data set or a loader as dataset=."
    )


def choose_samples(source: Any, wanted: int, seed: int, **loading: Any) -> Samples:
    """A seeded choice of at least ``wanted`` samples, where the data has that many."""
    limit, source = max(wanted, POOL), as_pandas(source)

    def load(data: Any, target: Target | None = None) -> Samples:
        loaded = load_dataset(data, need_labels=False, limit=limit, seed=seed, **loading)
        return _from_dataset(replace(loaded, target=target or loaded.target), wanted, seed, data)

    is_pair = isinstance(source, tuple) and len(source) == 2
    is_dict = isinstance(source, Mapping)
    inputs, targets = source if is_pair else split(source) if is_dict else (source, None)
    is_stream = isinstance(inputs, Iterable) or is_indexed(inputs)
    is_named = isinstance(inputs, str | bytes | os.PathLike | Dataset)
    if is_named or not is_stream or any(_is_set(loading[name]) for name in FILE_OPTIONS):
        return load(source)
    y, inputs = as_targets(targets), inputs_of(inputs, is_batch=True)
    is_several = isinstance(inputs, tuple) and len(inputs) < MIN_SAMPLES and is_pair
    is_several = isinstance(inputs, Mapping) or (is_several and all(map(_is_array, inputs)))
    if is_several or (_is_array(inputs) and len(inputs) and not _is_plain(inputs[0])):
        batch = _one_batch(inputs)
        if y.ndim and len(y) != count(batch):
            raise InputError(f"There are {count(batch):,} samples but {len(y):,} labels.")
        rows, target = choose_rows(count(batch), limit, seed), target_of(y)
        labels = y[rows] if y.ndim else None
        samples = _from_batch(MEMORY, take(batch, rows), wanted, MIN_SAMPLES, seed, labels, target)
        return _for_whole(samples, target, vocabulary_of(batch))
    if is_pair or _is_array(inputs) or hasattr(inputs, "iloc") or hasattr(inputs, "toarray"):
        return load((inputs, y if y.ndim else None))
    with read_pairs(source, limit, seed) as (stream, _):
        pairs = [batches.map_leaves(_owned, pair) for pair in stream]
    if not pairs:
        raise InputError("The data set is empty: it gave no samples.")
    target, vocabulary, warnings = survey(source, pairs, seed)
    items = [inputs_of(item) for item, _ in pairs]
    labels = None if target.kind == "other" else as_targets([label for _, label in pairs])
    if _is_plain(items[0]):
        samples = load((items, labels), target)
    else:
        batch = batches.collated(items)
        samples = _from_batch(MEMORY, batch, wanted, MIN_SAMPLES, seed, labels, target)
    return _for_whole(replace(samples, warnings=samples.warnings + warnings), target, vocabulary)


def _for_whole(samples: Samples, target: Target, vocabulary: int | None) -> Samples:
    """With the outputs and the token ids that all of the data needs, and not these rows alone."""
    outputs = DEFAULT_CLASSES if target in (Target(), ("classes", 1)) else target.outputs
    tasks = (task for task in samples.tasks if vocabulary or not task.vocabulary)
    whole = (replace(t, classes=outputs, vocabulary=t.vocabulary and vocabulary) for t in tasks)
    return replace(samples, tasks=tuple(whole))


def _owned(leaf: Any) -> Any:
    """A source may fill one buffer again and again."""
    return leaf.detach().clone() if isinstance(leaf, Tensor) else copy.copy(leaf)


def _is_set(option: Any) -> bool:
    return len(option) > 0 if isinstance(option, Sized) else option is not None


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 0


def _is_plain(sample: Any) -> bool:
    """Whether it can only be a picture or a row of numbers, which the loader knows how to scale."""
    if isinstance(sample, tuple | list):
        return isinstance(sample[0], float)
    if not _is_array(sample):
        return not isinstance(sample, Mapping)
    kind = str(sample.dtype)
    if sample.ndim <= 2:  # a row of integers may be token ids, and a matrix of floats a series
        return "int" in kind if sample.ndim == 2 else "int" not in kind or "uint8" in kind
    return sample.ndim == 3 and min(sample.shape[0], sample.shape[2]) <= IMAGE_CHANNELS


def _from_dataset(data: Dataset, wanted: int, seed: int, source: Any = None) -> Samples:
    pool = max(wanted, POOL)
    order = np.random.default_rng(seed).permutation(len(data.X))[: 2 * pool]
    rows = order[np.sort(distinct_rows(data.X[order]))][:pool]
    warnings = _check_distinct(data.name, len(rows), len(order), wanted, MIN_SAMPLES)
    values = torch.from_numpy(data.scaled(rows))
    values = (values.permute(0, 3, 1, 2) if data.is_images else values).contiguous()
    # Whoever has loaded a data set with its classes means them as classes.
    y = torch.tensor(data.y[rows]) * (data.target.kind == "classes" or isinstance(source, Dataset))
    tasks, series, ids, vocabulary = [Task.for_shape(values.shape[1:], 1)], None, None, None
    X, is_file = data.X[rows], isinstance(source, str | os.PathLike)
    is_coded = {how.kind for how in data.encoding.columns} - {"number", "vector", "left out"}
    if is_file and data.may_be_series and X.shape[1] != X.shape[2]:
        tasks += _as_given(series := torch.from_numpy(X[..., 0]))
    elif X.ndim == 2 and not is_coded and 0 <= X.min() <= X.max() < MOST_IDS and not (X % 1).any():
        is_sampled = is_file and str(source).lower().endswith(".npy")
        vocabulary = int((read_npy(user_path(source)) if is_sampled else data.X).max()) + 1
        tasks += _as_given(ids := torch.from_numpy(X).long())
    samples = Samples(data.name, tuple(tasks), y, values, series, data.warnings + warnings, ids=ids)
    if data.raw_targets is not None:
        targets = target_rows(data.raw_targets[rows], are_classes=False)
    else:
        targets = target_rows(
            (data.values if data.has_numbers else data.y)[rows], not data.has_numbers
        )
    return _for_whole(replace(samples, targets=targets), data.target, vocabulary)


def _as_given(batch: Batch) -> list[Task]:
    """The task of a batch as it is and, for series whose steps come first, transposed."""
    shape = tuple(leading(batch).shape[1:])
    shapes = [shape, shape[::-1]] if is_series(shape) and shape[0] > shape[1] else [shape]
    return [Task.for_shape(sides, DEFAULT_CLASSES, vocabulary_of(batch)) for sides in shapes]


def _from_batch(
    name: str,
    batch: Batch,
    wanted: int,
    least: int,
    seed: int,
    labels: np.ndarray | None = None,
    target: Target = Target(),  # noqa: B008
) -> Samples:
    total, parts = count(batch), []
    map_samples(lambda tensor: parts.append(tensor.reshape(total, -1).double()), batch)
    flat = torch.cat(parts, 1)
    if flat.isnan().any() or leading(batch).isinf().any():
        raise InputError(f"There is a NaN or an infinite value in {name}. Drop those samples.")
    rows = np.random.default_rng(seed).permutation(distinct_rows(flat.numpy()))
    warnings = _check_distinct(name, len(rows), total, wanted, least)
    batch = take(batch, rows)
    codes, targets = np.zeros(total, int), None
    if labels is not None and target.kind == "classes":
        codes = encode_labels(name, labels, total)[0]
        targets = target_rows(codes[rows], are_classes=True)
    elif labels is not None and target.kind != "other":
        targets = target_rows(labels[rows], are_classes=False)
    first, tasks = leading(batch), _as_given(batch)
    # Series may be grey images, and token ids may be counts.
    values = first.float()
    if values.ndim == 2:
        values = (values - values.mean(0)) / values.std(0, correction=0).clamp(min=1e-12)
    plain = {2: values, 3: values[:, None], 4: values}.get(values.ndim)
    if plain is not None:
        is_likelier = first.min() < 0 if tasks[0].vocabulary else first.shape[-1] == first.shape[-2]
        tasks.insert(0 if is_likelier else 1, Task.for_shape(plain.shape[1:], DEFAULT_CLASSES))
    y = torch.from_numpy(codes[rows])
    return Samples(name, tuple(dict.fromkeys(tasks)), y, plain, batch, warnings, targets=targets)


def _check_distinct(name: str, distinct: int, total: int, wanted: int, least: int) -> tuple:
    if distinct < least:
        held = f"only {distinct}" if distinct == total else f"identical copies of {distinct}"
        raise InputError(
            f"A probe needs at least {least} distinct images or other samples, but {name} holds "
            f"{held}. Give more, or give only their shape as input_shape."
        )
    warning = f"{name} has {distinct} distinct samples, where {wanted} were wanted."
    return (warning,) if distinct < wanted else ()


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
