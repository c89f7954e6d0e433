"""How well an untrained network's features separate the targets. docs/method.md has the reasons."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from entanglement.measures import centred, left_out_errors
from nasprobe.inputs.batches import Batch, take
from nasprobe.inputs.samples import MOST_LABELLED, Samples
from nasprobe.inputs.tasks import Task, shrunk
from nasprobe.networks.graph import Layer, Node
from nasprobe.networks.initialisation import Block, kaiming_by_stage
from nasprobe.networks.probe import ModuleProbe
from nasprobe.networks.trace import Finished

MOST_STAGES = 8
MOST_CHANNELS = 1024  # of one layer
MOST_SOLVED = 640
SIDES = (16, 32, 64)
BATCH_VALUES, MOST_BATCHES = 2**20, 5
PENALTIES = (0.03, 0.3, 3.0, 30.0)  # for features whose variances add up to 1
QUIET = 0.001  # a channel with under this share of the mean deviation is not scaled up in full
CHANCE = 10  # random targets seldom explain more than this over the samples and the columns
UNPENALISED = 1e9
ROUNDING = 1e-5


def separations(probe: ModuleProbe, labelled: Samples, inits: range) -> Iterator[float]:
    """In each initialisation: the best over the first 1, 2, 4, ... stages' inputs and outputs.

    Deep untrained layers scramble their input, and training undoes that, so they must not count
    against what the layers before them show.
    """
    recording = probe.survey.recording
    blocks = stage_blocks(recording.nodes)
    by_name: dict[str, Block] = {}
    for layer, block in blocks.items():
        by_name.setdefault(next(recording.trace.named(layer.sources))[0], block)
    read = {layer.key: block for layer, block in blocks.items() if 0 <= block.stage < MOST_STAGES}
    last = max((block.stage for block in blocks.values()), default=0)
    unread = {name for name, block in by_name.items() if block.stage >= MOST_STAGES}
    for init in inits:
        kaiming = functools.partial(kaiming_by_stage, by_name)
        probe.network.initialise(init, kaiming=kaiming, skipped=unread)
        pooled, targets = pooled_layers(probe, labelled, read, _smaller(probe.survey.task))
        groups = []
        for stage in range(MOST_STAGES):
            layers = [(read[key].row, pooled[key]) for key in pooled if read[key].stage == stage]
            if layers:
                groups.append(torch.cat([inputs for row, (inputs, _) in layers if not row], 1))
                if stage < last:  # the last stage's outputs are a random guess at the targets
                    groups.append(_joined([(row, outputs) for row, (_, outputs) in layers]))
        ends = [2**power for power in range(math.ceil(math.log2(2 * len(groups) or 1)))]
        yield max((separation(_thinned(groups[:end]), targets) for end in ends), default=0.0)


def stage_blocks(nodes: Sequence[Node]) -> dict[Layer, Block]:
    """For each layer that all samples pass. A nonlinearity starts a stage, and embeddings are -1.

    Layers that read the same values lie below each other, and others side by side.
    """
    bends: dict[Node, int] = {}  # on the longest route to a node
    first_uses: dict[Layer, Node] = {}
    for node in nodes:
        arriving = (bends[read.node] + (read in node.bent) for read in node.reads)
        bends[node] = max(arriving, default=0)
        if node.layer and node.layer.positions >= 1:
            first_uses.setdefault(node.layer, node)
    depths = sorted({bends[use] for use in first_uses.values() if use.reads})
    blocks, columns, fan_in = {}, Counter[int](), Counter[Node]()
    free: dict[Hashable, Block] = {}
    for layer, use in first_uses.items():
        if not use.reads:
            blocks[layer] = Block(-1, 0, columns[-1])
            columns[-1] += layer.channels
            continue
        read, stage = use.reads[0], depths.index(bends[use])
        if read.identity not in free:
            free[read.identity] = Block(stage, 0, columns[stage])
            columns[stage] += layer.fan_in
            fan_in[read.node] += layer.fan_in
        blocks[layer] = block = free[read.identity]
        free[read.identity] = block._replace(row=block.row + layer.channels)
    for layer, use in first_uses.items():
        if use.reads:
            blocks[layer] = blocks[layer]._replace(fan_in=fan_in[use.reads[0].node])
    return blocks


def _thinned(groups: list[Tensor]) -> list[Tensor]:
    """The regression's time goes with the cube of the samples or the features, the fewer."""
    if len(groups[0]) <= MOST_SOLVED:
        return groups
    return [groups[0], *(group[:, : MOST_SOLVED // len(groups)] for group in groups[1:])]


def _joined(outputs: list[tuple[int, Tensor]]) -> Tensor:
    """What the stage's one matrix gives: the sum of the layers' outputs, each at its first row."""
    width = max(row + part.shape[1] for row, part in outputs)
    padded = (functional.pad(part, (row, width - row - part.shape[1])) for row, part in outputs)
    return torch.stack(list(padded)).sum(0)


def pooled_layers(
    probe: ModuleProbe, labelled: Samples, keys: Collection[tuple], smaller: Sequence[Task]
) -> tuple[dict[tuple, list[Tensor]], Tensor]:
    """Each layer's input and output as means over positions, and the same samples' targets."""
    assert labelled.targets is not None
    protocol = probe.protocol
    # An odd number, or an axis of 256 tokens could be taken for that of the samples.
    rows = torch.arange((min(len(labelled.targets), MOST_LABELLED) - 1) | 1)

    def passes(task: Task) -> list[dict[tuple, list[Tensor]]]:
        inputs = protocol.inputs(task, labelled)
        parts = min(1 + len(rows) * math.prod(task.input_shape) // BATCH_VALUES, MOST_BATCHES)
        return [_pooled(probe, take(inputs, part), keys) for part in rows.tensor_split(parts)]

    parts = probe.on_smallest(smaller, passes)
    pooled = {
        key: [torch.cat(side) for side in zip(*(part[key] for part in parts), strict=True)]
        for key in keys
        if all(key in part for part in parts)
    }
    return pooled, labelled.targets[rows].to(protocol.device)


def _pooled(probe: ModuleProbe, batch: Batch, keys: Collection[tuple]) -> dict[tuple, list[Tensor]]:
    """The steps of a recurrent layer are its positions. No later layer is run."""
    sums: dict[tuple, list[Tensor]] = {}
    uses: Counter[tuple] = Counter()

    def observe(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        if layer.key in keys:
            means = _mean_input(layer, inputs, output), output.mean((1, 2))
            some = [mean[:, :: -(-mean.shape[1] // MOST_CHANNELS)] for mean in means]
            earlier = sums.get(layer.key) or map(torch.zeros_like, some)
            sums[layer.key] = list(map(torch.add, some, earlier))
            uses[layer.key] += 1
        elif len(uses) == len(keys) and layer.positions >= 1:
            raise Finished

    probe.network.traced(batch, observe, until=probe.survey.head)
    return {key: [total / uses[key] for total in totals] for key, totals in sums.items()}


def _mean_input(layer: Layer, inputs: Tensor, output: Tensor) -> Tensor:
    """Over positions. A convolution that cuts patches reads them as a linear layer would."""
    windows = [*layer.windows, (1, 1, 0, 1), (1, 1, 0, 1)][:2]
    slides = any(size > stride for size, stride, *_ in windows) and output[0, ..., 0].numel() > 1
    if slides or layer.windows[2:] or all(size == 1 for size, *_ in windows):
        return inputs.mean((1, 2))
    shares = []
    for axis, (size, stride, padding, dilation) in enumerate(windows, 1):
        starts = stride * torch.arange(output.shape[axis]) - padding
        taken = starts + dilation * torch.arange(size)[:, None]
        shares.append((taken[..., None] == torch.arange(inputs.shape[axis])).to(inputs).mean(1))
    return (shares[0] @ inputs.permute(0, 3, 1, 2) @ shares[1].T).flatten(1)


def _smaller(task: Task) -> list[Task]:
    """Images get a quarter of their side, but from 16 to 32 pixels, and keep their proportions."""
    if task.form != "images":
        return [shrunk(task, SIDES[0])]
    side = math.sqrt(math.prod(task.input_shape[1:]))
    stretch = max(task.input_shape[1:]) / side
    return [shrunk(task, round(n * stretch)) for n in SIDES if n >= min(side // 4, SIDES[1])]


def separation(groups: Sequence[Tensor], targets: Tensor) -> float:
    """The left-out R² of ridge regression, less what chance could give. It is at least 0.

    Each of the ``groups`` is ``(samples, channels)``, and all count alike.
    """
    if not (targets := centred(targets)).any():
        return 0.0
    values, vectors = _eigenpairs(torch.cat(list(map(_standardised, groups)), 1))
    count = len(targets)
    values = torch.cat([values / len(groups), values.new_full([1], UNPENALISED)])
    vectors = torch.cat([vectors, vectors.new_full((count, 1), count**-0.5)], 1)  # the intercept
    errors = left_out_errors(values, vectors, targets, PENALTIES)
    explained = 1 - min(errors) / targets.square().sum().item()
    return max(explained - _by_chance(targets), 0.0)


def _standardised(features: Tensor) -> Tensor:
    features = features.float().nan_to_num(0, 0, 0)
    features = centred(features.div_(features.abs().max() or 1))  # so that squares stay finite
    deviations = features.square().mean(0).sqrt()
    scales = deviations + QUIET * deviations.mean() + torch.finfo(features.dtype).tiny
    return features.div_(scales * ((deviations / scales).norm() or 1))


def _eigenpairs(features: Tensor) -> tuple[Tensor, Tensor]:
    """Of the samples' inner products, by way of the channels' if they are fewer."""
    is_wide = features.shape[1] >= len(features)
    values, vectors = torch.linalg.eigh(features @ features.T if is_wide else features.T @ features)
    is_kept = values > ROUNDING * values[-1]
    values, vectors = values[is_kept], vectors[:, is_kept]
    return values, vectors if is_wide else features @ (vectors / values.sqrt())


def _by_chance(targets: Tensor) -> float:
    """Chance explains less of more samples, and of more independent columns."""
    products = targets.T @ targets
    columns = (products.trace() ** 2 / products.square().sum()).item()
    return CHANCE / (len(targets) * columns)
