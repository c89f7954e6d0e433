"""Our score. docs/method.md explains each term, and where the constants were chosen."""

import math

import torch
from torch import Tensor

from nasprobe.measures.angles import ANGLES
from nasprobe.methods import PAPER_MEASURES
from nasprobe.methods.method import Readings, Summary, mean, means_and_spreads
from nasprobe.methods.paper import selection_rules
from nasprobe.methods.probed import ProbedMethod, feature_measures
from nasprobe.probes.probe import Probe
from nasprobe.probes.protocol import Protocol
from nasprobe.spaces.space import Space

WEIGHTS = {
    "isotropy": 1.0,
    "capacity": 1.0,
    "linearity": 1.5,
    "instability": -3.0,
    "size": 0.4,
    "dimension": 0.1,
}

SCREEN_BLOCKS = 3
# The block measures are cheap and their noise is mostly the weights', so they get more draws.
BLOCK_DRAWS_PER_INIT = 4
# About the most that 64 samples can show: the value when just one pair of them is inseparable.
SEPARABLE_FISHER_S = 26.0


class Screen(ProbedMethod):
    """The terms that need no more than a few images and a network's first blocks."""

    name = "screen"
    samples = 4

    def _batching(self, space: Space, protocol: Protocol) -> tuple[int, int]:
        return space._group_size(protocol.device), 1

    def _probe(self, probe: Probe, protocol: Protocol, draws: range) -> dict[str, Tensor]:
        return _block_readings(probe, draws, SCREEN_BLOCKS)

    def _summarise(self, readings: Readings, protocol: Protocol) -> Summary:
        return _scored(_block_terms(readings))


class Geometry(ProbedMethod):
    """The screen's terms over more blocks and draws, with the features' FisherS and angles."""

    name = "geometry"
    inits = 3
    _takes_preset = True
    _screen = Screen()

    def _measures(self, protocol: Protocol) -> tuple[str, ...]:
        return tuple(PAPER_MEASURES) if protocol.is_paper else ("fisher_s", *ANGLES)

    def _probe(self, probe: Probe, protocol: Protocol, draws: range) -> dict[str, Tensor]:
        block_draws = range(BLOCK_DRAWS_PER_INIT * draws.start, BLOCK_DRAWS_PER_INIT * draws.stop)
        features = probe.features(draws, full_size=protocol.is_paper)
        measures = feature_measures(features, self._measures(protocol), protocol)
        return _block_readings(probe, block_draws, None) | measures

    def _summarise(self, readings: Readings, protocol: Protocol) -> Summary:
        measures = means_and_spreads(readings, self._measures(protocol))
        terms = _block_terms(readings) | {"dimension": _dimension_term(readings)}
        return measures | _scored(terms) | (selection_rules(measures) if protocol.is_paper else {})


def _block_readings(probe: Probe, draws: range, limit: int | None) -> dict[str, Tensor]:
    live = torch.tensor(probe.live_sizes(), dtype=torch.float64)
    return probe.blocks(draws, limit)._asdict() | {"params": live[:, :1], "flops": live[:, 1:]}


def _block_terms(readings: Readings) -> dict[str, float]:
    return {
        "isotropy": mean(readings["isotropy"]),
        "capacity": math.log1p(mean(readings["fullness"])),
        "linearity": mean(readings["linearity"]),
        "instability": max(mean(readings["growth"]), 0.0) ** 2,
        "size": (math.log1p(readings["params"][0]) + math.log1p(readings["flops"][0])) / 2,
    }


def _dimension_term(readings: Readings) -> float:
    """``ln(FisherS * f_mean / f_std)``, averaged over the draws; 0 if the features are constant."""
    each = [
        math.log((SEPARABLE_FISHER_S if math.isnan(dimension) else dimension) * angle / spread)
        for dimension, angle, spread in zip(
            readings["fisher_s"], readings["f_mean"], readings["f_std"], strict=True
        )
        if spread > 0
    ]
    return mean(each) if each else 0.0


def _scored(terms: dict[str, float]) -> Summary:
    return {"score": sum(WEIGHTS[name] * value for name, value in terms.items())} | terms
