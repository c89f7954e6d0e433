"""The lines of Python that build a network again."""

from typing import Any

from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import Scaled

LOADING = """
saved = torch.export.load("model.pt2").state_dict
network.load_state_dict({key: saved["network." + key] for key in network.state_dict()})
network.eval()  # it takes (samples - saved["mean"]) / saved["deviation"]"""
OUTPUT_UNITS = """
network.register_forward_hook(lambda *call: call[2] * saved["scale"] + saved["shift"])"""
TREES = """import torch
program = torch.export.load("model.pt2")
network, saved = program.module(), program.state_dict  # trees, which take the samples unscaled"""


def build_lines(arch: str, space: Any, task: Task) -> str:
    """``space`` is its name or import path, or else the user's own object."""
    named = repr(space) if isinstance(space, str) else "space"
    return (
        "import nasprobe\n"
        f"task = nasprobe.Task.for_shape({task.input_shape}, classes={task.classes})\n"
        f"network = nasprobe.build({arch!r}, {named}, task)"
        + ("" if isinstance(space, str) else "  # space is your own")
    )


def linear_lines(features: int, classes: int) -> str:
    return (
        f"network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear({features}, {classes}))"
    )


def with_weights(lines: str, model: Scaled) -> str:
    return f"import torch\n{lines}{LOADING}{OUTPUT_UNITS * (model.scale is not None)}"
