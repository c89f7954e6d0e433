"""``entangle prune``: write a part of a data set, and a table of every sample."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from entanglement.common import (
    FILE,
    chosen_data,
    common_options,
    emit,
    format_table,
    labelled_options,
    number,
    pair_options,
    paragraph,
)

if TYPE_CHECKING:
    from entanglement.pruning.records import Pruning

PAIRS_SHOWN = 5
ARRAYS = ("X", "y", "source_rows", "is_copy", "samples")
NOT_TAKEN = {
    "separate": (),
    "train": ("refill", "noise", "per_class"),
    "clean": ("refill", "noise", "per_class", "keep"),
}


@click.command()
@labelled_options
@pair_options
@click.option(
    "--goal",
    type=click.Choice(["separate", "train", "clean"], case_sensitive=False),
    default="separate",
    help="An easier set, a subset to train on, or all that is sound.",
)
@click.option("--keep", type=float, default=0.4, help="Share of each class to keep.")
@click.option("--refill/--no-refill", default=True, help="Replace the rest by noisy copies.")
@click.option("--noise", type=float, default=0.05, help="Of a column's deviation, or pixel range.")
@click.option(
    "--out",
    type=FILE,
    required=True,
    help="The new set: .npz or, without copies, a table's own rows or a .txt list of files.",
)
@click.option("--table", type=FILE, help="The per-sample table.  [default: OUT as .samples.csv]")
@common_options
def prune(out: Path, table: Path | None, as_json: bool, **options: Any) -> None:
    """Clean a data set, or keep a share to train on or to clear the boundary.

    DATA is a data set's name or path, and is never changed. By default a network ranks the samples
    by the norm of the loss's gradient, and the lowest of each class are kept. --goal train drops
    doubtful labels and duplicates, keeps samples that cover each class, and adds no copies.
    --goal clean drops doubtful labels and duplicates, and nothing else.
    """
    data = chosen_data(options)
    table = table or out.with_suffix(".samples.csv")
    goal = options["goal"]
    for name in NOT_TAKEN[goal]:
        is_given = click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT
        if is_given and options[name]:
            raise click.UsageError(
                f"--goal {goal} takes no --{name.replace('_', '-')}. Leave it out."
            )

    from entanglement.pruning import prune as run

    result = run(data, out=out, table=table, **options)
    summary = {name: value for name, value in vars(result).items() if name not in ARRAYS}
    text = _describe(result) if goal == "separate" else _describe_subset(result)
    text += f"\nNew set: {out}\nSamples: {table}"
    emit({"out": out, "table": table, **summary}, text, as_json)


def _describe_subset(result: "Pruning") -> str:
    samples = result.samples
    is_copy = samples.duplicate_of.notna() & ~samples.doubtful
    spread = ", spread over each class" * (result.settings["goal"] == "train")
    kinds = {
        "doubtful labels": samples.doubtful,
        "near-duplicates": is_copy,
        "others": ~samples.doubtful & ~is_copy,
    }
    rows = [
        [name, f"{mask.sum():,}", f"{samples.kept[mask].sum():,}"] for name, mask in kinds.items()
    ]
    return "\n\n".join(
        [
            format_table(["samples", "before", "kept"], rows),
            paragraph(
                f"Kept {result.n_kept:,} of {result.n_samples:,} samples{spread}. "
                "They were chosen by their labels, so test on data that was split off first."
            ),
        ]
    )


def _describe(result: "Pruning") -> str:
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
            paragraph(f"Kept {result.n_kept:,} of {result.n_samples:,} samples{copies}.{leak}"),
        ]
    )
