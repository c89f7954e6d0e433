"""The base of the methods that read a network's geometry through a `Probe`."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from entanglement.common import run_tasks
from entanglement.measures import fisher_dimension
from nasprobe.measures.angles import ANGLES, angles
from nasprobe.methods import PAPER_MEASURES
from nasprobe.methods.method import LOWEST, Method, Readings
from nasprobe.protocol import BATCH, Protocol

OTHER_ESTIMATORS = tuple(name for name in PAPER_MEASURES if name not in ("fisher_s", *ANGLES))


class ProbedMethod(Method):
    disconnected_score = LOWEST
    reads_geometry = True
    may_train = False

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        is_heavy = protocol.is_paper or protocol.samples > BATCH
        if protocol.device == "cpu":
            return 1, 1 if is_heavy else 3
        return (min(group, 12), 10) if is_heavy else (group, 3)


def by_network(found: Mapping[str, Tensor]) -> list[Readings]:
    """From quantities shaped ``(networks, draws)``."""
    columns = [values.tolist() for values in found.values()]
    return [dict(zip(found, row, strict=True)) for row in zip(*columns, strict=True)]


def feature_measures(
    features: Tensor, names: Collection[str], protocol: Protocol
) -> dict[str, Tensor]:
    """The paper's measures of ``(networks, draws, samples, dimensions)``; NaN where undefined."""
    # Features that overflowed become constant ones, on which no measure is defined.
    is_finite = features.isfinite().flatten(-2).all(-1)[..., None, None]
    points = torch.where(is_finite, features, 0).double()
    found = {}
    if "fisher_s" in names:
        found["fisher_s"] = fisher_dimension(points, protocol.reference_alpha)
    if any(name in names for name in ANGLES):
        found |= angles(points, protocol.labels())
    if others := [name for name in OTHER_ESTIMATORS if name in names]:
        found |= _through_skdim(points, others, protocol)
    return found


def _through_skdim(points: Tensor, names: list[str], protocol: Protocol) -> dict[str, Tensor]:
    """scikit-dimension runs on the CPU, so beside a GPU it gets the cores that are idle."""
    clouds = points.flatten(0, 1).cpu().numpy()
    shared = clouds, names, protocol.seed
    # The first runs here, so that forked workers find scikit-dimension loaded and compiled.
    rows = {0: _estimate(shared, 0)}
    jobs = protocol.jobs if points.is_cuda else 1
    rows.update(run_tasks(_estimate, shared, range(1, len(clouds)), jobs))
    table = torch.tensor([rows[row] for row in range(len(clouds))], dtype=torch.float64)
    return dict(zip(names, table.T.unflatten(1, points.shape[:2]), strict=True))


def _estimate(shared: tuple[np.ndarray, list[str], int], row: int) -> list[float]:
    from entanglement.measures import estimate_dimensions

    clouds, names, seed = shared
    return list(estimate_dimensions(clouds[row], names, seed).values())
