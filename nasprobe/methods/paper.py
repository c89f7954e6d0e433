"""Zhou et al. (2022): each measure as a method of its own, and the paper's selection rules."""

import math
from collections.abc import Collection, Mapping
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from entanglement.common import run_tasks
from entanglement.measures import fisher_dimension
from nasprobe.measures.features import ANGLES, angles
from nasprobe.methods.method import LOWEST, Method, Statistics, Summary, means_and_spreads
from nasprobe.networks.probe import Probe
from nasprobe.registry import PAPER_MEASURES
from nasprobe.settings import BATCH, Protocol

PAPER_INITS = 50
PAPER_SAMPLES = 1280
OTHER_ESTIMATORS = tuple(name for name in PAPER_MEASURES if name not in ("fisher_s", *ANGLES))


class GeometricMethod(Method):
    """One that reads only the geometry of a network, which a fast probe can give too."""

    disconnected_score = LOWEST
    reads_geometry = True
    may_train = False

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        is_heavy = protocol.is_paper or protocol.samples > BATCH
        if protocol.device == "cpu":
            return 1, 1 if is_heavy else 3
        return (min(group, 12), 10) if is_heavy else (group, 3)


class PaperMeasure(GeometricMethod):
    """One measure of the pooled features of full-size images."""

    inits = 3
    samples = 256

    def __init__(self, name: str, higher_is_better: bool) -> None:
        self.name = name
        self.higher_is_better = higher_is_better

    def paper_measures(self, protocol: Protocol) -> tuple[str, ...]:
        return (self.name,)

    def read_draws(self, probe: Probe, draws: range) -> list[Statistics]:
        features = probe.features(draws, full_size=True)
        measures = feature_measures(features, [self.name], probe.protocol)
        return by_network({self.name: features.new_full(features.shape[:2], math.nan)} | measures)

    def summarise_draws(self, readings: Statistics, protocol: Protocol) -> Summary:
        score = super().summarise_draws(readings, protocol)
        return score | means_and_spreads(readings, [self.name])


MEASURES = SimpleNamespace(**{name: PaperMeasure(name, up) for name, up in PAPER_MEASURES.items()})


def selection_rules(measures: Summary) -> dict[str, bool]:
    """Whether the paper would call the network safe to pick, and whether one of the best."""
    dimension = measures["fisher_s"]
    # The paper prints f_mean for both ranges, but only the all-centroid mean ever passes 90.
    has_angle = 85 <= measures["f_mean"] <= 88 or 90 <= measures["cmean_all"] <= 92.5
    return {"rule_low_risk": dimension <= 2, "rule_top": 1.5 <= dimension <= 2.5 and has_angle}


def by_network(statistics: Mapping[str, Tensor]) -> list[Statistics]:
    """From quantities shaped ``(networks, inits)``."""
    columns = [values.tolist() for values in statistics.values()]
    return [dict(zip(statistics, row, strict=True)) for row in zip(*columns, strict=True)]


def feature_measures(
    features: Tensor, names: Collection[str], protocol: Protocol
) -> dict[str, Tensor]:
    """The paper's measures of ``(networks, inits, samples, dimensions)``; NaN where undefined."""
    # Features that overflowed become constant ones, on which no measure is defined.
    is_finite = features.isfinite().flatten(-2).all(-1)[..., None, None]
    points = torch.where(is_finite, features, 0).double()
    measures = {}
    if "fisher_s" in names:
        measures["fisher_s"] = fisher_dimension(points, protocol.reference_alpha)
    if any(name in names for name in ANGLES):
        measures |= angles(points, protocol.labels())
    if others := [name for name in OTHER_ESTIMATORS if name in names]:
        measures |= _through_skdim(points, others, protocol)
    return measures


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
