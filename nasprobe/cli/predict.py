"""``nasprobe predict``: a picked model on new data."""

from pathlib import Path
from typing import Any

import click

from entanglement.common import (
    FILE,
    RESULT_SUFFIXES,
    VERSION,
    UserPath,
    checked_output,
    common_options,
    emit,
    format_table,
    split_option,
    write_result,
)

ROWS_SHOWN = 10  # beside a file that has them all


@click.command()
@click.argument("folder", type=UserPath())
@click.argument("data")
@split_option
@click.option("--space", help="Your own space, if its network could not be exported.")
@click.option("--out", type=FILE, help="Write every row to this .csv or .json file.")
@common_options
def predict(
    folder: Path, data: str, space: str | None, out: Path | None, as_json: bool, **reading: Any
) -> None:
    """Apply the model that `pick` saved in FOLDER to DATA, which is in the form that it learnt."""
    from entanglement.common import at_most_threads, resolve_jobs
    from nasprobe.picking.export import FILES
    from nasprobe.picking.prediction import load

    out = checked_output(out, RESULT_SUFFIXES, [data, *(folder / name for name in FILES)])
    with at_most_threads(jobs := resolve_jobs(reading.pop("jobs"))):
        model = load(folder, space=space)
        samples = model.read(data, **reading)
        predictions, probabilities = model.answers(samples)

    columns: dict[str, Any] = {} if samples.sources is None else {"file": samples.sources}
    columns["prediction"] = predictions
    shown = {"row": range(len(predictions)), **columns}
    if model.classes:
        shown["probability"] = [f"{value:.1%}" for value in probabilities.max(1)]
    columns |= {f"probability_{name}": probabilities[:, n] for n, name in enumerate(model.classes)}
    result = {
        "predictions": predictions,
        "classes": model.classes,
        "probabilities": probabilities if model.classes else None,
        "files": samples.sources,
        "settings": {"version": VERSION, "folder": folder, "data": samples.name, "space": space}
        | {**reading, "jobs": jobs, "out": out},
        "warnings": samples.warnings,
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    write_result(out, result, rows)
    emit(result, "" if as_json else _summary(shown, out), as_json)


def _summary(columns: dict[str, Any], out: Path | None) -> str:
    count = len(columns["row"])
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row]
        for row in zip(
            *(part[: ROWS_SHOWN if out else count] for part in columns.values()), strict=True
        )
    ]
    table = format_table(list(columns), rows, len(columns) - ("probability" in columns))
    ending = f"All {count:,} are in {out}." if out else "Give --out a .csv file to keep them."
    return f"{table}\n\nThe rows are in the order of the data, from 0. {ending}"
