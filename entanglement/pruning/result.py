"""What ``prune`` returns, and the same as JSON and as text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import format_table, number, paragraph

PAIRS_SHOWN = 5
ARRAYS = ("X", "y", "source_rows", "is_copy", "samples")


@dataclass(frozen=True)
class PairChange:
    """A pair's held-out linear error before pruning, after it, and after removal at random.

    The last two are ``None`` if too few distinct samples are left to cross-validate.
    """

    classes: tuple[str, str]
    before: float
    after: float | None
    after_random: float | None

    @property
    def is_complete(self) -> bool:
        return None not in (self.after, self.after_random)


@dataclass(frozen=True, eq=False)
class Pruning:
    """A pruned data set, and what pruning did.

    Attributes:
        X: The new samples, in the input's units. Images are ``(N, H, W, C)``.
        y: Their labels, in the input's own values.
        source_rows: The input row that each new row is, or is a noisy copy of.
        is_copy: Which new rows are noisy copies.
        samples: One line for each input row: ``row``, ``file`` (for a folder), ``class``, ``kept``,
            and an audit's ``doubt``, ``doubtful``, ``suggested`` and ``duplicate_of``. The goal
            "separate" adds ``gradient_norm``, ``log10_gradient_norm``, ``distance`` and
            ``misclassified``.
        n_samples: The input rows.
        n_kept: Those that were kept.
        before: The mean of the pairs' ``before``; ``after`` and ``after_random`` likewise.
        pairs: The class pairs, most entangled first. Only the goal "separate" compares any.
        settings: All that is needed to repeat the run.
        warnings: What was skipped or could not be had, and why.
        columns: How each column of a table was read, or why it was left out.
        leaks: The columns that give the label away.
    """

    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    source_rows: np.ndarray = field(repr=False)
    is_copy: np.ndarray = field(repr=False)
    samples: pd.DataFrame = field(repr=False)
    n_samples: int
    n_kept: int
    before: float | None
    after: float | None
    after_random: float | None
    pairs: tuple[PairChange, ...]
    settings: dict[str, Any] = field(repr=False)
    warnings: tuple[str, ...]
    columns: dict[str, str] = field(default_factory=dict, repr=False)
    leaks: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ARRAYS}

    def to_text(self) -> str:
        kept = f"Kept {self.n_kept:,} of {self.n_samples:,} samples"
        table, *notes = self._comparison(kept) if self.pairs else self._counts(kept)
        return "\n\n".join([table, *map(paragraph, notes)])

    def _comparison(self, kept: str) -> list[str]:
        lines: list[tuple[str, Any]] = [(" / ".join(pair.classes), pair) for pair in self.pairs]
        if len(lines) > 1:
            lines = [*lines[:PAIRS_SHOWN], ("mean over pairs", self)]
        rows = [
            [name, *map(number, (errors.before, errors.after, errors.after_random))]
            for name, errors in lines
        ]
        if copies := self.is_copy.sum():
            kept += (
                f", and added {copies:,} noisy copies. Split by source_rows, or copies will leak "
                "into your test set"
            )
        return [
            format_table(["entanglement", "before", "after", "after random removal"], rows),
            "Entanglement is a linear classifier's held-out error. A fall beyond random "
            "removal's means that the new set is easier, not that it trains a better model.",
            f"{kept}.",
        ]

    def _counts(self, kept: str) -> list[str]:
        doubtful, is_copy = self.samples.doubtful, self.samples.duplicate_of.notna()
        kinds = {
            "doubtful labels": doubtful,
            "near-duplicates": ~doubtful & is_copy,
            "others": ~doubtful & ~is_copy,
        }
        rows = [
            [name, f"{mask.sum():,}", f"{self.samples.kept[mask].sum():,}"]
            for name, mask in kinds.items()
        ]
        spread = ", spread over each class" if self.settings["goal"] == "train" else ""
        return [
            format_table(["samples", "before", "kept"], rows),
            f"{kept}{spread}. They were chosen by their labels, so test on data that was split off "
            "first.",
        ]
