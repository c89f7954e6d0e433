"""The samples that probe a network: chosen once, then fitted to the input that it takes."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, content, leading, map_samples, tensors_in
from nasprobe.inputs.tasks import Shape, Task

MIN_SAMPLES = 4
MAX_SAMPLES = 10_000  # FisherS and the angles look at every pair
MOST_LABELLED = 1024  # that the score regresses the targets on
LARGE_IMAGE = 64 * 64
FIRST_INPUT = "the first input"


@dataclass(frozen=True, eq=False)
class Samples:
    """Distinct samples in random order.

    Attributes:
        tasks: The ways to read them, likeliest first: ``(N, 28, 28)`` may be images or series.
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

    def fitted(self, task: Task) -> Batch:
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
            return _from_images(values, shape)
        if values is not None and math.prod(shape) == values.shape[1] and len(shape) != 3:
            return values.reshape(-1, *shape)
        own = self.tasks[0]
        raise InputError(
            f"The network takes inputs shaped {shape}, but {self.name} holds {own.form} shaped "
            f"{own.input_shape}. Give data of the form that it takes."
        )

    def readings_of(self, task: Task) -> tuple[Task, ...]:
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
    # NumPy sums in one order, however many threads torch has.
    pixels = images.contiguous().numpy()
    step = 4 if pixels[0, 0].size > LARGE_IMAGE else 1
    some = pixels[:, :, ::step, ::step]
    mean = some.mean((0, 2, 3), np.float64, keepdims=True).astype(np.float32)
    deviation = some.std((0, 2, 3), np.float64, keepdims=True).astype(np.float32)
    return torch.from_numpy(pixels - mean).div_(torch.from_numpy(deviation).clamp(min=1e-6))
