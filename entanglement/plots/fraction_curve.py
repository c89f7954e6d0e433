"""A linear SVC's training accuracy over fractions of the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from entanglement.common import finish_lines, pair_name

if TYPE_CHECKING:
    from entanglement.measuring.records import Pair


def draw_fraction_curves(
    axes: Axes, pairs: "Sequence[Pair]", names: Sequence[str] | None = None
) -> None:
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
