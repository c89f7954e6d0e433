"""The data as untrained networks see it, beside the data as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from entanglement import Pair
from entanglement.common import progress
from entanglement.data import Dataset, choose_rows
from entanglement.measures import class_samples, estimate_dimensions, linear_error
from nasprobe.networks.isolation import isolated
from nasprobe.picking.planning import scorer_for
from nasprobe.protocol import Protocol
from nasprobe.result import Result
from nasprobe.scorer import Scorer
from nasprobe.spaces.space import Space, module_probe

SAMPLES = 1000
ESTIMATORS = ("mle", "fisher_s")


@dataclass(frozen=True)
class View:
    """The features of one draw of a network or, with no ``arch``, the samples themselves."""

    arch: str | None
    index: int | None
    n_features: int
    intrinsic_dimension: dict[str, float]
    entanglement: float | None


def views_of(
    data: Dataset, scorer: Scorer, pair: Pair | None, results: Sequence[Result], **options: Any
) -> list[View]:
    """The dimension of the whole, and the entanglement of ``pair``, on the same samples in each."""
    seed, space, task = options["seed"], scorer.space, scorer.protocol.task

    def protocol_on(rows: np.ndarray) -> Protocol:
        some = data.take(rows)
        return scorer_for(space, task, some, method="screen", samples=len(rows), **options).protocol

    whole, hardest, views = protocol_on(choose_rows(len(data.y), SAMPLES, seed)), None, []
    if pair:
        codes = np.array([data.class_index(name) for name in pair.classes])
        members = class_samples(data.y, codes, SAMPLES // 2, seed)
        hardest = protocol_on(np.concatenate([*members.values()]))
    for result in progress([None, *results], "Untrained features"):
        arch, index = (result.arch, result.index) if result else (None, None)
        points, error = _features(whole, space, arch), None
        dimension = estimate_dimensions(points, ESTIMATORS, seed)
        if hardest:
            labels = hardest.labels().cpu().numpy()
            error = linear_error(_features(hardest, space, arch), labels, seed=seed)
        views.append(View(arch, index, points.shape[1], dimension, error))
    return views


def _features(protocol: Protocol, space: Space, arch: str | None) -> np.ndarray:
    if arch is None:
        return protocol.inputs(protocol.task)[: protocol.samples].flatten(1).double().numpy()
    with isolated(protocol):
        probe = module_probe(space, arch, protocol)
        return probe.features(range(1), full_size=True)[0, 0].detach().double().cpu().numpy()
