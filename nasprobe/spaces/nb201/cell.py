"""A NAS-Bench-201 cell: its text, its index, its size, and the cells that are the same network."""

import functools
import itertools
import numbers
import random
import re
from collections.abc import Iterable, Set
from typing import Any

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task

OPERATIONS = ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3")
NONE, SKIP, CONV_1X1, CONV_3X3, POOL = OPERATIONS
SHORT_NAMES = dict(zip(OPERATIONS, ("-", "skip", "1x1", "3x3", "pool"), strict=True))
LONG_NAMES = {short: name for name, short in SHORT_NAMES.items()}
KERNELS = {CONV_1X1: 1, CONV_3X3: 3}
EDGES = ((0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3))
OUTPUT = 3
WIDTHS = (16, 32, 64)
CELLS_PER_STAGE = 5
COUNT = len(OPERATIONS) ** len(EDGES)
INDEX_SHUFFLE_SEED = 88
TEMPLATE = "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|"
EDGE_TEXT = re.compile(r"([^\s|~]*)\s*~\s*([^\s|]*)")

Cell = tuple[str, ...]
"""The operation on each of `EDGES`."""


def to_text(cell: Cell) -> str:
    return TEMPLATE.format(*cell)


@functools.cache
def all_cells() -> dict[str, Cell]:
    """Every cell by its text, in the official order."""
    cells = list(itertools.product(OPERATIONS, repeat=len(EDGES)))
    random.Random(INDEX_SHUFFLE_SEED).shuffle(cells)
    return {to_text(cell): cell for cell in cells}


@functools.cache
def official_indices() -> dict[str, int]:
    return {text: index for index, text in enumerate(all_cells())}


@functools.cache
def _official_order() -> tuple[Cell, ...]:
    return tuple(all_cells().values())


def parse(arch: Any) -> Cell:
    """Read a cell string, an official index, six operation names or an xautodl ``Structure``."""
    if hasattr(arch, "tostr"):
        arch = arch.tostr()
    if isinstance(arch, str):
        return all_cells().get(arch) or _from_text(arch.strip())
    if getattr(arch, "ndim", None) == 0:
        arch = arch.item()
    if isinstance(arch, numbers.Integral) and not isinstance(arch, bool):
        return _from_index(int(arch))
    if isinstance(arch, Iterable) and not isinstance(arch, Set | bytes):  # a set has no order
        return _from_names(list(arch), arch)
    raise InputError(
        f"{arch!r} is not a NAS-Bench-201 cell. Give a cell string, an index from 0 to "
        f"{COUNT - 1}, six operation names or an xautodl Structure."
    )


def _from_index(index: int) -> Cell:
    if not 0 <= index < COUNT:
        raise InputError(f"The index {index} is out of range: it runs from 0 to {COUNT - 1}.")
    return _official_order()[index]


def _from_names(names: list[Any], arch: Any) -> Cell:
    if len(names) != len(EDGES):
        raise InputError(
            f"A cell has {len(EDGES)} edges, but {arch!r} has {len(names)}. Give an index from 0 "
            f"to {COUNT - 1}, or a string like {TEMPLATE.replace('{}', 'op')} with each op one "
            f"of: {', '.join(OPERATIONS)}."
        )
    names = [LONG_NAMES.get(name, name) if isinstance(name, str) else name for name in names]
    for name, (source, target) in zip(names, EDGES, strict=True):
        if not isinstance(name, str) or name not in OPERATIONS:
            raise InputError(
                f"Unknown operation {name!r} on edge {source}-{target} of {arch!r}. "
                f"Choose from: {', '.join(OPERATIONS)}."
            )
    return tuple(map(str, names))


