"""SynFlow (Tanaka et al., 2020): the weight of all paths through the network."""

import math
import weakref
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, copied_to, map_leaves, map_samples, tensors_in
from nasprobe.methods.method import LOWEST, Method, Statistics
from nasprobe.networks.network import Network
from nasprobe.networks.probe import ModuleProbe

# Without normalisation the scale of the weights decides how depth counts. The published scores
# use torch's default, U(-b, b) with b = 1 / sqrt(fan_in).
TORCH_DEFAULT_GAIN = 1 / math.sqrt(3)
KNEE = 1e300  # past it the score grows with the logarithm, so that it stays a float
SHRINK = 1e100
STEP = 1e-7


class Synflow(Method):
    """The sum of ``|w dR/dw|``, for ``R`` the summed output of ``|w|`` on an input of ones.

    As in the published scores, BatchNorm is bypassed and weights have torch's default scale. A sum
    S above 1e300 is given as ``1e300 (1 + ln(S / 1e300))``, which keeps its order at any depth.
    """

    name = "synflow"
    samples = 4
    disconnected_score = LOWEST

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        probe.check(is_finite=False)
        (init,), network, ones = draws, probe.network, _ones(probe.samples())
        model = network.initialise(init, TORCH_DEFAULT_GAIN).double()
        for module in model.modules():
            if isinstance(module, _BatchNorm):
                vars(module)["forward"] = torch.clone  # what follows may work in place
        for values in model.parameters():
            values.data.abs_()
        try:
            output = network.logits(copied_to(network.device, ones)).sum()
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"synflow runs one sample in float64, on which the model fails: "
                f"{str(error).rstrip('.')}. Use another method."
            ) from error
        flows = network.weight_gradients(output)
        total = sum((weight.data * flow).abs().sum().item() for weight, flow in flows)
        if not total <= KNEE:
            logarithm = _log_synflow(network, [weight for weight, _ in flows], ones)
            total = KNEE * (1 + logarithm - math.log(KNEE))
        if not 0 < total < math.inf:
            probe.check()  # it may be the model's own output that is NaN
        return [{self.name: [total if total >= 0 else math.nan]}]


def _ones(batch: Batch) -> Batch:
    """One sample, in float64. Token ids and masks of integers are those of the first."""
    one = map_samples(lambda x: torch.ones_like(x[:1]) if x.is_floating_point() else x[:1], batch)
    return map_leaves(
        lambda x: x.double() if isinstance(x, Tensor) and x.is_floating_point() else x, one
    )


@torch.no_grad()
def _log_synflow(network: Network, weights: list[Tensor], ones: Batch) -> float:
    """With no negative term, the sum is the slope of ``R`` as all the weights grow together."""

    def log_output() -> float:
        batch = copied_to(network.device, ones)
        with _Shrinking(batch) as shrinking:
            output = network.logits(batch).sum()
        return output.log().item() + shrinking.times * math.log(SHRINK)

    before = log_output()
    for weight in weights:
        weight.mul_(math.exp(STEP))
    slope = (log_output() - before) / STEP
    return before + math.log(slope) if slope > 0 else math.nan


class _Shrinking(TorchFunctionMode):
    """Before activations overflow, divide all that are still in use by `SHRINK`.

    Where they can grow that far, the output is in proportion to them, skip paths included.
    """

    def __init__(self, batch: Batch) -> None:
        super().__init__()
        self.times = 0
        self._fed = weakref.WeakSet(tensor.untyped_storage() for tensor in tensors_in(batch))
        self._floats = weakref.WeakSet(_float_storages(batch))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(tensor.untyped_storage() in self._fed for tensor in tensors_in((args, kwargs))):
            self._fed.update(tensor.untyped_storage() for tensor in tensors_in(result))
            self._floats.update(_float_storages(result))
            if isinstance(result, Tensor) and result.numel() and result.max().item() > SHRINK**2:
                self.times += 1
                for storage in self._floats:
                    result.new_empty(0).set_(storage).div_(SHRINK)
        return result


def _float_storages(value: Any) -> list[torch.UntypedStorage]:
    return [
        tensor.untyped_storage() for tensor in tensors_in(value) if tensor.dtype == torch.float64
    ]
