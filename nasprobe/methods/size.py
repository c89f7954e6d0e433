"""The baselines that only count, dead edges included."""

from collections.abc import Sequence

from nasprobe.methods.method import BuiltIn, Readings
from nasprobe.probes.protocol import Protocol
from nasprobe.spaces.space import Space


class Params(BuiltIn):
    name = "params"
    samples = 4
    _counts_dead_edges = True

    def _batching(self, space: Space, protocol: Protocol) -> tuple[int, int]:
        return 256, 1

    def _read(
        self, space: Space, archs: Sequence[str], protocol: Protocol, draws: range
    ) -> list[Readings]:
        sizes = (space.size(arch, protocol.task) for arch in archs)
        return [{"params": [params], "flops": [flops]} for params, flops in sizes]


class Flops(Params):
    name = "flops"
