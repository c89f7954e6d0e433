"""The figures of every planned pair, in an order in which no core waits for the network.

Training the hardest pair's network is the longest task, and can't be split. So the pairs are ranked
first, and the rest of their figures are found while it trains.
"""

from collections.abc import Callable, Hashable
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from entanglement.common import Compute, progress, run_tasks, showing_progress
from entanglement.data.intervals import Z_95
from entanglement.measures.products import squared_distances, squared_lengths
from entanglement.measures.separation import BalancedPair, Distances, in_working_precision, is_wide
from entanglement.measuring.advice import Symptoms
from entanglement.measuring.estimates import Dimensions
from entanglement.measuring.networks import FreshNetworks, OwnModel
from entanglement.measuring.plan import Codes, PairPlan
from entanglement.measuring.result import FractionPoint, Pair

Tasks = dict[Any, Callable[[], Any]]

SEPARABLE_ERROR = 0.05
CURVED_RATIO = 2 / 3
# Errors are at chance within this many standard errors of a half, but never under the floor.
CHANCE_DEVIATIONS = 2.5
CHANCE_FLOOR = 0.35
BOUNDARY_ROWS = 8
MAX_SHARED_VALUES = 64_000_000


def measure_pairs(
    plan: PairPlan,
    network: FreshNetworks | OwnModel,
    curved: int,
    dimensions: Callable[[], Dimensions],
    compute: Compute,
) -> tuple[tuple[Pair, ...], Symptoms, Dimensions]:
    """The pairs, hardest first and the first ``curved`` with a curvature, and what ran beside."""
    classifiers, seed, jobs = PairClassifiers(plan), compute.seed, compute.jobs
    ranking: Tasks = {pair: partial(classifiers.held_out, pair) for pair in plan.pairs}
    held_out = _run(ranking, "Ranking", jobs)
    records: Tasks = {pair: partial(classifiers.record, pair, *held_out[pair]) for pair in ranking}

    # The non-linear error breaks ties, so pairs that tie for a leading place are finished first.
    errors = sorted((error for error, _ in held_out.values()), reverse=True)[: max(curved, 1) + 1]
    tied = [pair for pair in plan.pairs if errors.count(held_out[pair][0]) > 1]
    done = _run({pair: records.pop(pair) for pair in tied}, "Ties", jobs)

    def difficulty(pair: Codes) -> tuple[float, float]:
        return held_out[pair][0], done[pair].nonlinear_error if pair in done else 0

    ranked = sorted(plan.pairs, key=difficulty, reverse=True)
    rows = {pair: plan.rows(pair) for pair in ranked[:curved]}
    fits: Tasks = {("network", pair): partial(network.trained, rows[pair], seed) for pair in rows}
    symptoms = partial(classifiers.symptoms, ranked[0])
    rest: Tasks = {"dimensions": dimensions, "symptoms": symptoms, **records}
    if network.suits_workers:
        done |= _run(fits | rest, "Measuring", jobs, differentiates=bool(curved))
    else:
        done |= _run(rest, "Measuring", jobs) | _run(fits, "Training", 1)
    for pair in rows:
        if bending := network.bending(rows[pair], pair, seed, done["network", pair]):
            done[pair] = replace(done[pair], **asdict(bending))
    pairs = tuple(done[pair] for pair in sorted(plan.pairs, key=difficulty, reverse=True))
    return pairs, done["symptoms"], done["dimensions"]


def _run(tasks: Tasks, label: str, jobs: int, differentiates: bool = False) -> dict[Any, Any]:
    finished = run_tasks(_call, tasks, tasks, jobs, differentiates=differentiates)
    # A lone task runs here. Its many small products stall on threads if the cores are busy.
    with threadpool_limits(1):
        return dict(progress(finished, label, len(tasks)))


def _call(tasks: Tasks, key: Hashable) -> Any:
    with showing_progress(False):
        return tasks[key]()


