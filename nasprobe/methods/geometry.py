"""Our score. docs/method.md explains each term, and where the constants were chosen."""

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from entanglement.measures import most_fisher_dimension
from nasprobe.measures.features import ANGLES
from nasprobe.methods.cells import CellFormula
from nasprobe.methods.method import IS_BRIEF, Statistics, Summary, mean, means_and_spreads
from nasprobe.methods.paper import GeometricMethod, by_network, feature_measures, selection_rules
from nasprobe.networks.graph import Layer, Node
from nasprobe.networks.operations import MAXIMA
from nasprobe.networks.probe import ModuleProbe, Probe
from nasprobe.networks.profile import profile
from nasprobe.networks.separation import separations
from nasprobe.networks.stages import (
    Route,
    StageUnits,
    carried_shares,
    routes_to,
    stage_units,
    stage_weights,
)
from nasprobe.networks.survey import Recording
from nasprobe.registry import PAPER_MEASURES
from nasprobe.settings import Protocol


class Constants(NamedTuple):
    """Those that were chosen by trained accuracies. A weight of 0 leaves its term out."""

    units: float = 0.5
    """The weight of the units in the capacity. The weights have the rest."""
    sharing: float = 0.75
    """The power of the positions that a weight or a unit is used at."""
    product: float = 2.0
    """What a factor of a product counts for, beside a ReLU's unit."""
    saturating: float = 0.25
    """What a unit behind tanh or a sigmoid counts for. Its gradient vanishes on both sides."""
    unmixed: float = 0.05
    """What a unit that sees only its own position counts for."""
    reach: float = 0.5
    blur: float = 1.0
    plain_depth: int = 16
    """Past this many stages with no shortcut, networks train worse."""
    instability: float = 2.0
    separation: float = 12.0
    """The weight of the labels' term."""
    floor: float = 0.05
    """A separation far below it, or as near to 1, is mostly noise."""
    large: float = 12.0
    """Past this score of its structure, a network learns features that its start doesn't show."""
    learning: float = 7.0
    """What each further point of structure then adds to the labels' term."""


CONSTANTS = Constants()


class GeneralFormula(NamedTuple):
    """The score of any network, from its graph of stages."""

    is_brief: bool = False
    """Whether only the score is wanted, without the statistics that a calibration adds to it."""

    def read(self, probe: Any, inits: range, in_full: bool) -> dict[str, Tensor]:
        """A few dozen statistics shaped ``(1, inits)``, of which the score takes five."""
        labelled = probe.protocol.labelled
        # Beside the separation, the structure hardly varies with the weights, so it is read once.
        terms = functools.cache(functools.partial(self._terms, probe))
        rows = [terms(0 if labelled else init) for init in inits]
        if labelled:
            explained = separations(probe, labelled, inits)
            rows = [row | {"separation": s} for row, s in zip(rows, explained, strict=True)]
        table = torch.tensor([list(row.values()) for row in rows], dtype=torch.float64)
        return dict(zip(rows[0], table.T[:, None], strict=True))

    def _terms(self, probe: ModuleProbe, init: int) -> dict[str, float]:
        real, small = probe.recorded(init)
        whole = Structure(real)
        return {
            "log_weights": whole.log_weights(CONSTANTS),
            "log_units": whole.log_units(CONSTANTS),
            "mixing": (whole if small is real else Structure(small)).mixing(CONSTANTS),
            "shortest_route": whole.shortest_route,
            **({} if self.is_brief else profile(probe, init)),
        }

    def score(self, statistics: Statistics, more_terms: dict[str, float]) -> Summary:
        means = {name: mean(values) for name, values in statistics.items()}
        terms = {name: float(value) for name, value in general_score(means).items()}
        if self.is_brief:
            return terms | {IS_BRIEF: True}
        for_calibration = {
            "isotropy": means["channel_volume"] + means["spatial_volume"],
            "linearity": means["log_layers"] - means["log_depth"],
            "size": (means["log_params"] + means["log_flops"]) / 2,
        }
        return {**terms, **for_calibration, **more_terms, "readings": means}


BRIEF = GeneralFormula(is_brief=True)


class Screen(GeometricMethod):
    """The terms that need only one pass of a few samples.

    Where it screens for `Geometry`, it also reads the labels, or the shortlist would ignore them.
    """

    name = "screen"
    version = 5
    samples = 4
    is_quick = True
    formula: GeneralFormula | CellFormula = GeneralFormula()

    def for_cells(self) -> Self:
        return self._with(CellFormula())

    def brief(self) -> Self:
        return self._with(BRIEF)

    def _with(self, formula: GeneralFormula | CellFormula) -> Self:
        method = copy.copy(self)
        method.formula = formula
        return method

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        return group, 1

    def read_draws(self, probe: Probe, draws: range) -> list[Statistics]:
        return by_network(self.formula.read(probe, draws, in_full=False))

    def summarise_draws(self, readings: Statistics, protocol: Protocol) -> Summary:
        return self.formula.score(readings, {})


