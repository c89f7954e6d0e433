"""What the scores of other authors share: watching a forward pass, in parts that fit memory."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from nasprobe.inputs.batches import Batch, count, leading
from nasprobe.methods.method import LOWEST, Method, Statistics
from nasprobe.networks.network import Network
from nasprobe.networks.probe import ModuleProbe, Unscorable
from nasprobe.networks.survey import is_broken
from nasprobe.result import NOT_FINITE

# Each of these is positive exactly where its input is.
RECTIFIERS: set[Callable] = {
    *(functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_),
    *(functional.relu6, functional.hardtanh, functional.leaky_relu, functional.elu),
    *(functional.gelu, functional.silu, functional.hardswish, functional.mish, functional.prelu),
}
# A backward pass keeps every activation, so a part is at most 64 images of 64 x 64, or 8 samples.
PART_VALUES = 64 * 3 * 64 * 64
PART_SAMPLES = 8


class NetworkMethod(Method):
    """One whose value needs the network's trace or its weights, and not only the module."""

    disconnected_score = LOWEST

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        probe.check()
        inputs = probe.samples()
        probe.network.initialise(*draws)
        return [{self.name: [self.value(probe.network, inputs, probe.protocol.labels())]}]

    def value(self, network: Network, inputs: Batch, labels: Tensor) -> float:
        raise NotImplementedError


class Watching(TorchFunctionMode):
    """Inside it, ``observe`` gets each output of ``functions`` that has a part for each sample."""

    def __init__(
        self, functions: Collection[Callable], samples: int, observe: Callable[[Tensor], None]
    ) -> None:
        super().__init__()
        self.functions, self.samples, self.observe = functions, samples, observe

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in self.functions and result.shape[:-1].numel() >= self.samples:
            self.observe(result)
        return result


def check_finite(*outputs: Tensor) -> None:
    """The survey saw only a few of the samples."""
    if any(map(is_broken, outputs)):
        raise Unscorable(NOT_FINITE)


def modest_parts(batch: Batch) -> tuple[Tensor, ...]:
    """The rows of near-equal parts, which depend on the input alone and so suit any candidate."""
    most = max(PART_VALUES // leading(batch)[0].numel(), PART_SAMPLES)
    return torch.arange(count(batch)).tensor_split(-(-count(batch) // most))
