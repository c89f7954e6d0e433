"""``nasprobe layers``: where a network's features collapse."""

from pathlib import Path
from typing import Any

import click

from entanglement.common import (
    RESULT_SUFFIXES,
    checked_output,
    common_options,
    emit,
    format_table,
    number,
    paragraph,
    plot_option,
    write_result,
)
from nasprobe.cli.options import input_options, make_scorer, out_option, shape_option
from nasprobe.registry import import_model
from nasprobe.running.reporting import settings_of

COLUMNS = {
    "params": ("params", ",d"),
    "flops": ("flops", ",d"),
    "channel_volume": ("channels", ".2f"),
    "spatial_volume": ("neighbours", ".2f"),
    "fisher_s": ("fisher_s", ".2f"),
    "f_mean": ("f_mean", ".1f"),
    "f_std": ("f_std", ".1f"),
}
HEALTH_COLUMNS = {
    **{name: COLUMNS[name] for name in ("params", "channel_volume", "fisher_s")},
    "scale": ("scale", ".3g"),
    "dead": ("dead", ".0%"),
    "gradient": ("gradient", ".2g"),
}
HEALTH_GUIDE = (
    "'scale' is the root mean square of the layer's output, 'dead' the share of its units whose "
    "activation is the same for every sample, and 'gradient' the norm of its weights' gradient. "
    "'channels' and fisher_s fall where the features that reach it collapse."
)
GUIDE = (
    "Each row describes what reaches that layer. 'channels' and 'neighbours' are log volumes: 0 "
    "if the channels, or the values at neighbouring positions, are unrelated, and down to -4.6 as "
    "they become copies. fisher_s is the dimension of the samples' pooled features, and f_std is "
    "the spread of the angles between them. A sharp fall in 'channels' or fisher_s is a collapse."
)
LABEL_GUIDE = (
    " 'separation' is the share of the targets' variance that a linear map of those features "
    "explains: it rises where the classes come apart."
)
GAPS = (
    "Some values are missing. An embedding or a dead layer has no features to read, vectors have "
    "no neighbours, FisherS needs some samples to lie close, cmean needs two classes, and "
    "separation needs targets."
)


@click.command()
@click.argument("arch", required=False)
@click.option("--model", help="Your network: module:factory, or module:factory(depth=20).")
@click.option("--keep-weights", is_flag=True, help="Diagnose the model with its own weights.")
@input_options()
@shape_option
@plot_option
@out_option
@common_options
def layers(
    arch: str | None,
    model: str | None,
    keep_weights: bool,
    plot: Path | None,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show each weight layer of ARCH or of --model, and the features that reach it."""
    if (arch is None) == (model is None):
        raise click.UsageError("Give either one architecture or --model.")
    checked_output(out, RESULT_SUFFIXES)
    scorer = make_scorer(options)
    table = scorer.layers(
        import_model(model) if model else arch, plot=plot, keep_weights=keep_weights
    )
    rows = table.to_dict("records")
    warnings = [*scorer.protocol.data.warnings, *table.attrs["warnings"]]
    payload = {
        "results": rows,
        "input_shape": table.attrs["input_shape"],
        "settings": settings_of(scorer, options, arch=arch, model=model, keep_weights=keep_weights),
        "warnings": warnings + [GAPS] * (as_json and bool(table.isna().any(axis=None))),
    }
    write_result(out, payload, rows)
    columns, guide = (HEALTH_COLUMNS, HEALTH_GUIDE) if keep_weights else (COLUMNS, GUIDE)
    if table.separation.notna().any():
        narrower = {name: column for name, column in columns.items() if name != "f_mean"}
        columns, guide = narrower | {"separation": ("separation", ".2f")}, guide + LABEL_GUIDE
    if keep_weights:
        is_faulty = any(table.diagnosis)
        guide += " A ! marks a layer that goes wrong." if is_faulty else " No layer goes wrong."
    lines = [
        [row["layer"] + " (dead)" * (not row["live"]) + " !" * bool(row.get("diagnosis"))]
        + [number(row[name], spec) for name, (_, spec) in columns.items()]
        for row in rows
    ]
    shown = format_table(["layer", *(title for title, _ in columns.values())], lines)
    emit(payload, f"{shown}\n\n{paragraph(guide)}", as_json)
