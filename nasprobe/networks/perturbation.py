"""Perturbed inputs: one with faint noise, and one that is poked to see how far a change spreads."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nasprobe.inputs.batches import Batch, count, leading, map_samples, take, tensors_in
from nasprobe.inputs.samples import vocabulary_of
from nasprobe.networks.graph import FED, Node
from nasprobe.networks.initialisation import generator
from nasprobe.networks.wiring import Operand

PERTURBATION = 0.01  # small enough to stay in the linear regime, large enough for float32
NOISE_KEY = "twin"  # part of the noise's seed, so another word would change every score
POKE = 3.0  # in standard deviations: enough to win a max pooling
ALIGNMENT = 4  # strided layers keep the positions that are multiples of it
LEAK = 0.02
UNMOVED = 1e-9**0.5  # a difference below this share of the root mean square is rounding


def with_perturbed(inputs: Batch, samples: int, seed: int, init: int) -> Batch:
    """The samples of initialisation ``init``, then a copy of the first with faint noise."""
    samples = min(samples, count(inputs))
    rows = (init * samples + torch.arange(samples + 1) % samples) % count(inputs)
    batch, source = take(inputs, rows), generator(seed, init, NOISE_KEY)

    def perturb(values: Tensor) -> None:
        if values.is_floating_point():
            noise = torch.randn(values[-1:].shape, dtype=values.dtype, generator=source)
            values[-1:] += PERTURBATION * noise

    map_samples(perturb, batch)
    if vocabulary_of(batch) and (ids := leading(batch)).ndim == 2:
        place = ids.shape[1] // 4  # an id can't be moved a little, so one early token is replaced
        ids[-1, place] = ids.min() if ids[-1, place] == ids.max() else ids.max()
    return batch


def poked(batch: Batch, is_aligned: bool) -> Batch:
    """With a copy of the first sample after it, changed in the middle of each input.

    The last sample must be the first one, perturbed: the copy takes its changed token.
    """

    def poke(values: Tensor) -> Tensor:
        if not values.is_floating_point():
            values[1] = values[-1]
            return values
        middle: list[Any] = [
            side // 2 // ALIGNMENT * ALIGNMENT if is_aligned else (side // 2 - 1) | 1
            for side in values.shape[1:]
        ]
        if values.ndim > 3:  # the axis of a series' channels is not known
            middle[-1 if values.shape[-1] < values.shape[1] / 2 else 0] = slice(None)
        values[1, *middle] += POKE * (values.std() or 1)
        return values

    return map_samples(poke, take(batch, [0, *range(count(batch))]))


def run_poked(run: Callable[[], Any], node: Node, operands: list[Operand], samples: int) -> Any:
    """Run an operation so that the change spreads by the network's wiring, and by nothing else."""
    fed = [(tensor, origin) for tensor, origin in operands if origin.sources & FED]
    if node.normalises:  # statistics move every position a little, and tell none anything
        inputs = max((tensor for tensor, _ in fed), key=Tensor.numel)
        is_paired = samples == len(inputs) or (len(inputs) == 1 and not inputs.shape[1] % samples)
        is_moved = _has_moved(inputs.reshape(samples, -1)) if is_paired else None
        output = next(tensors_in(result := run()))
        if is_moved is not None and output.shape == inputs.shape:
            rows = output if len(output) == samples else output[0].unflatten(0, (samples, -1))
            rows[1] = rows[1].where(is_moved.view(rows.shape[1:]), rows[0])
        return result
    if node.curve and node.curve.is_rectifier:  # or units that are dead by chance would stop it
        leak = next((t.abs() for t, origin in fed if not (origin.curve and origin.bent)), None)
        output = run()
        return (
            output if leak is None or leak.shape != output.shape else output.add_(leak, alpha=LEAK)
        )
    return run()


def changed_share(values: Tensor, samples: int) -> float:
    """The share of the first sample's values in which the second differs, in any layout.

    Rows of different samples differ everywhere, so the layout that changes least is the real one.
    """
    if values.layout is not torch.strided or not values.numel():
        return 1.0
    shape = values.shape
    if shape[:1] == (samples,) and samples not in shape[1:]:
        layouts = [values]
    else:
        folded = [(axis, side // samples) for axis, side in enumerate(shape) if not side % samples]
        layouts = [values.unflatten(a, (samples, n)).movedim(a, 0) for a, n in folded]
        layouts += [values.unflatten(a, (n, samples)).movedim(a + 1, 0) for a, n in folded if n > 1]
    shares = [1.0]
    for layout in layouts:
        is_moved = _has_moved(layout)
        shares.append(is_moved.count_nonzero().item() / is_moved.numel())
    return min(shares)


def _has_moved(rows: Tensor) -> Tensor:
    rows = rows if rows.dtype == torch.float32 else rows[:2].real.float()
    first = rows[0]
    rounding = UNMOVED * torch.linalg.vector_norm(first).item() / math.sqrt(first.numel() or 1)
    return (rows[1] - first).abs_() > rounding
