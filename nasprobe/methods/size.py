"""The baselines that only count, dead edges included."""

from nasprobe.methods.method import LOWEST, Method, Statistics
from nasprobe.networks.probe import ModuleProbe
from nasprobe.settings import Protocol


class Params(Method):
    name = "params"
    samples = 4
    disconnected_score = LOWEST
    counts_dead_edges = True
    may_train = False

    def batching(self, group: int, protocol: Protocol) -> tuple[int, int]:
        return 16 * group, 1

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        if probe.task is None:  # a space says which of its own are disconnected
            probe.check(is_finite=False)
        params, flops = probe.size()
        return [{"params": [params], "flops": [flops]}]


class Flops(Params):
    name = "flops"
    version = 2
