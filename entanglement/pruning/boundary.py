"""The paper's pruning: thin out the samples nearest the class boundary, by their gradient norms."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from entanglement.common import Compute, InputError, progress, run_tasks
from entanglement.data import Dataset, name_list
from entanglement.data.arrays import BLOCK_VALUES
from entanglement.measures import class_samples
from entanglement.measures.boundary import (
    SCHEDULE,
    log_gradient_norms,
    signed_distances,
    train_smooth_network,
)
from entanglement.measures.sampling import FOLDS, copy_groups, grouped_folds
from entanglement.measures.separation import BalancedPair
from entanglement.measuring.plan import Codes, PairPlan, plan_pairs
from entanglement.pruning.result import PairChange
from entanglement.pruning.subsets import Subset, quota

MAX_VALUES = 250_000_000
DISTANCE_FOLDS = 3
RARE = 0.2  # of the largest class
NOISE = 0.05
# A column with no more values than this, each seen this often on average, has levels.
MOST_LEVELS, ROWS_PER_LEVEL = 20, 5


def clear_boundary(
    dataset: Dataset,
    pairs: list[Codes],
    keep: float,
    noise: float | None,
    per_class: int | None,
    compute: Compute,
) -> Subset:
    """Keep the lowest norms and, given ``noise``, refill. Compare with removal at random."""
    if dataset.X.size > MAX_VALUES:
        raise InputError(
            f"{dataset.name} holds {dataset.X.size:,} values, and pruning's limit is "
            f"{MAX_VALUES:,}. Use --classes, a smaller --image-size, or a part of the data."
        )
    plan, groups = plan_pairs(dataset, pairs, per_class, compute.seed), copy_groups(dataset.X)
    codes = pd.factorize(dataset.y)[0]  # in order of appearance, so that names sway nothing

    def only(kept: np.ndarray) -> tuple[Dataset, np.ndarray]:
        """The set with only the rows ``kept``, or their copies too, and each row's source."""
        if noise is None:
            return dataset.take(kept), np.flatnonzero(kept)
        filled, sources = refilled(dataset.X, codes, kept, noise=noise, seed=compute.seed)
        return replace(dataset, X=filled), sources

    def errors(label: str, data: Dataset, sources: Any = slice(None)) -> dict[Codes, float | None]:
        """Of each pair, on rows drawn anew. Equal rows and their noisy copies share a fold."""
        data.scaled([0])  # workers then inherit the scaling
        samples = class_samples(data.y, plan.samples, plan.per_class, compute.seed)
        anew = replace(plan, dataset=data, samples=samples, groups=groups[sources])
        finished = run_tasks(_linear_error, anew, plan.pairs, compute.jobs)
        return dict(progress(finished, label, len(plan.pairs)))

    scores, distances = _score_samples(dataset.scaled(), codes, groups, compute)
    kept = lowest_per_class(scores, dataset.y, keep)
    lots = np.random.default_rng([compute.seed, 1]).random(len(scores))
    before = errors("Before", dataset)
    after_random = errors("After random removal", *only(lowest_per_class(lots, dataset.y, keep)))
    pruned, sources = only(kept)
    after = errors("After pruning", pruned, sources)

    changes = tuple(
        PairChange(plan.names(pair), before[pair] or 0.0, after[pair], after_random[pair])
        for pair in plan.pairs
    )
    method = {"folds": FOLDS, "distance_folds": DISTANCE_FOLDS, "training": SCHEDULE}
    settings = {"per_class": plan.per_class, "method": method}
    warnings = plan.warnings + _warnings(dataset, changes, distances)
    columns = {
        "gradient_norm": np.exp(scores),
        "log10_gradient_norm": scores / math.log(10),
        "distance": np.abs(distances),
        "misclassified": distances < 0,
    }
    return Subset(pruned.X, sources, kept, settings, warnings, columns, changes)


def _linear_error(plan: PairPlan, codes: Codes) -> float | None:
    if any(len(np.unique(plan.groups[plan.samples[code]])) < FOLDS for code in codes):
        return None
    rows = plan.rows(codes)
    return BalancedPair(plan.dataset.scaled(rows), plan.groups[rows]).linear_error


