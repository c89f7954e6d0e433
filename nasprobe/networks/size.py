"""Counting a module's parameters and multiply-adds, with no data."""

import torch
from torch import nn

from nasprobe.inputs.tasks import Task
from nasprobe.networks.layers import record
from nasprobe.networks.network import Network

SAMPLES = 3  # a norm over pooled features needs several


@torch.inference_mode(False)
def count_size(model: nn.Module, task: Task) -> tuple[int, int]:
    """Takes over ``model``. The multiply-adds are for one sample."""
    network = Network(model.to("cpu", torch.float32))
    kind = torch.int64 if task.vocabulary else torch.float32
    batch = torch.zeros(SAMPLES, *task.input_shape, dtype=kind, device="cpu")
    flops = record(network, batch).trace.flops
    return network.params, round(flops)
