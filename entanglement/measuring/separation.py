"""The linear and non-linear figures of every planned pair."""

from itertools import chain

import numpy as np

from entanglement.common import progress
from entanglement.data import Dataset
from entanglement.measures.products import squared_distances, squared_lengths
from entanglement.measures.separation import (
    Z_95,
    BalancedPair,
    Distances,
    in_working_precision,
    is_wide,
)
from entanglement.measuring.plan import Codes, Plan
from entanglement.measuring.records import CurvePoint, Pair

SEPARABLE_ERROR = 0.05
CURVED_RATIO = 2 / 3
# Errors are at chance within this many standard errors of a half, but never under the floor.
CHANCE_DEVIATIONS = 2.5
CHANCE_FLOOR = 0.35
BOUNDARY_ROWS = 8
MAX_SHARED_VALUES = 64_000_000


class PlannedPairs:
    """The pairs of a plan. On wide data they share the distances within and between classes."""

    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self.dataset, self.plan = dataset, plan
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
        nonlinear, curve, interval = (
            pair.nonlinear_error(),
            pair.training_curve(),
            pair.interval(linear),
        )
        size, count = len(pair.signs), float(pair.distinct.sum())
        if pair.splitter:  # as many independent samples as would give this interval near a half
            count = min(count, (Z_95 / (interval[1] - interval[0])) ** 2)
        return Pair(
            classes=(self.dataset.classes[codes[0]], self.dataset.classes[codes[1]]),
            n_samples=size,
            entanglement=linear,
            interval=interval,
            nonlinear_error=nonlinear,
            reading=_reading(linear, nonlinear, interval[0], count),
            lsvc_train_accuracy=curve[size],
            lsvc_test_accuracy=1 - linear,
            lsvc_curve=tuple(CurvePoint(count / size, count, curve[count]) for count in curve),
            boundary_rows=nearest,
        )


def _reading(linear: float, nonlinear: float, lowest_linear: float, count: float) -> str:
    if linear <= SEPARABLE_ERROR:
        return "separable"
    if min(linear, nonlinear) > max(CHANCE_FLOOR, 0.5 - CHANCE_DEVIATIONS * 0.5 / count**0.5):
        return "chance"
    return "curved" if nonlinear < min(CURVED_RATIO * linear, lowest_linear) else "overlapping"
