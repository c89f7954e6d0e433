"""What ``measure`` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from entanglement.data import Dataset, SplitRecord

MOSTLY_CHANCE = 0.75


class Detail(str):
    """A warning about an option or a figure that only ``measure`` itself has."""


@dataclass(frozen=True)
class CurvePoint:
    """The training accuracy on ``fraction`` of a pair's samples."""

    fraction: float
    n_samples: int
    train_accuracy: float


@dataclass(frozen=True)
class Pair:
    """The figures of two classes. Those from ``curvature`` on are ``None`` unless measured.

    Attributes:
        classes: The two names.
        n_samples: The rows used, half from each class.
        entanglement: The held-out error of a linear SVC: 0 is separable, 0.5 is chance.
        interval: A 95% interval for ``entanglement``.
        nonlinear_error: The held-out error of a kernel classifier on the same folds.
        reading: "separable", "curved", "overlapping" or "chance", from the two errors.
        lsvc_train_accuracy: The training accuracy of ``LinearSVC(C=1)``.
        lsvc_test_accuracy: ``1 - entanglement``.
        lsvc_curve: The training accuracy over fractions of the rows.
        boundary_rows: For each class, its rows nearest the held-out hyperplanes, nearest first.
        curvature: The largest principal curvature, times the data's root-mean-square radius.
        principal_curvatures: The leading ones, as inverse lengths in the network's input.
        hessian_spectrum: The mean leading singular values of the logit gap's Hessian.
        curvature_step: The step of the finite differences; 0 if the Hessian was exact.
        network_accuracy: The accuracy on these rows of the network whose boundary was measured.
    """

    classes: tuple[str, str]
    n_samples: int
    entanglement: float
    interval: tuple[float, float]
    nonlinear_error: float
    reading: str
    lsvc_train_accuracy: float
    lsvc_test_accuracy: float
    lsvc_curve: tuple[CurvePoint, ...] = field(repr=False)
    boundary_rows: tuple[tuple[int, ...], ...] = field(repr=False)
    curvature: float | None = None
    principal_curvatures: tuple[float, ...] | None = field(default=None, repr=False)
    hessian_spectrum: tuple[float, ...] | None = field(default=None, repr=False)
    curvature_step: float | None = field(default=None, repr=False)
    network_accuracy: float | None = field(default=None, repr=False)

    def draw_boundary_samples(self, axes: Any, dataset: Dataset) -> None:
        from entanglement.plots import draw_boundary_samples

        draw_boundary_samples(axes, dataset, self.classes, self.boundary_rows)


@dataclass(frozen=True)
class Measurement:
    """How entangled a data set is.

    Attributes:
        n_samples: The rows of the classes in ``classes``.
        n_features: The values in one sample.
        classes: Every class, or those that were named.
        intrinsic_dimension: By estimator; ``None`` where an estimate is unusable.
        class_dimension: By class, then by estimator.
        pairs: The class pairs, most entangled first.
        settings: All that is needed to repeat the run.
        warnings: What was skipped or could not be had, and why.
        advice: What to do next, in two or three sentences; none if no pair was measured.
        columns: For a table, how each column was read, or why it was left out.
        leaks: The columns that give the label away.
        split: How the held-out samples were chosen, and why; ``None`` if no pair was measured.
    """

    n_samples: int
    n_features: int
    classes: tuple[str, ...]
    intrinsic_dimension: dict[str, float | None]
    class_dimension: dict[str, dict[str, float | None]]
    pairs: tuple[Pair, ...]
    settings: dict[str, Any] = field(repr=False)
    warnings: tuple[str, ...]
    advice: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict, repr=False)
    leaks: tuple[str, ...] = ()
    split: SplitRecord | None = None

    @property
    def is_at_chance(self) -> bool:
        return are_at_chance(self.pairs)

    @property
    def data_warnings(self) -> tuple[str, ...]:
        """Those that also concern a user who did not call ``measure``."""
        return tuple(text for text in self.warnings if not isinstance(text, Detail))

    def draw_heat_map(self, axes: Any) -> None:
        from entanglement.plots import draw_heat_map

        draw_heat_map(axes, self.classes, {pair.classes: pair.entanglement for pair in self.pairs})


def are_at_chance(pairs: Sequence[Pair]) -> bool:
    """Whether so many pairs are at chance that the labels as a whole are."""
    return sum(pair.reading == "chance" for pair in pairs) >= MOSTLY_CHANCE * max(1, len(pairs))
