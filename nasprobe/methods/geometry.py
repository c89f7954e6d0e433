"""Our score. docs/method.md explains each term, and where the constants were chosen."""

import math

import torch
from torch import Tensor

from entanglement.measures import most_fisher_dimension
from nasprobe.measures.angles import ANGLES
from nasprobe.methods import PAPER_MEASURES, general
from nasprobe.methods.method import Readings, Summary, mean, means_and_spreads
from nasprobe.methods.paper import selection_rules
from nasprobe.methods.probed import ProbedMethod, by_network, feature_measures
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.probe import Probe
from nasprobe.networks.separating import network_separation
from nasprobe.protocol import Protocol

BLOCK_WEIGHTS = {
    "isotropy": 1.0,
    "capacity": 1.0,
    "linearity": 1.0,
    "instability": -3.0,
    "size": 0.45,
    "dimension": 0.1,
}

SCREEN_BLOCKS = 3
# The block measures are cheap and their noise is mostly the weights', so they get more draws.
BLOCK_DRAWS_PER_INIT = 4


class Screen(ProbedMethod):
    """The terms that need only one pass of a few samples.

    Where it screens for `Geometry`, it also reads the labels, or the shortlist would ignore them.
    """

    name = "screen"
    version = 4
    samples = 4

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        return group, 1

    def read_draws(self, probe: Probe, draws: range) -> list[Readings]:
        return by_network(_readings(probe, draws, 1, SCREEN_BLOCKS))

    def summarise_draws(self, readings: Readings, protocol: Protocol) -> Summary:
        return _scored(readings, {})


class Geometry(ProbedMethod):
    """The screen's terms over more draws, with the labels' term, and FisherS and the angles."""

    name = "geometry"
    version = 4
    inits = 3
    reads_targets = True
    screened_by = Screen()

    def paper_measures(self, protocol: Protocol) -> tuple[str, ...]:
        return tuple(PAPER_MEASURES) if protocol.is_paper else ("fisher_s", *ANGLES)

    def read_draws(self, probe: Probe, draws: range) -> list[Readings]:
        protocol, found = probe.protocol, _readings(probe, draws, BLOCK_DRAWS_PER_INIT, None)
        features = probe.features(draws, full_size=protocol.is_paper)
        found |= feature_measures(features, self.paper_measures(protocol), protocol)
        dimension = found["fisher_s"].nan_to_num(most_fisher_dimension(features.shape[-2]))
        # Constant features have no angles, and so no dimension term.
        found["dimension"] = (dimension * found["f_mean"] / found["f_std"]).log()
        return by_network(found)

    def summarise_draws(self, readings: Readings, protocol: Protocol) -> Summary:
        measures = means_and_spreads(readings, self.paper_measures(protocol))
        dimension = mean(readings["dimension"])
        scored = _scored(readings, {"dimension": 0.0 if math.isnan(dimension) else dimension})
        return measures | scored | (selection_rules(measures) if protocol.is_paper else {})


def _readings(probe: Probe, draws: range, repeats: int, limit: int | None) -> dict[str, Tensor]:
    """Each shaped ``(networks, draws)``. Blocks are read in ``repeats`` draws for each of these."""
    if isinstance(probe, ModuleProbe) and not probe.has_blocks:
        survey = probe.check()
        rows = [general.network_readings(survey, *probe.recorded(number)) for number in draws]
        if labelled := probe.protocol.labelled:
            for row, number in zip(rows, draws, strict=True):
                row["separation"] = network_separation(probe, labelled, number)
        table = torch.tensor([list(row.values()) for row in rows], dtype=torch.float64)
        return dict(zip(rows[0], table.T[:, None], strict=True))
    blocks = probe.blocks(range(repeats * draws.start, repeats * draws.stop), limit)._asdict()
    found = {name: each.unflatten(1, (-1, repeats)).nanmean(2) for name, each in blocks.items()}
    sizes = torch.tensor(probe.live_sizes(), dtype=torch.float64).log1p()
    return found | {"size": sizes.mean(1, keepdim=True).expand(-1, len(draws))}


def _scored(readings: Readings, more: dict[str, float]) -> Summary:
    if "fullness" not in readings:
        means = {name: mean(values) for name, values in readings.items()}
        terms = {name: float(value) for name, value in general.general_score(means).items()}
        return {**terms, **more, "readings": means}
    terms = {
        "isotropy": mean(readings["isotropy"]),
        "capacity": math.log1p(mean(readings["fullness"])),
        "linearity": mean(readings["linearity"]),
        "instability": max(mean(readings["growth"]), 0.0) ** 2,
        "size": readings["size"][0],
    } | more
    return {"score": sum(BLOCK_WEIGHTS[name] * value for name, value in terms.items())} | terms
