"""The inputs to try on a module: the data's own and, as a last resort, guesses."""

import math
from collections.abc import Iterator

from torch import nn

from nasprobe.inputs.tasks import Shape, Task
from nasprobe.settings import Protocol

COMMON_SIDES = (32, 28, 16, 64, 96, 128, 224)
STEPS = 32
FIRST_LAYERS = nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear, nn.RNNBase, nn.RNNCellBase, nn.Embedding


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
