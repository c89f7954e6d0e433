"""What a scoring method is."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.networks.probe import ModuleProbe
from nasprobe.registry import METHODS, resolve
from nasprobe.settings import Protocol

Statistics = dict[str, list[float]]
"""Each quantity's value in every initialisation."""
Summary = dict[str, Any]
"""What is known of an architecture, with its ``score`` if it has one."""

IS_BRIEF = "is_brief"  # marks a summary that lacks what a full result reports
LOWEST = -1000.0  # far enough down for a score that is a logarithm or a count


class Method:
    """A way to score an untrained network. A subclass needs a `name`, and `score` or `read_draws`.

    Attributes:
        name: What results and stores call it.
        version: Raise it when the values change, so that stored scores are not reused.
        higher_is_better: If false, the values of `score` are negated.
        inits: The default number of Kaiming initialisations that `score` is averaged over.
        samples: The default number of samples that `score` is given.
        disconnected_score: Below every score that a working network can get.
        counts_dead_edges: If false, architectures that `Space.simplify` makes equal run once.
        needs_pool: Whether scores exist only within a pool, and come from `pool_scores`.
        reads_geometry: Whether `read_draws` needs only what a space's fast probe gives.
        reads_targets: Whether the protocol should hold labelled samples for it and its screen.
        may_train: Whether it may take gradients or use train mode, which a key must then cover.
        is_quick: Whether its `brief` score costs little more than the digest that would cache it.
        screened_by: A cheaper method that can shortlist candidates for this one.
    """

    name: str
    version: int = 1
    higher_is_better: bool = True
    inits: int = 1
    samples: int = 64
    disconnected_score: float = -1e30
    counts_dead_edges: bool = False
    needs_pool: bool = False
    reads_geometry: bool = False
    reads_targets: bool = False
    may_train: bool = True
    is_quick: bool = False
    screened_by: "Method | None" = None

    def score(self, model: nn.Module, images: Any, labels: Tensor) -> float:
        """Score a freshly initialised ``model``, which is the method's own to change.

        ``images`` is a batch as the model takes it: a tensor, a tuple or a dict.
        """
        raise NotImplementedError(f"{type(self).__name__} must define score().")

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        """The statistics of each of the probe's networks, in the initialisations ``draws``."""
        probe.check()
        labels = probe.protocol.labels()
        values = [self.score(probe.model(init), probe.samples(), labels.clone()) for init in draws]
        return [{self.name: list(map(float, values))}]

    def summarise_draws(self, readings: Statistics, protocol: Protocol) -> Summary:
        """The ``score``, and whatever else its result should hold."""
        value = mean(readings[self.name])
        return {"score": value if self.higher_is_better else -value}

    def pool_scores(self, summaries: Sequence[Summary]) -> list[float]:
        """The scores of a method that needs a pool, from the summaries of all its members."""
        raise NotImplementedError

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        """The networks and initialisations of one task, where a probe can take ``group``."""
        return 1, 1

    def paper_measures(self, protocol: Protocol) -> tuple[str, ...]:
        """Those of the measures of Zhou et al. that results hold."""
        return ()

    def for_cells(self) -> "Method":
        """The method as it applies to a network whose repeated cells are known."""
        return self

    def brief(self) -> "Method":
        """The method for a caller who wants only the score, which must stay the same."""
        return self


def get_method(method: Any) -> Method:
    resolved = resolve(method, Method, METHODS)
    kind = type(resolved)
    if kind.score is Method.score and kind.read_draws is Method.read_draws:
        raise InputError(f"The method {kind.__name__} must define score().")
    return resolved


def mean(values: Iterable[float]) -> float:
    """The mean of the values that are defined; NaN if none is."""
    defined = [value for value in values if math.isfinite(value)]
    return math.fsum(defined) / len(defined) if defined else math.nan


def means_and_spreads(statistics: Statistics, names: Iterable[str]) -> Summary:
    """Each quantity's mean, and as ``<name>_sd`` its sample standard deviation."""
    summary = {}
    for name in names:
        defined = [value for value in statistics.get(name, ()) if math.isfinite(value)]
        summary[name] = centre = mean(defined)
        squares = math.fsum((value - centre) ** 2 for value in defined)
        summary[f"{name}_sd"] = math.sqrt(squares / (len(defined) - 1)) if defined[1:] else math.nan
    return summary
