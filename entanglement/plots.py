"""Figures, drawn from plain data onto matplotlib axes. Import this only when one is wanted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from entanglement.common import printable, save_figure
from entanglement.data import Dataset

MAX_CLASSES, MAX_ANNOTATED = 30, 12  # of a heat map
MAX_LETTERS = 22
CURVE_COLOUR = "#1f6fb2"
SHORT_AXIS = 300  # as a ratio of its ends; powers of ten alone would leave it almost bare
LAST_COMMON_LETTER = "\u04ff"  # the default font has Latin, Greek and Cyrillic
# An image is 1 wide and 1 high; the rest of a cell holds its caption.
BOUNDARY_COLUMNS, BOUNDARY_CELL, BOUNDARY_LETTERS = 4, 1.25, 14
SHEET_COLUMNS, CELL_WIDTH, CELL_HEIGHT, SHEET_LETTERS = 8, 1.45, 1.55, 20
TITLE_HEIGHT, INCHES, DOUBTS_SHOWN, PAIRS_SHOWN = 0.45, 0.95, 32, 8


def shortened(name: str) -> str:
    name = printable(name)
    return name if len(name) <= MAX_LETTERS else name[: MAX_LETTERS - 3] + "..."


def pair_name(classes: Iterable[str]) -> str:
    return " / ".join(map(shortened, classes))


def finish_lines(axes: Axes, names: Iterable[str]) -> None:
    """Name the lines of ``axes`` in order, and give it the look of the other line plots."""
    for text in axes.legend(list(axes.lines), list(names), frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def key_to(stand_ins: dict[str, str], figure: str) -> list[str]:
    """The warning that says which name each number stands for, if any does."""
    key = ", ".join(f"{number} is {name!r}" for name, number in stand_ins.items())
    return [f"No font here can draw some names. In {figure}, {key}."] if key else []


def draw_heat_map(
    axes: Axes, classes: Sequence[str], errors: Mapping[tuple[str, str], float]
) -> None:
    """``errors`` come hardest first. Of many classes, those of the hardest pairs are shown."""
    by_difficulty = list(dict.fromkeys(name for pair in errors for name in pair))
    shown = [name for name in classes if name in by_difficulty[:MAX_CLASSES]]
    matrix = np.array([[errors.get((a, b), np.nan) for b in shown] for a in shown])
    matrix = np.fmax(matrix, matrix.T)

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
    cut = f": {len(shown)} of {len(by_difficulty)} classes"
    axes.set_title("Entanglement by class pair" + (cut if len(by_difficulty) > len(shown) else ""))


def draw_curve(axes: Axes, scores: Mapping[int, Sequence[float]]) -> None:
    """A learning curve: at each size, the mean of the ``scores`` on a line, and each as a dot."""
    sizes, repeats = list(scores), np.array(list(scores.values()))
    axes.plot(sizes, repeats, ".", color=CURVE_COLOUR, alpha=0.3)
    axes.plot(sizes, repeats.mean(axis=1), "o-", color=CURVE_COLOUR, ms=4, label="measured")
    axes.set(xscale="log", xlabel="Training samples", ylabel="Test accuracy")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    place_size_ticks(axes)


def place_size_ticks(axes: Axes) -> None:
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < SHORT_AXIS * low else (1,)))


def save_curve(path: Path, draw: Callable[[Axes], None], data_name: str) -> None:
    """The title leaves out a name that no font can draw."""

    def titled(stand_ins: dict[str, str]) -> Figure:
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        draw(axes := figure.add_subplot())
        source = "" if stand_ins else f" of {printable(data_name)}"
        axes.set_title(f"Learning curve{source}", parse_math=False)
        return figure

    save_figure(path, titled, [data_name])


def draw_boundary_samples(
    axes: Axes, dataset: Dataset, classes: Sequence[str], source_rows: Sequence[Sequence[int]]
) -> None:
    """Draw a block of images for each of two classes, each image above its file or row."""
    cell, columns = BOUNDARY_CELL, BOUNDARY_COLUMNS
    lines, pictures = -(-max(map(len, source_rows)) // columns), as_pictures(dataset)
    for block, rows in enumerate(source_rows):
        for place, source_row in enumerate(rows):
            row = int(np.argmax(dataset.source_rows == source_row))
            left, top = cell * (place % columns), cell * (block * lines + place // columns)
            name = caption(dataset, row, source_row, BOUNDARY_LETTERS)
            draw_picture(axes, pictures.scaled(row), name, left + 0.5, top, fontsize=7)
    middles = [cell * lines * (block + 0.5) - (cell - 1) / 2 for block in range(2)]
    axes.set_yticks(middles, map(shortened, classes), parse_math=False)
    axes.set(xticks=[], xlim=(0, cell * (columns - 1) + 1), ylim=(2 * cell * lines, 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title("Nearest the boundary")


class Tile(NamedTuple):
    pixels: np.ndarray
    caption: list[str]


def save_contact_sheet(
    path: Path, samples: pd.DataFrame, dataset: Dataset, test: Dataset | None
) -> list[str]:
    """Draw the images that an audit flags, and warn of any class that had to be numbered."""

    def draw(stand_ins: dict[str, str]) -> Figure:
        return _sheet(_sections(samples, dataset, test, stand_ins))

    return key_to(save_figure(path, draw, dataset.classes), "the contact sheet")


def _sheet(sections: list[tuple[str, list[Tile]]]) -> Figure:
    heights = [
        TITLE_HEIGHT + CELL_HEIGHT * -(-len(tiles) // SHEET_COLUMNS) for _, tiles in sections
    ]
    width, height = SHEET_COLUMNS * CELL_WIDTH, sum(heights)
    figure = Figure(figsize=(INCHES * width, INCHES * height))
    axes = figure.add_axes((0, 0, 1, 1))
    for (title, tiles), top in zip(sections, np.cumsum([0, *heights]), strict=False):
        axes.text((CELL_WIDTH - 1) / 2, top + TITLE_HEIGHT - 0.13, title, fontsize=11)
        for place, tile in enumerate(tiles):
            line, column = divmod(place, SHEET_COLUMNS)
            at = CELL_WIDTH * (column + 0.5), top + TITLE_HEIGHT + CELL_HEIGHT * line
            draw_picture(axes, tile.pixels, "\n".join(tile.caption), *at, fontsize=8)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _sections(
    samples: pd.DataFrame, dataset: Dataset, test: Dataset | None, stand_ins: dict[str, str]
) -> list[tuple[str, list[Tile]]]:
    pictures, rows = as_pictures(dataset), samples.row.to_numpy()
    shown = [shortened(stand_ins.get(name, name)) for name in dataset.classes]
    by_label = dict(zip(samples.label, dataset.y, strict=True))

    def tile(place: int, *notes: str) -> Tile:
        name = caption(dataset, place, rows[place], SHEET_LETTERS)
        return Tile(pictures.scaled(place), [name, shown[dataset.y[place]], *notes])

    count = samples.doubtful.sum()
    doubted = samples.nlargest(np.clip(count, SHEET_COLUMNS, DOUBTS_SHOWN), "doubt")
    tiles = [
        tile(place, f"\N{RIGHTWARDS ARROW} {shown[by_label[suggested]]}" if is_doubtful else "")
        for place, is_doubtful, suggested in doubted[["doubtful", "suggested"]].itertuples()
    ]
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
            name = caption(test, row, row, SHEET_LETTERS)
            tiles += [tile(place), Tile(test_pictures.scaled(row), [name, "in the test set"])]
        sections.append((f"Shared with the test set, in pairs: {len(shared):,} in all", tiles))
    return sections


def as_pictures(dataset: Dataset) -> Dataset:
    """With the images as its samples, also if they were embedded."""
    return dataset if dataset.pictures is None else replace(dataset, X=dataset.pictures)


def draw_picture(
    axes: Axes, pixels: np.ndarray, text: str, middle: float, top: float, fontsize: int
) -> None:
    """Fit a scaled image ``(H, W, C)`` into a square of side 1, above its caption."""
    wide, high = (side / max(pixels.shape[:2]) for side in pixels.shape[1::-1])
    extent = (middle - wide / 2, middle + wide / 2, top + 1, top + 1 - high)
    shown = np.clip(pixels if pixels.shape[2] == 3 else pixels.mean(axis=2), 0, 1)
    axes.imshow(shown, "gray", vmin=0, vmax=1, extent=extent)
    axes.text(middle, top + 1.05, text, fontsize=fontsize, ha="center", va="top", parse_math=False)


def caption(dataset: Dataset, place: int, row: int, letters: int) -> str:
    """The end of the sample's file name, which tells numbered files apart, or else its ``row``."""
    name = "" if dataset.sources is None else printable(PurePath(dataset.sources[place]).name)
    if not name or max(name) > LAST_COMMON_LETTER:
        return f"row {row}"
    return name if len(name) <= letters else "..." + name[3 - letters :]
