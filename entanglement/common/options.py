"""The options by which the commands are told which data to work on."""

from typing import Any

import click

from entanglement.common.commands import split_option, stacked

# As ``drop`` and ``embed``, which ``load_dataset`` takes as they come.
encoding_options = stacked(
    click.option(
        "--drop", multiple=True, metavar="COLUMN", help="Leave a table's column out. Repeatable."
    ),
    click.option(
        "--embed",
        metavar="MODEL",
        help="Embed images or text with this Hugging Face model: a name or a folder.",
    ),
)
target_kind_option = click.option(
    "--target-kind",
    type=click.Choice(["classes", "numbers"]),
    help="Settle labels that could be either.  [default: by their values]",
)
# As ``group`` and ``time``, which ``load_dataset`` takes as they come.
holdout_options = stacked(
    click.option(
        "--group",
        metavar="COLUMN",
        help="Keep each of these groups on one side of a split, or 'none'.  [default: detected]",
    ),
    click.option(
        "--time",
        metavar="COLUMN",
        help="Test on the latest rows by this column, or 'none'.  [default: detected]",
    ),
)
data_options = stacked(
    click.argument("data", required=False),
    click.option("--dataset", metavar="DATA", help="Another way to give DATA."),
    click.option("--label", help="The label column of a table."),
    click.option("--image-size", type=click.IntRange(1), help="Resize images to this side."),
    split_option,
    encoding_options,
)
labelled_options = stacked(data_options, target_kind_option, holdout_options)
classes_option = click.option(
    "--classes",
    nargs=2,
    multiple=True,
    metavar="A B",
    help="Only this pair of classes. Repeat it for more pairs.",
)
pair_options = stacked(
    classes_option,
    click.option(
        "--per-class",
        type=int,
        help="Most samples of a class to measure on.  [default: 1000; fewer past 10 classes]",
    ),
)


def chosen_data(options: dict[str, Any], default: str | None = None) -> str:
    """Take the data set's name or path out of ``options``, whichever way it was given."""
    given = {options.pop("data"), options.pop("dataset")} - {None}
    if len(given) > 1:
        raise click.UsageError("DATA and --dataset differ. Give only one of them.")
    data = given.pop() if given else default
    if data is None:
        raise click.UsageError("Missing DATA: give a data set's name or path.")
    return data
