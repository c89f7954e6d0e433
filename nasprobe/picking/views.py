"""The data as untrained networks see it, beside the data as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from entanglement.common.console import progress
from entanglement.data import Dataset
from entanglement.data.limits import choose_rows
from entanglement.measures.dimension import estimate_dimensions
from entanglement.measures.separation.pair import linear_error
from entanglement.measures.separation.sampling import class_samples
from entanglement.measuring.records import Pair
from nasprobe.inputs.tasks import Task
from nasprobe.networks.isolation import isolated
from nasprobe.picking.candidates import Candidate, scorer_for
from nasprobe.protocol import Protocol
from nasprobe.spaces.space import module_probe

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
    data: Dataset, task: Task, pair: Pair | None, candidates: Sequence[Candidate], **options: Any
) -> list[View]:
    """The dimension of the whole, and the entanglement of ``pair``, on the same samples in each."""
    seed = options["seed"]

    def protocol_on(rows: np.ndarray) -> Protocol:
        some = data.take(rows)
        return scorer_for(candidates[0].space, task, some, samples=len(rows), **options).protocol

    whole, hardest, views = protocol_on(choose_rows(len(data.y), SAMPLES, seed)), None, []
    if pair:
        codes = np.array([data.class_index(name) for name in pair.classes])
        members = class_samples(data.y, codes, SAMPLES // 2, seed)
        hardest = protocol_on(np.concatenate([*members.values()]))
    for each in progress([None, *candidates], "Untrained features"):
        points, error = _features(whole, each), None
        dimension = estimate_dimensions(points, ESTIMATORS, seed)
        if hardest:
            labels = hardest.labels().cpu().numpy()
            error = linear_error(_features(hardest, each), labels, seed=seed)
        arch, index = (each.result.arch, each.result.index) if each else (None, None)
        views.append(View(arch, index, points.shape[1], dimension, error))
    return views


def _features(protocol: Protocol, candidate: Candidate | None) -> np.ndarray:
    if candidate is None:
        return protocol.inputs(protocol.task)[: protocol.samples].flatten(1).double().numpy()
    with isolated(protocol):
        probe = module_probe(candidate.space, candidate.result.arch, protocol)
        return probe.features(range(1), full_size=True)[0, 0].detach().double().cpu().numpy()
