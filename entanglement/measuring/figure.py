"""The figure of ``entangle measure --plot``: one panel for each thing that was measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from entanglement.common import save_figure
from entanglement.data import Dataset
from entanglement.measuring.result import Measurement, Pair
from entanglement.plots import finish_lines, key_to, pair_name

LINES = 5


def save_overview(path: Path, result: Measurement, dataset: Dataset) -> list[str]:
    """Draw the figure, and warn of any class that had to be numbered."""
    stand_ins = save_figure(path, partial(_overview, result, dataset), result.classes)
    return key_to(stand_ins, "the plot")


def _overview(result: Measurement, dataset: Dataset, stand_ins: dict[str, str]) -> Figure:
    def shown(names: tuple[str, ...]) -> Any:
        return tuple(stand_ins.get(name, name) for name in names)

    pairs = tuple(replace(pair, classes=shown(pair.classes)) for pair in result.pairs)
    panels: list[Callable[[Axes], None]] = []
    if pairs:
        panels.append(replace(result, classes=shown(result.classes), pairs=pairs).draw_heat_map)
        panels.append(partial(draw_fraction_curves, pairs=pairs[:LINES]))
    if curved := [pair for pair in pairs if pair.curvature is not None]:
        panels.append(partial(draw_spectra, pairs=curved[:LINES]))
    if pairs and dataset.pictures is not None:
        panels.append(partial(pairs[0].draw_boundary_samples, dataset=dataset))
    elif result.intrinsic_dimension:
        panels.append(partial(_draw_dimensions, estimates=result.intrinsic_dimension))

    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure = Figure(figsize=(5.4 * columns, 4.5 * rows), layout="constrained")
    cells = figure.subfigures(rows, columns, squeeze=False).flat
    for draw, cell in zip(panels, cells, strict=True):
        draw(cell.add_subplot())
    return figure


def draw_fraction_curves(axes: Axes, pairs: Sequence[Pair], names: Sequence[str] = ()) -> None:
    """Draw a line for each pair, and its held-out accuracy as a cross at the right."""
    for pair in pairs:
        fractions = [point.fraction for point in pair.lsvc_curve]
        accuracies = [point.train_accuracy for point in pair.lsvc_curve]
        (line,) = axes.plot(fractions, accuracies, "o-", markersize=4, alpha=0.85)
        axes.scatter(1, pair.lsvc_test_accuracy, marker="x", color=line.get_color())
    axes.set(
        title="Linear SVC on part of the data",
        xlabel="Fraction of the pair's samples",
        ylabel="Training accuracy (cross: held out)",
    )
    finish_lines(axes, names or [pair_name(pair.classes) for pair in pairs])


def draw_spectra(axes: Axes, pairs: Sequence[Pair], names: Sequence[str] = ()) -> None:
    """Draw a line for each of ``pairs``, which must all have a curvature."""
    for pair in pairs:
        spectrum = pair.hessian_spectrum or ()
        axes.plot(range(1, len(spectrum) + 1), spectrum, "o-", markersize=4)
    axes.set(title="Hessian on the boundary", xlabel="Rank", ylabel="Mean singular value")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    named = zip(names or [pair_name(pair.classes) for pair in pairs], pairs, strict=True)
    finish_lines(axes, (f"{name} (curvature {pair.curvature:.2f})" for name, pair in named))


def _draw_dimensions(axes: Axes, estimates: Mapping[str, float | None]) -> None:
    bars = axes.barh(list(estimates), [value or 0 for value in estimates.values()], height=0.6)
    axes.bar_label(bars, [f"{x:.1f}" if x else "unusable" for x in estimates.values()], padding=3)
    axes.invert_yaxis()
    axes.set(title="Intrinsic dimension", xlim=0)
    axes.spines[["top", "right"]].set_visible(False)
