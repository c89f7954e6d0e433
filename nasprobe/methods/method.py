"""What a scoring method is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

    from nasprobe.probes.module.untrained import Untrained
    from nasprobe.probes.protocol import Protocol
    from nasprobe.spaces.space import Space

Readings = dict[str, list[float]]
"""Each quantity's value in every draw. Empty for a disconnected network."""
Summary = dict[str, Any]
"""What is known of an architecture, with its ``score``. Empty for a disconnected network."""

DISCONNECTED = -1000.0


class Method:
    """A way to score an untrained network. A subclass needs a `name` and `score`.

    Attributes:
        name: What results and stores call it.
        version: Raise it when `score` changes, so that stored scores are not reused.
        higher_is_better: If false, the values of `score` are negated.
        inits: The default number of Kaiming draws that `score` is averaged over.
        samples: The default number of images that `score` is given.
    """

    name: str
    version: int = 1
    higher_is_better: bool = True
    inits: int = 1
    samples: int = 64

    _disconnected_score = -1e30  # far enough down for a method on any scale
    _counts_dead_edges = False
    _needs_pool = False
    _takes_preset = False
    _screen: Method | None = None

    def score(self, model: nn.Module, images: Tensor, labels: Tensor) -> float:
        """Score a freshly drawn ``model``, which is the method's own to change."""
        raise NotImplementedError(f"{type(self).__name__} must define score().")

    def _measures(self, protocol: Protocol) -> tuple[str, ...]:
        """Those of the paper's measures that results hold."""
        return ()

    def _runs_modules(self, space: Space) -> bool:
        """Whether reading builds modules, which takes autograd and torch's global generator."""
        return True

    def _batching(self, space: Space, protocol: Protocol) -> tuple[int, int]:
        """How many architectures, and how many draws, make one task."""
        return 1, 1

    def _read(
        self, space: Space, archs: Sequence[str], protocol: Protocol, draws: range
    ) -> list[Readings]:
        (arch,), (draw,) = archs, draws
        network = space._untrained(arch, protocol)
        if not network.is_connected:
            return [{}]
        network.redraw(draw)
        return [{name: [value] for name, value in self._read_network(network, draw).items()}]

    def _read_network(self, network: Untrained, draw: int) -> dict[str, float]:
        protocol = network.protocol
        images = protocol.inputs(network.shape)[: protocol.samples].to(protocol.device, copy=True)
        return {self.name: float(self.score(network.model, images, protocol.labels().clone()))}

    def _summarise(self, readings: Readings, protocol: Protocol) -> Summary:
        value = mean(readings[self.name])
        return {"score": value if self.higher_is_better else -value}

    def _pool_scores(self, summaries: Sequence[Summary]) -> list[float]:
        """The scores of a method that needs a pool, from the summaries of all its members."""
        raise NotImplementedError


class BuiltIn(Method):
    _disconnected_score = DISCONNECTED


def mean(values: Iterable[float]) -> float:
    """The mean of the values that are defined; NaN if none is."""
    defined = [value for value in values if math.isfinite(value)]
    return math.fsum(defined) / len(defined) if defined else math.nan


def means_and_spreads(readings: Readings, names: Iterable[str]) -> Summary:
    """Each quantity's mean, and as ``<name>_sd`` its sample standard deviation over the draws."""
    summary = {}
    for name in names:
        defined = [value for value in readings.get(name, ()) if math.isfinite(value)]
        summary[name] = centre = mean(defined)
        squares = math.fsum((value - centre) ** 2 for value in defined)
        summary[f"{name}_sd"] = math.sqrt(squares / (len(defined) - 1)) if defined[1:] else math.nan
    return summary


def joined(parts: Iterable[Readings]) -> Readings:
    """The readings of several ranges of draws, as one."""
    whole: Readings = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            whole[name] += values
    return dict(whole)
