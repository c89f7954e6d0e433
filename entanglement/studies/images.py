"""The runs of the image study: pruning lowers the entanglement, and noise adds dimensions."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from entanglement.common import InputError, resolve_device, torch_threads
from entanglement.data import Dataset, distinct_rows, name_list
from entanglement.measures.boundary import log_gradient_norms
from entanglement.pruning.selection import NOISE, lowest_per_class, refilled
from entanglement.samples.curves import stratified_order
from entanglement.studies.designs import Design
from entanglement.studies.generators import add_image_dimensions
from entanglement.studies.runs import Problem, Run, sample_complexities
from entanglement.training.trainer import StackRecipe, train_classifier

TEST_SHARE = 0.25
MIN_CLASS_SIZE = 20


class ImageStudy:
    """Two classes of images, cut to equal sizes and split before anything is pruned."""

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
        self.available = len(rows) - 2 * round(TEST_SHARE * len(rows) / 2)
        self.design = replace(
            design, extrinsic=(values,), max_size=min(design.max_size, self.available)
        )
        self.recipe = StackRecipe.for_samples(self.X.shape[1:], design.steps)
        digest = hashlib.sha256(np.ascontiguousarray(self.X).data)
        self.settings: dict[str, Any] = {
            **asdict(self.design),
            **asdict(self.recipe),
            "classes": [dataset.classes[code] for code in codes],
            "digest": digest.hexdigest()[:16],
            "available": self.available,
            "test_size": len(rows) - self.available,
            "refill_noise": NOISE,
        }

    def batches(self) -> list[tuple[Run, ...]]:
        return [(run,) for run in self.design.runs]

    def prepared(self) -> "ScoredImages":
        """Rank all images by one network, which sees the training ones alone."""
        device, split = resolve_device(self.design.device), self.available
        X, y = torch.from_numpy(self.X).to(device), torch.from_numpy(self.y).to(device)
        with torch_threads(1):  # so that the ranking does not depend on the number of cores
            network = train_classifier(X[:split], y[:split], seed=self.design.seed, device=device)
            scores = log_gradient_norms(network, X, y).cpu().numpy()
        return ScoredImages(self.design, self.recipe, self.X, self.y, scores, split)


@dataclass(frozen=True)
class ScoredImages:
    """The first ``available`` images are for training, and the rest for testing."""

    design: Design
    recipe: StackRecipe
    X: np.ndarray
    y: np.ndarray
    scores: np.ndarray
    available: int

    def measure(self, runs: Sequence[Run]) -> list[float]:
        design, device = self.design, resolve_device(self.design.device)
        problems = [self.problem(run) for run in runs]
        # A CPU gains more from stopping at the target than from stacking convolutions.
        at_once = 1 if device.type == "cpu" else len(design.sizes)
        found = sample_complexities(
            problems, design.sizes, design.target, self.recipe, device, at_once
        )
        return [size / self.available for size in found]

    def problem(self, run: Run) -> Problem:
        """Both sides are pruned, as pruning stands for an easier distribution; one is refilled."""
        design, split, keep = self.design, self.available, run.entanglement
        y = self.y[:split]
        kept = lowest_per_class(self.scores[:split], y, keep)
        training, _ = refilled(self.X[:split], y, kept, seed=design.seed)
        test = split + np.flatnonzero(lowest_per_class(self.scores[split:], self.y[split:], keep))
        seed = run.seed(design.seed)
        generator = np.random.default_rng(seed)
        X = add_image_dimensions(np.concatenate([training, self.X[test]]), run.intrinsic, generator)
        pools = np.stack([stratified_order(y, generator) for _ in range(design.repeats)])
        return Problem(X, np.concatenate([y, self.y[test]]), pools, np.arange(split, len(X)), seed)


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
    each = min(map(len, members))
    if each < MIN_CLASS_SIZE:
        raise InputError(
            f"The study needs {MIN_CLASS_SIZE} distinct images of each class, and one has {each}. "
            "Add images, or choose other classes."
        )
    warnings = dataset.warnings
    if spare := len(rows) - 2 * each:
        warnings += (f"Left out {spare:,} image(s), to have two equal classes with no repeats.",)
    return np.column_stack([own[:each] for own in members]).ravel(), warnings
