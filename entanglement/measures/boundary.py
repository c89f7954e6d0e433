"""A decision boundary: the softplus network that has it, points on it, and who is near it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from entanglement.training.trainer import train_classifier

ROWS_PER_STEP = 2  # about 32 passes over the data
MIN_STEPS = {"images": 300, "vectors": 1000}
MAX_STEPS = 4000
# A few large images get smaller batches: 40 would otherwise be passed over 480 times.
FEW_IMAGES, LARGE_IMAGE, SMALL_BATCH = 150, 32 * 32 * 3, 16
SCHEDULE = {"rows_per_step": ROWS_PER_STEP, "min_steps": MIN_STEPS, "max_steps": MAX_STEPS}

# Maps flat samples (N, D) to (N,): negative for one class, positive for the other.
Gap = Callable[[Tensor], Tensor]

SCAN_STEPS = 8
BISECTIONS = 18
BATCH_VALUES = 200_000  # input values per pass through a network
TINY = 1e-30


def train_smooth_network(
    X: np.ndarray | Tensor, y: np.ndarray | Tensor, *, seed: int, device: str | torch.device
) -> nn.Module:
    """Train for as long as the set calls for."""
    fewest = MIN_STEPS["images" if X.ndim == 4 else "vectors"]
    steps = min(MAX_STEPS, max(fewest, len(X) // ROWS_PER_STEP))
    is_wasteful = X.ndim == 4 and len(X) <= FEW_IMAGES and math.prod(X.shape[1:]) > LARGE_IMAGE
    batch = SMALL_BATCH if is_wasteful else None
    return train_classifier(X, y, seed=seed, device=device, steps=steps, batch=batch)


def batches(X: Tensor) -> tuple[Tensor, ...]:
    return X.split(max(1, BATCH_VALUES // max(X[0].numel(), 64)))


def evaluate(gap: Gap, X: Tensor) -> Tensor:
    with torch.no_grad():
        return torch.cat([gap(batch) for batch in batches(X)])


def boundary_points(
    gap: Gap, negative: Tensor, positive: Tensor, count: int, generator: np.random.Generator
) -> Tensor:
    """A zero of ``gap`` on each of ``count`` random chords from ``negative`` to ``positive``."""
    start = negative[generator.integers(len(negative), size=count)]
    chord = positive[generator.integers(len(positive), size=count)] - start

    def is_past(position: Tensor) -> Tensor:
        return evaluate(gap, start + position[:, None] * chord) > 0

    # A chord may cross several times: scan for the first crossing, then close in on it.
    high = start.new_ones(count)
    for step in range(SCAN_STEPS - 1, 0, -1):
        position = start.new_full((count,), step / SCAN_STEPS)
        high = torch.where(is_past(position), position, high)
    width = 1 / SCAN_STEPS
    for _ in range(BISECTIONS):
        width /= 2
        high = torch.where(is_past(high - width), high - width, high)
    return start + (high - width / 2)[:, None] * chord


def log_gradient_norms(network: nn.Module, X: Tensor, y: Tensor) -> Tensor:
    """The natural logarithm of the norm of the cross-entropy's gradient at each input.

    The loss is ``softplus(-g)`` for the margin ``g`` of ``margins``, so its gradient's norm is
    ``sigmoid(-g) |grad g|``. In logarithms that keeps its order where the gradient underflows.
    """
    margin, steepness = margins(network, X, y)
    return logsigmoid(-margin) + steepness.log()


def signed_distances(network: nn.Module, X: Tensor, y: Tensor) -> Tensor:
    """``g / |grad g|``: to first order the distance to the boundary, negative on the wrong side."""
    margin, steepness = margins(network, X, y)
    return margin / steepness


@torch.inference_mode(False)
@torch.enable_grad()
def margins(network: nn.Module, X: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """``g``, the true class's logit less the log-sum-exp of the others, and ``|grad g|``."""
    values, norms = [], []
    parts = batches(X)
    for batch, codes in zip(parts, y[:, None].split(len(parts[0])), strict=True):
        batch, codes = batch.clone().requires_grad_(), codes.clone()
        logits = network(batch)
        margin = logits.gather(1, codes)[:, 0] - logits.scatter(1, codes, -torch.inf).logsumexp(1)
        (slope,) = torch.autograd.grad(margin.sum(), batch)
        values.append(margin.detach())
        norms.append(slope.flatten(1).norm(dim=1))
    return torch.cat(values).double(), torch.cat(norms).double().clamp_min(TINY)
