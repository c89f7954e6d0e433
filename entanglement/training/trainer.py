"""Fit a stack of networks, each on its own rows of one pool of samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adamw import adamw

from entanglement.common import cudnn_settings
from entanglement.training.networks import Classifier, ConvolutionalStack, PerceptronStack

EVALUATION_VALUES = {"cpu": 2**19, "cuda": 2**27}  # input values per forward pass
CLASSIFIER_STEPS = 1200
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8}
ADAM |= {"fused": True, "amsgrad": False, "maximize": False}


@dataclass(frozen=True)
class StackRecipe:
    """How networks are built and trained: Adam, at a rate that warms up and then falls to zero."""

    steps: int
    batch: int
    learning_rate: float
    width: int
    smooth: bool = False

    @classmethod
    def for_samples(cls, shape: Sequence[int], steps: int) -> "StackRecipe":
        """The defaults for images of shape ``(H, W, C)``, or vectors of shape ``(D,)``."""
        if len(shape) == 3:
            return cls(steps, batch=32, learning_rate=0.005, width=16)
        # Adam moves every weight by about the rate, so a wide input needs a lower one.
        return cls(steps, batch=64, learning_rate=min(0.01, 0.1 / math.sqrt(shape[0])), width=64)

    def rate_at(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / 0.05, 1.0, (1 - done) / 0.5)


@torch.inference_mode(False)
@torch.enable_grad()
def train_stack(
    X: Tensor,
    y: Tensor,
    subsets: Sequence[np.ndarray],
    seeds: Sequence[int | Sequence[int]],
    classes: int,
    recipe: StackRecipe,
) -> nn.Module:
    """Train network ``i`` on the rows ``subsets[i]``, on the device of ``X``; return the stack.

    The loss is a sum over networks and Adam works weight by weight, so each network learns what
    it would have learnt alone. ``seeds[i]`` fixes its weights and the order of its batches.
    A ``y`` of floats is fitted by the squared error of the first output.
    """
    generators = [np.random.default_rng(seed) for seed in seeds]
    kind = ConvolutionalStack if X.ndim == 4 else PerceptronStack
    stack = kind(generators, X.shape[1:], classes, recipe.width, recipe.smooth).to(X.device)
    orders = [_batches(*pair, recipe) for pair in zip(subsets, generators, strict=True)]
    batches = torch.from_numpy(np.stack(orders, axis=1)).to(X.device)
    weights: list[Tensor] = list(stack.parameters())
    optimiser = FusedAdamW(weights)
    with cudnn_settings(benchmark=False, deterministic=True):
        for step, rows in enumerate(batches):
            outputs, wanted = stack(_take(X, rows)), _take(y, rows)
            if y.is_floating_point():
                loss = functional.mse_loss(outputs[:, 0], wanted, reduction="sum") / recipe.batch
            else:
                loss = functional.cross_entropy(outputs, wanted, reduction="sum") / recipe.batch
            # The fused kernel walks raw memory, so a gradient must be laid out as its weight is.
            gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, weights)]
            optimiser.step(gradients, recipe.rate_at(step))
    return stack.eval().requires_grad_(False)


def accuracies(stack: nn.Module, X: Tensor, y: Tensor, rows: np.ndarray) -> np.ndarray:
    """The accuracy of network ``i`` on the samples ``rows[i]``."""
    named = stack_outputs(stack, X, rows).max(1).indices
    return (named == y[torch.tensor(rows)]).cpu().numpy().mean(axis=1)


@torch.no_grad()
def stack_outputs(stack: nn.Module, X: Tensor, rows: np.ndarray) -> Tensor:
    """What network ``i`` gives on the samples ``rows[i]``, as ``(networks, outputs, samples)``."""
    chunk = max(1, EVALUATION_VALUES[X.device.type] // (len(rows) * max(X[0].numel(), 64)))
    parts = torch.tensor(rows, device=X.device).split(chunk, dim=1)
    with cudnn_settings(benchmark=False, deterministic=True):
        return torch.cat([stack(_take(X, part)) for part in parts], dim=2)


@torch.inference_mode(False)
def train_classifier(
    X: np.ndarray | Tensor,
    y: np.ndarray | Tensor,
    *,
    seed: int,
    device: str | torch.device,
    steps: int | None = None,
    batch: int | None = None,
) -> nn.Module:
    """Train one network on scaled samples, ``(N, D)`` or ``(N, H, W, C)``, and class codes.

    Returns a frozen module in eval mode that maps a batch in the same layout to logits. Its
    activation is softplus, so that it has second derivatives.
    """
    samples = torch.as_tensor(X, dtype=torch.float32, device=device).detach()
    codes = torch.as_tensor(y, dtype=torch.int64, device=device)
    recipe = StackRecipe.for_samples(samples.shape[1:], steps or CLASSIFIER_STEPS)
    recipe = replace(recipe, smooth=True, batch=batch or 2 * recipe.batch)
    classes = max(2, int(codes.max()) + 1)
    stack = train_stack(samples, codes, [np.arange(len(codes))], [seed], classes, recipe)
    return Classifier(stack).eval()


def _batches(rows: np.ndarray, generator: np.random.Generator, recipe: StackRecipe) -> np.ndarray:
    """The rows of every step, ``(steps, batch)``: one shuffled pass after another."""
    needed = recipe.steps * recipe.batch
    passes = np.tile(rows.astype(np.int32), (math.ceil(needed / len(rows)), 1))
    return generator.permuted(passes, axis=1).ravel()[:needed].reshape(recipe.steps, recipe.batch)


def _take(values: Tensor, rows: Tensor) -> Tensor:
    """``values[rows]``, several times faster on a CPU."""
    return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)


class FusedAdamW:
    """Torch's fused kernel without ``torch.optim.AdamW``.

    That class imports the compiler, which takes 1.5 s and adds a warning filter, and its every
    step asks for the GPU's stream, which starts CUDA even in a run on the CPU.
    """

    def __init__(self, weights: Sequence[Tensor], decay: float = 0) -> None:
        self.weights, self.decay = weights, decay
        self._states: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def step(self, gradients: Sequence[Tensor | None], rate: float) -> None:
        """A weight without a gradient stays as it is."""
        rows = []
        for place, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            if gradient is None:
                continue
            if place not in self._states:
                count = weight.new_zeros((), dtype=torch.float32)
                self._states[place] = torch.zeros_like(weight), torch.zeros_like(weight), count
            rows.append((weight, gradient, *self._states[place]))
        if not rows:
            return
        weights, given, means, squares, counts = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            adamw(
                weights, given, means, squares, [], counts, lr=rate, weight_decay=self.decay, **ADAM
            )
