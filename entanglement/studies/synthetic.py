"""The runs of the spiral and step studies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from entanglement.common import resolve_device
from entanglement.samples.curves import stratified_order
from entanglement.studies.designs import OWN_EXTRINSIC, OWN_INTRINSIC, Design
from entanglement.studies.generators import embed, spirals, steps
from entanglement.studies.runs import Problem, Run, sample_complexities
from entanglement.training.trainer import StackRecipe

GENERATORS = {"spiral": spirals, "step": steps}
TEST_SIZE = 2000
GPU_STACK_SAMPLES = 2**27  # what all the networks of one stack see, over all their steps


@dataclass(frozen=True)
class SyntheticStudy:
    design: Design
    warnings: tuple[str, ...] = ()

    @property
    def recipe(self) -> StackRecipe:
        return StackRecipe(self.design.steps, batch=32, learning_rate=0.02, width=32)

    @property
    def settings(self) -> dict[str, Any]:
        return {**asdict(self.design), **asdict(self.recipe), "test_size": TEST_SIZE}

    def batches(self) -> list[tuple[Run, ...]]:
        """One run's networks keep a core busy. A GPU takes all the runs that have one width."""
        design = self.design
        if design.device == "cpu":
            return [(run,) for run in design.runs]
        by_width: dict[int, list[Run]] = {}
        for run in design.runs:
            by_width.setdefault(run.intrinsic + run.extrinsic, []).append(run)
        samples = len(design.sizes) * design.repeats * design.steps * self.recipe.batch
        most = max(1, GPU_STACK_SAMPLES // samples)
        return [
            tuple(runs[start : start + most])
            for runs in by_width.values()
            for start in range(0, len(runs), most)
        ]

    def prepared(self) -> "SyntheticStudy":
        return self

    def measure(self, runs: Sequence[Run]) -> list[float]:
        design, sizes = self.design, self.design.sizes
        problems = [self.problem(run) for run in runs]
        device = resolve_device(design.device)
        return sample_complexities(problems, sizes, design.target, self.recipe, device, len(sizes))

    def problem(self, run: Run) -> Problem:
        """Fresh samples for each repeat, and one test set for them all."""
        design, seed = self.design, run.seed(self.design.seed)
        generator = np.random.default_rng(seed)
        training = design.repeats * design.max_size
        points, y = GENERATORS[design.kind](training + TEST_SIZE, run.entanglement, generator)
        uniform = run.intrinsic - OWN_INTRINSIC[design.kind]
        X = embed(points, uniform, run.extrinsic - OWN_EXTRINSIC, generator)
        X = (X - X[:training].mean(axis=0)).astype(np.float32)
        draws = np.arange(training).reshape(design.repeats, -1)
        pools = np.stack([rows[stratified_order(y[rows], generator)] for rows in draws])
        return Problem(X, y, pools, np.arange(training, len(y)), seed)
