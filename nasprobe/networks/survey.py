"""Recorded passes, and what the first shows: the input that fits, the costs, the live layers."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import torch
from torch import Tensor, nn

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, count, leading, map_samples, take
from nasprobe.inputs.tasks import Shape, Task, shrunk
from nasprobe.networks.digest import Log
from nasprobe.networks.graph import FED, Layer, Node, live_nodes, straighten_links
from nasprobe.networks.initialisation import is_matrix, kaiming_from_bank
from nasprobe.networks.network import Network
from nasprobe.networks.perturbation import poked, with_perturbed
from nasprobe.networks.stages import stage_units
from nasprobe.networks.trace import Trace
from nasprobe.settings import Protocol

SAMPLES = 3  # a norm over pooled features needs several
MOST_VALUES = 2**23  # in a batch that is enlarged for a mixture of experts
REDUCED_SIDE = 64
COMMON_SIDES = (32, 28, 16, 64, 96, 128, 224)
STEPS = 32
FIRST_LAYERS = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.Embedding
# What a model raises on an input that it was not made for.
UNSUITED = RuntimeError, ValueError, TypeError, AssertionError, LookupError, AttributeError
NAMES_SHOWN = 3
LOST = (
    "Its values pass through code that torch can't see, so the score leaves out the layers before "
    "or after that."
)


@dataclass(frozen=True, eq=False)
class Recording:
    """One pass, with the nodes that lead to the output."""

    trace: Trace
    outputs: list[Tensor]
    nodes: list[Node]


def record(network: Network, batch: Batch, is_poked: bool = False) -> Recording:
    """A mixture of experts is run again, with as many noisy copies as reach all experts alike."""
    samples = count(batch)

    def vary(values: Tensor) -> Tensor:
        if values.is_floating_point():
            values[samples:] += values.std() * torch.randn_like(values[samples:])
        return values

    for is_last in (False, True):
        trace, outputs = _traced(network, batch, is_poked)
        even = trace.routing.even_batch(samples)
        if is_last or even == samples or even * leading(batch)[0].numel() > MOST_VALUES:
            break
        batch = map_samples(vary, take(batch, torch.arange(even) % samples))
    nodes = live_nodes(trace.wiring.nodes, map(trace.node_of, outputs))
    straighten_links(nodes)
    return Recording(trace, outputs, nodes)


def _traced(network: Network, batch: Batch, is_poked: bool) -> tuple[Trace, list[Tensor]]:
    """A model that may count on the usual layout in memory is run with that, now and later."""

    def run() -> tuple[Trace, list[Tensor]]:
        log = Log() if network.is_logged else None
        return network.traced(batch, is_survey=True, is_poked=is_poked, log=log)

    if not network.has_channels_last:
        return run()
    with contextlib.suppress(*UNSUITED):
        trace, outputs = run()
        if not trace.layout.may_matter:
            return trace, outputs
    network.has_channels_last = False
    try:
        return run()
    except UNSUITED:  # so the input was the cause
        network.has_channels_last = True
        raise


def reduced_task(task: Task) -> Task:
    return shrunk(task, REDUCED_SIDE)


def record_poked(
    network: Network, protocol: Protocol, task: Task, init: int, known: Recording | None = None
) -> Recording:
    """On a sample, its poked copy and more samples. An earlier pass may be ``known``.

    Windows of 3 at a stride of 2 overlap only at odd positions, so an aligned poke would pass two
    such layers unmixed. A network that starts so is poked there, unless it skips the odd position.
    """
    samples = with_perturbed(protocol.inputs(task), SAMPLES, protocol.seed, init)
    # Images are costly. Elsewhere, an axis of 3 is more often taken for that of the samples.
    rows = slice(SAMPLES if task.form == "images" and isinstance(samples, Tensor) else None)

    @functools.cache
    def run(is_aligned: bool) -> Recording:
        return record(network, take(poked(samples, is_aligned), rows), is_poked=True)

    firsts = [units.use.layer for units in islice(stage_units((known or run(True)).nodes), 2)]
    is_strided = firsts and all(layer and (3, 2, 1, 1) in layer.windows for layer in firsts)
    return run(not (is_strided and all(units.changed for units in stage_units(run(False).nodes))))


@dataclass(frozen=True)
class Survey:
    """``live`` layers are fed by the input and reach the output; they are in order of first use."""

    task: Task
    params: int
    flops: int
    layers: list[Layer]
    live: list[Layer]
    is_connected: bool
    is_finite: bool
    warnings: tuple[str, ...]
    recording: Recording
    """The pass itself, in the first initialisation."""
    is_whole: bool
    """Whether the model takes the example only whole, as it does the nodes of one graph."""

    @cached_property
    def live_keys(self) -> set[tuple]:
        return {layer.key for layer in self.live}

    @cached_property
    def last(self) -> Layer | None:
        return next((layer for layer in self.live[::-1] if layer.kind != "embedding"), None)

    @property
    def head(self) -> Layer | None:
        """The last layer, if a pass that wants only its input may end there."""
        return self.last if self.last and self.last.uses == 1 and self.last.positions >= 1 else None


def survey(network: Network, protocol: Protocol, tasks: Iterable[Task]) -> Survey:
    """On the first of ``tasks`` whose input the network accepts."""
    failures: dict[Task, Exception] = {}
    network.initialise(0, kaiming=kaiming_from_bank)
    for task in dict.fromkeys(tasks):
        try:
            return _summary(network, task, _recorded(network, protocol, task), is_whole=False)
        except UNSUITED as error:
            failures[task] = error
    task, cause = next(iter(failures.items()))
    if protocol.data.example is not None and not protocol.input_shape:
        with contextlib.suppress(*UNSUITED):
            return _summary(network, task, record(network, protocol.data.example), is_whole=True)
    if isinstance(cause, InputError):
        raise cause
    raise InputError(
        f"{type(network.model).__name__} fails on a batch of {task.form} shaped "
        f"{task.input_shape}: {str(cause).rstrip('.')}. Give data that it takes as dataset or "
        "example, or the shape of one sample as input_shape (--input-shape)."
    ) from cause


def _recorded(network: Network, protocol: Protocol, task: Task) -> Recording:
    if reduced_task(task) != task:
        # Its layers will be read on smaller inputs, so one of these large ones is enough.
        with contextlib.suppress(*UNSUITED):  # a norm over pooled features needs several
            return record(network, protocol.first_input(task))
    return record_poked(network, protocol, task, 0)


def _summary(network: Network, task: Task, recording: Recording, is_whole: bool) -> Survey:
    trace, outputs = recording.trace, recording.outputs
    if not outputs:
        raise InputError(f"{type(network.model).__name__} returns no tensor.")
    reaching = 0
    for output in outputs:
        reaching |= trace.node_of(output).sources
    by_sample = [o for o in outputs if o.is_floating_point() and o.shape[:1] == (trace.samples,)]
    is_connected = bool(reaching & FED)
    if by_sample and trace.samples > 1:
        is_connected = not all(torch.equal(rows[1:], rows[:-1]) for rows in by_sample)
    is_lost = is_connected and not reaching & FED
    layers = list(trace.layers.values())
    live = [layer for layer in layers if is_lost or (layer.is_fed and layer.sources & reaching)]
    return Survey(
        task,
        params=network.params,
        flops=round(trace.flops),
        layers=layers,
        live=live,
        is_connected=is_connected,
        is_finite=not any(map(is_broken, outputs)),
        warnings=(LOST,) * is_lost + _unaccounted(network, trace),
        recording=recording,
        is_whole=is_whole,
    )


def is_broken(output: Tensor) -> bool:
    """A masked logit is minus infinity by design."""
    if not output.is_floating_point() or not output.numel() or output.layout is not torch.strided:
        return False
    return not output.max() < torch.inf


def _unaccounted(network: Network, trace: Trace) -> tuple[str, ...]:
    missed: dict[str, dict[str, Tensor]] = defaultdict(dict)
    everything = (2 << len(network.parameters)) - 1
    missed["are not used by the forward pass"] = dict(trace.named(everything & ~trace.used))
    for operation, sources in trace.other_uses.items():
        for name, values in trace.named(sources & ~trace.counted):
            owner, _, own_name = name.rpartition(".")
            if is_matrix(network.model.get_submodule(owner), own_name, values.shape):
                missed[f"are used by {operation!r}, which is not read as a layer"][name] = values
    warnings = []
    for cause, weights in missed.items():
        if share := sum(values.numel() for values in weights.values()) / max(network.params, 1):
            names = ", ".join(list(weights)[:NAMES_SHOWN]) + (
                ", ..." * (len(weights) > NAMES_SHOWN)
            )
            amount = f"{share:.1%}" if share >= 0.001 else "Under 0.1%"
            warnings.append(
                f"{amount} of the parameters ({names}) {cause}, so the score and the "
                "multiply-adds leave them out."
            )
    return tuple(warnings)


@torch.inference_mode(False)
def count_size(model: nn.Module, task: Task) -> tuple[int, int]:
    """Takes over ``model``. The multiply-adds are for one sample."""
    network = Network(model.to("cpu", torch.float32))
    kind = torch.int64 if task.vocabulary else torch.float32
    batch = torch.zeros(SAMPLES, *task.input_shape, dtype=kind, device="cpu")
    flops = record(network, batch).trace.flops
    return network.params, round(flops)


def likely_tasks(model: nn.Module, protocol: Protocol) -> Iterator[Task]:
    data, shape = protocol.data, protocol.input_shape
    own = data.tasks[0]
    if not data.is_stand_in:
        as_given_first = sorted(data.tasks, key=data.is_given_as, reverse=True)
        yield from (task for task in as_given_first if shape in (None, task.input_shape))
    if data.given is not None and own.form != "images" and not shape:
        return
    first = next((module for module in model.modules() if isinstance(module, FIRST_LAYERS)), None)
    if isinstance(first, nn.Embedding) and len(shape or ()) < 2:
        yield Task.for_shape(shape or (STEPS,), own.classes, first.num_embeddings)
    sides = () if protocol.image_size else COMMON_SIDES
    for likely in [shape] if shape else _likely_shapes(first, own.input_shape, sides):
        yield Task.for_shape(likely, own.classes)


def _likely_shapes(first: nn.Module | None, native: Shape, sides: Shape) -> Iterator[Shape]:
    if isinstance(first, nn.RNNBase | nn.RNNCellBase):
        yield STEPS, first.input_size
    if isinstance(first, nn.Linear) and first.in_features:
        size = first.in_features
        if math.prod(native) == size:
            yield native
        yield (size,)
        for channels in (3, 1):
            if channels * math.isqrt(size // channels) ** 2 == size:
                yield channels, math.isqrt(size // channels), math.isqrt(size // channels)
        yield STEPS, size
    channels = getattr(first, "in_channels", 0) or native[0]
    if isinstance(first, nn.Conv1d):
        yield channels, native[0] // channels if len(native) == 1 else 256
    if isinstance(first, nn.Conv3d):
        yield channels, 8, 16, 16
    yield native if len(native) == 1 else (channels, *native[1:])
    if len(native) > 1:
        yield from ((channels, side, side) for side in sides)
