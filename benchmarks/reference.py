"""What the architecture benchmarks share: the truth tables, their split, and the stock baseline."""

import contextlib
import random
import subprocess
import time

import pandas as pd
import psutil
import torch
from torch import nn

from entanglement.data import load_dataset, resolve_data_dir
from nasprobe.spaces.space import get_space

TASKS = ["cifar10", "cifar100", "ImageNet16-120"]


def truth_table(name: str) -> pd.DataFrame:
    return pd.read_csv(resolve_data_dir(None) / "truth" / name, dtype={"ops": str, "edges": str})


def nb201() -> pd.DataFrame:
    """The score's constants were chosen on every fifth cell; the others are ``held_out``."""
    table = truth_table("nb201.csv")
    return table.assign(held_out=table["index"] % 5 != 0)


def nb101() -> pd.DataFrame:
    """The score's constants were chosen on the even rows; the odd ones are ``held_out``."""
    table = truth_table("nb101_sample.csv")
    return table.assign(arch=table.ops + ":" + table.edges, held_out=table.index % 2 == 1)


def random_cells(count: int) -> list[str]:
    return random.Random(0).sample(get_space("nb201").all(), count)


def xautodl_network(arch: str) -> nn.Module:
    from xautodl.models import get_cell_based_tiny_net

    config = {"name": "infer.tiny", "C": 16, "N": 5, "arch_str": arch, "num_classes": 10}
    return get_cell_based_tiny_net(config)


def cifar_images(count: int) -> torch.Tensor:
    pixels = torch.from_numpy(load_dataset("cifar10").scaled(range(count))).permute(0, 3, 1, 2)
    return ((pixels - pixels.mean()) / pixels.std()).contiguous()


def stock_naswot(arch: str, images: torch.Tensor) -> float:
    """NASWOT as it is usually run: a hook on each ReLU of a freshly built xautodl network."""
    kernel = torch.zeros(len(images), len(images))

    def count_agreements(module: nn.Module, inputs: tuple, output: torch.Tensor) -> None:
        active = (inputs[0].flatten(1) > 0).float()
        kernel.add_(active @ active.T + (1 - active) @ (1 - active).T)

    network = xautodl_network(arch)
    for module in network.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_hook(count_agreements)
    with torch.no_grad():
        network(images)
    return torch.linalg.slogdet(kernel).logabsdet.item()


def seconds_each(function, items) -> float:
    start = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - start) / len(items)


def memory_trace(command: list) -> list[float]:
    """The GB that a command and its workers hold as it runs, with shared pages counted once."""
    process, trace = psutil.Popen(command, stdout=subprocess.DEVNULL), []
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):  # a worker may end while it is looked at
            family = [process, *process.children(recursive=True)]
            trace.append(sum(member.memory_full_info().pss for member in family) / 1e9)
        time.sleep(0.1)
    return trace


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for line in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, line)) + " |")
    print(flush=True)
