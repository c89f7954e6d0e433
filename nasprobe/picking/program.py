"""Running a ``torch.export`` file as plain data.

``torch.export.load`` unpickles parts of the file and evaluates others as Python. Here its graph is
read as JSON and its tensors as bytes, and only torch's own operations on tensors are called.
"""

import io
import json
import math
import operator
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

# By their numbers in torch's export schema, which never change.
ENUMS: dict[str, dict[int, Any]] = {
    "as_scalar_type": dict(
        enumerate(
            (
                *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
                *(torch.float16, torch.float32, torch.float64),
                *(torch.complex32, torch.complex64, torch.complex128, torch.bool, torch.bfloat16),
            ),
            1,
        )
    ),
    "as_memory_format": {
        1: torch.contiguous_format,
        2: torch.channels_last,
        3: torch.channels_last_3d,
        4: torch.preserve_format,
    },
    "as_layout": {7: torch.strided},
}
ARITHMETIC = "add sub mul truediv floordiv mod pow neg eq ne lt le gt ge and_ or_ getitem"
# What a graph may call beside ATen: arithmetic on sizes, and blocks.
OTHER_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in ARITHMETIC.split()},
    "math.trunc": math.trunc,
    "torch.sym_int": int,
    "torch.sym_float": float,
    "torch.sym_max": max,
    "torch.sym_min": min,
    "torch.sym_not": operator.not_,
    "torch.ops.higher_order.cond": lambda test, yes, no, args: (yes if test else no)(*args),
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, block, *args: block(*args),
}


class Program(nn.Module):
    """The model in a ``.pt2`` file, for one input and one output, on the CPU."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        with zipfile.ZipFile(file) as archive:
            # Since torch 2.8 the parts lie in a folder of any name.
            parts = {name.split("/", 1)[-1]: archive.read(name) for name in archive.namelist()}
        text = parts.get("models/model.json") or parts["serialized_exported_program.json"]
        module = json.loads(text)["graph_module"]
        self.graph, self.tensors = module["graph"], _tensors(parts)
        # The name of the tensor behind each input of the graph, or None for the samples.
        self.sources = [
            None if kind == "user_input" else spec[f"{kind}_name"]
            for entry in module["signature"]["input_specs"]
            for kind, spec in entry.items()
        ]

    def forward(self, samples: Tensor) -> Tensor:
        inputs = (samples if name is None else self.tensors[name] for name in self.sources)
        return _run(self.graph, *inputs)[-1]


def _tensors(parts: Mapping[str, bytes]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for kind, older in ("weights", "state_dict"), ("constants", "constants"):
        # Before torch 2.9 they were saved together.
        if saved := parts.get(f"data/{kind}/model.pt") or parts.get(f"serialized_{older}.pt"):
            tensors |= torch.load(io.BytesIO(saved), "cpu", weights_only=True)
        elif listing := parts.get(f"data/{kind}/model_{kind}_config.json"):
            for name, entry in json.loads(listing)["config"].items():
                if entry["use_pickle"]:
                    raise ValueError(f"{name} is a pickle, which is never run")
                tensors[name] = _tensor(parts[f"data/{kind}/{entry['path_name']}"], entry)
    return tensors


def _tensor(content: bytes, entry: Mapping[str, Any]) -> Tensor:
    layout = entry["tensor_meta"]
    dtype = ENUMS["as_scalar_type"][layout["dtype"]]
    sizes, strides = ([n["as_int"] for n in layout[key]] for key in ("sizes", "strides"))
    if 0 in sizes:
        return torch.empty(sizes, dtype=dtype)
    values = torch.frombuffer(bytearray(content), dtype=dtype).clone()
    return values.as_strided(sizes, strides, layout["storage_offset"]["as_int"])


def _run(graph: Mapping[str, Any], *inputs: Any) -> list[Any]:
    values: dict[str, Any] = {}
    _name(graph["inputs"], inputs, values)
    for node in graph["nodes"]:
        named = [(entry["name"], _argument(entry["arg"], values)) for entry in node["inputs"]]
        if node["target"] in OTHER_OPERATIONS:
            result = OTHER_OPERATIONS[node["target"]](*(value for _, value in named))
        else:
            result = _aten(node["target"])(**dict(named))
        outputs = node["outputs"]
        are_several = isinstance(result, list | tuple) and "as_tensors" not in outputs[0]
        _name(outputs, result if are_several else [result], values)
    return [_argument(output, values) for output in graph["outputs"]]


def _aten(target: str) -> Any:
    match = re.fullmatch(r"torch\.ops\.aten\.(\w+)\.(\w+)", target)
    operation: Any = match and getattr(getattr(torch.ops.aten, match[1]), match[2])
    is_operation = isinstance(operation, torch._ops.OpOverload)
    if not is_operation or any(part.name == "filename" for part in operation._schema.arguments):
        raise ValueError(f"it calls {target}, which is none of torch's operations on tensors")
    return operation


def _argument(argument: Mapping[str, Any], values: Mapping[str, Any]) -> Any:
    """The schema wraps each value in an object whose one key is its type."""
    if "name" in argument:
        return values[argument["name"]]
    ((kind, value),) = argument.items()
    if kind in ENUMS:
        return ENUMS[kind][value]
    match kind:
        case "as_name":
            return values[value]
        case "as_none":
            return None
        case "as_device":
            return torch.device("cpu")
        case "as_graph":
            return lambda *inputs: _run(value["graph"], *inputs)
        case "as_float":
            return float(value)  # an infinity is written as text
    if isinstance(value, list):
        return [_argument(item, values) if isinstance(item, dict) else item for item in value]
    return _argument(value, values) if isinstance(value, dict) else value


def _name(arguments: list[Mapping[str, Any]], results: Any, values: dict[str, Any]) -> None:
    for argument, result in zip(arguments, results, strict=False):
        ((kind, value),) = argument.items()
        if kind == "as_tensors":
            values |= {item["name"]: part for item, part in zip(value, result, strict=True)}
        elif isinstance(value, dict):
            values[value.get("name") or value.get("as_name", "")] = result
