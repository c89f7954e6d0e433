"""The runs of each kind of study: their data, and the sample complexity that is found on it.

The data's entanglement, intrinsic dimension and extrinsic dimension are set independently.

- Spirals are two arms whose angle runs to ``level * pi``. The paper has no pi, but without it a
  line separates every level. Steps are a square that a staircase of ``level`` treads halves.
- Uniform columns raise the intrinsic dimension, and columns of zeros the extrinsic one, which does
  not count the former. The points are then rotated at random.
- Images are pruned to the share ``level`` on both sides of the split, and only the training side
  is refilled. Uniform noise on a random set of pixel values adds dimensions.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from entanglement.common import InputError, resolve_device, torch_threads
from entanglement.data import Dataset, distinct_rows, name_list
from entanglement.measures.boundary import log_gradient_norms
from entanglement.pruning.boundary import NOISE, lowest_per_class, refilled
from entanglement.samples.curves import crossing, stratified_order
from entanglement.studies.designs import OWN_EXTRINSIC, OWN_INTRINSIC, Design, GridPoint
from entanglement.training.trainer import StackRecipe, accuracies, train_classifier, train_stack

Points = tuple[np.ndarray, np.ndarray]

TEST_SIZE = 2000
GPU_STACK_SAMPLES = 2**27  # what all the networks of one stack see, over all their steps
IMAGE_TEST_SHARE, MIN_IMAGES = 0.25, 20


def spirals(count: int, level: float, generator: np.random.Generator) -> Points:
    """Two arms in the unit square, each the negative of the other, turning by ``level * pi``."""

    def arm(fraction: np.ndarray) -> np.ndarray:
        angle = fraction * level * np.pi
        return np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])

    y = generator.integers(2, size=count)
    points = arm(generator.random(count)) * (1 - 2 * y)[:, None]
    extent = np.abs(arm(np.linspace(0, 1, 4097))).max(axis=0)
    return np.clip((points / extent + 1) / 2, 0, 1), y


def steps(count: int, level: float, generator: np.random.Generator) -> Points:
    """Uniform points in the unit square, split in half by a staircase with ``level`` treads."""
    points = generator.random((count, 2))
    height = (np.floor(points[:, 0] * level) + 0.5) / level
    return points, (points[:, 1] > height).astype(np.int64)


def embed(
    points: np.ndarray, uniform: int, zeros: int, generator: np.random.Generator
) -> np.ndarray:
    """Append ``uniform`` random columns (intrinsic) and ``zeros`` (extrinsic), then rotate.

    Embed training and test points in one call, so that they share the rotation.
    """
    count = len(points)
    padded = np.hstack([points, generator.random((count, uniform)), np.zeros((count, zeros))])
    rotation, triangle = np.linalg.qr(generator.normal(size=(padded.shape[1],) * 2))
    return padded @ (rotation * np.sign(np.diag(triangle)))  # the signs make it Haar-uniform


def add_image_dimensions(
    images: np.ndarray, dimensions: int, generator: np.random.Generator
) -> np.ndarray:
    """Add uniform noise on [0, 1] to one random set of ``dimensions`` values of every image.

    A value is one channel of one pixel. The sums are not clipped, so none is lost on white.
    """
    flat = images.reshape(len(images), -1).copy()
    chosen = generator.permutation(flat.shape[1])[:dimensions]
    flat[:, chosen] += generator.random((len(flat), dimensions), dtype=np.float32)
    return flat.reshape(images.shape)


GENERATORS = {"spiral": spirals, "step": steps}


@dataclass(frozen=True)
class Problem:
    """A run's two-class data. Every prefix of ``pools[repeat]`` is a training set."""

    X: np.ndarray
    y: np.ndarray
    pools: np.ndarray
    test: np.ndarray


