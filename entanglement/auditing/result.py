"""What ``audit`` returns, and the same as JSON and as text."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from entanglement.common import format_table, number, paragraph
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

    def to_dict(self) -> dict[str, Any]:
        """In place of ``samples``, the lines of those that are doubtful, repeated or shared."""
        samples, payload = self.samples, vars(self).copy()
        is_copy = samples.filter(["duplicate_of", "shared_with"]).notna().any(axis=1)
        flagged = samples[samples.doubtful | is_copy].sort_values("doubt", ascending=False)
        del payload["samples"]
        return payload | {"flagged": flagged.to_dict("records")}

    def to_text(self, top: int, out: Path | None) -> str:
        findings = [
            ("doubtful labels", self.n_doubtful),
            ("near-duplicates of an earlier sample", self.n_duplicates),
            ("  of these, with another label", self.n_conflicts or None),
            ("shared with the test set", self.n_shared),
        ]
        counts = [
            [name, f"{count:,}", f"{count / self.n_samples:.1%}"]
            for name, count in findings
            if count is not None
        ]
        parts = [
            paragraph(f"{self.settings['data']}: {self.n_samples:,} samples"),
            format_table(["finding", "samples", "share"], counts),
        ]
        if self.n_doubtful:
            parts.append(_doubtful_table(self.samples.query("doubtful").nlargest(top, "doubt")))
        parts.append(paragraph(" ".join(self._advice())))
        files = [f"Samples: {out}" if out else "Add --out audit.csv for a line on every sample."]
        files += [f"Contact sheet: {self.plot}"] if self.plot else []
        return "\n\n".join([*parts, "\n".join(files)])

    def _advice(self) -> list[str]:
        if self.n_doubtful:
            advice = [
                "Doubt is the estimated probability that a label is wrong. An unusual sample can "
                "be doubted too, so look before you relabel."
            ]
        else:
            advice = ["No label can be shown to be more likely wrong than right."]
        if self.split.kind != "random":
            advice.append(self.split.reason)
        if self.leaks:
            advice.append(f"These columns give the label away: {', '.join(map(repr, self.leaks))}.")
        if self.n_duplicates:
            advice.append("Keep a sample and its duplicates on one side of any split.")
        if self.shared_test_rows:
            advice.append(
                f"{len(self.shared_test_rows):,} test sample(s) have a copy in the data, which "
                "flatters test scores. Remove them from one side."
            )
        return advice


def _doubtful_table(samples: pd.DataFrame) -> str:
    place = next(name for name in ("file", "line", "row") if name in samples)
    shown = samples.filter([place, "text", "label", "suggested"])
    rows = zip(shown.itertuples(index=False), samples.doubt, strict=True)
    lines = [[*cells, number(doubt)] for cells, doubt in rows]
    return format_table([*shown, "doubt"], lines, text=shown.shape[1])
