"""The columns that tell a user which sample is meant, and what is thought of its label."""

from typing import Any

import numpy as np
import pandas as pd

from entanglement.auditing.inspection import Inspection
from entanglement.data import Dataset
from entanglement.data.arrays import class_names


def input_rows(source: Any, dataset: Dataset) -> np.ndarray:
    """Each sample's position in ``source``, of which ``dataset`` may hold only some classes."""
    if isinstance(source, Dataset):
        return np.flatnonzero(np.isin(source.y, dataset.y))
    return dataset.source_rows


def sample_table(dataset: Dataset, rows: np.ndarray, found: Inspection) -> pd.DataFrame:
    columns: dict[str, Any] = {"row": rows}
    if dataset.sources is not None:
        columns["file"] = dataset.sources
    if dataset.table and dataset.table.file:
        columns["line"] = np.array(dataset.table.lines)[dataset.source_rows]
    # A named set's labels are numbers, which say less than its class names.
    has_names = class_names(dataset.labels) != dataset.classes
    labels = np.array(dataset.classes) if has_names else dataset.labels
    columns |= {"label": labels[dataset.y], **verdicts(found, dataset.y, labels, rows)}
    if dataset.texts is not None:
        columns["text"] = list(map(" | ".join, dataset.texts))
    return pd.DataFrame(columns)


def verdicts(
    found: Inspection, y: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> dict[str, Any]:
    doubts, firsts = found.doubts, rows[found.groups]
    return {
        "doubt": doubts.doubt,
        "doubtful": doubts.doubtful,
        "suggested": labels[np.where(doubts.doubtful, doubts.rival, y)],
        "duplicate_of": pd.arrays.IntegerArray(firsts, mask=firsts == rows),
    }
