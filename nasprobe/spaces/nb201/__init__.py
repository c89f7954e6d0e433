"""NAS-Bench-201 (Dong and Yang, 2020): 15,625 cells of four nodes and six edges."""

import random
from collections.abc import Sequence
from typing import Any

from torch import nn

from nasprobe.probes.probe import Probe
from nasprobe.probes.protocol import Protocol
from nasprobe.spaces.nb201 import cell
from nasprobe.spaces.nb201.network import Network
from nasprobe.spaces.nb201.probe import CellProbe
from nasprobe.spaces.space import Space
from nasprobe.tasks import Task


class NasBench201(Space):
    name = "nb201"
    _has_fast_path = True
    _resolution_step = 4  # a reduction's two paths round an odd side differently

    def sample(self, rng: random.Random) -> str:
        return cell.to_text(cell.parse(rng.randrange(cell.COUNT)))

    def build(self, arch: str, task: Task) -> nn.Module:
        return Network(cell.parse(arch), task)

    def parse(self, arch: Any) -> str:
        return cell.to_text(cell.parse(arch))

    def mutate(self, arch: str, rng: random.Random) -> str:
        names = list(cell.parse(arch))
        edge = rng.randrange(len(names))
        names[edge] = rng.choice([name for name in cell.OPERATIONS if name != names[edge]])
        return cell.to_text(tuple(names))

    def all(self) -> Sequence[str]:
        return list(cell.all_cells())

    def simplify(self, arch: str) -> str | None:
        live = cell.without_dead_edges(cell.parse(arch))
        return None if set(live) == {cell.NONE} else cell.to_text(live)

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return cell.size(cell.parse(arch), task)

    def _index(self, arch: str) -> int:
        return cell.official_indices()[arch]

    def _short(self, arch: str) -> str:
        return " ".join(f"{cell.SHORT_NAMES[name]:4}" for name in cell.parse(arch)).rstrip()

    def _group_size(self, device: str) -> int:
        return 16 if device == "cpu" else 256

    def _probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return CellProbe([cell.parse(arch) for arch in archs], protocol)