class Geometry(Screen):
    """The screen's terms over more initialisations, with the labels, FisherS and the angles."""

    name = "geometry"
    inits = 3
    samples = 64
    reads_targets = True
    is_quick = False
    screened_by = Screen()
    batching = GeometricMethod.batching

    def paper_measures(self, protocol: Protocol) -> tuple[str, ...]:
        return tuple(PAPER_MEASURES) if protocol.is_paper else ("fisher_s", *ANGLES)

    def read_draws(self, probe: Probe, draws: range) -> list[Statistics]:
        protocol, statistics = probe.protocol, self.formula.read(probe, draws, in_full=True)
        if self.formula == BRIEF:
            return by_network(statistics)
        features = probe.features(draws, full_size=protocol.is_paper)
        statistics |= feature_measures(features, self.paper_measures(protocol), protocol)
        dimension = statistics["fisher_s"].nan_to_num(most_fisher_dimension(features.shape[-2]))
        # Constant features have no angles, and so no dimension term.
        statistics["dimension"] = (dimension * statistics["f_mean"] / statistics["f_std"]).log()
        return by_network(statistics)

    def summarise_draws(self, readings: Statistics, protocol: Protocol) -> Summary:
        if self.formula == BRIEF:
            return self.formula.score(readings, {})
        measures = means_and_spreads(readings, self.paper_measures(protocol))
        dimension = mean(readings["dimension"])
        scored = self.formula.score(
            readings, {"dimension": 0.0 if math.isnan(dimension) else dimension}
        )
        return measures | scored | (selection_rules(measures) if protocol.is_paper else {})


class Structure:
    """The terms of the score, for the graph of one pass."""

    def __init__(self, recording: Recording) -> None:
        self.nodes, self.samples = recording.nodes, recording.trace.samples
        self.carried = carried_shares(self.nodes)
        self.units = list(stage_units(self.nodes))

    @cached_property
    def routes(self) -> dict[Node, Route]:
        return routes_to(self.nodes)

    @property
    def shortest_route(self) -> int:
        """In stages, to the deepest of the outputs."""
        outputs = set(self.nodes) - {read.node for node in self.nodes for read in node.reads}
        return max((self.routes[output].stages for output in outputs), default=0)

    def log_weights(self, constants: Constants) -> float:
        products = {
            use: use.products * inputs * outputs * self._discount(use, constants)
            for use, (inputs, outputs) in self.carried.items()
        }
        return math.log1p(stage_weights(self.nodes, products))

    def log_units(self, constants: Constants) -> float:
        return math.log1p(sum(self._worth(units, constants) for units in self.units))

    def mixing(self, constants: Constants) -> float:
        """The log of how much of their surroundings the units see, and how sharply."""
        changed: dict[Layer | None, list[tuple[float, float]]] = defaultdict(list)
        for units in self.units:
            changed[units.use.layer].append((units.changed, units.number))
        spread = {
            layer: _spread(layer, _mean(shares), constants) for layer, shares in changed.items()
        }
        seen = [
            (
                spread[units.use.layer] * (1 + self.routes[units.use].blur) ** -constants.blur,
                self._worth(units, constants),
            )
            for units in self.units
        ]
        return math.log(constants.unmixed + (1 - constants.unmixed) * _mean(seen))

    def _worth(self, units: StageUnits, constants: Constants) -> float:
        curve = units.bend.curve
        gate = 1 if units.bend.operation in MAXIMA else constants.product
        nonlinearity = (
            curve.nonlinearity * (1 if curve.is_ramp else constants.saturating) if curve else gate
        )
        _, carried = self.carried[units.use]
        return units.number * nonlinearity * carried * self._discount(units.use, constants)

    def _discount(self, use: Node, constants: Constants) -> float:
        """Turns a count over the batch into one for a sample, with its positions to a power."""
        positions = use.layer.positions if use.layer else 0
        return (
            max(positions, 1) ** constants.sharing / positions / self.samples if positions else 0.0
        )


def _spread(layer: Layer | None, changed: float, constants: Constants) -> float:
    """From 0 if a change of the input stays at one of the layer's positions, to 1 at all."""
    positions = layer.activations / max(layer.channels, 1) if layer else 1
    if positions <= 1 or not constants.reach:
        return 1.0
    if not changed:
        return math.nan  # it does not read the value that was changed
    reached = max(changed * positions, 1)
    return (1 - reached**-constants.reach) / (1 - positions**-constants.reach)


def _mean(weighted: list[tuple[float, float]]) -> float:
    """Of the values that are known. It is 0 if there are none at all, and 1 if none is known."""
    known = [(value, weight) for value, weight in weighted if not math.isnan(value)]
    total = sum(weight for _, weight in known)
    return (
        sum(value * weight for value, weight in known) / total if total else float(bool(weighted))
    )


def label_term(separation: float, structure: float, constants: Constants = CONSTANTS) -> float:
    """By the log odds of what is explained, so that hard data and easy data both have a say."""
    odds = (1 + separation / constants.floor) / (1 - separation / (1 + constants.floor))
    learnt = constants.learning * np.maximum(structure - constants.large, 0)
    return constants.separation * np.log(odds) + learnt


def general_score(means: Mapping[str, float], constants: Constants = CONSTANTS) -> dict:
    """The score and its terms."""
    capacity = (1 - constants.units) * means["log_weights"] + constants.units * means["log_units"]
    instability = np.log(np.maximum(means["shortest_route"] / constants.plain_depth, 1))
    score, labels = capacity + means["mixing"] - constants.instability * instability, {}
    if "separation" in means:
        labels = {"separation": means["separation"]}
        labels["label_term"] = label_term(means["separation"], score, constants)
    return {
        "score": score + labels.get("label_term", 0),
        **labels,
        "capacity": capacity,
        "mixing": means["mixing"],
        "instability": instability,
    }