class PairClassifiers:
    """Those of every planned pair. On wide data they share the distances between the samples."""

    def __init__(self, plan: PairPlan) -> None:
        dataset = plan.dataset
        self.plan, self.dataset = plan, dataset
        self.blocks: dict[Codes, np.ndarray] = {}
        self.lengths: dict[int, np.ndarray] = {}
        dataset.scaled([0])  # workers then inherit the scaling, rather than each finding it again
        features = dataset.X[0].size
        wide = [pair for pair in plan.pairs if is_wide(len(plan.rows(pair)), features)]
        sizes = {code: len(plan.samples[code]) for code in chain(*wide)}
        needed = [*((code, code) for code in sizes), *wide]
        held = sum(sizes[a] * sizes[b] for a, b in needed)
        if max(held, features * sum(sizes.values())) > MAX_SHARED_VALUES:
            return
        flat = {code: dataset.scaled(plan.samples[code]).reshape(-1, features) for code in sizes}
        self.lengths = {code: squared_lengths(X) for code, X in flat.items()}
        flat = {code: in_working_precision(X) for code, X in flat.items()}
        for a, b in progress(needed, "Distances", len(needed)):
            self.blocks[a, b] = squared_distances(flat[a], None if a == b else flat[b])

    def balanced(self, codes: Codes) -> BalancedPair:
        rows = self.plan.rows(codes)
        apart = self.plan.groups[rows], self.plan.splitter and self.plan.splitter.take(rows)
        if codes not in self.blocks:
            return BalancedPair(self.dataset.scaled(rows), *apart)
        (a, b), half = codes, len(rows) // 2
        # The classes alternate, and either may come first.
        own = {code: slice(int(self.dataset.y[rows[0]] != code), None, 2) for code in codes}
        precision = np.result_type(self.blocks[a, a], self.blocks[b, b])
        squares, lengths = np.empty((len(rows), len(rows)), precision), np.empty(len(rows))
        for code in codes:
            squares[own[code], own[code]] = self.blocks[code, code][:half, :half]
            lengths[own[code]] = self.lengths[code][:half]
        squares[own[a], own[b]] = self.blocks[a, b][:half, :half]
        squares[own[b], own[a]] = self.blocks[a, b][:half, :half].T
        return BalancedPair(Distances(squares, lengths), *apart)

    def held_out(self, codes: Codes) -> tuple[float, tuple[tuple[int, ...], ...]]:
        """The linear error, which ranks the pairs, and each class's rows nearest the boundary."""
        pair, y = self.balanced(codes), self.dataset.y
        shown = pair.distinct & pair.tested.any(axis=0)
        order = np.argsort(np.abs(pair.distances[shown]), kind="stable")
        nearest = self.plan.rows(codes)[shown][order]
        rows = (self.dataset.source_rows[nearest[y[nearest] == code]] for code in codes)
        return pair.linear_error, tuple(tuple(own[:BOUNDARY_ROWS].tolist()) for own in rows)

    def record(self, codes: Codes, linear: float, nearest: tuple[tuple[int, ...], ...]) -> Pair:
        """All the figures of a pair, given those of ``held_out``."""
        pair = self.balanced(codes)
        nonlinear, curve = pair.nonlinear_error(), pair.training_curve()
        interval = pair.interval(linear)
        size, count = len(pair.signs), float(pair.distinct.sum())
        if pair.splitter:  # as many independent samples as would give this interval near a half
            count = min(count, (Z_95 / (interval[1] - interval[0])) ** 2)
        return Pair(
            classes=self.plan.names(codes),
            n_samples=size,
            entanglement=linear,
            interval=interval,
            nonlinear_error=nonlinear,
            reading=_reading(linear, nonlinear, interval[0], count),
            lsvc_train_accuracy=curve[size],
            lsvc_test_accuracy=1 - linear,
            lsvc_curve=tuple(FractionPoint(rows / size, rows, curve[rows]) for rows in curve),
            boundary_rows=nearest,
        )

    def symptoms(self, codes: Codes) -> Symptoms:
        return Symptoms.of(self.balanced(codes))


def _reading(linear: float, nonlinear: float, lowest_linear: float, count: float) -> str:
    if linear <= SEPARABLE_ERROR:
        return "separable"
    if min(linear, nonlinear) > max(CHANCE_FLOOR, 0.5 - CHANCE_DEVIATIONS * 0.5 / count**0.5):
        return "chance"
    return "curved" if nonlinear < min(CURVED_RATIO * linear, lowest_linear) else "overlapping"
