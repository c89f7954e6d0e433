"""One network as it would be deployed, for measuring what it costs."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from entanglement.common import own_random_state, resolve_device, torch_threads
from nasprobe.inputs.batches import copied_to, take
from nasprobe.inputs.tasks import Task
from nasprobe.networks.copying import private_copy
from nasprobe.networks.isolation import isolated
from nasprobe.networks.module_probe import ModuleProbe
from nasprobe.networks.network import call
from nasprobe.protocol import Protocol

WARM_UP_RUNS = 2


@dataclass(frozen=True)
class Specimen:
    """``build`` gives a module for ``task``, and ``size`` its parameters and multiply-adds."""

    build: Callable[[], nn.Module]
    size: Callable[[], tuple[int, int]]
    task: Task
    protocol: Protocol

    @classmethod
    def of_model(cls, model: nn.Module, protocol: Protocol) -> "Specimen":
        """Takes over ``model``, on the input that it is scored on."""
        with isolated(protocol):
            survey = ModuleProbe(lambda: private_copy(model), protocol).survey
        return cls(lambda: model, lambda: (survey.params, survey.flops), survey.task, protocol)

    def latency_ms(self, runs: int, seconds: float) -> float:
        """The median time for one sample on one thread, over at least so many runs and seconds."""
        device = resolve_device(self.protocol.device)
        sample = take(self.protocol.inputs(self.task), slice(1))
        with own_random_state(device=str(device)), torch_threads(1):
            model = self.build().to(device, torch.float32).eval()

            def timed_run() -> float:
                batch = copied_to(str(device), sample)
                start = time.perf_counter()
                call(model, batch)
                if device.type == "cuda":
                    torch.cuda.synchronize(device)
                return time.perf_counter() - start

            with torch.inference_mode(), torch.autocast(device.type, enabled=False):
                for _ in range(WARM_UP_RUNS):
                    timed_run()
                times = [timed_run() for _ in range(runs)]
                remaining = seconds - sum(times)
                while remaining > 0:
                    times.append(timed_run())
                    remaining -= times[-1]
        return 1000 * statistics.median(times)
