"""The paper's pruning: thin out the samples nearest the class boundary, by their gradient norms."""

import math
from dataclasses import replace
from statistics import fmean

import numpy as np
import pandas as pd
import torch

from entanglement.common import InputError
from entanglement.data import Dataset, name_list
from entanglement.measures.boundary import SCHEDULE
from entanglement.measures.sampling import FOLDS, copy_groups
from entanglement.measuring.plan import Codes, plan_pairs
from entanglement.pruning.comparison import Version, pair_errors
from entanglement.pruning.records import Choice, PairChange
from entanglement.pruning.scoring import DISTANCE_FOLDS, score_samples
from entanglement.pruning.selection import lowest_per_class, refilled

MAX_VALUES = 250_000_000
RARE = 0.2  # of the largest class


def clear_boundary(
    dataset: Dataset,
    pairs: list[Codes] | None,
    *,
    keep: float,
    noise: float | None,
    per_class: int | None,
    seed: int,
    jobs: int,
    device: torch.device,
) -> Choice:
    """Keep the lowest norms and, given ``noise``, refill. Compare with removal at random."""
    if dataset.X.size > MAX_VALUES:
        raise InputError(
            f"{dataset.name} holds {dataset.X.size:,} values, and pruning's limit is "
            f"{MAX_VALUES:,}. Use --classes, a smaller --image-size, or a part of the data."
        )
    plan = plan_pairs(dataset, pairs, per_class, seed)
    groups = copy_groups(dataset.X)
    codes = pd.factorize(dataset.y)[0]  # in order of appearance, so that names sway nothing

    def without(kept: np.ndarray) -> tuple[Version, np.ndarray]:
        """The set with only the rows ``kept``, or their copies too, and each row's source."""
        if noise is None:
            return Version(dataset.take(kept), groups[kept]), np.flatnonzero(kept)
        filled, sources = refilled(dataset.X, codes, kept, noise=noise, seed=seed)
        return Version(replace(dataset, X=filled), groups[sources]), sources

    scores, distances = score_samples(
        dataset.scaled(), codes, groups, seed=seed, jobs=jobs, device=device
    )
    kept = lowest_per_class(scores, dataset.y, keep)
    lots = np.random.default_rng([seed, 1]).random(len(scores))
    before = pair_errors(Version(dataset, groups), plan, "Before", seed, jobs)
    control = without(lowest_per_class(lots, dataset.y, keep))[0]
    after_random = pair_errors(control, plan, "After random removal", seed, jobs)
    del control
    pruned, sources = without(kept)
    after = pair_errors(pruned, plan, "After pruning", seed, jobs)

    names = {pair: (dataset.classes[pair[0]], dataset.classes[pair[1]]) for pair in plan.pairs}
    changes = [
        PairChange(names[pair], before[pair] or 0.0, after[pair], after_random[pair])
        for pair in plan.pairs
    ]
    return Choice(
        X=pruned.dataset.X,
        sources=sources,
        kept=kept,
        columns={
            "gradient_norm": np.exp(scores),
            "log10_gradient_norm": scores / math.log(10),
            "distance": np.abs(distances),
            "misclassified": distances < 0,
        },
        settings={
            "per_class": plan.per_class,
            "method": {"folds": FOLDS, "distance_folds": DISTANCE_FOLDS, "training": SCHEDULE},
        },
        warnings=(*plan.warnings, *_warnings(dataset, changes, distances)),
        pairs=tuple(changes),
    )


def mean_change(changes: tuple[PairChange, ...]) -> dict[str, float | None]:
    """The means before, after, and after random removal, all over the same pairs."""
    complete = [change for change in changes if change.is_complete]
    over = {"before": complete or changes, "after": complete, "after_random": complete}
    return {
        name: fmean(getattr(change, name) for change in pairs) if pairs else None
        for name, pairs in over.items()
    }


def _warnings(dataset: Dataset, changes: list[PairChange], distances: np.ndarray) -> list[str]:
    warnings = []
    if incomplete := sum(not change.is_complete for change in changes):
        warnings.append(
            f"{incomplete} pair(s) have a class with fewer than {FOLDS} distinct "
            "samples left, too few to measure. Raise --keep."
        )
    if unknown := np.isnan(distances).sum():
        warnings.append(f"{unknown} sample(s) have no distance: their class has no other sample.")
    sizes, missed = np.bincount(dataset.y), np.bincount(dataset.y, distances < 0)
    if outvoted := np.flatnonzero((sizes < RARE * sizes.max()) & (2 * missed > sizes)).tolist():
        warnings.append(
            f"The network misclassifies most of {name_list([dataset.classes[n] for n in outvoted])}"
            ", as networks do with rare classes. For wrong labels, read the column 'doubtful'."
        )
    return warnings
