"""NAS-Bench-101 (Ying et al., 2019): graphs of at most seven vertices and nine edges."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

from torch import nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import TASKS, Task
from nasprobe.networks.probe import Probe
from nasprobe.protocol import Protocol
from nasprobe.spaces.nb101 import cell
from nasprobe.spaces.nb101.network import Network
from nasprobe.spaces.nb101.probe import NarrowProbe
from nasprobe.spaces.space import Space


class NasBench101(Space):
    name = "nb101"
    forms = ("images",)
    default_task: str = "cifar10"

    def sample(self, rng: random.Random) -> str:
        while True:
            inner = rng.choices(list(cell.OPERATIONS), k=cell.MAX_VERTICES - 2)
            pairs = itertools.combinations(range(cell.MAX_VERTICES), 2)
            edges = tuple(pair for pair in pairs if rng.random() < 0.5)
            if _is_valid(found := cell.Cell(f"i{''.join(inner)}o", edges)):
                return str(found)

    def build(self, arch: str, task: Task) -> nn.Module:
        if not (live := _live(arch)).edges:
            raise InputError(f"{arch} has no network: no path leads from its input to its output.")
        return Network(live, task)

    def parse(self, arch: Any) -> str:
        return str(cell.parse(arch))

    def mutate(self, arch: str, rng: random.Random) -> str:
        parent = cell.parse(arch)
        if parent.output == 1:
            return self.sample(rng)
        while True:
            operations, edges = list(parent.operations), set(parent.edges)
            if rng.random() < 0.5:
                operations[rng.randrange(1, parent.output)] = rng.choice(list(cell.OPERATIONS))
            else:
                edges ^= {rng.choice(list(itertools.combinations(range(len(operations)), 2)))}
            child = cell.Cell("".join(operations), tuple(sorted(edges)))
            if child != parent and _is_valid(child):
                return str(child)

    def simplify(self, arch: str) -> str | None:
        live = _live(arch)
        return str(min(cell.renumberings(live))) if live.edges else None

    def canonical(self, arch: str) -> str:
        # Where channels don't divide evenly, the order of the vertices moves the size a little.
        live, task = _live(arch), TASKS[self.default_task]
        size = cell.size(live, task)
        return str(next(c for c in sorted(cell.renumberings(live)) if cell.size(c, task) == size))

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        if task.shape:
            raise InputError(f"nb101 needs square images, not {task.shape}. Give an image_size.")

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return cell.size(_live(arch), task)

    def fast_probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return NarrowProbe(_live(*archs), protocol)


def _live(arch: str) -> cell.Cell:
    return cell.without_dead_vertices(cell.parse(arch))


def _is_valid(candidate: cell.Cell) -> bool:
    return 0 < len(cell.without_dead_vertices(candidate).edges) <= cell.MAX_EDGES
