"""Seven stages of inverted bottlenecks. At full width and stride they are Accel-NASBench's."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from nasprobe.inputs.tasks import Shape, Task
from nasprobe.spaces.choices import Labels
from nasprobe.spaces.layer_plan import LayerPlan, Mean, PlannedSpace, Residual

STAGES = range(1, 8)
STAGE_OPTIONS = {
    "expansion": (1, 2, 4, 6),
    "kernel": (3, 5, 7),
    "depth": (1, 2, 3, 4),
    "excite": (0, 1),
}
OPTIONS = {
    **{f"{name}_{n}": values for n in STAGES for name, values in STAGE_OPTIONS.items()},
    "width": (0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1, 1.25),
    "stride": (4, 8, 16, 32),
}
DEFAULTS = {"width": "1", "stride": "32"}
STAGE_PATTERN = "e{expansion_#}k{kernel_#}l{depth_#}s{excite_#}"
WIDTHS = (32, 16, 24, 40, 80, 112, 192, 320, 1280)  # the stem's, the stages' and the head's
# The least total stride at which the stem, or a stage, halves its maps: the early ones go first.
HALVES_FROM = {0: 32, 2: 16, 3: 8, 4: 4, 6: 4}


class MobileNet(PlannedSpace):
    """Seven stages of EfficientNet-B0's widths, each written ``e4k5l2s1`` or ``4521``.

    Those are a stage's ``expansion``, ``kernel``, ``depth`` and ``excite`` (its gate),
    which are choices such as ``kernel_3``. Then come the ``width`` (w), which multiplies all
    channels, and the total ``stride`` (r). The default, ``w1-r32``, is Accel-NASBench's.
    """

    name = "mobilenet"
    forms = ("images",)
    options = OPTIONS
    pattern = "-".join(
        [*(STAGE_PATTERN.replace("#", str(n)) for n in STAGES), "w{width}-r{stride}"]
    )
    defaults = DEFAULTS
    growing = tuple(name for name in OPTIONS if name != "stride")

    def short_name(self, arch: str) -> str:
        return re.sub("[ekls]", "", arch)

    def _split(self, arch: Any) -> Labels:
        return super()._split(re.sub(r"\b(\d)(\d)(\d)(\d)\b", r"e\1k\2l\3s\4", str(arch)))

    def _plan(self, task: Task, chosen: Mapping[str, Any]) -> LayerPlan:
        def strides(stage: int) -> Shape | None:
            halves = stage in HALVES_FROM and chosen["stride"] >= HALVES_FROM[stage]
            return plan.halving() if halves else None

        widths = [4 * max(round(width * chosen["width"] / 4), 1) for width in WIDTHS]
        plan = LayerPlan(task.channels, task.input_shape[1:])
        plan.convolve(widths[0], 3, strides(0)).batch_norm().relu()
        for n in STAGES:
            expansion, kernel, depth, excite = (chosen[f"{name}_{n}"] for name in STAGE_OPTIONS)
            for block in range(depth):
                _block(plan, widths[n], expansion, kernel, excite, None if block else strides(n))
        return plan.convolve(widths[-1]).batch_norm().relu().average().linear(task.classes)


def _block(
    plan: LayerPlan, width: int, expansion: int, kernel: int, excite: int, strides: Shape | None
) -> None:
    body = plan.branch()
    if expansion > 1:
        body.convolve(plan.width * expansion).batch_norm().relu()
    body.depthwise(kernel, strides).batch_norm().relu()
    if excite:
        gate = LayerPlan(body.width, (1, 1)).add(partial(Mean, (2, 3), keepdim=True))
        gate.convolve(plan.width // 4, bias=True).relu().convolve(body.width, bias=True)
        body.add(lambda: Gated(gate.build()), gate.params, gate.flops)
    body.convolve(width).batch_norm()
    plan.join(nn.Sequential if strides or width != plan.width else Residual, body)


class Gated(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, gate: nn.Module) -> None:
        super().__init__()
        self.gate = gate

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs * nn.functional.hardsigmoid(self.gate(inputs))
