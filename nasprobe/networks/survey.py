"""What one pass at the real size shows: the input that fits, the costs, and the live layers."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from entanglement.common import InputError
from nasprobe.inputs.batches import take
from nasprobe.inputs.tasks import Task
from nasprobe.networks.graph import FED, Layer
from nasprobe.networks.layers import Recording, reading_task, record, record_poked
from nasprobe.networks.network import Network
from nasprobe.networks.parameters import is_matrix
from nasprobe.networks.trace import Trace
from nasprobe.networks.weights import kaiming_from_bank
from nasprobe.protocol import Protocol

# What a model raises on an input that it was not made for.
UNSUITED = RuntimeError, ValueError, TypeError, AssertionError, LookupError, AttributeError
NAMES_SHOWN = 3
LOST = (
    "Its values pass through code that torch can't see, so the score leaves out the layers before "
    "or after that."
)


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
    """The pass itself, in the first draw."""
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
    network.redraw(0, kaiming=kaiming_from_bank)
    for task in dict.fromkeys(tasks):
        try:
            return _summary(network, task, _recorded(network, protocol, task), is_whole=False)
        except UNSUITED as error:
            failures[task] = error
    task, cause = next(iter(failures.items()))
    if protocol.data.example is not None and not protocol.input_shape:
        with contextlib.suppress(*UNSUITED):
            return _summary(
                network, task, record(network, protocol.data.example, is_logged=True), is_whole=True
            )
    if isinstance(cause, InputError):
        raise cause
    raise InputError(
        f"{type(network.model).__name__} fails on a batch of {task.form} shaped "
        f"{task.input_shape}: {str(cause).rstrip('.')}. Give data that it takes as dataset or "
        "example, or the shape of one sample as input_shape (--input-shape)."
    ) from cause


def _recorded(network: Network, protocol: Protocol, task: Task) -> Recording:
    if reading_task(task) != task:
        # Its layers will be read on smaller inputs, so one of these large ones is enough.
        with contextlib.suppress(*UNSUITED):  # a norm over pooled features needs several
            return record(network, take(protocol.inputs(task), slice(1)), is_logged=True)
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
        is_connected = not all(torch.equal(each[1:], each[:-1]) for each in by_sample)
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
    for cause, found in missed.items():
        if share := sum(values.numel() for values in found.values()) / max(network.params, 1):
            names = ", ".join(list(found)[:NAMES_SHOWN]) + (", ..." * (len(found) > NAMES_SHOWN))
            amount = f"{share:.1%}" if share >= 0.001 else "Under 0.1%"
            warnings.append(
                f"{amount} of the parameters ({names}) {cause}, so the score and the "
                "multiply-adds leave them out."
            )
    return tuple(warnings)
