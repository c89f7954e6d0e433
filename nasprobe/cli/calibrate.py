"""``nasprobe calibrate``: teach the score from networks that are already trained."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from entanglement.common import (
    FILE,
    UserPath,
    check_apart,
    checked_output,
    common_options,
    emit,
    format_table,
    number,
    paragraph,
)
from nasprobe.cli.options import make_scorer, method_option, scorer_options, shape_option
from nasprobe.running.reporting import settings_of

FIGURES = {
    "spearman": "calibrated score, cross-validated",
    "spearman_before": "general score",
    "spearman_flops": "multiply-adds",
}


@click.command()
@click.option(
    "--truth",
    type=UserPath(),
    required=True,
    help="A table of results: a column 'arch', and one of a metric where higher is better. "
    "Or an earlier calibration.",
)
@click.option("--metric", help="The column of the metric.  [default: accuracy]")
@method_option
@scorer_options(space=None, calibration=False)
@shape_option
@click.option("--out", type=FILE, default="calibration.json", help="The file to write.")
@common_options
def calibrate(truth: Path, metric: str | None, out: Path, as_json: bool, **options: Any) -> None:
    """Fit the score to five or more trained networks, for use with --calibration."""
    checked_output(out, [".json"])

    from nasprobe.evaluation.truth import load_truth
    from nasprobe.inputs.tasks import DATA, get_task

    task = get_task(None if options["task"] == DATA else options["task"], options["dataset"])
    table = load_truth(truth, task.name, options["data_dir"], metric)
    check_apart(out, [table.source])  # it may have been found in the data folder
    scorer = make_scorer(options | {"space": options["space"] or table.likely_space})
    archs, warnings = table.networks(scorer.space)
    fitted = scorer.calibrate(archs, table.accuracies).calibration
    assert fitted is not None
    # A module's own name is only that of its class, and the table's can build it again.
    pairs = zip(archs, table.archs, strict=True)
    names = tuple(arch if isinstance(arch, str) else factory for arch, factory in pairs)
    fitted = replace(fitted, archs=names, settings=fitted.settings | {"is_named": True})
    fitted.save(out)
    if left_out := len(archs) - fitted.n:
        warnings.append(f"{left_out:,} network(s) that have no score were left out.")
    figures = {name: getattr(fitted, name) for name in FIGURES}
    if None in figures.values():
        warnings.append("A correlation is missing where all the networks have the same value.")
    payload = {
        "n": fitted.n,
        **figures,
        "is_trusted": fitted.is_trusted,
        "settings": settings_of(scorer, options, truth=truth, metric=metric, out=out),
        "warnings": [*scorer.protocol.data.warnings, *warnings, *fitted.warnings],
    }
    rows = [[title, number(figures[name], ".2f")] for name, title in FIGURES.items()]
    guide = (
        f"Rank correlations with {table.split}, over {fitted.n:,} networks; 1 is a perfect "
        f"ranking. To score or search with what was learnt, add --calibration {out}."
    )
    emit(payload, f"{format_table(['ranked by', 'Spearman'], rows)}\n\n{paragraph(guide)}", as_json)
