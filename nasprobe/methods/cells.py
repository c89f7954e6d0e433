"""The score for cells, such as NAS-Bench-201's. docs/method.md explains each term."""

import math

import torch
from torch import Tensor

from nasprobe.methods.method import Statistics, Summary, mean
from nasprobe.networks.probe import Probe

CELL_WEIGHTS = {
    "isotropy": 1.0,
    "capacity": 1.0,
    "linearity": 1.0,
    "instability": -3.0,
    "size": 0.45,
    "dimension": 0.1,
}
SCREENED_BLOCKS = 3
# The block measures are cheap and their noise is mostly the weights', so they get more of them.
REPEATS_AN_INIT = 4


class CellFormula:
    """A weighted sum of what the network's repeated blocks do to a few small images."""

    def read(self, probe: Probe, inits: range, in_full: bool) -> dict[str, Tensor]:
        """Each statistic, shaped ``(networks, inits)``."""
        repeats, limit = (REPEATS_AN_INIT, None) if in_full else (1, SCREENED_BLOCKS)
        blocks = probe.blocks(range(repeats * inits.start, repeats * inits.stop), limit)
        statistics = {
            name: values.unflatten(1, (-1, repeats)).nanmean(2)
            for name, values in blocks._asdict().items()
        }
        sizes = torch.tensor(probe.live_sizes(), dtype=torch.float64).log1p()
        return statistics | {"size": sizes.mean(1, keepdim=True).expand(-1, len(inits))}

    def score(self, statistics: Statistics, more_terms: dict[str, float]) -> Summary:
        terms = {
            "isotropy": mean(statistics["isotropy"]),
            "capacity": math.log1p(mean(statistics["fullness"])),
            "linearity": mean(statistics["linearity"]),
            "instability": max(mean(statistics["growth"]), 0.0) ** 2,
            "size": statistics["size"][0],
        } | more_terms
        return {"score": sum(CELL_WEIGHTS[name] * value for name, value in terms.items())} | terms
