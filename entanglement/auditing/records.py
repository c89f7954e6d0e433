"""What ``audit`` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from entanglement.data import SplitRecord


@dataclass(frozen=True, eq=False)
class Audit:
    """What is wrong with a data set, sample by sample.

    Attributes:
        samples: One line for each sample, in the input's order, with its ``row`` from 0 and, where
            it has them, its ``file``, ``line`` and ``text``. ``doubt`` is the probability that
            ``label`` is wrong, and ``doubtful`` says that it is above a half. ``suggested`` is then
            the likeliest other class, and otherwise the label. ``duplicate_of`` is the first row
            that the sample repeats, and ``shared_with`` the first such row of the test set.
        n_samples: The samples.
        n_doubtful: Those with a doubtful label.
        n_duplicates: Those that repeat an earlier sample, exactly or nearly.
        n_conflicts: The duplicates whose label is not that of the sample they repeat.
        n_shared: The samples that are also in the test set; ``None`` without one.
        shared_test_rows: The rows of the test set that are also in the data; ``None`` without one.
        columns: How each column of a table was read, or why it was left out.
        leaks: The columns that give the label away.
        split: Which samples were kept from vouching for a label, and why.
        settings: All that is needed to repeat the run.
        warnings: What was skipped or could not be had, and why.
        plot: The contact sheet's file, if one was drawn.
    """

    samples: pd.DataFrame = field(repr=False)
    n_samples: int
    n_doubtful: int
    n_duplicates: int
    n_conflicts: int
    n_shared: int | None
    shared_test_rows: tuple[int, ...] | None = field(repr=False)
    columns: dict[str, str] = field(repr=False)
    leaks: tuple[str, ...]
    split: SplitRecord
    settings: dict[str, Any] = field(repr=False)
    warnings: tuple[str, ...]
    plot: Path | None = field(repr=False)
