"""``nasprobe pick``, ``report`` and ``predict``: from data to a trained model, and its use."""

import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    FILE,
    RESULT_SUFFIXES,
    VERSION,
    UserPath,
    checked_output,
    chosen_data,
    common_options,
    emit,
    encoding_options,
    format_table,
    holdout_options,
    number,
    paragraph,
    scheduler_option,
    split_option,
    stacked,
    target_kind_option,
    write_result,
)
from nasprobe.cli.options import COUNT, import_function, limit_options, store_option
from nasprobe.picking.clock import Timer, having_spent
from nasprobe.registry import SPACES

if TYPE_CHECKING:
    from nasprobe.picking.choice import Choice

FINALISTS_SHOWN, CLASSES_SHOWN = 6, 12
ROWS_SHOWN = 10  # of predictions, beside a file that has them all
INTERRUPTED = 130

choosing_options = stacked(
    limit_options,
    click.option(
        "--space",
        help=f"{', '.join(SPACES)}, or package.module:name.  [default: those for the data's form]",
    ),
    click.option("--label", help="The label column of a table, or the labels of a .npy file."),
    target_kind_option,
    holdout_options,
    encoding_options,
    click.option("--image-size", type=COUNT, help="Resize images to this side."),
    store_option,
    scheduler_option,
)


@click.command()
@click.argument("data", required=False)
@click.option("--dataset", metavar="DATA", help="Another way to give DATA.")
@click.option("--minutes", type=float, default=5, help="The most time that the run may take.")
@click.option(
    "--metric",
    help="A scikit-learn scorer's name, or package.module:name.  [default: accuracy; "
    "balanced_accuracy if one class dominates; r2 for numbers]",
)
@choosing_options
@click.option("--where", help="Your own rule, true of those to keep: package.module:function.")
@click.option("--test", help="Test data.  [default: DATA's own test split, or a fifth of it]")
@click.option("--out", type=UserPath(), help="A folder for the model, its record and its page.")
@click.option("--onnx", is_flag=True, help="Write model.onnx there too.")
@common_options
def pick(as_json: bool, where: str | None, **options: Any) -> None:
    """Choose, train and test a model for DATA: a data set's name or path."""
    data, importing = chosen_data(options), Timer(0)

    from nasprobe.picking import api

    rule = import_function(where) if where else None
    with having_spent(importing.spent()):
        choice = api.pick(data, where=rule, **options)
    emit(choice.to_dict(), _summary(choice, options["out"]), as_json)
    if choice.interrupted:
        sys.exit(INTERRUPTED)


def _summary(choice: "Choice", out: Path | None) -> str:
    from nasprobe.picking.advice import NAMES
    from nasprobe.picking.page import BASELINES, metric_name, score_text

    text = functools.partial(score_text, metric=choice.metric)
    name = NAMES.get(choice.space, "").lower() or f"{choice.space} {choice.arch}"
    timing = f", {choice.latency_ms:.3g} ms" if choice.latency_ms else ""
    metric = metric_name(choice.metric)[:40]
    metric += f" of {choice.positive_class[:20]}" if choice.positive_class else ""
    scores = [
        ("This model", text(choice.test_score), " to ".join(map(text, choice.test_interval))),
        *(
            (BASELINES[rival] + " (cut short)" * (rival in choice.cut_short), text(score), "")
            for rival, score in choice.baselines.items()
            if rival != choice.space
        ),
    ]
    finalists = [
        (
            *(f"{row.space} {row.arch}", f"{row.params:,}", f"{row.flops:,}"),
            *(number(row.score, ".2f"), text(row.validation_score), f"{row.epochs:.1f}"),
        )
        for row in choice.finalists.head(FINALISTS_SHOWN).itertuples()
    ]
    heading = f"The best of {len(choice.finalists)} trained, of {choice.n_scored} scored"
    parts = [
        f"Picked {name}\n{choice.params:,} parameters, {choice.flops:,} multiply-adds{timing}",
        format_table(
            [f"On {choice.samples['test']:,} test samples", metric, "95% interval"], scores
        )
        + f"\n{paragraph(choice.split.reason)}",
        _class_table(choice.per_class),
        finalists
        and format_table([heading, "params", "flops", "score", "validation", "epochs"], finalists),
        "\n".join(map(paragraph, choice.advice)),
        f"The model is in {out}. Open {out / 'report.html'} for the evidence."
        if out
        else "Nothing was saved. Give --out a folder to keep the model.",
    ]
    return "\n\n".join(part for part in parts if part)


def _class_table(per_class: dict[str, dict[str, Any]]) -> str:
    names, heading = list(per_class), "Class"
    if len(names) > CLASSES_SHOWN:
        tested = (name for name in names if per_class[name]["samples"])
        names = sorted(tested, key=lambda name: per_class[name]["recall"])[:CLASSES_SHOWN]
        heading = f"The {len(names)} least found of {len(per_class):,} classes"
    rows = [
        (name, f"{row['samples']:,}", number(row["recall"], ".1%"), number(row["precision"], ".1%"))
        for name, row in zip(names, map(per_class.__getitem__, names), strict=True)
    ]
    return format_table([heading, "samples", "recall", "precision"], rows) if rows else ""


@click.command()
@click.option("--dataset", default="digits", help="Labelled data: a name or a path.")
@click.option("--minutes", type=float, default=5, help="The training time to choose networks for.")
@choosing_options
@split_option
@click.option("--out", type=FILE, default="report.html", help="The page to write.")
@common_options
def report(as_json: bool, **options: Any) -> None:
    """Write one page: how hard the data is, and what suits it. No candidate is trained."""
    from nasprobe.picking.preview import write_report

    figures = write_report(**options)
    lines = f"{figures['answer']}.", *figures["advice"], f"Open {options['out']} in a browser."
    emit(figures, "\n".join(map(paragraph, lines)), as_json)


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
    from nasprobe.picking.prediction import FILES, load

    out = checked_output(out, RESULT_SUFFIXES, [data, *(folder / name for name in FILES)])
    with at_most_threads(jobs := resolve_jobs(reading.pop("jobs"))):
        model = load(folder, space=space)
        samples = model.read(data, **reading)
        predictions, probabilities = model.answers(samples)

    columns: dict[str, Any] = {} if samples.sources is None else {"file": samples.sources}
    columns["prediction"] = predictions
    shown = {"row": range(len(predictions)), **columns}
    if model.classes:
        own = probabilities[predictions[:, None] == model.labels]
        shown["probability"] = [f"{value:.1%}" for value in own]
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
    emit(result, "" if as_json else _predictions(shown, out), as_json)


def _predictions(columns: dict[str, Any], out: Path | None) -> str:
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
