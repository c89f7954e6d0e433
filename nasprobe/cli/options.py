"""The options that describe a `Scorer`, shared by every command."""

import functools
import gc
import importlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from entanglement.common import (
    FILE,
    InputError,
    UserPath,
    encoding_options,
    import_object,
    plot_option,
    scheduler_option,
    split_option,
    stacked,
)
from nasprobe.costs import COSTS, Limits
from nasprobe.registry import METHODS, SPACES
from nasprobe.running.store import StoreWarning

if TYPE_CHECKING:
    from nasprobe.scorer import Scorer
    from nasprobe.searching.ranking import Ranking

METHOD_HELP = f"{', '.join(METHODS)}, or package.module:MethodClass."
COUNT = click.IntRange(1)
LIMITED = "limited"  # what --front is without a value

method_option = click.option("--method", default="geometry", help=METHOD_HELP)
out_option = click.option("--out", type=FILE, help="Write everything to this .csv or .json file.")
store_option = click.option(
    "--store", type=FILE, help="Keep results in this SQLite file, and reuse them."
)
limit_options = stacked(
    *(
        click.option(
            f"--max-{name}", metavar="N", help=f"The most {cost.unit}, as in {cost.example}."
        )
        for name, cost in COSTS.items()
    )
)
selection_options = stacked(
    limit_options,
    click.option("--where", help="Your own rule, true of those to keep: package.module:function."),
    click.option(
        "--front",
        is_flag=False,
        flag_value=LIMITED,
        metavar="[COST]",
        help=f"Show the trade-off between the score and one of {', '.join(COSTS)}.  "
        "[default: the last that has a limit, else flops]",
    ),
    plot_option,
)


class Selection(NamedTuple):
    limits: Limits
    where: str | None
    front: str | bool | None
    plot: Path | None

    def settings(self, ranking: "Ranking") -> dict[str, Any]:
        return {**self.limits.settings(), "where": self.where, "front": ranking.front}


def _shape(ctx: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    if text is not None and not re.fullmatch(r"\(?\d+(\s*[,x]\s*\d+)*,?\)?", text):
        raise click.BadParameter(f"{text!r} is not a shape. Write it as in 3,224,224.")
    return None if text is None else [int(side) for side in re.findall(r"\d+", text)]


shape_option = click.option(
    "--input-shape", callback=_shape, help="Of one sample, as in 3,224,224."
)
calibration_option = click.option(
    "--calibration", type=UserPath(), help="A file from nasprobe calibrate, to score with."
)


def input_options(space: str | None = "nb201") -> Callable:
    return stacked(
        click.option(
            "--space", default=space, help=f"{', '.join(SPACES)}, or package.module:name."
        ),
        click.option(
            "--dataset",
            help="The data that networks are built for and read on.  [default: photo crops]",
        ),
        click.option("--label", help="The label column of a table, or the labels of a .npy file."),
        encoding_options,
        split_option,
        click.option("--image-size", type=COUNT, help="Resize images to this side."),
        click.option(
            "--task",
            help="cifar10, cifar100, ImageNet16-120 or data.  [default: a benchmark's, or data]",
        ),
        click.option("--samples", type=COUNT, help="Samples measured.  [default: the method's]"),
        click.option(
            "--gain", type=float, help="Of the Kaiming initialisations.  [default: sqrt(2)]"
        ),
        click.option("--batch-norm", help="Statistics: batch or running.  [default: batch]"),
        click.option("--reference-alpha", type=float, help="Of FisherS.  [default: 0.9]"),
    )


def scorer_options(space: str | None = "nb201", calibration: bool = True) -> Callable:
    return stacked(
        input_options(space),
        click.option("--preset", help="'paper': the protocol of Zhou et al. (2022)."),
        click.option(
            "--inits", type=COUNT, help="Kaiming initialisations.  [default: the method's]"
        ),
        *[calibration_option] * calibration,
        store_option,
        scheduler_option,
    )


def import_function(path: str) -> Callable:
    if not callable(function := import_object(path)):
        raise InputError(f"{path} is a {type(function).__name__}. Name a function.")
    return function


def take_selection(options: dict[str, Any]) -> Selection:
    """Remove the `selection_options` from a command's options."""
    _import_scorer()
    from nasprobe.searching.ranking import checked_plot

    limits = Limits.parse(**{f"max_{name}": options.pop(f"max_{name}") for name in COSTS})
    where, front, plot = (options.pop(name) for name in ("where", "front", "plot"))
    limits.where = where and import_function(where)
    return Selection(limits, where, front == LIMITED or front, checked_plot(plot, front))


@functools.cache
def _import_scorer() -> None:
    """Torch's import leaves no garbage. Searching it for some, then and at exit, costs a second."""
    gc.disable()
    try:
        importlib.import_module("nasprobe.scorer")
    finally:
        gc.freeze()
        gc.enable()


def make_scorer(options: dict[str, Any]) -> "Scorer":
    _import_scorer()
    from nasprobe.result import NetworkWarning
    from nasprobe.scorer import Scorer

    # A command prints these with its other warnings.
    click.get_current_context().with_resource(warnings.catch_warnings())
    warnings.simplefilter("ignore", NetworkWarning)
    warnings.simplefilter("ignore", StoreWarning)
    return Scorer(**{name: value for name, value in options.items() if value is not None})
