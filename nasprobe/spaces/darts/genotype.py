"""A DARTS genotype, from each of the ways that it is written."""

import re
from collections.abc import Sequence
from typing import Any

from entanglement.common import InputError

CELLS = ("normal", "reduce")
NODES = range(2, 6)
EDGES = tuple(f"{node}{edge}" for node in NODES for edge in "ab")
OPERATIONS = {
    "skip_connect": "skip",
    "avg_pool_3x3": "avg3",
    "max_pool_3x3": "max3",
    "dil_conv_3x3": "dil3",
    "dil_conv_5x5": "dil5",
    "sep_conv_3x3": "sep3",
    "sep_conv_5x5": "sep5",
}
LETTERS = dict(zip(OPERATIONS.values(), "iamdDsS", strict=True))
SPELLINGS = OPERATIONS | {letter: name for name, letter in LETTERS.items()}
EXAMPLE = "sep3~0 sep3~1 ... | max3~0 skip~1 ..."

Edges = list[tuple[str, int]]
"""The operation and the source of each of `EDGES`."""


def to_text(cells: Sequence[Edges]) -> str:
    return " | ".join(" ".join(f"{name}~{source}" for name, source in edges) for edges in cells)


def in_order(cells: Sequence[Edges]) -> list[Edges]:
    return [
        [edge for at in range(0, len(edges), 2) for edge in sorted(edges[at : at + 2])]
        for edges in cells
    ]


def printed(arch: Any) -> str:
    """Text in which each edge is ``operation~source``, from a ``Genotype`` or its printed form."""
    if hasattr(arch, "normal") and hasattr(arch, "reduce"):
        names = [f"{cell}{part}" for cell in CELLS for part in ("", "_concat")]
        arch = ", ".join(f"{name}={getattr(arch, name)}" for name in names if hasattr(arch, name))
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", str(arch))  # how NumPy prints its scalars
    _, *named = re.split(r"\b((?:normal|reduce)(?:_concat)?)['\"]?\s*[=:]", text)
    if not named:
        return re.sub(r"\b(?:[iamdDsS]\d)+\b", _spelled_out, text)
    fields = dict(zip(named[::2], named[1::2], strict=True))
    size = re.search(r"-c.*", named[-1])
    for cell in CELLS:
        _check_output(cell, fields.get(f"{cell}_concat", "range(2, 6)").partition("-c")[0])
    edge = r"['\"](\w+)['\"]\s*,\s*(\d+)"
    cells = [re.findall(edge, fields.get(cell, "")) for cell in CELLS]
    return to_text(cells) + (size[0] if size else "")


def read(text: str) -> list[Edges]:
    halves = text.split("|")
    if len(halves) != len(CELLS):
        raise InputError(
            f"{text!r} is not a DARTS genotype. Give a Genotype, its printed form, or the normal "
            f"and the reduction cell's {len(EDGES)} edges each, as in {EXAMPLE}"
        )
    return [_edges(cell, half) for cell, half in zip(CELLS, halves, strict=True)]


def _edges(cell: str, text: str) -> Edges:
    edges = []
    for word in text.replace(",", " ").split():
        if not (match := re.fullmatch(r"(\w+)~([0-9]{1,9})", word)):
            raise InputError(
                f"The edge {word!r} of the {cell} cell must be operation~source, as in {EXAMPLE}"
            )
        edges.append((OPERATIONS.get(match[1], match[1]), int(match[2])))
    if len(edges) != len(EDGES):
        raise InputError(
            f"The {cell} cell needs {len(EDGES)} edges, two for each of nodes 2 to 5, but "
            f"{text.strip()!r} has {len(edges)}."
        )
    return edges


def _spelled_out(letters: re.Match) -> str:
    text = letters[0]
    return " ".join(f"{SPELLINGS[a]}~{b}" for a, b in zip(text[::2], text[1::2], strict=True))


def _check_output(cell: str, text: str) -> None:
    nodes = sorted(map(int, re.findall(r"\d{1,9}", text)))
    if nodes != ([NODES.start, NODES.stop] if "range" in text else list(NODES)):
        raise InputError(
            f"A cell's output joins nodes 2 to 5, so {cell}_concat must be [2, 3, 4, 5], "
            f"not {text.strip(' ,')}."
        )
