"""A data set's images in figures, and what to call each of them."""

from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from entanglement.common import printable

if TYPE_CHECKING:
    from entanglement.data import Dataset

LAST_COMMON_LETTER = "\u04ff"  # the default font has Latin, Greek and Cyrillic


def as_pictures(dataset: "Dataset") -> "Dataset":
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


def caption(dataset: "Dataset", place: int, row: int, letters: int) -> str:
    """The end of the sample's file name, which tells numbered files apart, or else its ``row``."""
    name = "" if dataset.sources is None else printable(PurePath(dataset.sources[place]).name)
    if not name or max(name) > LAST_COMMON_LETTER:
        return f"row {row}"
    return name if len(name) <= letters else "..." + name[3 - letters :]
