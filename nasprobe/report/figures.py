"""The report's plots, as images that travel inside the page."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nasprobe.result import Result

FRONT, OTHERS = "#c8501e", "#9aa5b1"
NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
LABEL_WIDTH = 0.09  # as a share of the largest size


def embedded(draw: Callable[..., None], *data: Any, size: tuple[float, float] = (5, 4.2)) -> str:
    """The ``data:`` address of what ``draw(axes, *data)`` draws."""
    figure = Figure(figsize=size, layout="constrained")
    draw(figure.add_subplot(), *data)
    image = io.StringIO()
    # Text stays text: a browser has fonts for any class name, and matplotlib has not.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=170, bbox_inches="tight", metadata={"Date": None})
    valid = NOT_XML.sub(" ", image.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(valid.encode()).decode()


def draw_front(axes: Axes, scored: list[Result], front: list[Result], picks: list[Result]) -> None:
    def coordinates(results: list[Result]) -> tuple[list[float], list[float]]:
        return [each.params / 1e6 for each in results], [each.score for each in results]

    axes.scatter(*coordinates(scored), s=10, color=OTHERS, linewidths=0, label="others scored")
    axes.plot(*coordinates(front[::-1]), "o-", drawstyle="steps-post", color=FRONT, ms=4)
    axes.lines[0].set_label("best of its size or less")
    crowded = LABEL_WIDTH * max(each.params for each in scored)
    lift, previous = 0, -crowded
    for pick in picks[::-1]:  # smallest first; a label goes above its near neighbour's
        lift = lift + 9 if pick.params - previous < crowded else 5
        previous = pick.params
        axes.annotate(
            str(pick.index),
            (pick.params / 1e6, pick.score),
            (-3, lift),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "lw": 0.5, "relpos": (1, 0), "patchA": None},
            ha="right",
            fontsize=8,
        )
    axes.set(xlabel="Parameters, millions", ylabel="Geometry score (higher is better)")
    axes.margins(0.08)
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
