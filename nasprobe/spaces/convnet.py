"""Plain and residual convolutional networks, from a microcontroller's size up."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import nn

from nasprobe.inputs.tasks import Shape, Task
from nasprobe.spaces.layer_plan import LayerPlan, PlannedSpace, Residual

OPTIONS = {
    "block": ("sep", "sepres", "plain", "res"),
    "width": (4, 6, 8, 12, 16, 20, 24, 32, 48, 64),
    "growth": (1, 1.25, 1.5, 2),
    "stages": (2, 3, 4, 5),
    "depth": (1, 2, 3),
    "kernel": (3, 5, 7),
    "stem": (1, 2),
    "reduction": ("stride", "pool"),
    "head": ("mean", "flat"),
    "hidden": (0, 32, 64, 128),
}
WIDEST = 512
FLAT_SIDE = 8
FLAT_DROPOUT = 0.1


class ConvNet(PlannedSpace):
    """A stem, stages of blocks and a head, as in ``sep-w16-g1.5-n3-d1-k3-s2-pool-flat-h64``.

    - ``block``: ``plain`` is one convolution, and ``sep`` a depthwise and a pointwise one. ``res``
      and ``sepres`` are two of those with a shortcut.
    - ``width`` (w) is the stem's channels, which each of the ``stages`` (n) multiplies by
      ``growth`` (g). A stage has ``depth`` (d) blocks with a ``kernel`` (k).
    - A ``stem`` (s) of 2 halves the resolution first. The ``reduction`` between stages is a
      ``stride`` or a ``pool``. Inputs of 96 or more a side get a further stride.
    - The ``head`` takes the ``mean`` over positions or is ``flat``, with ``hidden`` (h) units.
    """

    name = "convnet"
    forms = ("images", "series", "volumes")
    options = OPTIONS
    pattern = (
        "{block}-w{width}-g{growth}-n{stages}-d{depth}-k{kernel}-"
        "s{stem}-{reduction}-{head}-h{hidden}"
    )
    growing = ("block", "width", "growth", "stages", "depth", "kernel", "hidden")

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan:
        plan = LayerPlan(task.channels, task.input_shape[1:])
        pools = chosen["reduction"] == "pool"
        _stem(plan, chosen["width"], chosen["kernel"], chosen["stem"] == 2, pools)
        for stage in range(chosen["stages"]):
            width = min(2 * round(chosen["width"] * chosen["growth"] ** (stage + 1) / 2), WIDEST)
            if stage and pools:
                plan.max_pool(plan.halving())
            for block in range(chosen["depth"]):
                strides = plan.halving() if stage and not (pools or block) else None
                _block(plan, chosen["block"], width, chosen["kernel"], strides)
        if chosen["head"] == "flat":
            plan.max_pool(tuple(-(-side // FLAT_SIDE) for side in plan.sides))
            plan.flatten().add(partial(nn.Dropout, FLAT_DROPOUT))
        else:
            plan.average()
        if chosen["hidden"]:
            plan.linear(chosen["hidden"], bias=False).batch_norm().relu()
        return plan.linear(task.classes)


def _stem(plan: LayerPlan, width: int, kernel: int, halves: bool, pools: bool) -> None:
    """Large inputs get a further stride, so that one string is sensible at every size."""
    strides = tuple(4 if side >= 192 else 2 if side >= 96 else 1 for side in plan.sides)
    if halves and not pools:
        strides = tuple(a * b for a, b in zip(strides, plan.halving(), strict=True))
    plan.convolve(width, tuple(max(kernel, by + 1) for by in strides), strides).batch_norm().relu()
    if halves and pools:
        plan.max_pool(plan.halving())


def _block(plan: LayerPlan, kind: str, width: int, kernel: int, strides: Shape | None) -> None:
    def layer(part: LayerPlan, strides: Shape | None) -> LayerPlan:
        if kind.startswith("sep"):
            return part.depthwise(kernel, strides).convolve(width).batch_norm()
        return part.convolve(width, kernel, strides).batch_norm()

    if kind.endswith("res"):
        body, shortcut = layer(layer(plan.branch(), strides).relu(), None), plan.branch()
        if strides or width != plan.width:
            # Not a strided 1 x 1 convolution: oneDNN's backward pass of a narrow one can crash.
            shortcut.max_pool(strides or (1,)).convolve(width).batch_norm()
        plan.join(Residual, body, shortcut).relu()
    else:
        layer(plan, strides).relu()
