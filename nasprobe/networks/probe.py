"""What a method is handed: a network that is built, surveyed and read only as it is asked for."""

import contextlib
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from entanglement.common import (
    InputError,
    full_precision,
    own_random_state,
    resolve_device,
    torch_threads,
)
from nasprobe.inputs.batches import Batch, copied_to, count, take
from nasprobe.inputs.tasks import Task, shrunk
from nasprobe.networks.blocks import CELL_IMAGES, BlockMeasures, Taps, named_modules, read_blocks
from nasprobe.networks.digest import Calls, Log
from nasprobe.networks.graph import Layer
from nasprobe.networks.initialisation import kaiming_from_bank, kaiming_uniform
from nasprobe.networks.network import Network, call
from nasprobe.networks.perturbation import with_perturbed
from nasprobe.networks.survey import (
    UNSUITED,
    Recording,
    Survey,
    likely_tasks,
    record_poked,
    reduced_task,
    survey,
)
from nasprobe.result import DISCONNECTED, NOT_FINITE
from nasprobe.settings import Protocol

FEATURE_SIDES = (8, 16, 32, 64)
WARM_UP_RUNS = 2
Value = TypeVar("Value")


class Unscorable(Exception):
    """Its one argument is the network's status."""


class Probe(ABC):
    """A group of networks. Results are shaped ``(networks, inits, ...)``."""

    protocol: Protocol
    has_cells = True
    """Whether its repeated cells are known. If not, it is one network, read by its layers."""

    @abstractmethod
    def live_sizes(self) -> list[tuple[int, int]]:
        """Each network's parameters and multiply-adds, without those that reach no output."""

    @abstractmethod
    def blocks(self, inits: range, limit: int | None = None) -> BlockMeasures:
        """The mean over blocks; in a cell space, over at most ``limit`` of the first stage."""

    @abstractmethod
    def features(self, inits: range, full_size: bool) -> Tensor:
        """``(networks, inits, samples, dimensions)``: what the classifier would be given."""

    def facts(self) -> dict[str, Any]:
        """What was learnt on the way about the one network, for its result."""
        return {}


