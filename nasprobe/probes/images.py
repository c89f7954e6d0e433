"""The samples that probe a network: chosen once, then fitted to the input that it takes."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from entanglement.common.errors import InputError
from entanglement.data import load_dataset
from entanglement.data.photos import photo_crops
from entanglement.data.splits import distinct_rows
from nasprobe.probes.weights import Draws, generator

MIN_SAMPLES = 4
MAX_SAMPLES = 10_000  # FisherS and the angles look at every pair
POOL = 256
PHOTO_PIXELS = 32
PERTURBATION = 0.01  # small enough to stay in the linear regime, large enough for float32

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Samples:
    """Distinct samples in random order: images as ``(N, C, H, W)``, or vectors."""

    name: str
    values: Tensor
    labels: Tensor
    warnings: tuple[str, ...] = ()

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape[1:])

    def digest(self) -> str:
        content = repr(self.shape).encode() + self.values.numpy().tobytes()
        return hashlib.sha256(content + self.labels.numpy().tobytes()).hexdigest()[:32]

    def fitted(self, shape: Shape) -> Tensor:
        """The samples in ``shape``, with each channel of an image at mean 0 and variance 1."""
        if len(self.shape) == 1:
            if math.prod(shape) != self.shape[0] or len(shape) == 3:
                raise InputError(
                    f"The network takes inputs shaped {shape}, but {self.name} holds vectors of "
                    f"{self.shape[0]} values. Give images, or vectors of the right length."
                )
            return self.values.reshape(-1, *shape)
        if len(shape) == 3:
            return _standardised(_resized(self.values, shape))
        # A network for vectors or sequences gets the pixels of the smallest image that has enough.
        size, channels = math.prod(shape), self.shape[0]
        side = math.ceil(math.sqrt(size / channels))
        pixels = self.fitted((channels, side, side)).flatten(1)
        return pixels[:, torch.arange(size) * pixels.shape[1] // size].reshape(-1, *shape)


def choose_samples(dataset: Any, count: int, seed: int, **loading: Any) -> Samples:
    """A seeded choice of at least ``count`` samples, where the data has that many."""
    wanted = max(count, POOL)
    if dataset is None:
        data = photo_crops(wanted + wanted // 8, PHOTO_PIXELS, seed)  # a few crops come twice
    else:
        data = load_dataset(dataset, need_labels=False, limit=wanted, seed=seed, **loading)
    order = np.random.default_rng(seed).permutation(len(data.X))[: 2 * wanted]
    rows = order[np.sort(distinct_rows(data.X[order]))][:wanted]
    if len(rows) < MIN_SAMPLES:
        held = (
            f"only {len(rows)}" if len(rows) == len(order) else f"identical copies of {len(rows)}"
        )
        raise InputError(
            f"A probe needs at least {MIN_SAMPLES} distinct images, but {data.name} holds {held}. "
            f"Give more: {count} is the default."
        )
    warnings = data.warnings
    if len(rows) < count:
        warnings += (f"{data.name} has {len(rows)} distinct samples, where {count} were wanted.",)
    values = torch.from_numpy(data.scaled(rows))
    values = values.permute(0, 3, 1, 2) if data.is_images else values
    return Samples(data.name, values.contiguous(), torch.from_numpy(data.y[rows]), warnings)


def batches_with_twin(inputs: Tensor, count: int, draws: Draws) -> Tensor:
    """For each draw, ``count`` inputs of its own, then a perturbed twin of the first of them."""
    count = min(count, len(inputs))
    batches = []
    for number in draws.numbers:
        batch = inputs[(number * count + torch.arange(count)) % len(inputs)]
        source = generator(draws.seed, number, "twin")
        noise = torch.randn(batch[:1].shape, dtype=batch.dtype, generator=source)
        batches.append(torch.cat([batch, batch[:1] + PERTURBATION * noise]))
    return torch.stack(batches)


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
    mean = pixels.mean((0, 2, 3), np.float64, keepdims=True)
    deviation = pixels.std((0, 2, 3), np.float64, keepdims=True)
    return torch.from_numpy(((pixels - mean) / np.maximum(deviation, 1e-6)).astype(np.float32))
