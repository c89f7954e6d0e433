"""``nasprobe pick``: from data to a trained model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.cli.data_options import chosen_data, encoding_options
from entanglement.common.commands import UserPath, common_options, emit, scheduler_option, stacked
from entanglement.common.console import format_table, number, paragraph
from nasprobe.cli.options import COUNT, import_function, limit_options, store_option
from nasprobe.picking.clock import Timer, having_spent
from nasprobe.spaces import SPACES

if TYPE_CHECKING:
    from nasprobe.picking.choice import Choice

FINALISTS_SHOWN = 6
INTERRUPTED = 130

choosing_options = stacked(
    limit_options,
    click.option(
        "--space",
        help=f"{', '.join(SPACES)}, or package.module:name.  [default: those for the data's form]",
    ),
    click.option("--label", help="The label column of a table, or the labels of a .npy file."),
    encoding_options,
    click.option("--image-size", type=COUNT, help="Resize images to this side."),
    store_option,
    scheduler_option,
)


@click.command()
@click.argument("data", required=False)
@click.option("--dataset", metavar="DATA", help="Another way to give DATA.")
@click.option("--minutes", type=float, default=5, help="The most time that the run may take.")
@choosing_options
@click.option("--where", help="Your own rule, true of those to keep: package.module:function.")
@click.option("--test", help="Test data.  [default: DATA's own test split, or a fifth of it]")
@click.option("--out", type=UserPath(), help="A folder for the model, its record and its page.")
@click.option("--onnx", is_flag=True, help="Write model.onnx there too.")
@common_options
def pick(as_json: bool, where: str | None, **options: Any) -> None:
    """Choose, train and test a classifier for DATA: a data set's name or path."""
    data, importing = chosen_data(options), Timer(0)

    from nasprobe.picking import main

    rule = import_function(where) if where else None
    with having_spent(importing.spent):
        choice = main.pick(data, where=rule, **options)
    emit(choice.to_dict(), _summary(choice, options["out"]), as_json)
    if choice.interrupted:
        sys.exit(INTERRUPTED)


def _summary(choice: "Choice", out: Path | None) -> str:
    from nasprobe.report.page import BASELINES

    low, high = choice.test_interval
    name = "a linear model" if choice.space == "linear" else f"{choice.space} {choice.arch}"
    timing = f", {choice.latency_ms:.3g} ms" if choice.latency_ms else ""
    accuracies = [
        ("This model", f"{choice.test_accuracy:.1%}", f"{low:.1%} to {high:.1%}"),
        *((BASELINES[n], f"{a:.1%}", "") for n, a in choice.baselines.items() if n != choice.space),
    ]
    finalists = [
        (
            *(
                f"{row.space} {row.arch}",
                f"{row.params:,}",
                f"{row.flops:,}",
                number(row.score, ".2f"),
            ),
            *(f"{row.validation_accuracy:.1%}", f"{row.epochs:.1f}"),
        )
        for row in choice.finalists.head(FINALISTS_SHOWN).itertuples()
    ]
    heading = f"The best of {len(choice.finalists)} trained, of {choice.n_scored} scored"
    parts = [
        f"Picked {name}\n{choice.params:,} parameters, {choice.flops:,} multiply-adds{timing}",
        format_table(
            [f"On {choice.samples['test']:,} test samples", "accuracy", "95% interval"], accuracies
        ),
        finalists
        and format_table([heading, "params", "flops", "score", "validation", "epochs"], finalists),
        "\n".join(map(paragraph, choice.advice)),
        f"The model is in {out}. Open {out / 'report.html'} for the evidence."
        if out
        else "Nothing was saved. Give --out a folder to keep the model.",
    ]
    return "\n\n".join(part for part in parts if part)