class Study(ABC):
    """What is sent to the workers.

    Attributes:
        settings: Everything that the results depend on.
        sizes_at_once: How many training sizes share a stack.
        available: What a sample complexity is a share of.
    """

    warnings: tuple[str, ...] = ()
    available = 1

    def __init__(self, design: Design, recipe: StackRecipe, **settings: Any) -> None:
        self.design, self.recipe, self.sizes_at_once = design, recipe, len(design.sizes)
        self.settings = asdict(design) | asdict(recipe) | settings

    def batches(self) -> list[tuple[GridPoint, ...]]:
        """The runs that are trained together. They never depend on what is already finished."""
        return [(run,) for run in self.design.runs]

    def prepared(self) -> "Study":
        """Do the work that all runs share."""
        return self

    @abstractmethod
    def problem(self, run: GridPoint) -> Problem: ...

    def measure(self, runs: Sequence[GridPoint]) -> list[float]:
        """The sample complexity of each run, all of one shape; ``inf`` if it is censored.

        Sizes are trained from the smallest up, until no larger one could change an answer.
        """
        design, sizes, problems = self.design, self.design.sizes, [*map(self.problem, runs)]
        device, stride = resolve_device(design.device), len(problems[0].y)
        X = torch.from_numpy(np.concatenate([problem.X for problem in problems])).to(device)
        y = torch.from_numpy(np.concatenate([problem.y for problem in problems])).to(device)
        curves = np.empty((len(runs), 0))
        for start in range(0, len(sizes), self.sizes_at_once):
            subsets, seeds, tests = [], [], []
            for index, (run, problem) in enumerate(zip(runs, problems, strict=True)):
                for size in sizes[start : start + self.sizes_at_once]:
                    for repeat, pool in enumerate(problem.pools):
                        subsets.append(index * stride + pool[:size])
                        seeds.append((*run.seed(design.seed), repeat, size))
                        tests.append(index * stride + problem.test)
            stack = train_stack(X, y, subsets, seeds, 2, self.recipe)
            scores = accuracies(stack, X, y, np.stack(tests)).reshape(len(runs), -1, design.repeats)
            curves = np.hstack([curves, scores.mean(axis=2)])
            # A failure at each size to come is the worst that could still happen.
            padded = np.pad(curves, ((0, 0), (0, len(sizes) - curves.shape[1])))
            worst = [crossing(sizes, curve, design.target) for curve in padded.tolist()]
            if all(map(math.isfinite, worst)):
                break
        return [size / self.available for size in worst]


