"""NAS-Bench-201 (Dong and Yang, 2020): 15,625 cells of four nodes and six edges."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task
from nasprobe.networks.probe import Probe
from nasprobe.protocol import Protocol
from nasprobe.spaces.choices import check_names
from nasprobe.spaces.nb201 import cell
from nasprobe.spaces.nb201.equals import in_one_order, simplest_equals
from nasprobe.spaces.nb201.network import Network
from nasprobe.spaces.nb201.probe import CellProbe
from nasprobe.spaces.space import Space


class NasBench201(Space):
    name = "nb201"
    forms = ("images",)
    default_task = "cifar10"
    short_heading = "0-1  0-2  1-2  0-3  1-3  2-3"
    options = dict.fromkeys((f"edge_{a}_{b}" for a, b in cell.EDGES), cell.OPERATIONS)

    def sample(self, rng: random.Random) -> str:
        return cell.to_text(cell.parse(rng.randrange(cell.COUNT)))

    def build(self, arch: str, task: Task) -> nn.Module:
        return Network(cell.parse(arch), task)

    def parse(self, arch: Any) -> str:
        if type(arch) is str and arch in cell.all_cells():
            return arch
        if isinstance(arch, Mapping):
            check_names(arch, self.options, arch)
            arch = [arch[edge] for edge in self.options]
        return cell.to_text(cell.parse(arch))

    def choices(self, arch: str) -> dict[str, Any]:
        return dict(zip(self.options, cell.parse(arch), strict=True))

    def mutate(self, arch: str, rng: random.Random) -> str:
        names = list(cell.parse(arch))
        edge = rng.randrange(len(names))
        names[edge] = rng.choice([name for name in cell.OPERATIONS if name != names[edge]])
        return cell.to_text(tuple(names))

    def all(self) -> Sequence[str]:
        return list(cell.all_cells())

    def simplify(self, arch: str) -> str | None:
        return simplest_equals().get(self.parse(arch))

    def canonical(self, arch: str) -> str:
        return cell.to_text(in_one_order(cell.parse(arch)))

    def size(self, arch: str, task: Task) -> tuple[int, int]:
        return cell.size(cell.parse(arch), task)

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        # A reduction's two paths round an odd side differently.
        if task.resolution % 4 or task.shape:
            side = " x ".join(map(str, task.shape[1:])) if task.shape else task.resolution
            raise InputError(
                f"nb201 needs square images whose side is a multiple of 4, not {side}. "
                "Give an image_size."
            )

    def official_index(self, arch: str) -> int:
        return cell.official_indices()[arch]

    def short_name(self, arch: str) -> str:
        return " ".join(f"{cell.SHORT_NAMES[name]:4}" for name in cell.parse(arch)).rstrip()

    def group_size(self, protocol: Protocol) -> int:
        return 48 if protocol.device == "cpu" else 256

    def fast_probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return CellProbe([cell.parse(arch) for arch in archs], protocol)
