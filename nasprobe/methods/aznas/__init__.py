"""AZ-NAS (Lee and Ham, 2024): expressivity, progressivity, trainability and size, by rank."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from entanglement.common import InputError
from nasprobe.inputs.batches import count, map_samples
from nasprobe.methods.aznas.blocks import likely_blocks
from nasprobe.methods.aznas.reader import BlockReader
from nasprobe.methods.method import LOWEST, Method, Readings, Summary, mean
from nasprobe.methods.passes import check_finite
from nasprobe.networks.blocks import named_modules
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.network import call
from nasprobe.networks.weights import generator
from nasprobe.protocol import Protocol

PARTS = ("expressivity", "progressivity", "trainability", "complexity")


class AzNas(Method):
    """The sum of ``ln(rank / pool size)`` over `PARTS`, so it exists only for a pool."""

    name = "aznas"
    version = 3
    disconnected_score = LOWEST
    counts_dead_edges = True
    needs_pool = True

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Readings]:
        (draw,), survey, protocol = draws, probe.check(), probe.protocol
        source = generator(protocol.seed, draw, self.name)

        def kaiming_normal(shape: tuple[int, ...], *_: object) -> Tensor:
            return torch.randn(shape, generator=source) * math.sqrt(2 / math.prod(shape[1:]))

        def noise(values: Tensor) -> Tensor:
            is_float = values.is_floating_point()
            return torch.randn(values.shape, generator=source).to(values) if is_float else values

        model = probe.network.redraw(draw, kaiming=kaiming_normal).requires_grad_(False)
        batch = map_samples(noise, probe.samples())
        blocks = named_modules(model, protocol.blocks) if protocol.blocks else likely_blocks(model)
        reader = BlockReader(count(batch), source)
        with reader.on(blocks, survey.live):
            check_finite(*call(model, batch))
        if not reader.signals:
            raise InputError(
                "aznas found no block of this model that passes a gradient from floats to floats. "
                "Name its blocks with blocks= (--blocks), or use another method."
            )
        entropies, signals = reader.entropies, reader.signals
        progress = min(second - first for first, second in itertools.pairwise(entropies))
        parts = sum(entropies), progress, sum(signals) / len(signals), survey.flops
        return [{name: [value] for name, value in zip(PARTS, parts, strict=True)}]

    def summarise_draws(self, readings: Readings, protocol: Protocol) -> Summary:
        return {"score": math.nan} | {name: mean(readings[name]) for name in PARTS}

    def pool_scores(self, summaries: Sequence[Summary]) -> list[float]:
        from scipy.stats import rankdata

        table = np.array([[summary[name] for name in PARTS] for summary in summaries], dtype=float)
        ranks = rankdata(np.nan_to_num(table, nan=-np.inf), axis=0)
        return np.log(ranks / len(table)).sum(1).tolist()
