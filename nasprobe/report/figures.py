"""The page's plots and thumbnails, as images that travel inside it."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter
from PIL import Image

from entanglement.plots.learning_curve import draw_curve
from nasprobe.result import Result

MARKED, OTHERS = "#c8501e", "#9aa5b1"
Rows = Sequence[Mapping[str, Any]]


def embedded(draw: Callable[..., None], *data: Any, size: tuple[float, float] = (5, 3.4)) -> str:
    """The ``data:`` address of what ``draw(axes, *data)`` draws."""
    figure = Figure(figsize=size, layout="constrained")
    draw(figure.add_subplot(), *data)
    image = io.BytesIO()
    # Text stays text: a browser has fonts for any class name, and matplotlib has not.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=170, bbox_inches="tight", metadata={"Date": None})
    return _address("svg+xml", image)


def thumbnail(pixels: np.ndarray) -> str:
    """The ``data:`` address of an image ``(H, W, C)`` whose values go from 0 to 1."""
    shown = pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)
    picture, image = Image.fromarray((255 * shown.clip(0, 1)).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((96, 96))
    picture.save(image, "png")
    return _address("png", image)


def draw_front(axes: Axes, scored: Sequence[Result], front: Sequence[Result], marked: Rows) -> None:
    """``marked`` are numbered as the rows of their table."""
    axes.scatter(*_points(scored), s=9, color=OTHERS, linewidths=0, label="scored")
    axes.step(*_points(front[::-1]), where="post", color="#55626f", lw=1, label="the front")
    by_arch = {result.arch: result for result in scored}
    _numbered(axes, *_points([by_arch[row["arch"]] for row in marked]))
    axes.set(xscale="log", xlabel="Multiply-adds", ylabel="Untrained score")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if high < 30 * low else (1, 3)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def draw_finalists(axes: Axes, finalists: Rows, metric: str, is_share: bool) -> None:
    scores, results = ([row[name] for row in finalists] for name in ("score", "trial_score"))
    _numbered(axes, scores, np.array(results, float).tolist())
    axes.set_xlabel("Untrained score")
    axes.set_ylabel(f"Validation {metric[:30]} after the trial", parse_math=False)
    if is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_scores(axes: Axes, points: Sequence[Any], has_numbers: bool) -> None:
    draw_curve(axes, points)
    if has_numbers:
        axes.set_ylabel("Test R\N{SUPERSCRIPT TWO}")


def _points(results: Sequence[Result]) -> tuple[list[int], list[float]]:
    return [each.flops for each in results], [each.score for each in results]


def _numbered(axes: Axes, xs: Sequence[float], ys: Sequence[float]) -> None:
    # The last is drawn first, so that the leaders lie on top.
    for layer, (x, y) in enumerate(zip(xs[::-1], ys[::-1], strict=True)):
        axes.scatter(x, y, s=130, color=MARKED, edgecolors="white", zorder=3 + layer)
        style: dict[str, Any] = {"color": "white", "fontsize": 7, "zorder": 3.5 + layer}
        axes.text(x, y, str(len(xs) - layer), ha="center", va="center_baseline", **style)
    axes.margins(0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def _address(kind: str, image: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
