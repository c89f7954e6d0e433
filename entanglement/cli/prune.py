"""``entangle prune``: write a set without its boundary samples, and a table of every sample."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.cli.data_options import chosen_data, data_options
from entanglement.common.commands import FILE, common_options, emit
from entanglement.common.console import format_table, number, paragraph
from entanglement.common.files import atomic_path, check_output, write_csv

if TYPE_CHECKING:
    from entanglement.pruning.records import Pruning

PAIRS_SHOWN = 5
SUMMARY = (
    "n_samples",
    "n_kept",
    "before",
    "after",
    "after_random",
    "pairs",
    "settings",
    "warnings",
)


@click.command()
@data_options
@click.option("--keep", type=float, default=0.4, help="Share of each class to keep.")
@click.option("--refill/--no-refill", default=True, help="Replace the rest by noisy copies.")
@click.option("--noise", type=float, default=0.05, help="Of a column's deviation, or pixel range.")
@click.option("--out", type=FILE, required=True, help="The .npz file of the new set.")
@click.option("--table", type=FILE, help="The per-sample table.  [default: OUT as .samples.csv]")
@common_options
def prune(out: Path, table: Path | None, as_json: bool, **options: Any) -> None:
    """Remove the samples nearest the class boundary.

    DATA is a data set's name or path, and is never changed. A network ranks the samples by the norm
    of the loss's gradient, and the lowest of each class are kept.
    """
    data = chosen_data(options)
    inputs = [data, options["label"]]
    check_output(out, [".npz"], inputs)
    table = table or out.with_suffix(".samples.csv")
    check_output(table, [".csv"], inputs)

    import numpy as np

    from entanglement.pruning import prune as run

    result = run(data, **options)
    # An array of objects would be stored as a pickle.
    labels = result.y.astype(str) if result.y.dtype.hasobject else result.y
    with atomic_path(out) as scratch:
        with scratch.open("wb") as stream:
            np.savez(
                stream, X=result.X, y=labels, source_rows=result.source_rows, is_copy=result.is_copy
            )
        write_csv(table, result.samples.to_dict("records"))
    payload = {"out": out, "table": table, **{name: getattr(result, name) for name in SUMMARY}}
    emit(payload, _describe(result, out, table), as_json)


def _describe(result: "Pruning", out: Path, table: Path) -> str:
    lines: list[tuple[str, Any]] = [(" / ".join(pair.classes), pair) for pair in result.pairs]
    if len(lines) > 1:
        lines = [*lines[:PAIRS_SHOWN], ("mean over pairs", result)]
    rows = [
        [name, *map(number, (errors.before, errors.after, errors.after_random))]
        for name, errors in lines
    ]
    copies = f", and added {result.is_copy.sum():,} noisy copies" if result.is_copy.any() else ""
    leak = " Split by source_rows, or copies will leak into your test set." if copies else ""
    return "\n\n".join(
        [
            format_table(["entanglement", "before", "after", "after random removal"], rows),
            paragraph(
                "Entanglement is a linear classifier's held-out error. A fall beyond random "
                "removal's means that the new set is easier, not that it trains a better model."
            ),
            paragraph(f"Kept {result.n_kept:,} of {result.n_samples:,} samples{copies}.{leak}")
            + f"\nNew set: {out}\nSamples: {table}",
        ]
    )
