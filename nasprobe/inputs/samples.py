"""The samples that probe a network: chosen once, then fitted to the input that it takes."""

import functools
import hashlib
import math
import os
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from entanglement.common import Compute, InputError, check_choice, user_path
from entanglement.data import (
    Dataset,
    GivenData,
    Target,
    choose_rows,
    distinct_rows,
    encode_labels,
    is_series,
    photo_crops,
    read_inputs,
    read_npy,
)
from nasprobe.inputs.batches import (
    Batch,
    as_batch,
    collated,
    content,
    count,
    leading,
    map_samples,
    take,
    tensors_in,
)
from nasprobe.inputs.tasks import Shape, Task, get_task, resized

MIN_SAMPLES = 4
MAX_SAMPLES = 10_000  # FisherS and the angles look at every pair
MOST_LABELLED = 1024  # that the score regresses the targets on
LARGE_IMAGE = 64 * 64
FIRST_INPUT = "the first input"
POOL = 256
NARROW_TABLE = 256  # columns, at most
PHOTO_PIXELS = 32, 64  # at least, at most
DEFAULT_CLASSES = 10
MOST_IDS = 1_000_000  # larger numbers in a table are measurements
MEMORY = "the data"


@dataclass(frozen=True, eq=False)
class Samples:
    """Distinct samples in random order.

    Attributes:
        tasks: The ways to take them, likeliest first: ``(N, 28, 28)`` may be images or series.
        values: As images ``(N, C, H, W)`` or standardised vectors, if they can be read so.
        given: As they came, if a model may take them so: series, token ids, tuples and dicts.
        ids: Whole numbers from a file or a table, for a network that takes only token ids.
        example: The user's example batch, in its own order and with any rows that repeat.
        is_stand_in: Whether they are the built-in photos, which say nothing of the user's inputs.
        targets: A row of numbers for each sample, which for a class is one-hot.
        more: `MOST_LABELLED` samples of a narrow table, which spare reading it again.
    """

    name: str
    tasks: tuple[Task, ...]
    labels: Tensor
    values: Tensor | None = None
    given: Batch = None
    warnings: tuple[str, ...] = ()
    targets: Tensor | None = None
    ids: Tensor | None = None
    example: Batch = None
    is_stand_in: bool = False
    more: "Samples | None" = None

    def digest(self, with_targets: bool = False) -> str:
        shape = self.tasks[0].input_shape if self.values is None else tuple(self.values.shape[1:])
        digest = hashlib.sha256(repr(shape).encode())
        targets = self.targets if with_targets else None
        for tensor in tensors_in([self.values, self.labels, self.given, targets]):
            digest.update(content(tensor))
        return digest.hexdigest()[:32]

    def fitted(self, task: Task, most_images: int | None = None) -> Batch:
        """The samples as a network for ``task`` takes them."""
        shape = task.input_shape
        given = leading(self.given) if task.name == FIRST_INPUT else self.given
        if self.is_given_as(task):
            return given
        text = next((own for own in self.tasks if own.vocabulary), None)
        if text and task.vocabulary and shape <= text.input_shape:
            ids, length = given if self.ids is None else self.ids, text.input_shape
            if (vocabulary_of(ids) or 0) <= task.vocabulary:
                return map_samples(lambda t: t[:, : shape[0]] if t.shape[1:2] == length else t, ids)
        if given is not None and len(shape) == 2 and leading(given).shape[1:] == shape[::-1]:
            return leading(given).mT.contiguous()  # series whose steps came first
        if task.vocabulary:
            return _made_up_text(len(self.labels), shape, task.vocabulary)
        values = self.values
        if values is not None and values.ndim == 4:
            return _from_images(values[:most_images], shape)
        if values is not None and math.prod(shape) == values.shape[1] and len(shape) != 3:
            return values.reshape(-1, *shape)
        own = self.tasks[0]
        raise InputError(
            f"The network takes inputs shaped {shape}, but {self.name} holds {own.form} shaped "
            f"{own.input_shape}. Give data of the form that it takes."
        )

    def with_standard_channels(self, task: Task) -> "Samples":
        """Series with each of the ``task``'s channels at mean 0 and variance 1."""
        series = self.given
        if task.form != "series" or not isinstance(series, Tensor):
            return self
        axes = 0, 2 if series.shape[1:] == task.input_shape else 1
        deviation, mean = torch.std_mean(series.double(), axes, correction=0, keepdim=True)
        return replace(self, given=((series - mean) / deviation.where(deviation > 0, 1)).float())

    def tasks_for(self, task: Task) -> tuple[Task, ...]:
        """Of several tensors, all but the first may be masks or extras that a model never takes."""
        is_single = self.given is None or isinstance(self.given, Tensor)
        return (task,) if is_single else (task, replace(task, name=FIRST_INPUT))

    def is_given_as(self, task: Task) -> bool:
        if self.given is None or leading(self.given).shape[1:] != task.input_shape:
            return False
        needed = vocabulary_of(self.given)
        return needed <= (task.vocabulary or 0) if needed else not task.vocabulary