class ModuleProbe(Probe):
    """One network, which is built only when something is asked of it.

    Args:
        build: Gives a module that is ours to change.
        task: Its input. With none, it gets the data's own or, failing that, a guess.
        size: Gives its parameters and multiply-adds, if they are known without a trace.
        keeps_weights: Whether it is read with the weights that it was built with.
    """

    def __init__(
        self,
        build: Callable[[], nn.Module],
        protocol: Protocol,
        task: Task | None = None,
        size: Callable[[], tuple[int, int]] | None = None,
        keeps_weights: bool = False,
    ) -> None:
        self.keeps_weights = keeps_weights
        self.build, self.protocol, self.task, self._size = build, protocol, task, size
        self.block_names: Sequence[str] = protocol.blocks or ()
        self.has_cells = bool(self.block_names)
        self._unsuited: set[Task] = set()

    @cached_property
    def network(self) -> Network:
        return Network(self.build(), self.protocol, self.keeps_weights)

    @cached_property
    def survey(self) -> Survey:
        tasks = [self.task] if self.task else likely_tasks(self.network.model, self.protocol)
        ways = (way for task in tasks for way in self.protocol.data.tasks_for(task))
        wanted = self.network.initialised
        surveyed = survey(self.network, self.protocol, ways)
        if wanted:  # the survey runs on the first weights, and a method may have asked for others
            self.network.initialise(*wanted)
        return surveyed

    def model(self, init: int) -> nn.Module:
        """The module, with the weights of initialisation number ``init``."""
        return self.network.initialise(init)

    def check(self, is_finite: bool = True) -> Survey:
        """Stop if the output ignores the input or, with ``is_finite``, holds NaN or infinity."""
        if is_finite and not self.survey.is_finite:
            raise Unscorable(NOT_FINITE)
        if not self.survey.is_connected:
            raise Unscorable(DISCONNECTED)
        return self.survey

    def size(self) -> tuple[int, int]:
        """Every parameter, and the multiply-adds for one sample."""
        return self._size() if self._size else (self.survey.params, self.survey.flops)

    def latency_ms(self, runs: int, seconds: float) -> float:
        """The median time for one sample on one thread, over at least so many runs and seconds."""
        device = resolve_device(self.protocol.device)
        sample = take(self.protocol.inputs(self.task or self.survey.task), slice(1))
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

    def digest(self, with_training: bool) -> str:
        """It differs for any two networks that could get different results.

        Ask for it before anything else. ``with_training`` it also covers a step of training, where
        gradients and dropout show.
        """
        network = self.network = Network(self.build(), self.protocol, is_logged=True)
        survey = self.survey
        described = [network.settings, network.constants(), self.size()]
        is_read = survey.is_finite and survey.is_connected and not with_training
        for recording in dict.fromkeys(self._first_recorded if is_read else [survey.recording]):
            log = recording.trace.watch.log
            assert log
            described.append(log.digest(log.described(recording.outputs, recording.trace.node_of)))
        network.is_logged = False
        return Log().digest(described, with_training and self._training_step())

    def _training_step(self) -> list:
        data, task = self.protocol.data, self.survey.task
        batch = data.example if self.survey.is_whole else take(self.protocol.inputs(task), slice(2))
        calls = Calls()
        with own_random_state(0, self.protocol.device), contextlib.suppress(*UNSUITED):
            network = Network(self.build(), self.protocol)  # training may change its buffers
            model = network.initialise(0, kaiming=kaiming_from_bank).train()
            with calls:
                outputs = call(model, copied_to(network.device, batch))
                totals = [output.real.sum() for output in outputs if output.requires_grad]
                torch.stack(totals).sum().backward()
        return calls.calls

    def samples(self) -> Batch:
        """A copy of the protocol's samples, at the real size and on the device."""
        if self.survey.is_whole:
            raise InputError(
                "The model takes the example only whole, and this method needs a batch of samples. "
                "Use geometry, screen, params or flops."
            )
        inputs = self.protocol.inputs(self.survey.task)
        return copied_to(self.protocol.device, take(inputs, slice(self.protocol.samples)))

    def facts(self) -> dict[str, Any]:
        if self._size and "survey" not in vars(self):
            return {}
        facts: dict[str, Any] = dict(zip(("params", "flops"), self.size(), strict=True))
        warnings, data, task = self.survey.warnings, self.protocol.data, self.survey.task
        if self.task is None:
            layers = tuple(dict.fromkeys(layer.name for layer in self.survey.live))
            named, last = self.protocol.features, self.survey.last
            unnamed = f"input of {last.name}" if last else "output of the model"
            facts["input_shape"] = task.input_shape
            facts["blocks"] = tuple(named_modules(self.network.model, self.block_names)) or layers
            facts["features"] = f"output of {named}" if named else unnamed
            own = [way.input_shape for way in data.tasks]
            if not (data.is_stand_in or self.protocol.input_shape or task.input_shape in own):
                warnings += (
                    f"The model does not take {data.name} as it is, shaped "
                    f"{data.tasks[0].input_shape}, so it was read at {task.input_shape}.",
                )
        return facts | ({"warnings": warnings} if warnings else {})

    def live_sizes(self) -> list[tuple[int, int]]:
        live = self.check().live
        return [(sum(layer.params for layer in live), round(sum(layer.flops for layer in live)))]

    def recorded(self, init: int) -> tuple[Recording, Recording]:
        """A pass at the real size, and one of several samples, which may be smaller."""
        return self._recorded(init) if init else self._first_recorded

    @cached_property
    def _first_recorded(self) -> tuple[Recording, Recording]:
        return self._recorded(0)

    def _recorded(self, init: int) -> tuple[Recording, Recording]:
        survey = self.check()
        if survey.is_whole or (init == 0 and survey.recording.trace.watch.is_poked):
            return survey.recording, survey.recording

        def read(task: Task) -> tuple[Recording, Recording]:
            small = record_poked(self.network, self.protocol, task, init, survey.recording)
            return (small if task == survey.task else survey.recording), small

        self.network.initialise(init, kaiming=kaiming_from_bank)
        return self.on_smallest([reduced_task(survey.task)], read)

    def blocks(self, inits: range, limit: int | None = None) -> BlockMeasures:
        blocks = list(named_modules(self.network.model, self.block_names).values())
        inputs, measures = self.protocol.inputs(self.block_task()), []
        for init in inits:
            self.network.initialise(init)
            batch = with_perturbed(inputs, CELL_IMAGES, self.protocol.seed, init)
            measures.append(read_blocks(self.network, blocks, batch, self.is_live))
        return BlockMeasures(*(torch.stack(values)[None] for values in zip(*measures, strict=True)))

    def block_task(self) -> Task:
        return self.check().task

    def is_live(self, layer: Layer) -> bool:
        return layer.key in self.survey.live_keys

    def features(self, inits: range, full_size: bool) -> Tensor:
        def read(task: Task) -> Tensor:
            if self.survey.is_whole:
                return self.pooled(self.protocol.data.example)[: len(self.protocol.labels())]
            return torch.cat([self.pooled(batch) for batch in self.protocol.batches(task)])

        task, features = self.check().task, []
        kaiming = kaiming_uniform if self.has_cells else kaiming_from_bank
        for init in inits:
            self.network.initialise(init, kaiming=kaiming)
            features.append(self.on_smallest([] if full_size else _feature_tasks(task), read))
        return torch.stack(features)[None]

    def pooled(self, batch: Batch) -> Tensor:
        """The input of the last layer, or the output of the named module, over all positions."""
        seen: list[Tensor] = []
        if name := self.protocol.features:
            taps, modules = Taps(count(batch)), named_modules(self.network.model, [name])
            with taps.on(list(modules.values()), lambda _: None, seen.append):
                self.network.traced(batch, taps)
            if not seen:
                raise InputError(f"The model never calls {name!r}, which is named as its features.")
            return seen[-1].mean((1, 2))
        last = self.survey.last

        def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
            if last and layer.key == last.key:
                seen.append(inputs.mean((1, 2)))

        _, outputs = self.network.traced(batch, observe, until=self.survey.head)
        if seen and last and last.positions >= 1:  # an expert gets only some of the samples
            return torch.stack(seen).mean(0)
        return outputs[0].reshape(count(batch), -1).float()

    def on_smallest(self, smaller: Sequence[Task], read: Callable[[Task], Value]) -> Value:
        """A flat head or a table of positions fixes the size; then it is read at the real one."""
        for task in smaller:
            if task != self.survey.task and task not in self._unsuited:
                with contextlib.suppress(*UNSUITED), self.network.attributes_kept():
                    return read(task)
                self._unsuited.add(task)
        return read(self.survey.task)


def _feature_tasks(task: Task) -> list[Task]:
    """Of images, a quarter of the side up to 32, or as little more as the network needs."""
    least = min(max(task.input_shape[-2:]) // 4, 32) if task.form == "images" else 0
    return [shrunk(task, side) for side in FEATURE_SIDES if side >= least]


@contextlib.contextmanager
def isolated(protocol: Protocol, runs_modules: bool = True) -> Iterator[None]:
    """Plain float32, whatever mode the caller is in; for modules, gradients and our own seed."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(not runs_modules))
        stack.enter_context(torch.set_grad_enabled(runs_modules))
        stack.enter_context(torch.autocast(torch.device(protocol.device).type, enabled=False))
        if protocol.device != "cpu":
            resolve_device(protocol.device)  # on a cluster, this is the first look at the GPU
        # TF32 keeps ten bits, too few for the small perturbation of the inputs.
        stack.enter_context(full_precision(protocol.device))
        if runs_modules:
            stack.enter_context(own_random_state(protocol.seed, protocol.device))
        yield
