"""Scores from the spectrum of each layer's output: MeCo and NEAR."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import activation
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd

from entanglement.common import InputError
from nasprobe.inputs.batches import Batch, copied_to, count, take, tensors_in
from nasprobe.methods.method import LOWEST, Method, Statistics
from nasprobe.methods.passes import RECTIFIERS, NetworkMethod, Watching, check_finite, modest_parts
from nasprobe.networks.graph import Layer
from nasprobe.networks.initialisation import generator
from nasprobe.networks.network import Network, call
from nasprobe.networks.probe import ModuleProbe
from nasprobe.networks.trace import as_maps

SQUASHES: set[Callable] = {torch.tanh, torch.sigmoid, Tensor.tanh, Tensor.sigmoid}
ACTIVATION_MODULES = tuple(getattr(activation, name) for name in activation.__all__)
BATCH = 64
MOST_CHANNELS = 4096  # the cost grows with their cube, and a language model's head has 50,000


class Meco(NetworkMethod):
    """Jiang et al. (2023): how far each layer's channels are from repeating one another.

    It is the sum over layers of the least eigenvalue of their correlations, in one sample.

    The authors read every module. Ours reads each weight layer and activation function, however
    the model is divided. A layer with no more positions than channels adds 0.
    """

    name = "meco"
    samples = 4  # the first is read; the others only steady the norms' statistics
    counts_dead_edges = True
    may_train = False

    def value(self, network: Network, inputs: Batch, labels: Tensor) -> float:
        uses: dict[tuple, list[Tensor]] = defaultdict(list)

        def note(place: tuple, maps: Tensor) -> None:
            uses[place].append(maps[0].flatten(0, 1).clone())

        _watch_layers(network, inputs, note)
        if all(sum(map(len, steps)) == 1 for steps in uses.values()):
            raise InputError(
                "meco correlates channels over the positions of an image or a sequence, and no "
                "layer of this model has more than one. Use another method."
            )
        # The steps of a recurrent layer are its positions.
        return sum(_least_eigenvalue(torch.cat(steps)) for steps in uses.values())


def _watch_layers(network: Network, batch: Batch, observe: Callable[[tuple, Tensor], None]) -> None:
    """Show what each weight layer and each activation gives, with the channels last.

    With it comes its place in the network, which is the same at each step of a recurrent layer.
    """
    samples = count(batch)
    place: tuple = ()
    after_convolution = False

    def before(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        nonlocal place, after_convolution
        place, after_convolution = layer.key, layer.kind == "convolution"
        observe(place, output)

    def after(output: Tensor) -> None:
        nonlocal place
        maps = as_maps(output.movedim(1, -1) if after_convolution else output, samples)
        place += (maps.shape[-1],)
        observe(place, maps)

    with Watching(RECTIFIERS | SQUASHES, samples, after):
        check_finite(*network.traced(batch, before)[1])


def _least_eigenvalue(points: Tensor) -> float:
    positions, channels = points.shape
    if positions <= channels:  # the correlations are singular
        return 0.0
    correlations = torch.corrcoef(points.T.double()).reshape(channels, channels).nan_to_num(0, 0, 0)
    return max(torch.linalg.eigvalsh(correlations)[0].item(), 0.0)


class Near(Method):
    """Husistein et al. (2025): the sum of the effective ranks of layers and activations.

    It runs batches until each layer has as many rows as channels, so raise ``samples`` for a dense
    layer that is wider than 2,048. Unlike the authors', it reads at most 4,096 channels of a layer,
    starts from Kaiming weights, and also reads sequences.
    """

    name = "near"
    version = 2
    samples = 2048  # a layer without positions needs one for each unit; no more are run than needed
    disconnected_score = LOWEST
    counts_dead_edges = True
    may_train = False

    def read_draws(self, probe: ModuleProbe, draws: range) -> list[Statistics]:
        protocol = probe.protocol
        inputs = take(protocol.inputs(probe.check().task), slice(protocol.samples))
        model = probe.model(*draws)
        reader = RankReader(generator(protocol.seed, *draws, self.name))
        with torch.no_grad(), contextlib.ExitStack() as hooks:
            for layer in filter(_is_read, model.modules()):
                hooks.enter_context(layer.register_forward_hook(reader))
            size = min(BATCH, len(modest_parts(inputs)[0]))
            for rows in torch.arange(count(inputs)).tensor_split(-(-count(inputs) // size)):
                check_finite(*call(model, copied_to(protocol.device, take(inputs, rows))))
                if not reader.unfilled:
                    break
        if not reader.ranks and not reader.unfilled:
            raise InputError(
                "near reads the modules that have a weight or are an activation, and this model "
                "calls none. Use another method."
            )
        ranks = [*reader.ranks.values(), *map(_effective_rank, reader.unfilled.values())]
        return [{self.name: [sum(ranks)]}]


class RankReader:
    """A forward hook that gathers each layer's outputs until they fill a square matrix."""

    def __init__(self, source: torch.Generator) -> None:
        self.source = source
        self.ranks: dict[nn.Module, float] = {}
        self.unfilled: dict[nn.Module, Tensor] = {}
        self._previous = 2, -1  # the number of axes of the last output, and that of its channels

    def __call__(self, layer: nn.Module, _: tuple, result: Any) -> None:
        output = next(tensors_in(result), None)
        if output is None or output.ndim < 2:
            return
        axis = self._channel_axis(layer, output)
        self._previous = output.ndim, axis
        if layer in self.ranks:
            return
        maps = output.real.movedim(axis, -1)[..., :MOST_CHANNELS]
        if maps.ndim == 4:
            maps = maps.transpose(1, 2)  # the authors read an image column by column
        channels, column = maps.shape[-1], maps.shape[-2] if maps.ndim > 2 else maps.shape[-1]
        rows = maps.flatten(0, -2)
        earlier = self.unfilled.get(layer, rows[:0])
        if earlier.shape[1] != channels:  # one activation module may serve several layers
            return
        rows = self.unfilled[layer] = torch.cat([earlier, rows])
        if len(rows) >= channels:
            places = (len(rows) - channels) // column + 1
            start = column * int(torch.randint(places, (), generator=self.source))
            self.ranks[layer] = _effective_rank(self.unfilled.pop(layer)[start : start + channels])

    def _channel_axis(self, layer: nn.Module, output: Tensor) -> int:
        if isinstance(layer, _ConvNd | _NormBase | nn.GroupNorm):
            return 1
        if isinstance(layer, nn.Linear | nn.Embedding):
            return -1
        scale = getattr(layer, "weight", None)
        fitting = [axis for axis in (1, -1) if (output.shape[axis],) == getattr(scale, "shape", ())]
        if len(fitting) == 1:
            return fitting[0]
        axes, axis = self._previous
        return axis if output.ndim == axes and not isinstance(layer, nn.RNNBase) else -1


def _is_read(module: nn.Module) -> bool:
    return hasattr(module, "weight") or isinstance(module, (*ACTIVATION_MODULES, nn.RNNBase))


def _effective_rank(matrix: Tensor) -> float:
    matrix = matrix.double().nan_to_num(0, 0, 0)
    values = torch.linalg.eigvalsh(matrix @ matrix.T).clamp(min=0).sqrt()
    return torch.special.entr(values / values.sum()).sum().exp().item() if values.any() else 0.0
