"""Which untrained network is most worth training, from the few that have been."""

from collections.abc import Container, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from nasprobe.methods.calibration import MIN_CALIBRATED, fit_calibration, readings_of
from nasprobe.result import Result
from nasprobe.spaces.space import Space

# docs/searching.md says where these were chosen.
CHOICES_SHARE = 0.5
NOISE = 0.2
OPTIMISM = 1.0


class Forecast:
    """The calibrated score, plus a Gaussian process for what it gets wrong.

    Two networks are taken to err alike if their choices and their readings are alike.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.results: list[Result] = []
        self._readings: list[dict[str, float]] = []
        self._places: list[list[int]] = []
        self._scales = {name: Scale(values) for name, values in space.options.items()}

    def add(self, result: Result) -> None:
        self.results.append(result)
        self._readings.append(readings_of(result))
        network = self.space.simplify(result.arch) or result.arch
        chosen = self.space.choices(network)
        self._places.append([scale.place(chosen[name]) for name, scale in self._scales.items()])

    def promise(
        self, accuracies: Mapping[str, float], pending: Container[str | None]
    ) -> np.ndarray:
        """For each of the ``results``, an optimistic guess at the rank of its accuracy.

        Those like a ``pending`` one are less in doubt, so trainings that run together differ.
        """
        known = [at for at, result in enumerate(self.results) if result.arch in accuracies]
        values = [accuracies[self.results[at].arch] for at in known]
        ranks = _standard(rankdata(values)) if known else np.zeros(0)
        if len(known) < MIN_CALIBRATED:
            expected = _standard(rankdata([result.score for result in self.results]))
        else:
            fitted = fit_calibration([self.results[at] for at in known], ranks.tolist())
            expected = fitted.predict(self._readings)
        tried = [*known]
        tried += (
            at
            for at, result in enumerate(self.results)
            if result.arch in pending and result.arch not in accuracies
        )
        if not tried:
            return expected
        likeness, noise = self._likeness(tried), NOISE * np.eye(len(tried))
        explained = (likeness @ np.linalg.inv(likeness[tried] + noise) * likeness).sum(1)
        optimistic = expected + OPTIMISM * np.sqrt((1 - explained).clip(0))
        if not known:
            return optimistic
        errors, count = ranks - expected[known], len(known)
        among_known = (likeness[tried] + noise)[:count, :count]
        return optimistic + likeness[:, :count] @ np.linalg.solve(
            among_known, errors - errors.mean()
        )

    def _likeness(self, known: list[int]) -> np.ndarray:
        names = list(self._readings[0])
        table = np.array([[row.get(name, 0) for name in names] for row in self._readings], float)
        readings = _standard(rankdata(np.nan_to_num(table), axis=0))
        gaps = self._choice_gaps(known), _gaps(readings, known)
        return np.exp(-(CHOICES_SHARE * gaps[0] + (1 - CHOICES_SHARE) * gaps[1]))

    def _choice_gaps(self, known: list[int]) -> np.ndarray:
        """Distances to the ``known`` networks, as a share of those between any two."""
        gaps, usual = np.zeros((len(self.results), len(known))), 0.0
        for scale, places in zip(self._scales.values(), np.array(self._places).T, strict=True):
            gaps += scale.distances(places[:, None], places[known])
            usual += scale.mean_distance(places)
        return gaps / (usual or 1)


class Scale:
    """A choice's values, of which two differ by at most 1.

    Numbers differ by their places in the sorted list, and other values all or nothing.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        self._is_numeric = all(isinstance(value, Real) for value in values)
        keys = sorted(values) if self._is_numeric else map(repr, values)
        self._places = {key: place for place, key in enumerate(keys)}
        self._span = max(len(values) - 1, 1)

    def place(self, value: Any) -> int:
        return self._places.get(value if self._is_numeric else repr(value), -1)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second) / self._span if self._is_numeric else first != second

    def mean_distance(self, places: np.ndarray) -> float:
        """Over all pairs of ``places``."""
        distinct, counts = np.unique(places, return_counts=True)
        shares = counts / len(places)
        if not self._is_numeric:
            return float(1 - shares @ shares)
        below = shares.cumsum()[:-1]
        return float(2 * (below * (1 - below)) @ np.diff(distinct) / self._span)


def _standard(values: np.ndarray) -> np.ndarray:
    spread = values.std(0)
    return (values - values.mean(0)) / np.where(spread > 0, spread, 1)


def _gaps(points: np.ndarray, known: list[int]) -> np.ndarray:
    """Squared distances to the ``known`` points, as a share of those between any two."""
    squares = (points**2).sum(1)
    gaps = squares[:, None] + squares[known] - 2 * points @ points[known].T
    return gaps.clip(0) / (2 * points.var(0).sum() or 1)
