"""The cells of DARTS (Liu et al., 2019), by default in NAS-Bench-301's network."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import Shape, Task
from nasprobe.spaces.choices import Labels
from nasprobe.spaces.layer_plan import LayerPlan, PlannedSpace

NODES = range(2, 6)
EDGES = {
    cell: [f"{cell}_{node}{edge}" for node in NODES for edge in "ab"]
    for cell in ("normal", "reduce")
}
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
NAMES = {letter: name for name, letter in LETTERS.items()}
OPTIONS: dict[str, tuple] = {
    f"{edge}_{part}": values
    for edge in (*EDGES["normal"], *EDGES["reduce"])
    for part, values in (("op", tuple(LETTERS)), ("from", tuple(range(int(edge[-2])))))
} | {"width": (2, 4, 6, 8, 12, 16, 24, 32, 36, 48), "cells": (3, 5, 8, 11, 14, 17, 20)}
DEFAULTS = {"width": "32", "cells": "8"}
EXAMPLE = "sep3~0 sep3~1 ... | max3~0 skip~1 ..."
LARGEST_SIDE = 64  # larger images get a stem with strides, as ImageNet's do in DARTS
POOLS: dict[str, Callable[..., nn.Module]] = {
    "max": nn.MaxPool2d,
    "avg": partial(nn.AvgPool2d, count_include_pad=False),
}


class Darts(PlannedSpace):
    """A normal and a reduction cell: a ``Genotype``, or text such as ``sep3~0 skip~1 ... | ...``.

    Each of nodes 2 to 5 has two edges ``operation~source``, which are choices such as
    ``normal_2a_op`` and ``reduce_5b_from``. The operations are ``sep3``, ``sep5``, ``dil3``,
    ``dil5``, ``max3``, ``avg3`` and ``skip``, which tables show as s, S, d, D, m, a and i. An
    ending such as ``-c36-l20`` sets the ``width`` and the ``cells``, by default 32 and 8.
    The networks have no auxiliary head, and drop no paths.
    """

    name = "darts"
    forms = ("images",)
    options = OPTIONS
    pattern = "{genotype}-c{width}-l{cells}"
    defaults = DEFAULTS
    growing = ("width", "cells")

    def simplify(self, arch: str) -> str:
        """A node adds its two edges, so their order does not matter."""
        node = r"(\w+~\d) (\w+~\d)"
        return re.sub(node, lambda edges: " ".join(sorted(edges.groups())), self.parse(arch))

    def short_name(self, arch: str) -> str:
        return re.sub(r"(\w+)~", lambda edge: LETTERS[edge[1]], arch).replace(" ", "")

    def _join(self, labels: Labels) -> str:
        cells = (" ".join(map("~".join, _edges(labels, cell))) for cell in EDGES)
        return super()._join(labels | {"genotype": " | ".join(cells)})

    def _split(self, arch: Any) -> Labels:
        text = _as_text(arch)
        labels = _read_genotype(text.partition("-")[0]) | super()._split(text)
        del labels["genotype"]
        return labels

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan:
        width, count = chosen["width"], chosen["cells"]
        plan = LayerPlan(task.channels, task.input_shape[1:])
        while max(plan.sides) > 2 * LARGEST_SIDE:
            plan.convolve(width, 3, plan.halving()).batch_norm().relu()
        is_large = max(plan.sides) > LARGEST_SIDE
        plan.convolve(3 * width, 3, plan.halving() if is_large else None).batch_norm()
        older = newer = plan
        cells, strides = [], None
        for place in range(count):
            reduces = place in (count // 3, 2 * count // 3)
            width *= 1 + reduces
            inputs = _resized(older, width, strides), _resized(newer, width, None)
            strides = newer.halving() if reduces else None
            sides = newer.branch().shorten(strides or (1, 1)).sides
            wiring = _edges(chosen, "reduce" if reduces else "normal")
            edges = [
                _edge(op, width, newer.sides, strides) if n < 2 else _edge(op, width, sides, None)
                for op, n in wiring
            ]
            cell = LayerPlan(0).join(partial(DartsCell, [n for _, n in wiring]), *inputs, *edges)
            older, newer = newer, cell.shaped(len(NODES) * width, sides)
            cells.append(cell)
        plan.join(Stack, *cells).shaped(newer.width, newer.sides)
        return plan.average().linear(task.classes)


def _edges(chosen: Mapping[str, Any], cell: str) -> list[tuple[Any, Any]]:
    """The operation and the source of each of the cell's edges."""
    return [(chosen[f"{edge}_op"], chosen[f"{edge}_from"]) for edge in EDGES[cell]]


