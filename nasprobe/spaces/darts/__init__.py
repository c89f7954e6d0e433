"""The cells of DARTS (Liu et al., 2019), by default in NAS-Bench-301's network."""

import re
from collections.abc import Mapping
from typing import Any

from nasprobe.inputs.tasks import Task
from nasprobe.spaces.choices import Labels
from nasprobe.spaces.darts import genotype
from nasprobe.spaces.darts.genotype import CELLS, EDGES, LETTERS
from nasprobe.spaces.darts.network import plan_network
from nasprobe.spaces.plan import Plan
from nasprobe.spaces.planned import PlannedSpace

OPTIONS: dict[str, tuple] = {
    f"{cell}_{edge}_{part}": values
    for cell in CELLS
    for edge in EDGES
    for part, values in (("op", tuple(LETTERS)), ("from", tuple(range(int(edge[0])))))
} | {"width": (2, 4, 6, 8, 12, 16, 24, 32, 36, 48), "cells": (3, 5, 8, 11, 14, 17, 20)}
DEFAULTS = {"width": "32", "cells": "8"}


class Darts(PlannedSpace):
    name = "darts"
    forms = ("images",)
    options = OPTIONS
    pattern = "{genotype}-c{width}-l{cells}"
    defaults = DEFAULTS
    growing = ("width", "cells")

    def simplify(self, arch: str) -> str:
        """A node adds its two edges, so their order does not matter."""
        cells, *size = arch.split("-")
        return "-".join([genotype.to_text(genotype.in_order(genotype.read(cells))), *size])

    def short_name(self, arch: str) -> str:
        return re.sub(r"(\w+)~", lambda edge: LETTERS[edge[1]], arch).replace(" ", "")

    def _join(self, labels: Labels) -> str:
        return super()._join(labels | {"genotype": genotype.to_text(_cells(labels))})

    def _split(self, arch: Any) -> Labels:
        text = genotype.printed(arch)
        genotype.read(text.partition("-")[0])  # its message says how a genotype is written
        labels = super()._split(text)
        for cell, edges in zip(CELLS, genotype.read(labels.pop("genotype")), strict=True):
            for edge, (operation, source) in zip(EDGES, edges, strict=True):
                labels |= {f"{cell}_{edge}_op": operation, f"{cell}_{edge}_from": str(source)}
        return labels

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> Plan:
        return plan_network(task, _cells(chosen), chosen["width"], chosen["cells"])


def _cells(chosen: Mapping[str, Any]) -> list[genotype.Edges]:
    return [
        [(chosen[f"{cell}_{edge}_op"], int(chosen[f"{cell}_{edge}_from"])) for edge in EDGES]
        for cell in CELLS
    ]
