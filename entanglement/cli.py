"""The ``entangle`` command. A job, with its heavy libraries, loads only when it is called."""

import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import entanglement
from entanglement.common import (
    FILE,
    Program,
    chosen_data,
    common_options,
    emit,
    encoding_options,
    holdout_options,
    plain,
    plot_option,
    scheduler_option,
    split_option,
    stacked,
    target_kind_option,
    version_option,
)

NOT_TAKEN = {
    "separate": (),
    "train": ("refill", "noise", "per_class"),
    "clean": ("refill", "noise", "per_class", "keep"),
}


labelled_options = stacked(
    click.argument("data", required=False),
    click.option("--dataset", metavar="DATA", help="Another way to give DATA."),
    click.option("--label", help="The label column of a table."),
    click.option("--image-size", type=click.IntRange(1), help="Resize images to this side."),
    split_option,
    encoding_options,
    target_kind_option,
    holdout_options,
)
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


class NumberList(click.ParamType):
    name = "A,B,..."

    def __init__(self, item: click.ParamType) -> None:
        self.item = item

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple:
        return tuple(self.item.convert(part, param, ctx) for part in value.split(","))


@click.group(cls=Program)
@version_option
def main() -> None:
    """Measure how hard a labelled data set is, and where."""


@main.command()
@labelled_options
@pair_options
@click.option("--measures", default="lsvc,hessian,dimension", help="What to measure.")
@click.option("--hessian-pairs", type=int, default=1, help="Hardest pairs to get a curvature.")
@click.option("--estimators", default="mle,two_nn,fisher_s", help="Of dimension; or 'all'.")
@click.option("--top", type=click.IntRange(1), default=10, help="Pairs to show in the table.")
@plot_option
@click.option("--out", type=FILE, help="Write the result as .json, or every pair as .csv.")
@common_options
def measure(top: int, as_json: bool, **options: Any) -> None:
    """Find how entangled each pair of classes is.

    DATA is a data set's name or path; by default, scikit-learn's digits. It also gets an intrinsic
    dimension, and the boundary of its hardest pair a curvature.
    """
    data = chosen_data(options, default="digits")
    result = entanglement.measure(data, **options)
    emit(result.to_dict(), result.to_text(top), as_json)


@main.command()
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
    data, out = chosen_data(options), options["out"]
    result = entanglement.audit(data, **options)
    emit({"out": out, **result.to_dict()}, result.to_text(top, out), as_json)


@main.command()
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
    data, goal = chosen_data(options), options["goal"]
    for name in NOT_TAKEN[goal]:
        is_given = click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT
        if is_given and options[name]:
            flag = name.replace("_", "-")
            raise click.UsageError(f"--goal {goal} takes no --{flag}. Leave it out.")
    table = table or out.with_suffix(".samples.csv")
    result = entanglement.prune(data, out=out, table=table, **options)
    text = f"{result.to_text()}\nNew set: {out}\nSamples: {table}"
    emit({"out": out, "table": table, **result.to_dict()}, text, as_json)


@main.command()
@labelled_options
@click.option("--target", type=float, default=0.9, help="Test score to reach, as a fraction.")
@click.option(
    "--model", metavar="MODULE:NAME", help="A scikit-learn estimator.  [default: a small network]"
)
@click.option(
    "--metric",
    help="A scikit-learn scorer's name, or MODULE:NAME.  [default: accuracy; numbers: r2]",
)
@click.option("--repeats", type=int, help="Splits to average.  [default: 5; images: 3]")
@click.option("--max-size", type=int, help="Largest training size to try.  [default: all]")
@plot_option
@click.option("--out", type=FILE, help="Write the result as .json, or the curve as .csv.")
@common_options
def samples(as_json: bool, **options: Any) -> None:
    """Find how many training samples a target takes, and what more data would give.

    DATA is a data set's name or path; by default, scikit-learn's digits. A small network, or your
    model, is trained on more and more of it. What lies beyond the data is extrapolated.
    """
    data = chosen_data(options, default="digits")
    if options["model"] or ":" in (options["metric"] or ""):
        sys.path.append(str(Path.cwd()))  # so that the user's own module is found
    result = entanglement.sample_complexity(data, **options)
    emit(plain(result), result.to_text(), as_json)


@main.command()
@click.argument("kind", type=click.Choice(["spiral", "step", "images"], case_sensitive=False))
@click.argument("data", required=False)
@click.option("--out", type=FILE, help="The .csv file of runs.  [default: KIND-runs.csv]")
@click.option(
    "--grid",
    type=click.Choice(["paper", "small"], case_sensitive=False),
    default="paper",
    help="The paper's 605 runs (images: 27), or 18 of them (images: 9).",
)
@click.option("--levels", type=NumberList(click.FLOAT), help="Entanglement; images: share kept.")
@click.option(
    "--intrinsic", type=NumberList(click.INT), help="Intrinsic dimensions; images: added."
)
@click.option("--extrinsic", type=NumberList(click.INT), help="Extrinsic dimensions.")
@click.option("--target", type=float, help="Test accuracy to reach.  [default: 0.9; images: 0.6]")
@click.option("--max-size", type=int, help="Largest training size.  [default: 2048; images: 4096]")
@click.option("--repeats", type=int, help="Networks per size.  [default: 4; images: 3]")
@click.option("--steps", type=int, help="Optimiser steps.  [default: 600; images: 300]")
@click.option("--classes", nargs=2, metavar="A B", help="Images: the two classes to study.")
@click.option("--label", help="Images: the labels, as a .npy file or an array of the .npz.")
@click.option("--image-size", type=click.IntRange(1), help="Images: resize to this side.")
@split_option
@scheduler_option
@common_options
def study(kind: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """Measure sample complexity over a grid of entanglement and dimensions.

    The data is two spirals, a staircase, or two classes of the images DATA. Each run is saved as it
    ends: repeat the command to go on after an interruption. `entangle regress` reads the file.
    """
    out = out or Path(f"{kind}-runs.csv")
    result = entanglement.study(kind, out=out, **options)
    emit({"out": out, **plain(result)}, result.to_text(out), as_json)


@main.command()
@click.argument("table", type=FILE)
@click.option("--out", type=FILE, help="Write the result as .json, or its terms as .csv.")
@common_options
def regress(table: Path, out: Path | None, as_json: bool, **_unused: Any) -> None:
    """Regress sample complexity on entanglement and dimension.

    TABLE is a file from `entangle study`, or your own with the columns entanglement, intrinsic,
    sample_complexity (empty when censored) and, if you varied it, extrinsic.
    """
    result = entanglement.regress(table, out=out)
    emit(plain(result), result.to_text(), as_json)
