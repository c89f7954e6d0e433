"""Entanglement before and after pruning, with no copy across a split from its source."""

from dataclasses import dataclass, replace

import numpy as np

from entanglement.common import progress, run_tasks
from entanglement.data import Dataset
from entanglement.measures import class_samples
from entanglement.measures.sampling import FOLDS
from entanglement.measures.separation import BalancedPair
from entanglement.measuring.plan import Codes, Plan


@dataclass(frozen=True)
class Version:
    """A data set, and a group for each row: equal rows and their noisy copies share one."""

    dataset: Dataset
    groups: np.ndarray


def pair_errors(
    version: Version, plan: Plan, label: str, seed: int, jobs: int
) -> dict[Codes, float | None]:
    """The held-out linear error of each planned pair, on rows drawn anew from ``version``."""
    samples = class_samples(version.dataset.y, plan.samples, plan.per_class, seed)
    version.dataset.scaled([0])  # workers then inherit the scaling
    shared = (version, replace(plan, samples=samples))
    return dict(progress(run_tasks(_pair_error, shared, plan.pairs, jobs), label, len(plan.pairs)))


def _pair_error(shared: tuple[Version, Plan], codes: Codes) -> float | None:
    version, plan = shared
    if any(len(np.unique(version.groups[plan.samples[code]])) < FOLDS for code in codes):
        return None
    rows = plan.rows(codes)
    return BalancedPair(version.dataset.scaled(rows), version.groups[rows]).linear_error
