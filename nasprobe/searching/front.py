"""The trade-off between the score and one cost, and its plot."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nasprobe.result import OK, Result

MARKED, OTHERS, LINE = "#c8501e", "#9aa5b1", "#55626f"

Point = tuple[float, float]


def pareto_front(results: Iterable[Result], cost: Callable[[Result], float]) -> list[Result]:
    """From the best down, each result that costs less than every better one."""
    front: list[Result] = []
    for result in sorted(results, key=lambda row: (-row.score, cost(row), row.params)):
        if not front or (result.status == OK and cost(result) < cost(front[-1])):
            front.append(result)
    return front


def draw_front(axes: Any, front: Sequence[Point], others: Sequence[Point], unit: str) -> None:
    """Score against cost. ``front`` comes best first."""
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

    if others:
        axes.scatter(*zip(*others, strict=True), s=9, color=OTHERS, linewidths=0, label="scored")
    costs, scores = [cost for cost, _ in front[::-1]], [score for _, score in front[::-1]]
    axes.step(costs, scores, where="post", color=LINE, lw=1, label="the front")
    axes.set(xscale="log", xlabel=unit)
    low, high = axes.get_xlim()
    ticks = (1, 2, 3, 5, 7) if high < 30 * low else (1, 3) if high < 1000 * low else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=ticks))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if low > 1 else StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def draw_numbered(axes: Any, points: Sequence[Point]) -> None:
    """As the rows of their table. The last is drawn first, so that the leaders lie on top."""
    for layer, (x, y) in enumerate(points[::-1]):
        axes.scatter(x, y, s=130, color=MARKED, edgecolors="white", zorder=3 + layer)
        style = {"color": "white", "fontsize": 7, "zorder": 3.5 + layer}
        axes.text(x, y, str(len(points) - layer), ha="center", va="center_baseline", **style)
    axes.margins(0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
