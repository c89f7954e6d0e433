"""The one recipe that trains every candidate: a cycle of AdamW that fills the time it is given."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.training import FusedAdamW
from nasprobe.picking.augmenting import Augmentation
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, as_floats

RATE = 0.01
WEIGHT_DECAY = 0.05
WARM_UP = 0.1
BATCH = {"cpu": 128, "cuda": 512}
MIN_BATCH = 32
MIN_EPOCH = 10  # steps
# BatchNorm's momentum falls to the usual one, or a short trial would be judged on stale statistics.
FORGETTING, MOMENTUM = 5, 0.1
BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d
# The model is looked at whenever its steps have grown by this factor, and by an epoch.
CHECK_GROWTH = 1.2
# The mean spans this share of the steps so far, and takes in one step in so many.
AVERAGED_SHARE, AVERAGED_EVERY = 1 / 8, 4


class Cycle(NamedTuple):
    """It ends after ``seconds`` or after ``epochs``, whichever comes first."""

    seconds: float
    epochs: int
    augmentation: Augmentation = Augmentation()


class Average:
    """A running mean of the latest weights.

    A network for vectors overfits long before the rate has fallen. So its best weights come from
    the noisy middle of a cycle, where their mean does better.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._pairs = [(each.detach(), each.detach().clone()) for each in tensors]

    def update(self, step: int) -> None:
        if (step - 1) % AVERAGED_EVERY == 0:
            for current, mean in self._pairs:
                mean.lerp_(current, min(AVERAGED_EVERY / (AVERAGED_SHARE * step), 1))

    def swap(self) -> None:
        """Give the model the mean or, the next time, its own weights back."""
        for current, mean in self._pairs:
            held = current.clone()
            current.copy_(mean)
            mean.copy_(held)


def train(
    model: nn.Module, data: Labelled, cycle: Cycle, loss: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[float]:
    """Train in place. Pauses now and then, and at the end, to yield the epochs done so far."""
    timer, count = Timer(cycle.seconds), len(data.y)
    size = min(BATCH[data.X.device.type], max(count // (2 * MIN_EPOCH), MIN_BATCH), count)
    epoch = max(count // size, MIN_EPOCH)
    optimisers, check = _optimisers(model.train()), epoch
    norms = [each for each in model.modules() if isinstance(each, BATCH_NORMS)]
    statistics = [b for norm in norms for b in norm.buffers() if b.is_floating_point()]
    average = Average([*_trained(model), *statistics] if data.X.ndim == 2 else ())
    for step, rows in enumerate(_batches(count, size, data.X.device), 1):
        done = max(timer.spent / timer.seconds, step / (cycle.epochs * epoch))
        rate = RATE * float(np.interp(done, (0, WARM_UP, 1), (0.05, 1, 0.005)))
        for norm in norms if step <= FORGETTING / MOMENTUM else ():
            norm.momentum = min(FORGETTING / step, 1)
        y = data.y[rows]
        X = cycle.augmentation.apply(data.X.index_select(0, rows).float(), y)
        outputs = model(as_floats(X))
        model.zero_grad()
        loss(outputs, y).backward()
        for optimiser in optimisers:
            optimiser.step([weight.grad for weight in optimiser.weights], rate)
        average.update(step)
        if done >= 1 or step >= check:
            average.swap()
            yield step * size / count
            if done >= 1:
                return
            average.swap()
            model.train()
            check = max(step + epoch, int(step * CHECK_GROWTH))


def channels_last(network: nn.Module) -> None:
    """Put a network for images in the layout that trains fastest. Its function stays the same."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        # In this layout oneDNN corrupts memory for a strided 1 x 1 convolution of few channels.
        if not isinstance(layer, nn.Conv2d) or layer.stride == (1, 1):
            continue
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0):
            layer.register_forward_pre_hook(partial(_strided, layer.stride))
            layer.stride = (1, 1)


def _strided(stride: tuple[int, ...], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :, :: stride[0], :: stride[1]]


def _trained(model: nn.Module) -> list[Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def _optimisers(model: nn.Module) -> tuple[FusedAdamW, FusedAdamW]:
    matrices = [weight for weight in _trained(model) if weight.ndim > 1]
    vectors = [weight for weight in _trained(model) if weight.ndim <= 1]
    return FusedAdamW(matrices, WEIGHT_DECAY), FusedAdamW(vectors)


def _batches(count: int, size: int, device: torch.device) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count)[: count - count % size].to(device).split(size)
