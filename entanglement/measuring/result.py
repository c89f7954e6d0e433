"""What ``measure`` returns, and the same as JSON, as rows and as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from entanglement.common import format_table, number, paragraph, plain
from entanglement.data import Dataset, SplitRecord, name_list

MOSTLY_CHANCE = 0.75
CLASSES_SHOWN, COLUMNS_SHOWN = 10, 20
NAME_LETTERS = 23  # what the table leaves for a pair's two names


class Detail(str):
    """A warning about an option or a figure that only ``measure`` itself has."""


@dataclass(frozen=True)
class FractionPoint:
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
    lsvc_curve: tuple[FractionPoint, ...] = field(repr=False)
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

    def to_dict(self) -> dict[str, Any]:
        """A curvature is null where it could not be had, and absent where it was not asked for."""
        payload = plain(self)
        asked = self.settings["hessian_pairs"] if "hessian" in self.settings["measures"] else 0
        payload["pairs"][asked:] = [
            {name: value for name, value in pair.items() if value is not None}
            for pair in payload["pairs"][asked:]
        ]
        return payload

    def to_rows(self) -> list[dict[str, Any]]:
        """A row for each pair or, without any, for the dimension of the whole and of each class."""
        dimensions = [(None, self.intrinsic_dimension), *self.class_dimension.items()]
        return [*map(_pair_row, self.pairs)] or [{"class": name, **by} for name, by in dimensions]

    def to_text(self, top: int) -> str:
        sizes = f"{self.n_samples:,} samples, {self.n_features:,} features"
        parts = [paragraph(f"{self.settings['data']}: {sizes}, {len(self.classes):,} classes")]
        if self.columns:
            parts.append(_column_lines(self.columns))
        if leaks := ", ".join(map(repr, self.leaks)):
            parts.append(paragraph(f"These give the label away: {leaks}."))
        if self.pairs:
            parts.append(_pair_table(self.pairs, top))
        if self.split and self.split.kind != "random":
            parts.append(paragraph(self.split.reason))
        parts += [_curvature_line(pair) for pair in self.pairs if pair.curvature is not None]
        if self.intrinsic_dimension:
            parts.append(_dimension_lines(self))
        if self.advice:
            parts.append(paragraph(" ".join(self.advice)))
        return "\n\n".join(parts)


def are_at_chance(pairs: Sequence[Pair]) -> bool:
    """Whether so many pairs are at chance that the labels as a whole are."""
    return sum(pair.reading == "chance" for pair in pairs) >= MOSTLY_CHANCE * max(1, len(pairs))


def _pair_row(pair: Pair) -> dict[str, Any]:
    return {
        "class_a": pair.classes[0],
        "class_b": pair.classes[1],
        "n_samples": pair.n_samples,
        "entanglement": pair.entanglement,
        "interval_low": pair.interval[0],
        "interval_high": pair.interval[1],
        "nonlinear_error": pair.nonlinear_error,
        "reading": pair.reading,
        "lsvc_train_accuracy": pair.lsvc_train_accuracy,
        "lsvc_test_accuracy": pair.lsvc_test_accuracy,
        "curvature": pair.curvature,
    }


def _column_lines(columns: dict[str, str]) -> str:
    """A line for each way of reading, with the columns that were read so."""
    by_note: dict[str, list[str]] = {}
    for name, note in columns.items():
        by_note.setdefault(note, []).append(name)
    lines = [paragraph(f"{name_list(names)}: {note}.") for note, names in by_note.items()]
    rest = ["... and more (see --json)"] if len(lines) > COLUMNS_SHOWN else []
    return "\n".join([*lines[:COLUMNS_SHOWN], *rest])


def _pair_table(pairs: tuple[Pair, ...], top: int) -> str:
    header = ["classes", "reading", "entanglement", "95% interval", "non-linear", "train acc."]
    rows = [
        [
            _both_names(*pair.classes),
            pair.reading,
            number(pair.entanglement),
            "-".join(map(number, pair.interval)),
            number(pair.nonlinear_error),
            number(pair.lsvc_train_accuracy),
            f"{pair.n_samples:,}",
        ]
        for pair in pairs[:top]
    ]
    rest = f"\n... and {len(pairs) - top:,} more (see --top, --out)" if len(pairs) > top else ""
    legend = paragraph(
        "Entanglement is a linear classifier's held-out error: 0 is separable, 0.5 is chance. "
        "Where the non-linear error is far lower, the boundary is curved; where it is not, the "
        "classes overlap. Training accuracy flatters wide data."
    )
    return f"{format_table([*header, 'samples'], rows, text=2)}{rest}\n\n{legend}"


def _both_names(*names: str) -> str:
    """Cut each name rather than the whole, so that a long first one can't hide the second."""
    room = max(NAME_LETTERS // 2, NAME_LETTERS - min(map(len, names)))
    return " / ".join(name if len(name) <= room else name[: room - 3] + "..." for name in names)


def _curvature_line(pair: Pair) -> str:
    return paragraph(
        f"Boundary curvature of {' / '.join(pair.classes)}: {number(pair.curvature, '.2f')} "
        "(0 is flat; 1 is a sphere as large as the data)."
    )


def _dimension_lines(result: Measurement) -> str:
    def listed(values: list[tuple[str, float | None]]) -> str:
        return ", ".join(f"{name}: {number(value, '.1f')}" for name, value in values)

    lines = [paragraph(f"Intrinsic dimension by {listed([*result.intrinsic_dimension.items()])}.")]
    first = next(iter(result.intrinsic_dimension))
    by_class = [(name, values[first]) for name, values in result.class_dimension.items()]
    by_class.sort(key=lambda item: -(item[1] or 0))
    if len(by_class) > 1:
        rest = ", ..." if len(by_class) > CLASSES_SHOWN else "."
        lines.append(paragraph(f"By class ({first}), {listed(by_class[:CLASSES_SHOWN])}{rest}"))
    return "\n".join(lines)
