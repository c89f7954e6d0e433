"""What ``pick`` returns."""

from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from entanglement.common import plain
from entanglement.data import SplitRecord
from nasprobe.picking.export import FORMAT
from nasprobe.picking.prediction import Predictor


@dataclass(frozen=True, eq=False)
class Choice(Predictor):
    """A trained model, and the evidence for it.

    Attributes:
        space: The name of its space, or ``"linear"`` or ``"gradient_boosting"``.
        arch: Its architecture in that space, or the baseline's name again.
        latency_ms: Measured only under a limit on latency.
        metric: The name of the scorer that chose it, and that every score is in.
        positive_class: The class that the metric is of, if ``pick`` had to choose one.
        test_interval: A 95% interval for ``test_score``, which counts groups and not rows.
        test_accuracy: Whatever the metric is; ``None`` for numbers.
        per_class: Each class's ``recall``, ``precision`` and ``samples``, on the test split.
        baselines: The test score of ``largest_class`` or ``mean``, ``linear`` and, for vectors,
            ``gradient_boosting``.
        cut_short: The baselines that the clock stopped, and that no lead is claimed over.
        ruled_out: The baselines that a limit or ``space`` kept from being handed over.
        split: How the test data was chosen, and why.
        finalists: A row for each network that was trained, best first.
        score_spearman: How the untrained score ranked the finalists' ``trial_score``.
        n_scored: The candidates that were scored.
        capacity: The top of the range that was searched, in ``params`` and ``flops``.
        samples: The sizes of the ``train``, ``validation`` and ``test`` splits.
        augmentation: The largest ``shift`` in training, and the classes that were ``mirrored``.
        rebuild: Python that builds the network again, and loads its weights from ``model.pt2``.
        interrupted: Whether Ctrl-C cut the run short.
        leaks: The columns that give the label away, and that the model uses.
        score_without_leaks: The test score of a second run, without those columns.
    """

    space: str
    arch: str
    params: int
    flops: int
    latency_ms: float | None = field(repr=False)
    metric: str
    positive_class: str | None = field(repr=False)
    test_score: float
    test_interval: tuple[float, float]
    test_accuracy: float | None
    per_class: dict[str, dict[str, Any]] = field(repr=False)
    baselines: dict[str, float]
    cut_short: tuple[str, ...] = field(repr=False)
    ruled_out: tuple[str, ...] = field(repr=False)
    split: SplitRecord = field(repr=False)
    finalists: pd.DataFrame = field(repr=False)
    score_spearman: float | None = field(repr=False)
    n_scored: int = field(repr=False)
    capacity: dict[str, int] | None = field(repr=False)
    samples: dict[str, int] = field(repr=False)
    augmentation: dict[str, Any] = field(repr=False)
    rebuild: str = field(repr=False)
    interrupted: bool = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    leaks: tuple[str, ...] = field(default=(), repr=False)
    score_without_leaks: float | None = field(default=None, repr=False)
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """All but the model, in JSON's types."""
        ordered = sorted(fields(self), key=lambda item: item.kw_only is True)
        known = {item.name: getattr(self, item.name) for item in ordered}
        del known["model"], known["task"]
        shown = {
            "labels": self.labels.astype(str) if self.labels.dtype.kind in "mM" else self.labels,
            "input_shape": self.task.input_shape,
            "finalists": self.finalists.to_dict("records"),
        }
        return plain({"format": FORMAT} | known | shown)
