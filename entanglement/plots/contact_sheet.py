"""The images that an audit found, side by side, to be checked by eye."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from entanglement.common import key_to, save_figure, shortened
from entanglement.plots.pictures import as_pictures, caption, draw_picture

if TYPE_CHECKING:
    import pandas as pd

    from entanglement.data import Dataset

COLUMNS, DOUBTS_SHOWN, PAIRS_SHOWN = 8, 32, 8
# An image is 1 wide and 1 high; the rest of a cell holds its caption.
CELL_WIDTH, CELL_HEIGHT, TITLE_HEIGHT, INCHES = 1.45, 1.55, 0.45, 0.95
FILE_LETTERS = 20


class Tile(NamedTuple):
    pixels: np.ndarray
    caption: list[str]


def save_contact_sheet(
    path: Path, samples: "pd.DataFrame", dataset: "Dataset", test: "Dataset | None"
) -> list[str]:
    """Draw the sheet, and warn of any class that had to be numbered."""

    def draw(stand_ins: dict[str, str]) -> Figure:
        return _figure(_sections(samples, dataset, test, stand_ins))

    return key_to(save_figure(path, draw, dataset.classes), "the contact sheet")


def _figure(sections: list[tuple[str, list[Tile]]]) -> Figure:
    heights = [TITLE_HEIGHT + CELL_HEIGHT * -(-len(tiles) // COLUMNS) for _, tiles in sections]
    width, height = COLUMNS * CELL_WIDTH, sum(heights)
    figure = Figure(figsize=(INCHES * width, INCHES * height))
    axes = figure.add_axes((0, 0, 1, 1))
    for (title, tiles), top in zip(sections, np.cumsum([0, *heights]), strict=False):
        axes.text((CELL_WIDTH - 1) / 2, top + TITLE_HEIGHT - 0.13, title, fontsize=11)
        for place, tile in enumerate(tiles):
            line, column = divmod(place, COLUMNS)
            at = CELL_WIDTH * (column + 0.5), top + TITLE_HEIGHT + CELL_HEIGHT * line
            draw_picture(axes, tile.pixels, "\n".join(tile.caption), *at, fontsize=8)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _sections(
    samples: "pd.DataFrame", dataset: "Dataset", test: "Dataset | None", stand_ins: dict[str, str]
) -> list[tuple[str, list[Tile]]]:
    pictures, rows = as_pictures(dataset), samples.row.to_numpy()
    shown = [shortened(stand_ins.get(name, name)) for name in dataset.classes]
    by_label = dict(zip(samples.label, dataset.y, strict=True))

    def tile(place: int, *notes: str) -> Tile:
        name = caption(dataset, place, rows[place], FILE_LETTERS)
        return Tile(pictures.scaled(place), [name, shown[dataset.y[place]], *notes])

    doubted = samples.nlargest(np.clip(samples.doubtful.sum(), COLUMNS, DOUBTS_SHOWN), "doubt")
    tiles = [
        tile(place, f"\N{RIGHTWARDS ARROW} {shown[by_label[suggested]]}" if is_doubtful else "")
        for place, is_doubtful, suggested in doubted[["doubtful", "suggested"]].itertuples()
    ]
    count = samples.doubtful.sum()
    title = f"The most doubted labels. {count:,} are doubtful: an arrow gives the likelier class"
    sections = [(title if count else "The most doubted labels. None is doubtful", tiles)]

    copies = np.searchsorted(rows, samples.duplicate_of.dropna().to_numpy(int))
    if pairs := list(zip(copies, np.flatnonzero(samples.duplicate_of.notna()), strict=True)):
        pairs.sort(key=lambda pair: dataset.y[pair[0]] == dataset.y[pair[1]])  # conflicts first
        tiles = [tile(int(place)) for pair in pairs[:PAIRS_SHOWN] for place in pair]
        sections.append((f"Near-duplicates, in pairs: {len(pairs):,} in all", tiles))
    if test and samples.shared_with.count():
        shared, test_pictures, tiles = samples.shared_with.dropna(), as_pictures(test), []
        for place, row in shared.head(PAIRS_SHOWN).items():
            name = caption(test, row, row, FILE_LETTERS)
            tiles += [tile(place), Tile(test_pictures.scaled(row), [name, "in the test set"])]
        sections.append((f"Shared with the test set, in pairs: {len(shared):,} in all", tiles))
    return sections
