"""Entanglement of every class pair, as a matrix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from entanglement.common import shortened

if TYPE_CHECKING:
    from entanglement.measuring.records import Pair

MAX_CLASSES = 30
MAX_ANNOTATED = 12


def draw_heat_map(axes: Axes, classes: Sequence[str], pairs: "Sequence[Pair]") -> None:
    """Draw ``pairs``, hardest first. Of many classes, those of the hardest pairs are shown."""
    by_difficulty = list(dict.fromkeys(name for pair in pairs for name in pair.classes))
    shown = [name for name in classes if name in by_difficulty[:MAX_CLASSES]]
    matrix = np.full((len(shown), len(shown)), np.nan)
    for pair in pairs:
        if set(pair.classes) <= set(shown):
            row, column = map(shown.index, pair.classes)
            matrix[row, column] = matrix[column, row] = pair.entanglement

    top = max(0.05, np.nanmax(matrix))
    image = axes.imshow(matrix, cmap="YlOrRd", vmin=0, vmax=top)
    axes.figure.colorbar(image, ax=axes, label="Held-out linear error", shrink=0.85)
    names, size = [shortened(name) for name in shown], 9 if len(shown) <= MAX_ANNOTATED else 6
    slant: dict = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 2 else {}
    axes.set_xticks(range(len(shown)), names, fontsize=size, parse_math=False, **slant)
    axes.set_yticks(range(len(shown)), names, fontsize=size, parse_math=False)
    if len(shown) <= MAX_ANNOTATED:
        for row, column in np.argwhere(np.isfinite(matrix)):
            error = matrix[row, column]
            colour = "white" if error > 0.6 * top else "black"
            text = f"{error:.2f}".removeprefix("0")
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)
    cut = (
        f": {len(shown)} of {len(by_difficulty)} classes" if len(by_difficulty) > len(shown) else ""
    )
    axes.set_title(f"Entanglement by class pair{cut}")
