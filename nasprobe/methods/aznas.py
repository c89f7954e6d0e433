"""AZ-NAS (Lee and Ham, 2024): expressivity, progressivity, trainability and size, by rank."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nasprobe.methods.method import BuiltIn, Readings, Summary, mean
from nasprobe.probes.module.calls import CallKey, hooked, trace
from nasprobe.probes.module.layers import as_maps
from nasprobe.probes.module.layout import Block, find_layout
from nasprobe.probes.module.size import count_size
from nasprobe.probes.module.untrained import TRIAL_IMAGES, Untrained
from nasprobe.probes.protocol import Protocol
from nasprobe.probes.weights import generator

PARTS = ("expressivity", "progressivity", "trainability", "complexity")


class AzNas(BuiltIn):
    """The sum of ``ln(rank / pool size)`` over `PARTS`, so it exists only for a pool."""

    name = "aznas"
    _counts_dead_edges = True
    _needs_pool = True

    def _read_network(self, network: Untrained, draw: int) -> dict[str, float]:
        protocol = network.protocol
        source = generator(protocol.seed, draw, self.name)
        for name, values in network.model.named_parameters():
            if "weight" in name and values.ndim > 1:
                normal = torch.randn(values.shape, generator=source)
                values.data.copy_(normal * math.sqrt(2 / values[0].numel()))
        noise = torch.randn(protocol.samples, *network.shape, generator=source).to(protocol.device)
        root = trace(network.model, noise[:TRIAL_IMAGES])
        blocks = find_layout(root, protocol.blocks, protocol.features).blocks
        ends = _block_ends(network, blocks, noise)

        def maps(values: Tensor, block: Block, is_input: bool) -> Tensor:
            tap = block.start if is_input else block.end
            return as_maps(values.detach(), len(noise), tap.channels_last)

        entropies, signals = [_entropy(maps(ends[0][0], blocks[0], True))], []
        for block, (inputs, output) in zip(blocks, ends, strict=True):
            entropies.append(_entropy(maps(output, block, False)))
            if inputs is output:
                signals.append(-math.inf)  # the method ranks an identity block last
                continue
            signs = (torch.randint(2, output.shape, generator=source) * 2 - 1).to(output)
            (sent,) = torch.autograd.grad(output, inputs, signs, retain_graph=True)
            signals.append(_trainability(maps(sent, block, True), maps(signs, block, False)))
        progress = min(second - first for first, second in itertools.pairwise(entropies))
        flops = count_size(network.model, network.shape)[1]
        parts = sum(entropies), progress, sum(signals) / len(signals), flops
        return dict(zip(PARTS, parts, strict=True))

    def _summarise(self, readings: Readings, protocol: Protocol) -> Summary:
        return {"score": math.nan} | {name: mean(readings[name]) for name in PARTS}

    def _pool_scores(self, summaries: Sequence[Summary]) -> list[float]:
        from scipy.stats import rankdata

        table = np.array([[summary[name] for name in PARTS] for summary in summaries], dtype=float)
        ranks = rankdata(np.nan_to_num(table, nan=-np.inf), axis=0)
        return np.log(ranks / len(table)).sum(1).tolist()


def _block_ends(
    network: Untrained, blocks: Sequence[Block], images: Tensor
) -> list[tuple[Tensor, Tensor]]:
    inputs: dict[CallKey, Tensor] = {}
    outputs: dict[CallKey, Tensor] = {}
    names = [tap.key[0] for block in blocks for tap in (block.start, block.end)]
    with hooked(network.model, names, inputs.__setitem__, outputs.__setitem__):  # type: ignore[arg-type]
        network.model(images.requires_grad_().clone())
    return [(inputs[block.start.key], outputs[block.end.key]) for block in blocks]


def _entropy(maps: Tensor) -> float:
    points = maps.flatten(0, 2)
    points = points - points.mean(0)
    variances = torch.linalg.eigvalsh((points.T @ points).double().nan_to_num()).clamp(min=0)
    return torch.special.entr(variances / variances.sum()).sum().item()


def _trainability(sent: Tensor, signs: Tensor) -> float:
    size = signs.shape[1:3]
    factor = sent.shape[1] // size[0]
    sent = sent.permute(0, 3, 1, 2)
    if sent.shape[2:] == (factor * size[0], factor * size[1]):
        sent = functional.pixel_unshuffle(sent, factor)
    else:
        sent = functional.adaptive_avg_pool2d(sent, (size[0], size[1]))
    jacobian = sent.permute(1, 0, 2, 3).flatten(1) @ signs.flatten(0, 2) / signs[..., 0].numel()
    largest = torch.linalg.matrix_norm(jacobian.nan_to_num(), 2).item()
    return 2 - largest - 1 / largest if largest else -math.inf
