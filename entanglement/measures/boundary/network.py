"""The softplus network whose boundary is studied, trained for as long as its set calls for."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.training.trainer import train_classifier

ROWS_PER_STEP = 2  # about 32 passes over the data
MIN_STEPS = {"images": 300, "vectors": 1000}
MAX_STEPS = 4000
# A few large images get smaller batches: 40 would otherwise be passed over 480 times.
FEW_IMAGES, LARGE_IMAGE, SMALL_BATCH = 150, 32 * 32 * 3, 16
SCHEDULE = {"rows_per_step": ROWS_PER_STEP, "min_steps": MIN_STEPS, "max_steps": MAX_STEPS}


def train_smooth_network(
    X: np.ndarray | Tensor, y: np.ndarray | Tensor, *, seed: int, device: str | torch.device
) -> nn.Module:
    fewest = MIN_STEPS["images" if X.ndim == 4 else "vectors"]
    steps = min(MAX_STEPS, max(fewest, len(X) // ROWS_PER_STEP))
    is_wasteful = X.ndim == 4 and len(X) <= FEW_IMAGES and math.prod(X.shape[1:]) > LARGE_IMAGE
    batch = SMALL_BATCH if is_wasteful else None
    return train_classifier(X, y, seed=seed, device=device, steps=steps, batch=batch)
