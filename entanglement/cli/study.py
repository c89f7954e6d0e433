"""``entangle study``: the sample complexity of every point of a grid."""

import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    FILE,
    common_options,
    emit,
    format_table,
    number,
    paragraph,
    plain,
    scheduler_option,
    split_option,
)

if TYPE_CHECKING:
    from entanglement.studies.study import StudyResult


class NumberList(click.ParamType):
    name = "A,B,..."

    def __init__(self, item: click.ParamType) -> None:
        self.item = item

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple:
        return tuple(self.item.convert(part, param, ctx) for part in value.split(","))


@click.command()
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
    from entanglement.studies.main import study as run

    out = out or Path(f"{kind}-runs.csv")
    result = run(kind, out=out, **options)
    emit({"out": out, **plain(result)}, _describe(result, out), as_json)


def _describe(result: "StudyResult", out: Path) -> str:
    intrinsic = result.settings["intrinsic"]
    shown = sorted({intrinsic[(len(intrinsic) - 1) * fifth // 5] for fifth in range(6)})

    def found(level: float, dimensions: list[int]) -> list[float | None]:
        return [
            run["sample_complexity"]
            for run in result.runs
            if run["entanglement"] == level and run["intrinsic"] in dimensions
        ]

    def mean(values: list[float | None]) -> str:
        known = [value for value in values if value is not None]
        spec = ".4f" if result.settings["kind"] == "images" else ",.0f"
        return number(statistics.fmean(known) if known else None, spec)

    rows = [
        [
            f"{level:g}",
            *(mean(found(level, [x])) for x in shown),
            found(level, intrinsic).count(None),
        ]
        for level in result.settings["levels"]
    ]
    header = ["level", *(f"intrinsic {dimension}" for dimension in shown), "censored"]
    unit = (
        "share of the training images" if result.settings["kind"] == "images" else "training size"
    )
    earlier = f" ({result.resumed} were there already)" if result.resumed else ""
    return "\n".join(
        [
            format_table(header, rows),
            "",
            paragraph(
                f"The mean {unit} at which test accuracy reaches {result.settings['target']:g}, "
                "by level of entanglement and intrinsic dimension. A censored run never reached "
                "it, and is in no mean."
            ),
            paragraph(
                f"{len(result.runs)} runs are in {out}{earlier}. Next: entangle regress {out}"
            ),
        ]
    )
