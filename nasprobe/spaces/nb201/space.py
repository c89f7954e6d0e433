"""The space of NAS-Bench-201's cells, and their network as a trainable module."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.tasks import Task
from nasprobe.networks.probe import Probe
from nasprobe.settings import Protocol
from nasprobe.spaces.choices import check_names
from nasprobe.spaces.layer_plan import ANY_IMAGE, CellNetwork, LayerPlan
from nasprobe.spaces.nb201 import cell
from nasprobe.spaces.nb201.probe import CellProbe
from nasprobe.spaces.space import Space

XAUTODL_NAMES = {
    r"lastact\.": "pool.",
    r"cells\.(\d+)\.conv_a\.op\.": r"blocks.\1.first.",
    r"cells\.(\d+)\.conv_b\.op\.": r"blocks.\1.second.",
    r"cells\.(\d+)\.downsample\.": r"blocks.\1.shortcut.",
    **{
        rf"cells\.(\d+)\.layers\.{place}\.op\.": rf"blocks.\1.edges.{source}-{target}."
        for place, (source, target) in enumerate(cell.EDGES)
    },
}


class NasBench201(Space):
    name = "nb201"
    forms = ("images",)
    default_task = "cifar10"
    short_heading = "0-1  0-2  1-2  0-3  1-3  2-3"
    options = dict.fromkeys((f"edge_{a}_{b}" for a, b in cell.EDGES), cell.OPERATIONS)

    def sample(self, rng: random.Random) -> str:
        return cell.to_text(cell.parse(rng.randrange(cell.COUNT)))

    def build(self, arch: str, task: Task) -> nn.Module:
        return _network(cell.parse(arch), task)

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
        return cell.simplest_equals().get(self.parse(arch))

    def canonical(self, arch: str) -> str:
        return cell.to_text(cell.in_one_order(cell.parse(arch)))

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
        return 24 if protocol.device == "cpu" else 256

    def fast_probe(self, archs: Sequence[str], protocol: Protocol) -> Probe:
        return CellProbe([cell.parse(arch) for arch in archs], protocol)


def _network(operations: cell.Cell, task: Task) -> CellNetwork:
    """A stem, three stages of five cells with a residual block between them, and a classifier."""
    stem = LayerPlan(task.channels, ANY_IMAGE).convolve(cell.WIDTHS[0], 3).batch_norm().build()
    blocks = nn.Sequential()
    for stage, width in enumerate(cell.WIDTHS):
        if stage:
            blocks.append(Reduction(width))
        blocks.extend(DenseBlock(operations, width) for _ in range(cell.CELLS_PER_STAGE))
    pool = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network = CellNetwork(stem, blocks, pool, nn.Linear(width, task.classes))
    network.register_load_state_dict_pre_hook(_rename_from_xautodl)
    return network


class DenseBlock(nn.Module):
    """Four nodes, each the sum of the edges that reach it."""

    def __init__(self, operations: cell.Cell, width: int) -> None:
        super().__init__()
        self.edges = nn.ModuleDict()
        for (source, target), name in zip(cell.EDGES, operations, strict=True):
            if name != cell.NONE:
                self.edges[f"{source}-{target}"] = _operation(name, width)

    def forward(self, inputs: Tensor) -> Tensor:
        nodes = [inputs]
        for target in (1, 2, 3):
            arriving = [
                self.edges[f"{source}-{target}"](node)
                for source, node in enumerate(nodes)
                if f"{source}-{target}" in self.edges
            ]
            nodes.append(sum(arriving[1:], arriving[0]) if arriving else torch.mul(inputs, 0))
        return nodes[-1]


class Reduction(nn.Module):
    """Halves the resolution and doubles the channels, to ``width``."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _relu_conv_norm(width // 2, width, 3, stride=2)
        self.second = _relu_conv_norm(width, width, 3)
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(width // 2, width, 1, bias=False))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.second(self.first(inputs)) + self.shortcut(inputs)


def _rename_from_xautodl(_: nn.Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    for key in list(state):
        for theirs, ours in XAUTODL_NAMES.items():
            if match := re.match(re.escape(prefix) + theirs, key):
                state[prefix + match.expand(ours) + key[match.end() :]] = state.pop(key)


def _operation(name: str, width: int) -> nn.Module:
    if name in cell.KERNELS:
        return _relu_conv_norm(width, width, cell.KERNELS[name])
    return nn.AvgPool2d(3, 1, 1, count_include_pad=False) if name == cell.POOL else nn.Identity()


def _relu_conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    plan = LayerPlan(inputs, ANY_IMAGE).relu().convolve(outputs, kernel, (stride, stride))
    return plan.batch_norm().build()
