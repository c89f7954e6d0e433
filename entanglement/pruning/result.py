"""What ``prune`` returns, and the same as JSON, as text and as a file like its source."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common import format_table, number, paragraph, path_text, write_csv
from entanglement.data import Dataset

TEXT_TABLES = (".csv", ".tsv")
SUFFIXES = (".npz", *TEXT_TABLES, ".parquet", ".txt")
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


def suffixes_for(source: Any, dataset: Dataset) -> list[str]:
    """The kinds of file that can hold some of the samples of ``dataset``."""
    own = [suffix] if (suffix := _text_suffix(source)) else []
    if dataset.table and not dataset.table.file:
        own.append(".parquet")
    if dataset.files is not None:
        own.append(".txt")
    return list(dict.fromkeys([*own, ".csv", ".npz"]))


def write_pruned(path: Path, result: Pruning, source: Any, dataset: Dataset) -> None:
    """Write the arrays, a table's own rows, or a list of files or of row numbers."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        # An array of objects would be stored as a pickle.
        y = result.y.astype(str) if result.y.dtype.hasobject else result.y
        arrays: dict[str, Any] = {"source_rows": result.source_rows, "is_copy": result.is_copy}
        for split_key in dataset.split_keys:
            if (split_key.role, split_key.standing) == ("group", "asked"):
                places = pd.Index(result.samples.row).get_indexer(result.source_rows)
                arrays["source_groups"] = split_key.numbers()[places]
        with path.open("wb") as stream:
            np.savez(stream, X=result.X, y=y, **arrays)
        return
    subset = dataset.take(result.samples.kept.to_numpy())
    if subset.table and (file := subset.table.file) and suffix == _text_suffix(source):
        kept = (file.rows[row].text for row in subset.source_rows)
        path.write_bytes("".join([file.head, *kept]).encode())
    elif (table := subset.table_rows()) is not None:
        _write_table(path, table if subset.encoding.label else table.assign(label=result.y))
    elif subset.files is not None and suffix == ".txt":
        path.write_bytes(b"".join(os.fsencode(file) + b"\n" for file in subset.files))
    else:
        key = "row" if subset.files is None else "file"
        names = result.source_rows if subset.files is None else map(path_text, subset.files)
        write_csv(path, [{key: name, "label": y} for name, y in zip(names, result.y, strict=True)])


def _text_suffix(source: Any) -> str | None:
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    return suffix if suffix in TEXT_TABLES else None


def _write_table(path: Path, table: pd.DataFrame) -> None:
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)
    names = table.columns.astype(str)
    table.columns = names.where(~names.duplicated(), [f"{a}.{n}" for n, a in enumerate(names)])
    if path.suffix.lower() == ".parquet":
        table.to_parquet(path)
    else:
        write_csv(path, table.astype(object).where(table.notna(), None).to_dict("records"))
