"""What commands show in a terminal: tables and progress bars."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

WIDTH = 100
Item = TypeVar("Item")

_bars_wanted: ContextVar[bool] = ContextVar("bars_wanted", default=False)


@contextmanager
def showing_progress(wanted: bool = True) -> Iterator[None]:
    """Turn bars on or off inside the block. They are off in library use, and on in commands."""
    token = _bars_wanted.set(wanted)
    try:
        yield
    finally:
        _bars_wanted.reset(token)


def progress_bar(label: str, total: int | None = None, **options: Any) -> Any:
    """A tqdm bar on stderr, drawn only if bars are wanted and stderr is a terminal."""
    from tqdm import tqdm

    disable = None if _bars_wanted.get() else True
    return tqdm(desc=label, total=total, leave=False, disable=disable, **options)


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield ``items`` under a bar."""
    yield from progress_bar(label, total, iterable=items)


def number(value: float | None, spec: str = ".3f") -> str:
    """Format a figure for a table; one that could not be had is a dash."""
    return "-" if value is None or value != value else format(value, spec)


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], text: int = 1) -> str:
    """Align the first ``text`` columns left and the rest right, cutting text to fit ``WIDTH``."""
    from tabulate import tabulate

    lines = [[printable(str(cell)) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    while text and sum(widths) + 2 * (len(widths) - 1) > WIDTH and max(widths[:text]) > 8:
        widths[widths.index(max(widths[:text]))] -= 1
    return tabulate(
        [map(_cut, line, widths) for line in lines],
        tablefmt="plain",
        colalign=["left" if column < text else "right" for column in range(len(header))],
        disable_numparse=True,
        preserve_whitespace=True,
    )


def paragraph(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _cut(cell: str, width: int) -> str:
    return cell if len(cell) <= width else cell[: width - 3] + "..."


def printable(text: str) -> str:
    """Control codes have no glyph, can steer a terminal, and are not allowed in an SVG."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
