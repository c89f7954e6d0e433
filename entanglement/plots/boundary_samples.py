"""The images nearest a pair's boundary."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from entanglement.common import shortened
from entanglement.plots.pictures import as_pictures, caption, draw_picture

if TYPE_CHECKING:
    from entanglement.data import Dataset
    from entanglement.measuring.records import Pair

COLUMNS = 4
CELL = 1.25  # an image is 1 wide and 1 high; the rest holds its caption
CAPTION_LETTERS = 14


def draw_boundary_samples(axes: Axes, dataset: "Dataset", pair: "Pair") -> None:
    """Draw a block of images for each class, nearest first, each above its file or row."""
    lines = -(-max(map(len, pair.boundary_rows)) // COLUMNS)
    pictures = as_pictures(dataset)
    for block, source_rows in enumerate(pair.boundary_rows):
        for place, source_row in enumerate(source_rows):
            row = int(np.argmax(dataset.source_rows == source_row))
            left, top = CELL * (place % COLUMNS), CELL * (block * lines + place // COLUMNS)
            name = caption(dataset, row, source_row, CAPTION_LETTERS)
            draw_picture(axes, pictures.scaled(row), name, left + 0.5, top, fontsize=7)
    middles = [CELL * lines * (block + 0.5) - (CELL - 1) / 2 for block in range(2)]
    axes.set_yticks(middles, map(shortened, pair.classes), parse_math=False)
    axes.set(xticks=[], xlim=(0, CELL * (COLUMNS - 1) + 1), ylim=(2 * CELL * lines, 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Nearest the boundary")
