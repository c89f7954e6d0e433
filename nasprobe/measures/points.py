"""A user's clouds of points, on their way in and out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from entanglement.common import InputError


def as_points(features: Any) -> Tensor:
    """A user's ``(samples, dimensions)`` array, or a stack of them, as a float64 tensor."""
    if not isinstance(features, Tensor):
        try:
            features = torch.from_numpy(np.array(features, dtype=np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"features must be an array of numbers ({error}).") from error
    if features.ndim < 2 or features.shape[-2] < 2 or features.numel() == 0:
        raise InputError(
            "features must have the shape (samples, dimensions), with at least 2 samples, "
            f"not {tuple(features.shape)}."
        )
    if not features.isfinite().all():
        raise InputError("features hold NaN or infinity. Remove those samples.")
    return features.detach().double()


def to_user(values: Tensor) -> Any:
    """A float for one cloud, a NumPy array for a stack of them."""
    return values.item() if values.ndim == 0 else values.cpu().numpy()
