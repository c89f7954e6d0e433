"""The Hessian's spectrum on the decision boundary."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from entanglement.common import finish_lines, pair_name

if TYPE_CHECKING:
    from entanglement.measuring.records import Pair


def draw_spectra(axes: Axes, pairs: "Sequence[Pair]", names: Sequence[str] | None = None) -> None:
    """Draw a line for each of ``pairs``, which must all have a curvature."""
    for pair in pairs:
        spectrum = pair.hessian_spectrum or ()
        axes.plot(range(1, len(spectrum) + 1), spectrum, "o-", markersize=4)
    axes.set(title="Hessian on the boundary", xlabel="Rank", ylabel="Mean singular value")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    named = zip(names or [pair_name(pair.classes) for pair in pairs], pairs, strict=True)
    finish_lines(axes, (f"{name} (curvature {pair.curvature:.2f})" for name, pair in named))
