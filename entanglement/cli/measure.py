"""``entangle measure``: which class pairs are entangled, how curved, and in how many dimensions."""

from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    FILE,
    chosen_data,
    common_options,
    emit,
    format_table,
    labelled_options,
    number,
    pair_options,
    paragraph,
    plot_option,
)

if TYPE_CHECKING:
    from entanglement.measuring.records import Measurement, Pair

CLASSES_SHOWN = 10
COLUMNS_SHOWN = 20
NAME_LETTERS = 23  # what the table leaves for a pair's two names


@click.command()
@labelled_options
@pair_options
@click.option("--measures", default="lsvc,hessian,dimension", help="What to measure.")
@click.option("--hessian-pairs", type=int, default=1, help="Hardest pairs to get a curvature.")
@click.option("--estimators", default="mle,two_nn,fisher_s", help="Of dimension; or 'all'.")
@click.option("--top", type=click.IntRange(1), default=10, help="Pairs to show in the table.")
@plot_option
@click.option("--out", type=FILE, help="Write the result as .json, or every pair as .csv.")
@common_options
def measure(top: int, as_json: bool, **options: Any) -> None:
    """Find how entangled each pair of classes is.

    DATA is a data set's name or path; by default, scikit-learn's digits. It also gets an intrinsic
    dimension, and the boundary of its hardest pair a curvature.
    """
    data = chosen_data(options, default="digits")
    from entanglement.measuring import measure as run
    from entanglement.measuring.writing import as_payload

    result = run(data, **options)
    emit(as_payload(result), _describe(result, top), as_json)


def _describe(result: "Measurement", top: int) -> str:
    parts = [
        paragraph(
            f"{result.settings['data']}: {result.n_samples:,} samples, "
            f"{result.n_features:,} features, {len(result.classes):,} classes"
        )
    ]
    if result.columns:
        parts.append(_column_lines(result.columns))
    if result.leaks:
        parts.append(paragraph(f"These give the label away: {', '.join(map(repr, result.leaks))}."))
    if result.pairs:
        parts.append(_pair_table(result.pairs, top))
        parts.append(
            paragraph(
                "Entanglement is a linear classifier's held-out error: 0 is separable, 0.5 is "
                "chance. Where the non-linear error is far lower, the boundary is curved; where it "
                "is not, the classes overlap. Training accuracy flatters wide data."
            )
        )
    if result.split and result.split.kind != "random":
        parts.append(paragraph(result.split.reason))
    parts += [_curvature_line(pair) for pair in result.pairs if pair.curvature is not None]
    if result.intrinsic_dimension:
        parts.append(_dimension_lines(result))
    if result.advice:
        parts.append(paragraph(" ".join(result.advice)))
    return "\n\n".join(parts)


def _column_lines(columns: dict[str, str]) -> str:
    """A line for each way of reading, with the columns that were read so."""
    from entanglement.data import name_list

    by_reading: dict[str, list[str]] = {}
    for name, reading in columns.items():
        by_reading.setdefault(reading, []).append(name)
    lines = [paragraph(f"{name_list(names)}: {reading}.") for reading, names in by_reading.items()]
    rest = ["... and more (see --json)"] if len(lines) > COLUMNS_SHOWN else []
    return "\n".join([*lines[:COLUMNS_SHOWN], *rest])


def _pair_table(pairs: "tuple[Pair, ...]", top: int) -> str:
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
    return format_table([*header, "samples"], rows, text=2) + rest


def _both_names(*names: str) -> str:
    """Cut each name rather than the whole, so that a long first one can't hide the second."""
    room = max(NAME_LETTERS // 2, NAME_LETTERS - min(map(len, names)))
    return " / ".join(name if len(name) <= room else name[: room - 3] + "..." for name in names)


def _curvature_line(pair: "Pair") -> str:
    return paragraph(
        f"Boundary curvature of {' / '.join(pair.classes)}: {number(pair.curvature, '.2f')} "
        "(0 is flat; 1 is a sphere as large as the data)."
    )


def _dimension_lines(result: "Measurement") -> str:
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