def vocabulary_of(batch: Batch) -> int | None:
    """How many token ids there are at least, if the batch holds ids."""
    first = leading(batch)
    return None if first.is_floating_point() or first.ndim > 2 else max(int(first.max()), 0) + 1


def probing_samples(
    given: GivenData, example: Any, wanted: int, shape: Shape | None, compute: Compute
) -> Samples:
    """From the data, the ``example`` or else the built-in photos, for inputs of ``shape``."""
    dataset, side, seed = given.source, given.image_size, compute.seed
    if dataset is not None and example is not None:
        raise InputError("Give either dataset or example, not both.")
    if dataset is None and check_choice("split", given.split, ("train", "test")) != "train":
        raise InputError("The built-in photos have no test split. Name a data set too.")
    if dataset is None and (options := _file_options(given)):
        raise InputError(f"{options[0]} says how to read a data set. Name one too.")
    if example is not None:
        batch = _one_batch(example)
        samples = replace(_from_batch("the example", batch, 2, seed=0), example=batch)
    elif dataset is None:
        # Crops of the built-in photos, with enough detail for the size that the network takes.
        pixels = int(np.clip(side or (shape[-1] if shape else 0), *PHOTO_PIXELS))
        pool = max(wanted, POOL)
        crops = photo_crops(pool + pool // 8, pixels, seed)  # a few crops come twice
        task = Task.for_shape(get_task(None).input_shape, DEFAULT_CLASSES)
        samples = _from_dataset(crops, wanted, seed)
        samples = replace(samples, tasks=(task,), is_stand_in=True, targets=None)
    else:
        samples = _chosen(given, wanted, compute)
    if side is None:
        return samples
    images = [task for task in samples.tasks if task.form == "images"]
    if not images or samples.values is None:
        raise InputError(f"image_size is for one batch of images, which {samples.name} is not.")
    return replace(samples, tasks=(resized(images[0], (images[0].channels, side, side)),))


def labelled_samples(given: GivenData, chosen: Samples, compute: Compute) -> Samples | None:
    """Those that the score reads the targets of, if there are any.

    A narrow table gets more than were ``chosen``. Its rows cost little, and a few hundred show
    only what a linear model could learn.
    """
    if not _is_narrow_table(chosen) or isinstance(given.source, Iterator):
        return None if chosen.targets is None else chosen
    return chosen.more or _chosen(given, MOST_LABELLED, compute)


def _is_narrow_table(samples: Samples) -> bool:
    task = samples.tasks[0]
    is_narrow = task.form == "vectors" and task.resolution <= NARROW_TABLE
    return is_narrow and samples.targets is not None


def _one_batch(inputs: Any) -> Batch:
    batch = as_batch(inputs)
    if any(tensor.ndim for tensor in tensors_in(batch)):
        return batch
    raise InputError(
        "The inputs must be one batch as the model takes it: a tensor, or a tuple or dict of "
        f"tensors, not this {type(inputs).__name__}. Give a data set or a loader as dataset=."
    )


def _chosen(given: GivenData, wanted: int, compute: Compute) -> Samples:
    """A seeded choice of at least ``wanted`` samples, where the data has that many."""
    source, seed, limit = given.source, compute.seed, max(wanted, POOL)
    load = functools.partial(given.load, compute, need_labels=False, limit=limit)
    read = None if _file_options(given) else read_inputs(source, limit, seed)
    if read is None or read.target is None:
        data = load(source=source if read is None else (read.inputs, read.labels))
        samples = _from_dataset(data, wanted, seed, source)
        depends_on_limit = min(limit, MOST_LABELLED) <= len(data.X) <= limit
        if _is_narrow_table(samples) and not depends_on_limit and wanted != MOST_LABELLED:
            return replace(samples, more=_from_dataset(data, MOST_LABELLED, seed, source))
        return samples
    form, inputs, labels, _, vocabulary, warnings = read
    if form == "plain":
        data = replace(load(source=(inputs, labels)), target=read.target)
        samples = _from_dataset(data, wanted, seed)
    elif form == "samples":
        samples = _from_batch(MEMORY, collated(inputs), wanted, seed, labels, read.target)
    else:
        batch = _one_batch(inputs)
        if labels is not None and len(labels) != count(batch):
            raise InputError(f"There are {count(batch):,} samples but {len(labels):,} labels.")
        rows, vocabulary = choose_rows(count(batch), limit, seed), vocabulary_of(batch) or 0
        labels = None if labels is None else labels[rows]
        samples = _from_batch(MEMORY, take(batch, rows), wanted, seed, labels, read.target)
    samples = replace(samples, warnings=samples.warnings + warnings)
    return _for_whole(samples, read.target, vocabulary)


def _for_whole(samples: Samples, target: Target, vocabulary: int | None) -> Samples:
    """With the outputs and the token ids that all of the data needs, and not these rows alone."""
    outputs = DEFAULT_CLASSES if target in (Target(), ("classes", 1)) else target.outputs
    tasks = (task for task in samples.tasks if vocabulary or not task.vocabulary)
    whole = (replace(t, classes=outputs, vocabulary=t.vocabulary and vocabulary) for t in tasks)
    return replace(samples, tasks=tuple(whole))


def _file_options(given: GivenData) -> list[str]:
    """Those of the options that only the loader knows, and that were given."""
    options = {name: getattr(given, name) for name in ("label", "drop", "embed")}
    return [k for k, v in options.items() if (len(v) if isinstance(v, Sized) else v is not None)]


def _from_dataset(data: Dataset, wanted: int, seed: int, source: Any = None) -> Samples:
    pool = max(wanted, POOL)
    order = np.random.default_rng(seed).permutation(len(data.X))[: 2 * pool]
    rows = order[np.sort(distinct_rows(data.X[order]))][:pool]
    warnings = _check_distinct(data.name, len(rows), len(order), wanted)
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
    numbers = data.values if data.has_numbers and data.raw_targets is None else data.raw_targets
    targets, warnings = _targets(data.y, numbers, rows), data.warnings + warnings
    samples = Samples(data.name, tuple(tasks), y, values, series, warnings, targets, ids)
    return _for_whole(samples, data.target, vocabulary)


def _as_given(batch: Batch) -> list[Task]:
    """The task of a batch as it is and, for series whose steps come first, transposed."""
    shape = tuple(leading(batch).shape[1:])
    shapes = [shape, shape[::-1]] if is_series(shape) and shape[0] > shape[1] else [shape]
    return [Task.for_shape(sides, DEFAULT_CLASSES, vocabulary_of(batch)) for sides in shapes]


def _from_batch(
    name: str,
    batch: Batch,
    wanted: int,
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
    warnings = _check_distinct(name, len(rows), total, wanted)
    batch = take(batch, rows)
    codes = np.zeros(total, int)
    if labels is not None and target.kind == "classes":
        codes = encode_labels(name, labels, total)[0]
    targets = _targets(codes, labels if target.kind in ("numbers", "multi-label") else None, rows)
    first, tasks = leading(batch), _as_given(batch)
    # Stored scores are filed by a digest of these values, so their rounding must stay.
    values = first.float()
    if values.ndim == 2:
        values = (values - values.mean(0)) / values.std(0, correction=0).clamp(min=1e-12)
    # Series may be grey images, and token ids may be counts.
    plain = {2: values, 3: values[:, None], 4: values}.get(values.ndim)
    if plain is not None:
        is_likelier = first.min() < 0 if tasks[0].vocabulary else first.shape[-1] == first.shape[-2]
        tasks.insert(0 if is_likelier else 1, Task.for_shape(plain.shape[1:], DEFAULT_CLASSES))
    y = torch.from_numpy(codes[rows])
    return Samples(name, tuple(dict.fromkeys(tasks)), y, plain, batch, warnings, targets)


def _targets(codes: np.ndarray, numbers: np.ndarray | None, rows: np.ndarray) -> Tensor | None:
    """Standardised ``numbers`` with 0 in gaps, else one-hot classes; ``None`` if all equal."""
    if numbers is None:
        targets = codes[rows, None] == np.unique(codes[rows])
    else:
        known = np.ma.masked_invalid(numbers[rows].reshape(len(rows), -1).astype(float))
        targets = ((known - known.mean(0)) / known.std(0)).filled(0)
    return torch.tensor(targets, dtype=torch.float32) if (targets != targets[0]).any() else None


def _check_distinct(name: str, distinct: int, total: int, wanted: int) -> tuple[str, ...]:
    if distinct < (least := min(wanted, MIN_SAMPLES)):
        held = f"only {distinct}" if distinct == total else f"identical copies of {distinct}"
        raise InputError(
            f"A probe needs at least {least} distinct images or other samples, but {name} holds "
            f"{held}. Give more, or give only their shape as input_shape."
        )
    warning = f"{name} has {distinct} distinct samples, where {wanted} were wanted."
    return (warning,) if distinct < wanted else ()


def _made_up_text(count: int, shape: Shape, vocabulary: int) -> Tensor:
    """Ids whose frequencies follow Zipf's law, as words do."""
    ranks = vocabulary ** np.random.default_rng(0).random((count, *shape))
    return torch.from_numpy(ranks.astype(np.int64) % vocabulary)


def _from_images(images: Tensor, shape: Shape) -> Tensor:
    """With each channel at mean 0 and variance 1."""
    if len(shape) == 3:
        return _standardised(_resized(images, shape))
    # A network for vectors or sequences gets the pixels of the smallest image that has enough.
    size, channels = math.prod(shape), images.shape[1]
    side = math.ceil(math.sqrt(size / channels))
    pixels = _from_images(images, (channels, side, side)).flatten(1)
    return pixels[:, torch.arange(size) * pixels.shape[1] // size].reshape(-1, *shape)


def _resized(images: Tensor, shape: Shape) -> Tensor:
    channels, height, width = shape
    if channels == 1:
        images = images.mean(1, keepdim=True)
    images = images[:, torch.arange(channels) % images.shape[1]]
    if height <= images.shape[2] and width <= images.shape[3]:
        return functional.adaptive_avg_pool2d(images, (height, width))
    return functional.interpolate(images, (height, width), mode="bilinear")


def _standardised(images: Tensor) -> Tensor:
    """It may overwrite ``images``."""
    # NumPy sums in one order, however many threads torch has.
    pixels = (images := images.contiguous()).numpy()
    step = 4 if pixels[0, 0].size > LARGE_IMAGE else 1
    some = pixels[:, :, ::step, ::step]
    mean = some.mean((0, 2, 3), np.float64, keepdims=True).astype(np.float32)
    deviation = some.std((0, 2, 3), np.float64, keepdims=True).astype(np.float32)
    return images.sub_(torch.from_numpy(mean)).div_(torch.from_numpy(deviation).clamp(min=1e-6))
