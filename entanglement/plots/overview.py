"""The figure of ``entangle measure --plot``: one panel for each thing that was measured."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from entanglement.common import key_to, save_figure
from entanglement.plots.boundary_samples import draw_boundary_samples
from entanglement.plots.dimensions import draw_dimensions
from entanglement.plots.fraction_curve import draw_fraction_curves
from entanglement.plots.heat_map import draw_heat_map
from entanglement.plots.spectrum import draw_spectra

if TYPE_CHECKING:
    from entanglement.data import Dataset
    from entanglement.measuring.records import Measurement

LINES = 5


def save_overview(path: Path, result: "Measurement", dataset: "Dataset") -> list[str]:
    """Draw the figure, and warn of any class that had to be numbered."""
    numbers = save_figure(path, partial(overview_figure, result, dataset), result.classes)
    return key_to(numbers, "the plot")


def overview_figure(result: "Measurement", dataset: "Dataset", stand_ins: dict[str, str]) -> Figure:
    def shown(names: tuple[str, ...]) -> Any:
        return tuple(stand_ins.get(name, name) for name in names)

    pairs = [replace(pair, classes=shown(pair.classes)) for pair in result.pairs]
    curved = [pair for pair in pairs if pair.curvature is not None]
    panels: list[Callable[[Axes], None]] = []
    if pairs:
        panels.append(lambda axes: draw_heat_map(axes, shown(result.classes), pairs))
        panels.append(lambda axes: draw_fraction_curves(axes, pairs[:LINES]))
    if curved:
        panels.append(lambda axes: draw_spectra(axes, curved[:LINES]))
    if pairs and dataset.pictures is not None:
        panels.append(lambda axes: draw_boundary_samples(axes, dataset, pairs[0]))
    elif result.intrinsic_dimension:
        panels.append(lambda axes: draw_dimensions(axes, result.intrinsic_dimension))

    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure = Figure(figsize=(5.4 * columns, 4.5 * rows), layout="constrained")
    for draw, panel in zip(
        panels, figure.subfigures(rows, columns, squeeze=False).flat, strict=True
    ):
        draw(panel.add_subplot())
    return figure
