"""Users' names in figures: short, and never read as mathematics."""

from collections.abc import Iterable

from matplotlib.axes import Axes

from entanglement.common.console import printable

MAX_LETTERS = 22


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
