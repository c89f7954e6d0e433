"""What ``pick`` returns."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from entanglement.common.files import plain
from entanglement.data import Encoding, load_dataset
from nasprobe.inputs.tasks import Task
from nasprobe.picking.models import as_inputs, check_units, logits_of


@dataclass(frozen=True, eq=False)
class Choice:
    """A trained model, and the evidence for it.

    Attributes:
        space: The name of its space, or ``"linear"``.
        arch: Its architecture in that space, or ``"linear"``.
        latency_ms: Measured only under a limit on latency.
        test_interval: A 95% Wilson interval for ``test_accuracy``.
        baselines: The test accuracy of ``largest_class``, ``linear`` and, for vectors,
            ``gradient_boosting``.
        finalists: A row for each network that was trained, best first.
        score_spearman: How the untrained score ranked the finalists' ``trial_accuracy``.
        n_scored: The candidates that were scored.
        capacity: The top of the range that was searched, in ``params`` and ``flops``.
        samples: The sizes of the ``train``, ``validation`` and ``test`` splits.
        augmentation: The largest ``shift`` in training, and the classes that were ``mirrored``.
        classes: The name of each logit's class.
        labels: The same as the user's own label values.
        rebuild: Python that builds the network again, and loads its weights from ``model.pt2``.
        interrupted: Whether Ctrl-C cut the run short.
        model: On the CPU and in eval mode. It takes float32 samples of ``task.input_shape`` in
            the data's own units, and gives logits.
    """

    space: str
    arch: str
    params: int
    flops: int
    latency_ms: float | None = field(repr=False)
    test_accuracy: float
    test_interval: tuple[float, float]
    baselines: dict[str, float]
    finalists: pd.DataFrame = field(repr=False)
    score_spearman: float | None = field(repr=False)
    n_scored: int = field(repr=False)
    capacity: dict[str, int] | None = field(repr=False)
    samples: dict[str, int] = field(repr=False)
    augmentation: dict[str, Any] = field(repr=False)
    classes: tuple[str, ...] = field(repr=False)
    labels: np.ndarray = field(repr=False)
    encoding: Encoding = field(repr=False)
    rebuild: str = field(repr=False)
    interrupted: bool = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    model: nn.Module = field(repr=False)
    task: Task = field(repr=False)
    _brightest: np.number = field(repr=False)
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def predict(self, X: Any) -> np.ndarray:
        """The user's own labels, for new samples in the form that the data was given in."""
        data = load_dataset(X, like=self.encoding, need_labels=False)
        check_units(data, self._brightest)
        return self.labels[logits_of(self.model, as_inputs(data.X, self.task)).argmax(1).numpy()]

    def to_dict(self) -> dict[str, Any]:
        """All but the model, in JSON's types."""
        known = {item.name: getattr(self, item.name) for item in fields(self)}
        del known["model"], known["task"], known["_brightest"]
        shown = {
            "input_shape": self.task.input_shape,
            "finalists": self.finalists.to_dict("records"),
        }
        return plain(known | shown)
