"""``entangle audit``: doubtful labels, near-duplicates, leaks, and overlap with a test set."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    FILE,
    chosen_data,
    classes_option,
    common_options,
    emit,
    format_table,
    labelled_options,
    number,
    paragraph,
)

if TYPE_CHECKING:
    import pandas as pd

    from entanglement.auditing.records import Audit


@click.command()
@labelled_options
@classes_option
@click.option("--against", metavar="TEST", help="Find the samples shared with this test set.")
@click.option("--top", type=click.IntRange(1), default=10, help="Doubtful labels to show.")
@click.option("--out", type=FILE, help="Write a line for every sample to this .csv file.")
@click.option("--plot", type=FILE, help="The contact sheet of images.  [default: OUT as .png]")
@common_options
def audit(top: int, as_json: bool, **options: Any) -> None:
    """Find doubtful labels, duplicates and leaks.

    DATA is a data set's name or path, and is never changed. Each label is judged by what the other
    samples say of it. To compare DATA with its own test split, give it again as TEST.
    """
    data = chosen_data(options)

    from entanglement.auditing import audit as run

    result = run(data, **options)
    samples = result.samples
    copies = samples.filter(["duplicate_of", "shared_with"]).notna().any(axis=1)
    flagged = samples[samples.doubtful | copies].sort_values("doubt", ascending=False)
    payload = {**vars(result), "out": options["out"], "flagged": flagged.to_dict("records")}
    del payload["samples"]
    emit(payload, _describe(result, top, options["out"]), as_json)


def _describe(result: "Audit", top: int, out: Path | None) -> str:
    findings = [
        ("doubtful labels", result.n_doubtful),
        ("near-duplicates of an earlier sample", result.n_duplicates),
        ("  of these, with another label", result.n_conflicts or None),
        ("shared with the test set", result.n_shared),
    ]
    counts = [
        [name, f"{count:,}", f"{count / result.n_samples:.1%}"]
        for name, count in findings
        if count is not None
    ]
    parts = [
        paragraph(f"{result.settings['data']}: {result.n_samples:,} samples"),
        format_table(["finding", "samples", "share"], counts),
    ]
    if result.n_doubtful:
        parts.append(_doubtful_table(result.samples.query("doubtful").nlargest(top, "doubt")))
    parts.append(paragraph(" ".join(_advice(result))))
    files = [f"Samples: {out}" if out else "Add --out audit.csv for a line on every sample."]
    files += [f"Contact sheet: {result.plot}"] if result.plot else []
    return "\n\n".join([*parts, "\n".join(files)])


def _doubtful_table(samples: "pd.DataFrame") -> str:
    place = next(name for name in ("file", "line", "row") if name in samples)
    shown = samples.filter([place, "text", "label", "suggested"])
    rows = zip(shown.itertuples(index=False), samples.doubt, strict=True)
    lines = [[*cells, number(doubt)] for cells, doubt in rows]
    return format_table([*shown, "doubt"], lines, text=shown.shape[1])


def _advice(result: "Audit") -> list[str]:
    if result.n_doubtful:
        advice = [
            "Doubt is the estimated probability that a label is wrong. An unusual sample can be "
            "doubted too, so look before you relabel."
        ]
    else:
        advice = ["No label can be shown to be more likely wrong than right."]
    if result.split.kind != "random":
        advice.append(result.split.reason)
    if result.leaks:
        advice.append(f"These columns give the label away: {', '.join(map(repr, result.leaks))}.")
    if result.n_duplicates:
        advice.append("Keep a sample and its duplicates on one side of any split.")
    if result.shared_test_rows:
        advice.append(
            f"{len(result.shared_test_rows):,} test sample(s) have a copy in the data, which "
            "flatters test scores. Remove them from one side."
        )
    return advice
