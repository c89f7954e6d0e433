"""How much of the targets a linear map of some features explains, on samples that it never saw."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from entanglement.measures import centred, left_out_errors

PENALTIES = (0.03, 0.3, 3.0, 30.0)  # for features whose variances add up to 1
QUIET = 0.001  # a channel with under this share of the mean deviation is not scaled up in full
CHANCE = 10  # random targets seldom explain more than this over the samples and the columns
UNPENALISED = 1e9
ROUNDING = 1e-5


def separation(groups: Sequence[Tensor], targets: Tensor) -> float:
    """The left-out R² of ridge regression, less what chance could give. It is at least 0.

    Each of the ``groups`` is ``(samples, channels)``, and all count alike.
    """
    if not (targets := centred(targets)).any():
        return 0.0
    values, vectors = _eigenpairs(torch.cat(list(map(_standardised, groups)), 1))
    count = len(targets)
    values = torch.cat([values / len(groups), values.new_full([1], UNPENALISED)])
    vectors = torch.cat([vectors, vectors.new_full((count, 1), count**-0.5)], 1)  # the intercept
    errors = left_out_errors(values, vectors, targets, PENALTIES)
    explained = 1 - min(errors) / targets.square().sum().item()
    return max(explained - _by_chance(targets), 0.0)


def _standardised(features: Tensor) -> Tensor:
    features = centred(features.nan_to_num(0, 0, 0).double())
    deviations = features.square().mean(0).sqrt()
    features /= deviations + QUIET * deviations.mean() + math.ulp(0)
    return (features / (features.square().sum(1).mean().sqrt() or 1)).float()


def _eigenpairs(features: Tensor) -> tuple[Tensor, Tensor]:
    """Of the samples' inner products, by way of the channels' if they are fewer."""
    is_wide = features.shape[1] >= len(features)
    values, vectors = torch.linalg.eigh(features @ features.T if is_wide else features.T @ features)
    is_kept = values > ROUNDING * values[-1]
    values, vectors = values[is_kept], vectors[:, is_kept]
    return values, vectors if is_wide else features @ (vectors / values.sqrt())


def _by_chance(targets: Tensor) -> float:
    """Chance explains less of more samples, and of more independent columns."""
    products = targets.T @ targets
    columns = (products.trace() ** 2 / products.square().sum()).item()
    return CHANCE / (len(targets) * columns)