def _from_text(text: str) -> Cell:
    if re.fullmatch(r"[-+]?\d{1,18}", text):
        return _from_index(int(text))
    if re.match(r"i\w*o\s*:", text):
        raise InputError(f"{text!r} looks like a NAS-Bench-101 cell. Choose the space nb101.")
    if "~" not in text:
        return _from_names(re.findall(r"[^\s,|+]+", text), text)
    if stray := re.search(r"[^\s|+'\"]+", EDGE_TEXT.sub("", text.replace("+", "|"))):
        raise InputError(
            f"{stray[0]!r} in {text!r} is not an edge. Write each as op~source, as in "
            f"{TEMPLATE.replace('{}', 'op')}."
        )
    nodes = [EDGE_TEXT.findall(node) for node in text.split("+")]
    # A node's inputs may come in any order: each names its own source.
    nodes = [sorted(node, key=lambda edge: edge[1]) for node in nodes]
    cell = _from_names([name for node in nodes for name, _ in node], text)
    for target, node in enumerate(nodes, start=1):
        sources = [source for _, source in node]
        if sources != [str(source) for source in range(target)]:
            raise InputError(
                f"Node {target} of {text!r} takes input from {', '.join(sources) or 'nothing'}, "
                f"but needs one edge from each earlier node, as in {TEMPLATE.replace('{}', 'op')}."
            )
    return cell


def size(cell: Cell, task: Task) -> tuple[int, int]:
    """The network's parameters and multiply-adds, as the benchmark counts them."""
    return _size(cell.count(CONV_1X1), cell.count(CONV_3X3), task)


@functools.cache
def _size(pointwise: int, spatial: int, task: Task) -> tuple[int, int]:
    stem = 9 * task.channels * WIDTHS[0]
    head = WIDTHS[-1] * task.classes
    params = stem + 2 * WIDTHS[0] + 2 * WIDTHS[-1] + head + task.classes
    flops = stem * task.resolution**2 + head + task.classes
    for stage, width in enumerate(WIDTHS):
        weights = CELLS_PER_STAGE * (pointwise + 9 * spatial) * width**2
        norms = CELLS_PER_STAGE * (pointwise + spatial)
        if stage:  # the residual block that halves the resolution: two 3x3s and a 1x1 shortcut
            weights += (9 + 1) * (width // 2) * width + 9 * width**2
            norms += 2
        params += weights + 2 * width * norms
        flops += weights * (task.resolution >> stage) ** 2
    return params, flops


def in_one_order(cell: Cell) -> Cell:
    """Where no edge joins the two middle nodes, either of them may come first."""
    into_1, into_2, between, direct, from_1, from_2 = cell
    return max(cell, (into_2, into_1, NONE, direct, from_2, from_1)) if between == NONE else cell


def without_dead_edges(cell: Cell) -> Cell:
    """Put ``none`` on every edge that lies on no path from the input to the output."""
    into_1, into_2, between, direct, from_1, from_2 = cell
    if into_1 == NONE:
        between = from_1 = NONE
    if from_2 == NONE or into_2 == between == NONE:
        into_2 = between = from_2 = NONE
    if between == from_1 == NONE:
        into_1 = NONE
    return into_1, into_2, between, direct, from_1, from_2


@functools.cache
def simplest_equals() -> dict[str, str]:
    """For each connected cell, the cell with the fewest edges that is the same network."""
    texts = {cell: text for text, cell in all_cells().items()}
    live = {text: in_one_order(without_dead_edges(cell)) for cell, text in texts.items()}
    by_formula: dict[str, str] = {}
    simplest = {
        cell: by_formula.setdefault(formula, texts[cell])
        for cell in sorted(set(live.values()), key=lambda cell: (-cell.count(NONE), cell))
        if (formula := _formula(cell))
    }
    return {text: simplest[cell] for text, cell in live.items() if cell in simplest}


def _formula(cell: Cell) -> str:
    """The output as a sum. A skip leaves no mark in it, and pooling distributes over a sum."""
    terms: list[list[str]] = [["x"], [], [], []]
    convolutions: list[str] = []
    for (source, target), name in zip(EDGES, cell, strict=True):
        if name in KERNELS:
            convolutions.append(term := f"{name}({'+'.join(sorted(terms[source]))})")
            # Two that read the same input have weights of their own, unlike one that is used twice.
            terms[target].append(f"{term}#{convolutions.count(term)}")
        elif name == POOL:
            terms[target] += [f"pool {term}" for term in terms[source]]
        elif name == SKIP:
            terms[target] += terms[source]
    return "+".join(sorted(terms[OUTPUT]))
