"""FisherS: intrinsic dimension from Fisher separability (Albergante, Bac and Zinovyev, 2019)."""

from numbers import Real
from typing import Any

from entanglement.common import InputError
from entanglement.measures import REFERENCE_ALPHA, fisher_dimension
from nasprobe.measures.points import as_points, to_user


def fisher_s(features: Any, *, reference_alpha: float = REFERENCE_ALPHA) -> Any:
    """The dimension of the sphere whose points would be as separable as ``features`` are.

    The leading principal components are whitened and projected onto the unit sphere. With ``p``
    the share of pairs whose cosine reaches ``a``, and ``w = -ln(1 - a²)``, the dimension is
    ``W(w / (2π p² a² (1 - a²))) / w``, for Lambert's ``W``.

    Args:
        features: ``(samples, dimensions)``, or a stack of such arrays, which gives an array.
        reference_alpha: ``a`` is this share of the largest margin that some pair still reaches.
            scikit-dimension uses 0.9; the text of Zhou et al. (2022) says 0.8.

    Returns:
        NaN where every pair is separable, or the features are constant.

    >>> import numpy as np
    >>> ball = np.random.default_rng(0).normal(size=(2000, 5))
    >>> round(fisher_s(ball))
    5
    """
    return to_user(fisher_dimension(as_points(features), check_alpha(reference_alpha)))


def check_alpha(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"reference_alpha must be above 0 and at most 1, not {value!r}.")
    return float(value)
