"""A trained model on raw data, and opening the folder that ``pick`` wrote."""

import io
import json
import math
import operator
import os
import pickle
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common import IMAGE_SUFFIXES, InputError, own_random_state, user_path
from entanglement.data import DIMMEST_BYTE_SCALE, Dataset, Encoding, load_dataset, read_image
from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import Scaled, as_inputs, check_units, outputs_of
from nasprobe.spaces.space import Space, build

FILES = "model.pt2", "model.onnx", "weights.pt", "choice.json", "report.html"
PROGRAM, ONNX, WEIGHTS, RECORD, PAGE = FILES
FORMAT = 2  # of the folder; a record that names none is of format 1
DAMAGE = (
    *(AttributeError, LookupError, RuntimeError, TypeError, ValueError, EOFError),
    *(zipfile.BadZipFile, pickle.UnpicklingError, OSError),
)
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """A trained model, with the way from raw data to its inputs.

    Attributes:
        classes: The name of each logit's class. A model of numbers has none.
        labels: The same as the user's own label values.
        encoding: How raw data becomes the model's input.
        brightest: The largest value that it was trained on: an ``int`` if those were bytes.
        tilt: What the metric's decision rule adds to each logit, if anything.
        model: On the CPU and in eval mode. It takes float32 samples of ``task.input_shape`` in
            the data's own units, and gives logits, or numbers in the target's units.
    """

    classes: tuple[str, ...] = field(repr=False)
    labels: np.ndarray = field(repr=False)
    encoding: Encoding = field(repr=False)
    brightest: float = field(repr=False)
    tilt: tuple[float, ...] = field(repr=False)
    model: nn.Module = field(repr=False)
    task: Task = field(repr=False)

    def predict(self, X: Any) -> np.ndarray:
        """The user's own label, or a number, for each sample of data in the form it was given."""
        return self.answers(self.read(X))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each sample, with a column for each of ``classes``.

        They are at the classes' real frequencies. Under a metric such as balanced accuracy,
        `predict` may therefore name a rare class that is not the likeliest.
        """
        if not self.classes:
            raise InputError("This model predicts numbers, which have no classes. Use predict.")
        return self.answers(self.read(X))[1]

    def read(self, X: Any, **reading: Any) -> Dataset:
        """New samples as the model's own were read. ``reading`` goes to ``load_dataset``."""
        path = user_path(X) if isinstance(X, str | os.PathLike) else None
        if path and path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            X = read_image(path, self.encoding.image_size)[None]
        data = load_dataset(X, like=self.encoding, need_labels=False, **reading)
        check_units(data, self.brightest)
        return data

    def answers(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and the probabilities, of which a model of numbers has no column."""
        outputs = outputs_of(self.model, as_inputs(data.X, self.task)).double()
        if not outputs.isfinite().all():
            raise InputError(
                f"{data.name}: sample {int(outputs.isfinite().all(1).byte().argmin())} (counting "
                "from 0) holds values too large for the model. Correct them."
            )
        if self.classes:
            untilted = outputs - outputs.new_tensor(self.tilt or 0)
            return self.labels[outputs.argmax(1).numpy()], untilted.softmax(1).numpy()
        return outputs.squeeze(1).numpy(), np.empty((len(outputs), 0))


def load(folder: str | os.PathLike, *, space: str | Space | None = None) -> Predictor:
    """Open the folder that ``pick`` wrote. No pickle's code is run, and none that the folder names.

    Args:
        space: Your own space, needed only if its network could not be exported.
    """
    path = user_path(folder)
    if not (path / RECORD).is_file():
        raise InputError(f"{path} holds no {RECORD}. Name the folder that `pick --out` wrote.")
    try:
        record = json.loads((path / RECORD).read_bytes())
        if record.get("format", 1) > FORMAT:
            raise InputError(f"{path} was written by a later nasprobe. Upgrade nasprobe.")
        task = Task.for_shape(record["input_shape"], len(record["classes"]) or 1)
        model, tensors = _model(path, record["arch"], space, task)
        if outputs_of(model, torch.zeros(1, *task.input_shape)).shape != (1, task.classes):
            raise ValueError(f"the model is not the one that {RECORD} describes")
        return Predictor(
            classes=tuple(record["classes"]),
            labels=np.array(record["labels"]),
            encoding=Encoding.from_json(record["encoding"]),
            brightest=record["brightest"] if "format" in record else _brightest(tensors, task),
            tilt=tuple(map(float, record.get("tilt", ()))),
            model=model,
            task=task,
        )
    except InputError:
        raise
    except DAMAGE as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(
            f"Can't open the model in {path} ({cause}). Replace the folder with a sound copy."
        ) from error


def _model(path: Path, arch: str, space: Any, task: Task) -> tuple[nn.Module, dict[str, Tensor]]:
    if not (path / WEIGHTS).exists() or (space is None and (path / PROGRAM).exists()):
        return (program := ExportedModel(path / PROGRAM)).eval(), program.tensors
    if space is None:
        raise InputError(
            f"The network in {path} could not be exported, so only its own code can run it. "
            "Give --space, as it was given to pick."
        )
    tensors = torch.load(path / WEIGHTS, "cpu", weights_only=True)
    with own_random_state():
        network = build(arch, space, task)
    model = Scaled(network, *(tensors.get(name) for name in Scaled.BUFFERS))
    model.load_state_dict(tensors)
    return model.eval(), tensors


def _brightest(tensors: dict[str, Tensor], task: Task) -> float:
    """Format 1 does not record it, but the scaling of the inputs tells bytes from fractions."""
    mean, deviation = float(tensors["mean"].max()), float(tensors["deviation"].max())
    if task.form == "images" and mean + 2 * deviation >= DIMMEST_BYTE_SCALE:
        return 255
    return 1.0 if mean <= 1 and deviation <= 0.5 else mean + 2 * deviation


class ExportedModel(nn.Module):
    """The model in a ``.pt2`` file, for one input and one output, on the CPU.

    ``torch.export.load`` unpickles parts of the file and evaluates others as Python. Here its graph
    is read as JSON and its tensors as bytes, and only torch's own operations on tensors are called.
    """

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
