"""How well ridge regression predicts each sample from all the others, in closed form."""

from collections.abc import Iterable
from typing import Any


def left_out_errors(
    values: Any, vectors: Any, targets: Any, penalties: Iterable[float]
) -> list[float]:
    """The sum of the squared errors under each penalty, as ``RidgeCV`` finds it.

    ``values`` and ``vectors`` are the eigenpairs of the samples' inner products, of which those
    that are 0 may be missing. ``targets`` has a row for each sample. All are arrays, or tensors.
    """
    rotated, squares, errors = vectors.T @ targets, vectors**2, []
    for penalty in penalties:
        kept = values / (values + penalty)
        residuals = (targets - vectors @ (kept[:, None] * rotated)) / (1 - squares @ kept)[:, None]
        errors.append(float((residuals**2).sum()))
    return errors