def _score_samples(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray, compute: Compute
) -> tuple[np.ndarray, np.ndarray]:
    """Every sample's `gradient_scores`, and its signed distance in a network that never saw it.

    Rows of one group are held out together.
    """
    order = np.random.default_rng(compute.seed).permutation(len(y))
    folds = np.empty_like(order)
    folds[order] = grouped_folds(y[order], groups[order], DISTANCE_FOLDS)
    tasks, jobs = [None, *range(DISTANCE_FOLDS)], compute.training_jobs
    finished = run_tasks(_score, (X, y, folds, compute), tasks, jobs, differentiates=True)
    by_fold = dict(progress(finished, "Networks", len(tasks)))
    return by_fold[None], np.choose(folds, [by_fold[fold] for fold in range(DISTANCE_FOLDS)])


def _score(shared: tuple, fold: int | None) -> np.ndarray:
    """One network's work: the distances of a fold or, with none, every gradient score.

    A distance is NaN for a class that has no other rows, as the network knows no boundary for it.
    """
    X, y, folds, compute = shared
    seed, device = compute.seed, compute.device
    if fold is None:
        return gradient_scores(X, y, seed=seed, device=device)
    distances, trained = np.full(len(y), np.nan), folds != fold
    if (known := ~trained & np.isin(y, y[trained])).any():
        network = train_smooth_network(X[trained], y[trained], seed=seed, device=device)
        samples, codes = (torch.as_tensor(values[known], device=device) for values in (X, y))
        distances[known] = signed_distances(network, samples, codes).cpu().numpy()
    return distances


def gradient_scores(
    X: np.ndarray, y: np.ndarray, *, seed: int, device: str | torch.device = "cpu"
) -> np.ndarray:
    """The natural logarithm of each scaled sample's gradient norm, in a network trained on all."""
    samples, codes = torch.as_tensor(X, device=device), torch.as_tensor(y, device=device)
    network = train_smooth_network(samples, codes, seed=seed, device=device)
    return log_gradient_norms(network, samples, codes).cpu().numpy()


def lowest_per_class(scores: np.ndarray, y: np.ndarray, keep: float) -> np.ndarray:
    """A mask of the share ``keep`` of each class, and at least one row, with the lowest scores."""
    kept = np.zeros(len(y), dtype=bool)
    for code in np.unique(y):
        rows = np.flatnonzero(y == code)
        kept[rows[np.argsort(scores[rows], kind="stable")[: quota(keep, len(rows))]]] = True
    return kept


def refilled(
    X: np.ndarray, y: np.ndarray, kept: np.ndarray, *, noise: float = NOISE, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """``X`` with each row outside ``kept`` replaced by a noisy copy of a kept row of its class.

    Also gives the row of ``X`` that each new row came from. ``noise`` is the Gaussian's standard
    deviation, as a share of each column's own or, for images, of the range of the pixels. Values
    stay in their range, and columns of whole numbers or a few levels get only those they hold.
    """
    generator = np.random.default_rng(seed)
    sources = np.arange(len(y))
    for code in np.unique(y):
        gaps = ~kept & (y == code)
        sources[gaps] = generator.choice(np.flatnonzero(kept & (y == code)), gaps.sum())
    is_images = X.ndim == 4
    axis = None if is_images else 0
    low, high = X.min(axis).astype(float), X.max(axis).astype(float)
    spread = noise * (high - low if is_images else (X - X[0]).std(axis=0))
    levels = {} if is_images else _discrete_columns(X)
    result = X[sources]
    copies = np.flatnonzero(~kept)
    for rows in np.array_split(copies, 1 + len(copies) * X[0].size // BLOCK_VALUES):
        noisy = result[rows] + spread * generator.standard_normal((len(rows), *X.shape[1:]))
        noisy = noisy.clip(low, high)
        for column, values in levels.items():
            # A flag keeps its value, so that a category's flags still name just one category.
            wanted = noisy[:, column] if len(values) > 2 else result[rows, column]
            noisy[:, column] = values[np.searchsorted((values[:-1] + values[1:]) / 2, wanted)]
        result[rows] = noisy.round() if X.dtype == np.uint8 else noisy
    return result, sources


def _discrete_columns(X: np.ndarray) -> dict[int, np.ndarray]:
    """The sorted values of each column of counts, flags or levels."""
    few = min(MOST_LEVELS, len(X) / ROWS_PER_LEVEL)
    return {
        column: values.astype(np.float64)
        for column, values in enumerate(map(np.unique, X.T))
        if len(values) <= few or not (values % 1).any()
    }


def _warnings(
    dataset: Dataset, changes: tuple[PairChange, ...], distances: np.ndarray
) -> list[str]:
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
