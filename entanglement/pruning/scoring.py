"""Score every sample with networks trained on the set: its gradient norm, and its distance."""

import numpy as np
import torch

from entanglement.common import progress, run_tasks
from entanglement.measures.boundary import (
    log_gradient_norms,
    signed_distances,
    train_smooth_network,
)
from entanglement.measures.sampling import grouped_folds

DISTANCE_FOLDS = 3


def score_samples(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray, *, seed: int, jobs: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Every sample's ``gradient_scores``, and its signed distance in a network that never saw it.

    Rows of one group are held out together.
    """
    order = np.random.default_rng(seed).permutation(len(y))
    folds = np.empty_like(order)
    folds[order] = grouped_folds(y[order], groups[order], DISTANCE_FOLDS)
    tasks = [None, *range(DISTANCE_FOLDS)]
    jobs = jobs if device.type == "cpu" else 1
    finished = run_tasks(_score, (X, y, folds, seed, device), tasks, jobs, differentiates=True)
    results = dict(progress(finished, "Networks", len(tasks)))
    distances = np.empty(len(y))
    for fold in range(DISTANCE_FOLDS):
        distances[folds == fold] = results[fold]
    return results[None], distances


def _score(shared: tuple, fold: int | None) -> np.ndarray:
    """One network's work: the distances of a fold or, with none, every gradient score."""
    X, y, folds, seed, device = shared
    if fold is None:
        return gradient_scores(X, y, seed=seed, device=device)
    return _distances(X, y, folds == fold, seed, device)


def gradient_scores(
    X: np.ndarray, y: np.ndarray, *, seed: int, device: str | torch.device = "cpu"
) -> np.ndarray:
    """The natural logarithm of each scaled sample's gradient norm, in a network trained on all."""
    samples, codes = torch.as_tensor(X, device=device), torch.as_tensor(y, device=device)
    network = train_smooth_network(samples, codes, seed=seed, device=device)
    return log_gradient_norms(network, samples, codes).cpu().numpy()


def _distances(
    X: np.ndarray, y: np.ndarray, held: np.ndarray, seed: int, device: torch.device
) -> np.ndarray:
    """The signed distances of the rows in the mask ``held``, in a network trained on the others.

    They are NaN for a class that has no other rows, as the network knows no boundary for it.
    """
    distances = np.full(held.sum(), np.nan)
    known = np.isin(y[held], y[~held])
    if known.any():
        network = train_smooth_network(X[~held], y[~held], seed=seed, device=device)
        rows = np.flatnonzero(held)[known]
        samples, codes = (torch.as_tensor(values[rows], device=device) for values in (X, y))
        distances[known] = signed_distances(network, samples, codes).cpu().numpy()
    return distances
