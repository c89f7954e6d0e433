"""A trained model on raw data, and opening the folder that ``pick`` wrote."""

import json
import os
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from entanglement.common import IMAGE_SUFFIXES, InputError, own_random_state, user_path
from entanglement.data import DIMMEST_BYTE_SCALE, Dataset, Encoding, load_dataset, read_image
from nasprobe.inputs.tasks import Task
from nasprobe.picking.export import FORMAT, PROGRAM, RECORD, WEIGHTS
from nasprobe.picking.models import Scaled, as_inputs, check_units, outputs_of
from nasprobe.picking.program import Program
from nasprobe.spaces.building import build
from nasprobe.spaces.space import Space

DAMAGE = (
    *(AttributeError, LookupError, RuntimeError, TypeError, ValueError, EOFError),
    *(zipfile.BadZipFile, pickle.UnpicklingError),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """A trained model, with the way from raw data to its inputs.

    Attributes:
        classes: The name of each logit's class. A model of numbers has none.
        labels: The same as the user's own label values.
        encoding: How raw data becomes the model's input.
        brightest: The largest value that it was trained on: an ``int`` if those were bytes.
        model: On the CPU and in eval mode. It takes float32 samples of ``task.input_shape`` in
            the data's own units, and gives logits, or numbers in the target's units.
    """

    classes: tuple[str, ...] = field(repr=False)
    labels: np.ndarray = field(repr=False)
    encoding: Encoding = field(repr=False)
    brightest: float = field(repr=False)
    model: nn.Module = field(repr=False)
    task: Task = field(repr=False)

    def predict(self, X: Any) -> np.ndarray:
        """The user's own label, or a number, for each sample of data in the form it was given."""
        return self.answers(self.read(X))[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each sample, with a column for each of ``classes``."""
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
            return self.labels[outputs.argmax(1).numpy()], outputs.softmax(1).numpy()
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
            model=model,
            task=task,
        )
    except InputError:
        raise
    except (*DAMAGE, OSError) as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(
            f"Can't open the model in {path} ({cause}). Replace the folder with a sound copy."
        ) from error


def _model(path: Path, arch: str, space: Any, task: Task) -> tuple[nn.Module, dict[str, Tensor]]:
    if not (path / WEIGHTS).exists() or (space is None and (path / PROGRAM).exists()):
        return (program := Program(path / PROGRAM)).eval(), program.tensors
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
