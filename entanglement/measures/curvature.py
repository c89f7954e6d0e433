"""How sharply a decision boundary bends between two classes, found with no D x D matrix."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from entanglement.common import progress, torch_threads
from entanglement.measures.boundary import TINY, Gap, batches, boundary_points, evaluate

POINTS = 500
# Past 32 x 32 colour images the points are fewer, so that the time stays about level.
POINT_VALUES, MIN_POINTS = POINTS * 3072, 64
LEADING = 10
# Steps, as shares of the data's root-mean-square radius.
SMOOTHNESS_STEP = 0.01
DIFFERENCE_STEP = 0.25

# Maps one direction per point to the Hessian's product with it.
Product = Callable[[Tensor], Tensor]

KRYLOV_SIZE = 32
RESTART_NOISE = 1e-3
SMOOTHNESS_TOLERANCE = 0.1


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
    smooth = smooth or is_smooth(gap, parts[0], SMOOTHNESS_STEP * radius, generator)
    step = 0.0 if smooth else DIFFERENCE_STEP * radius

    def spectra_at(points: Tensor, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        product = exact_product(gap, points) if smooth else difference_product(gap, points, step)
        return spectra(product, gradient(gap, points), generator)

    # A batch to a thread shares out better than each small product over all the threads.
    pool = ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(1,))
    with torch_threads(1 if jobs > 1 else torch.get_num_threads()), pool:
        by_batch = (pool.map if jobs > 1 else map)(spectra_at, parts, generator.spawn(len(parts)))
        results = list(progress(by_batch, "Hessian", len(parts)))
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


def gradient(gap: Gap, points: Tensor) -> Tensor:
    points = points.detach().requires_grad_()
    return torch.autograd.grad(gap(points).sum(), points)[0]


def exact_product(gap: Gap, points: Tensor) -> Product:
    """Hessian-vector products by a second backward pass through one recorded first one."""
    points = points.detach().requires_grad_()
    (slope,) = torch.autograd.grad(gap(points).sum(), points, create_graph=True)
    if not slope.requires_grad:
        return torch.zeros_like
    # Passing the directions as grad_outputs would import sympy, which edits the warning filters.
    return lambda directions: torch.autograd.grad(
        (slope * directions).sum(), points, retain_graph=True, materialize_grads=True
    )[0]


def difference_product(gap: Gap, points: Tensor, step: float) -> Product:
    """The turn of the unit normal between ``step`` behind and ahead, scaled like a Hessian.

    A ReLU network's boundary is made of flat pieces, so its Hessian misses every bend.
    """
    scale = gradient(gap, points).norm(dim=1, keepdim=True) / (2 * step)

    def product(directions: Tensor) -> Tensor:
        ahead = _unit(gradient(gap, points + step * directions))
        behind = _unit(gradient(gap, points - step * directions))
        return scale * (ahead - behind)

    return product


def is_smooth(gap: Gap, points: Tensor, step: float, generator: np.random.Generator) -> bool:
    """Whether the Hessian foretells how the normal turns over a short ``step``."""
    directions = _unit(_noise(points, generator))
    try:
        exact = exact_product(gap, points)(directions)
    except RuntimeError:  # some layers have no second derivative in torch
        return False
    foretold = _without(exact, _unit(gradient(gap, points))[:, None])
    missed = difference_product(gap, points, step)(directions) - foretold
    return bool(missed.norm(dim=1).sum() < SMOOTHNESS_TOLERANCE * foretold.norm(dim=1).sum())


def spectra(
    product: Product, slope: Tensor, generator: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """At each point, the leading singular values of ``H`` and of ``P H P / |slope|``.

    ``P`` projects onto the tangent space. A Krylov basis that starts at the normal is tangent from
    its second vector on, so one run of Lanczos' method gives both. It is exact for up to
    ``KRYLOV_SIZE`` features, and approaches from below beyond that.
    """
    count, features = slope.shape
    basis = slope.new_empty(count, min(KRYLOV_SIZE, features), features)
    images = torch.empty_like(basis)
    direction = _unit(slope)
    for size in range(basis.shape[1]):
        basis[:, size] = direction
        images[:, size] = image = product(direction)
        # The noise supplies a fresh direction once the space closes, as it does on a sphere.
        direction = _unit(image) + RESTART_NOISE * _unit(_noise(slope, generator))
        # In exact arithmetic the last two would do. The second pass removes what rounding left.
        for first in (max(0, size - 1), 0):
            direction = _unit(_without(direction, basis[:, first : size + 1]))
    images = images.double()
    squares, normal_parts = images @ images.mT, images @ basis[:, :1].double().mT
    tangent_squares = (squares - normal_parts @ normal_parts.mT)[:, 1:, 1:]
    steepness = slope.norm(dim=1, keepdim=True).clamp_min(TINY)
    return _roots(squares), _roots(tangent_squares) / steepness


def _roots(squares: Tensor) -> Tensor:
    """The singular values of rows whose inner products are ``squares``, largest first."""
    return torch.linalg.eigvalsh(squares).clamp_min(0).sqrt().flip(1)


def _without(vectors: Tensor, basis: Tensor) -> Tensor:
    """Each vector less its part in the span of that point's orthonormal ``basis``."""
    return vectors - (vectors[:, None] @ basis.mT @ basis)[:, 0]


def _unit(vectors: Tensor) -> Tensor:
    return normalize(vectors, dim=1, eps=TINY)


def _noise(like: Tensor, generator: np.random.Generator) -> Tensor:
    return torch.from_numpy(generator.random(like.shape, dtype=np.float32) - 0.5).to(like)