def _as_text(arch: Any) -> str:
    """Each edge as ``operation~source``, from a ``Genotype``, its printed form or its letters."""
    if hasattr(arch, "normal") and hasattr(arch, "reduce"):
        names = [f"{cell}{part}" for cell in EDGES for part in ("", "_concat")]
        arch = ", ".join(f"{name}={getattr(arch, name)}" for name in names if hasattr(arch, name))
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", str(arch))  # how NumPy prints its scalars
    _, *named = re.split(r"\b((?:normal|reduce)(?:_concat)?)['\"]?\s*[=:]", text)
    if not named:
        return re.sub(r"\b(?:[iamdDsS]\d)+\b", _spelled_out, text)
    fields, cells = dict(zip(named[::2], named[1::2], strict=True)), []
    for cell in EDGES:
        output = fields.get(f"{cell}_concat", "range(2, 6)").partition("-c")[0]
        nodes = sorted(map(int, re.findall(r"\d{1,9}", output)))
        if nodes != ([NODES.start, NODES.stop] if "range" in output else list(NODES)):
            raise InputError(
                f"A cell's output joins nodes 2 to 5, so {cell}_concat must be [2, 3, 4, 5], "
                f"not {output.strip(' ,')}."
            )
        edges = re.findall(r"['\"](\w+)['\"]\s*,\s*(\d+)", fields.get(cell, ""))
        cells.append(" ".join(map("~".join, edges)))
    size = re.search(r"-c.*", named[-1])
    return " | ".join(cells) + (size[0] if size else "")


def _spelled_out(letters: re.Match) -> str:
    return " ".join(f"{NAMES[letter]}~{n}" for letter, n in re.findall("(.)(.)", letters[0]))


def _read_genotype(text: str) -> Labels:
    if text.count("|") != 1:
        raise InputError(
            f"{text!r} is not a DARTS genotype. Give a Genotype, its printed form, or the normal "
            f"and the reduction cell's {2 * len(NODES)} edges each, as in {EXAMPLE}"
        )
    labels: Labels = {}
    for (cell, edges), half in zip(EDGES.items(), text.split("|"), strict=True):
        words = half.replace(",", " ").split()
        if bad := [word for word in words if not re.fullmatch(r"\w+~[0-9]{1,9}", word)]:
            raise InputError(
                f"The edge {bad[0]!r} of the {cell} cell must be operation~source, as in {EXAMPLE}"
            )
        if len(words) != len(edges):
            raise InputError(
                f"The {cell} cell needs {len(edges)} edges, two for each of nodes 2 to 5, but "
                f"{half.strip()!r} has {len(words)}."
            )
        for edge, word in zip(edges, words, strict=True):
            name, source = word.lower().split("~")
            labels |= {f"{edge}_op": OPERATIONS.get(name, name), f"{edge}_from": str(int(source))}
    return labels


def _resized(source: LayerPlan, width: int, strides: Shape | None) -> LayerPlan:
    plan = source.branch().relu()
    if not strides:
        return plan.convolve(width).batch_norm()
    halves = [plan.branch().shorten(strides).convolve(width // 2) for _ in range(2)]
    return plan.join(partial(Staggered, strides), *halves).shaped(width).batch_norm()


@lru_cache(maxsize=1024)
def _edge(name: str, width: int, sides: Shape, strides: Shape | None) -> LayerPlan:
    plan = LayerPlan(width, sides)
    if name == "skip":
        return _resized(plan, width, strides) if strides else plan.add(nn.Identity)
    kind, kernel = name[:3], int(name[3])
    if kind in POOLS:
        return plan.add(partial(POOLS[kind], kernel, strides or 1, 1))
    plan.relu().depthwise(kernel, strides, 2 if kind == "dil" else 1).convolve(width).batch_norm()
    return plan if kind == "dil" else plan.relu().depthwise(kernel).convolve(width).batch_norm()


class Stack(nn.Module):
    """Gives each cell the outputs of the two before it."""

    def __init__(self, *planned: nn.Sequential) -> None:
        super().__init__()
        self.cells = nn.ModuleList(cell for (cell,) in planned)

    def forward(self, newer: Tensor) -> Tensor:
        older = newer
        for cell in self.cells:
            older, newer = newer, cell(older, newer)
        return newer


class DartsCell(nn.Module):
    """Each node is the sum of two edges, and the output joins the four nodes."""

    def __init__(
        self, sources: Sequence[int], older: nn.Module, newer: nn.Module, *edges: nn.Module
    ) -> None:
        super().__init__()
        self.sources, self.older, self.newer = sources, older, newer
        self.edges = nn.ModuleList(edges)

    def forward(self, older: Tensor, newer: Tensor) -> Tensor:
        nodes = [self.older(older), self.newer(newer)]
        for first in range(0, len(self.edges), 2):
            a, b = (self.edges[n](nodes[self.sources[n]]) for n in (first, first + 1))
            nodes.append(a + b)
        return torch.cat(nodes[2:], 1)


class Staggered(nn.Module):
    """Two convolutions, of every other pixel and of those between, each for half the channels."""

    def __init__(self, strides: Shape, even: nn.Module, odd: nn.Module) -> None:
        super().__init__()
        self.strides, self.even, self.odd = strides, even, odd

    def forward(self, maps: Tensor) -> Tensor:
        down, right = self.strides
        padded = nn.functional.pad(maps, (0, right - 1, 0, down - 1))
        even, odd = maps[:, :, ::down, ::right], padded[:, :, down - 1 :: down, right - 1 :: right]
        return torch.cat([self.even(even), self.odd(odd)], 1)
