"""A module that is ours to change: its weights are initialised anew, and it runs under a trace."""

import contextlib
import hashlib
import inspect
import sys
from collections.abc import Container, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from entanglement.common import cudnn_settings
from nasprobe.inputs.batches import Batch, content, copied_to, count, tensors_in
from nasprobe.networks.digest import plain_attributes
from nasprobe.networks.initialisation import (
    KAIMING_GAIN,
    Kaiming,
    constant_start,
    is_matrix,
    kaiming_uniform,
    small_normal,
)
from nasprobe.networks.trace import Finished, Observer, Trace, Watch
from nasprobe.settings import Protocol

ATTENTION = nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder


class Network:
    """Takes over ``model``: in eval mode, so without dropout, but on each batch's statistics.

    With ``keeps_weights``, no weight is ever replaced. If it ``is_logged``, its recorded passes
    hold what a digest needs.
    """

    def __init__(
        self,
        model: nn.Module,
        protocol: Protocol | None = None,
        keeps_weights: bool = False,
        is_logged: bool = False,
    ) -> None:
        self.model, self.keeps_weights, self.is_logged = model, keeps_weights, is_logged
        self.device = protocol.device if protocol else "cpu"
        self.seed, self.gain = (protocol.seed, protocol.gain) if protocol else (0, KAIMING_GAIN)
        self._keeps_statistics = bool(protocol and protocol.running_statistics)
        self._modules = dict(model.named_modules())
        logged = self._modules.items() if is_logged else ()
        self.settings = [(name, plain_attributes(module)) for name, module in logged]
        for module in self._modules.values():
            self._prepare(module)
        self._is_recurrent = any(isinstance(part, nn.RNNBase) for part in self._modules.values())
        self.parameters: dict[str, Tensor] = {}
        self._starts: list[tuple[str, Tensor, Tensor | bool]] = []
        self.initialised: tuple | None = None
        self.has_channels_last = True
        self._is_lazy = self._list_parameters()

    @property
    def params(self) -> int:
        return sum(values.numel() for values in self.parameters.values())

    def constants(self) -> list[tuple]:
        """Each parameter's name and shape, with how it is drawn or the values that it keeps."""
        return [
            (
                name,
                values.shape,
                start if isinstance(start, bool) else hashlib.blake2b(content(start)).digest(),
            )
            for name, values, start in self._starts
        ]

    def initialise(
        self,
        init: int,
        gain: float | None = None,
        kaiming: Kaiming = kaiming_uniform,
        skipped: Container[str] = (),
    ) -> nn.Module:
        """Kaiming weights, unit scales and zero biases: nothing of the given weights is left.

        The ``skipped`` weights keep the values of an earlier initialisation.
        """
        gain, seed, device = gain or self.gain, self.seed, self.device
        if self.initialised != (init, gain, kaiming):
            self.initialised = init, gain, kaiming
            for name, values, start in self._starts:
                if self.keeps_weights:
                    values.data = values.data.to(device)
                elif isinstance(start, Tensor):
                    values.data = start.to(device, copy=True)
                elif name not in skipped:
                    draw = kaiming if start else small_normal
                    drawn = draw(tuple(values.shape), gain, seed, init, name)
                    values.data = drawn.to(device, values.dtype if values.is_complex() else None)
        return self.model

    def traced(
        self, batch: Batch, observe: Observer | None = None, **watch: Any
    ) -> tuple[Trace, list[Tensor]]:
        """Run a copy of ``batch`` on the latest weights, without gradients.

        The keywords are the other fields of `Watch`.
        """
        batch = copied_to(self.device, batch)
        with torch.no_grad(), _unfused() if self._is_recurrent else contextlib.nullcontext():
            if self._is_lazy:
                self._materialise(batch)
            options = Watch(observe, has_channels_last=self.has_channels_last, **watch)
            trace = Trace(self.parameters, batch, options, self.keeps_weights)
            with contextlib.suppress(Finished), trace:
                return trace, call(self.model, batch)
        return trace, []

    @contextlib.contextmanager
    def attributes_kept(self) -> Iterator[None]:
        """A model may adapt to a small input for good, as Swin's windows do."""
        before = [(vars(module), dict(vars(module))) for module in self._modules.values()]
        try:
            yield
        finally:
            for attributes, values in before:
                attributes.update(values)

    def logits(self, batch: Batch) -> Tensor:
        """The last of the model's outputs, as ``(samples, classes)``."""
        floats = [output for output in call(self.model, batch) if output.is_floating_point()]
        return floats[-1].reshape(count(batch), -1)

    def weight_gradients(self, loss: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each weight matrix or kernel, with the gradient of ``loss``."""
        weights = [values for _, values, start in self._starts if start is True]
        if not weights or not loss.requires_grad:
            return []
        self.model.zero_grad()
        loss.backward()  # autograd.grad can't pass through a reentrant checkpoint
        return [(w, torch.zeros_like(w) if w.grad is None else w.grad) for w in weights]

    def _prepare(self, module: nn.Module) -> None:
        # In eval mode torch fuses attention into one closed operation, and cuDNN gives a recurrent
        # layer no gradients.
        vars(module)["training"] = isinstance(module, (*ATTENTION, nn.RNNBase))
        if isinstance(module, nn.MultiheadAttention | nn.RNNBase):
            module.dropout = 0.0
        is_running = self._keeps_statistics and isinstance(module, _BatchNorm)
        if isinstance(module, _NormBase) and not is_running:
            module.track_running_stats = False
            module._buffers.update(running_mean=None, running_var=None)
        for name, values in module._buffers.items():
            if values is not None and not nn.parameter.is_lazy(values):
                kind = torch.float32 if values.is_floating_point() else None
                values = module._buffers[name] = values.to(self.device, kind)
                if name in ("running_mean", "running_var") and not self.keeps_weights:
                    values.fill_(name == "running_var")

    def _list_parameters(self) -> bool:
        """Whether any is lazy, and so has no shape until the model has run."""
        is_lazy, seen = False, {id(values) for values in self.parameters.values()}
        for prefix, module in self._modules.items():
            for name, values in module._parameters.items():
                if values is None or id(values) in seen:
                    continue
                if nn.parameter.is_lazy(values):
                    is_lazy = True
                    values.data = values.data.to(self.device)
                    continue
                seen.add(id(values))
                place = f"{prefix}.{name}".removeprefix(".")
                start = constant_start(module, name, values)
                self.parameters[place] = values
                is_drawn_wide = is_matrix(module, name, values.shape)
                self._starts.append((place, values, is_drawn_wide if start is None else start))
                values.requires_grad = values.is_floating_point() or values.is_complex()
        return is_lazy

    def _materialise(self, batch: Batch) -> None:
        call(self.model, copied_to(self.device, batch))
        self._list_parameters()
        latest, self.initialised, self._is_lazy = self.initialised, None, False
        self.initialise(*latest or (0,))


def call(model: nn.Module, batch: Batch) -> list[Tensor]:
    """The tensors that the model returns. A tuple or a dict holds its arguments."""
    args, kwargs = _arguments(model, batch)
    with _uncompiled():
        return list(tensors_in(model(*args, **kwargs)))


def _arguments(model: nn.Module, batch: Batch) -> tuple[tuple, Mapping[str, Any]]:
    """Spread out if ``forward`` can take them so, and else as its one argument."""
    if not isinstance(batch, tuple | Mapping):
        return (batch,), {}
    signature = inspect.signature(model.forward)
    attempts: list[tuple[tuple, Mapping[str, Any]]] = [(tuple(batch), {})]
    if isinstance(batch, Mapping):
        known = {name: value for name, value in batch.items() if name in signature.parameters}
        attempts = [((), batch), *([((), known)] if known else [])]
    for args, kwargs in attempts:
        with contextlib.suppress(TypeError):
            signature.bind(*args, **kwargs)
            return args, kwargs
    return (batch,), {}


def _uncompiled() -> contextlib.AbstractContextManager:
    """Compiled parts run as they were written. There are none until the compiler is imported."""
    if "torch._dynamo" in sys.modules or "torch.nn.attention.flex_attention" in sys.modules:
        return torch.compiler.set_stance("force_eager")
    return contextlib.nullcontext()


@contextlib.contextmanager
def _unfused() -> Iterator[None]:
    """Without these libraries, a recurrent layer runs as the products that it is made of."""
    with cudnn_settings(enabled=False), cudnn_settings(torch.backends.mkldnn, enabled=False):
        yield
