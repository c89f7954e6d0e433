"""The order of the work, chosen so that no core waits for the network.

Training the hardest pair's network is the longest task, and can't be split. So the pairs are ranked
first, and the rest of their figures are found while it trains.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from entanglement.common import progress, run_tasks, showing_progress
from entanglement.measuring.advice import Symptoms, symptoms
from entanglement.measuring.dimensions import Dimensions
from entanglement.measuring.networks import FreshNetworks, OwnModel
from entanglement.measuring.plan import Codes
from entanglement.measuring.records import Pair
from entanglement.measuring.separation import PlannedPairs

Tasks = Mapping[Hashable, Callable[[], Any]]


def measure_pairs(
    planned: PlannedPairs,
    network: FreshNetworks | OwnModel,
    curved: int,
    dimensions: Callable[[], Dimensions],
    seed: int,
    jobs: int,
) -> tuple[tuple[Pair, ...], Symptoms, Dimensions]:
    """The pairs, hardest first and the first ``curved`` with a curvature, and what ran beside."""
    codes = planned.plan.pairs
    held_out = _run({pair: partial(planned.held_out, pair) for pair in codes}, "Ranking", jobs)
    records: Tasks = {pair: partial(planned.record, pair, *held_out[pair]) for pair in codes}
    found: dict[Any, Any] = {}

    def difficulty(pair: Codes) -> tuple[float, float]:
        return held_out[pair][0], found[pair].nonlinear_error if pair in found else 0

    # The non-linear error breaks ties, so pairs that tie for a leading place are finished first.
    errors = sorted((error for error, _ in held_out.values()), reverse=True)[: max(curved, 1) + 1]
    tied = [pair for pair in codes if errors.count(held_out[pair][0]) > 1]
    found |= _run({pair: records[pair] for pair in tied}, "Ties", jobs)
    ranked = sorted(codes, key=difficulty, reverse=True)

    rows = {pair: planned.plan.rows(pair) for pair in ranked[:curved]}
    trainings: Tasks = {
        ("network", pair): partial(network.trained, rows[pair], seed) for pair in rows
    }
    rest: Tasks = {
        "dimensions": dimensions,
        "symptoms": partial(_symptoms, planned, ranked[0]),
        **{pair: task for pair, task in records.items() if pair not in found},
    }
    if network.suits_workers:
        found |= _run({**trainings, **rest}, "Measuring", jobs, differentiates=bool(curved))
    else:
        found |= _run(rest, "Measuring", jobs) | _run(trainings, "Training", 1)
    for pair in rows:
        if bending := network.bending(rows[pair], pair, seed, found["network", pair]):
            found[pair] = replace(found[pair], **asdict(bending))
    pairs = tuple(found[pair] for pair in sorted(codes, key=difficulty, reverse=True))
    return pairs, found["symptoms"], found["dimensions"]


def _symptoms(planned: PlannedPairs, codes: Codes) -> Symptoms:
    return symptoms(planned.balanced(codes))


def _run(tasks: Tasks, label: str, jobs: int, differentiates: bool = False) -> dict[Any, Any]:
    finished = run_tasks(_call, tasks, tasks, jobs, differentiates=differentiates)
    # A lone task runs here. Its many small products stall on threads if the cores are busy.
    with threadpool_limits(1):
        return dict(progress(finished, label, len(tasks)))


def _call(tasks: Tasks, key: Hashable) -> Any:
    with showing_progress(False):
        return tasks[key]()
