"""The report's plots, as images that travel inside the page."""

import base64
import io
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nasprobe.result import Result

FRONT, OTHERS = "#c8501e", "#9aa5b1"


def embedded(draw: Callable[..., None], *data: Any, size: tuple[float, float] = (5, 4.2)) -> str:
    """The ``data:`` address of what ``draw(axes, *data)`` draws."""
    figure = Figure(figsize=size, layout="constrained")
    draw(figure.add_subplot(), *data)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=170)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def draw_front(axes: Axes, scored: list[Result], front: list[Result], picks: list[Result]) -> None:
    def coordinates(results: list[Result]) -> tuple[list[float], list[float]]:
        return [each.params / 1e6 for each in results], [each.score for each in results]

    axes.scatter(*coordinates(scored), s=10, color=OTHERS, linewidths=0, label="others scored")
    axes.plot(*coordinates(front[::-1]), "o-", drawstyle="steps-post", color=FRONT, ms=4)
    axes.lines[0].set_label("best of its size or less")
    for pick, place in zip(picks, zip(*coordinates(picks), strict=True), strict=True):
        offset: dict[str, Any] = {"xytext": (-3, 5), "textcoords": "offset points"}
        axes.annotate(str(pick.index), place, ha="right", fontsize=8, **offset)
    axes.set(xlabel="Parameters, millions", ylabel="Geometry score (higher is better)")
    axes.margins(0.08)
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