class SyntheticStudy(Study):
    """Of spirals or steps."""

    def __init__(self, design: Design) -> None:
        recipe = StackRecipe(design.steps, batch=32, learning_rate=0.02, width=32)
        super().__init__(design, recipe, test_size=TEST_SIZE)

    def batches(self) -> list[tuple[GridPoint, ...]]:
        """One run's networks keep a core busy. A GPU takes all the runs that have one width."""
        design = self.design
        if design.device == "cpu":
            return super().batches()
        by_width: dict[int, list[GridPoint]] = {}
        for run in design.runs:
            by_width.setdefault(run.intrinsic + run.extrinsic, []).append(run)
        samples = len(design.sizes) * design.repeats * design.steps * self.recipe.batch
        most = max(1, GPU_STACK_SAMPLES // samples)
        return [
            tuple(runs[start : start + most])
            for runs in by_width.values()
            for start in range(0, len(runs), most)
        ]

    def problem(self, run: GridPoint) -> Problem:
        """Fresh samples for each repeat, and one test set for them all."""
        design, generator = self.design, np.random.default_rng(run.seed(self.design.seed))
        training = design.repeats * design.max_size
        points, y = GENERATORS[design.kind](training + TEST_SIZE, run.entanglement, generator)
        uniform = run.intrinsic - OWN_INTRINSIC[design.kind]
        X = embed(points, uniform, run.extrinsic - OWN_EXTRINSIC, generator)
        X = (X - X[:training].mean(axis=0)).astype(np.float32)
        by_repeat = np.arange(training).reshape(design.repeats, -1)
        pools = np.stack([rows[stratified_order(y[rows], generator)] for rows in by_repeat])
        return Problem(X, y, pools, np.arange(training, len(y)))


class ImageStudy(Study):
    """Two classes of images: pruning lowers their entanglement, and noise adds dimensions.

    They are cut to equal sizes and split before anything is pruned. The first ``available`` are for
    training, and the rest for testing.
    """

    def __init__(
        self, design: Design, dataset: Dataset, classes: Sequence[str] | None = None
    ) -> None:
        if not dataset.is_images:
            raise InputError(
                f"{dataset.name} holds vectors, and this study needs images. "
                "For its learning curve, use `entangle samples`."
            )
        codes, values = _two_classes(dataset, classes), dataset.X[0].size
        if max(design.intrinsic) > values:
            raise InputError(
                f"Can't add {max(design.intrinsic)} dimensions to images of {values} values. "
                "List smaller ones with --intrinsic."
            )
        rows, self.warnings = _balanced_rows(dataset, codes, design.seed)
        self.X, self.y = dataset.scaled(rows), (dataset.y[rows] == codes[1]).astype(np.int64)
        self.available = len(rows) - 2 * round(IMAGE_TEST_SHARE * len(rows) / 2)
        super().__init__(
            replace(design, extrinsic=(values,), max_size=min(design.max_size, self.available)),
            StackRecipe.for_samples(self.X.shape[1:], design.steps),
            classes=[dataset.classes[code] for code in codes],
            digest=hashlib.sha256(np.ascontiguousarray(self.X).data).hexdigest()[:16],
            available=self.available,
            test_size=len(rows) - self.available,
            refill_noise=NOISE,
        )
        if design.device == "cpu":  # it gains more from stopping early than from stacking
            self.sizes_at_once = 1

    def prepared(self) -> Study:
        """Rank all images by one network, which sees the training ones alone."""
        device, split = resolve_device(self.design.device), self.available
        X, y = torch.from_numpy(self.X).to(device), torch.from_numpy(self.y).to(device)
        with torch_threads(1):  # so that the ranking does not depend on the number of cores
            network = train_classifier(X[:split], y[:split], seed=self.design.seed, device=device)
            self.scores = log_gradient_norms(network, X, y).cpu().numpy()
        return self

    def problem(self, run: GridPoint) -> Problem:
        """Both sides are pruned, as pruning stands for an easier distribution; one is refilled."""
        design, split, keep = self.design, self.available, run.entanglement
        y = self.y[:split]
        kept = lowest_per_class(self.scores[:split], y, keep)
        training, _ = refilled(self.X[:split], y, kept, seed=design.seed)
        test = split + np.flatnonzero(lowest_per_class(self.scores[split:], self.y[split:], keep))
        generator = np.random.default_rng(run.seed(design.seed))
        X = add_image_dimensions(np.concatenate([training, self.X[test]]), run.intrinsic, generator)
        pools = np.stack([stratified_order(y, generator) for _ in range(design.repeats)])
        return Problem(X, np.concatenate([y, self.y[test]]), pools, np.arange(split, len(X)))


def _two_classes(dataset: Dataset, names: Sequence[str] | None) -> list[int]:
    if names is None and len(dataset.classes) == 2:
        return [0, 1]
    codes = sorted({dataset.class_index(name) for name in names or ()})
    if len(codes) != 2:
        raise InputError(
            f"The study needs two different classes of {dataset.name}. "
            f"Name them with --classes, from: {name_list(dataset.classes)}."
        )
    return codes


def _balanced_rows(
    dataset: Dataset, codes: Sequence[int], seed: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Distinct rows, shuffled, with the two classes taking turns; and the warnings."""
    rows = np.flatnonzero(np.isin(dataset.y, codes))
    distinct = rows[distinct_rows(dataset.X[rows])]
    generator = np.random.default_rng(seed)
    members = [generator.permutation(distinct[dataset.y[distinct] == code]) for code in codes]
    count = min(map(len, members))
    if count < MIN_IMAGES:
        raise InputError(
            f"The study needs {MIN_IMAGES} distinct images of each class, and one has {count}. "
            "Add images, or choose other classes."
        )
    warnings = dataset.warnings
    if spare := len(rows) - 2 * count:
        warnings += (f"Left out {spare:,} image(s), to have two equal classes with no repeats.",)
    return np.column_stack([own[:count] for own in members]).ravel(), warnings
