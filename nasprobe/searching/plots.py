"""The front of a ranking."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

from entanglement.common import atomic_path
from nasprobe.costs import COSTS
from nasprobe.result import OK
from nasprobe.searching.ranking import Ranking


def draw_front(ranking: Ranking, name: str, path: Path) -> None:
    """Score against cost. The front's points are numbered as the rows of its table."""
    cost = COSTS[name]
    front, behind = (
        [(ranking.row(row)[cost.field], row.score) for row in results if row.status == OK]
        for results in (ranking.results, ranking.behind)
    )
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot()
    if behind:
        axes.plot(*zip(*behind, strict=True), ".", color="0.75", label="beaten on both")
    points = front[::-1]
    axes.step([x for x, _ in points], [y for _, y in points], "o-", where="post", label="the front")
    for row, point in enumerate(front, start=1):
        axes.annotate(str(row), point, (-4, 4), textcoords="offset points", ha="right", fontsize=7)
    axes.set(xscale="log", xlabel=cost.unit)
    axes.set_ylabel(f"{ranking.results[0].method} score (higher is better)", parse_math=False)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if low > 1 else StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=120)
