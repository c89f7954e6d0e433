"""What ``prune`` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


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
class Choice:
    """What one way of pruning hands to ``prune``: the new samples, and its part of the report."""

    X: np.ndarray
    sources: np.ndarray
    kept: np.ndarray
    columns: dict[str, np.ndarray]
    settings: dict[str, Any]
    warnings: tuple[str, ...]
    pairs: tuple[PairChange, ...] = ()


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
