"""How sharply a decision boundary bends where it passes between two classes."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from entanglement.common import progress, torch_threads
from entanglement.measures.boundary import hessian
from entanglement.measures.boundary.points import Gap, batches, boundary_points, evaluate

POINTS = 500
# Past 32 x 32 colour images the points are fewer, so that the time stays about level.
POINT_VALUES, MIN_POINTS = POINTS * 3072, 64
LEADING = 10
# Steps, as shares of the data's root-mean-square radius.
SMOOTHNESS_STEP = 0.01
DIFFERENCE_STEP = 0.25


@dataclass(frozen=True)
class Bending:
    """The curvature fields of a pair. ``curvature_step`` is 0 where the Hessian is exact."""

    curvature: float
    principal_curvatures: tuple[float, ...]
    hessian_spectrum: tuple[float, ...]
    curvature_step: float
    network_accuracy: float


@torch.inference_mode(False)
@torch.enable_grad()
def boundary_bending(
    gap: Gap, X: Tensor, positive: Tensor, *, seed: int, smooth: bool = False, jobs: int = 1
) -> Bending | None:
    """Measure the surface ``gap = 0`` between the rows that ``positive`` marks and the others.

    Unless ``smooth`` vouches for second derivatives, a test decides between the Hessian and finite
    differences. Gives ``None`` if one class has no correctly classified row to start a chord from.
    ``gap`` is called from ``jobs`` threads at once.
    """
    correct = (evaluate(gap, X) > 0) == positive
    ends = X[correct & ~positive], X[correct & positive]
    if not all(map(len, ends)):
        return None
    generator = np.random.default_rng(seed)
    radius = float(X.var(dim=0, correction=0).sum().sqrt())
    count = min(POINTS, max(MIN_POINTS, POINT_VALUES // X.shape[1]))
    parts = batches(boundary_points(gap, *ends, count, generator))
    smooth = smooth or hessian.is_smooth(gap, parts[0], SMOOTHNESS_STEP * radius, generator)
    step = 0.0 if smooth else DIFFERENCE_STEP * radius

    def spectra_at(points: Tensor, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        product = (
            hessian.exact_product(gap, points)
            if smooth
            else hessian.difference_product(gap, points, step)
        )
        return hessian.spectra(product, hessian.gradient(gap, points), generator)

    # A batch to a thread shares out better than each small product over all the threads.
    pool = ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(1,))
    with torch_threads(1 if jobs > 1 else torch.get_num_threads()), pool:
        each = (pool.map if jobs > 1 else map)(spectra_at, parts, generator.spawn(len(parts)))
        results = list(progress(each, "Hessian", len(parts)))
    raw, curvatures = (
        torch.cat(values)[:, :LEADING].cpu().numpy() for values in zip(*results, strict=True)
    )
    # Most points of a polygon lie on a flat side, so there the median would hide the corners.
    principal = np.median(curvatures, axis=0) if smooth else curvatures.mean(axis=0)
    return Bending(
        curvature=float(principal.max(initial=0)) * radius,
        principal_curvatures=tuple(principal.tolist()),
        hessian_spectrum=tuple(raw.mean(axis=0).tolist()),
        curvature_step=step,
        network_accuracy=int(correct.sum()) / len(X),
    )
