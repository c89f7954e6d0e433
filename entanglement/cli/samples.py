"""``entangle samples``: the learning curve, and the training size that reaches a target."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    FILE,
    chosen_data,
    common_options,
    emit,
    format_table,
    labelled_options,
    number,
    paragraph,
    plain,
    plot_option,
)

if TYPE_CHECKING:
    from entanglement.samples.needed import SampleComplexity


@click.command()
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

    from entanglement.samples.needed import sample_complexity

    result = sample_complexity(data, **options)
    emit(plain(result), _describe(result), as_json)


def _describe(result: "SampleComplexity") -> str:
    rows = [
        [f"{at.size:,}", *map(number, (at.accuracy, min(at.accuracies), max(at.accuracies)))]
        for at in result.curve
    ]
    settings = result.settings
    metric, confidence = settings["metric"], f"{settings['confidence']:.0%} interval"
    expected = [
        [
            f"{each.size // result.n_samples} times the data",
            f"{each.size:,}",
            number(each.accuracy),
            "-".join(map(number, each.interval)),
        ]
        for each in result.expected
    ]
    model = (
        settings["model"] or settings.get("baseline") or f"a small {settings['network'].upper()}"
    )
    notes = [f"Sizes count all {len(result.classes)} classes."] if result.classes else []
    notes.append(
        f"The scores are those of {model}, on {settings['test_size']:,} held-out samples, over "
        f"{settings['repeats']} splits. Another model may need fewer samples."
    )
    if result.split and result.split.kind != "random":
        notes.append(result.split.reason)
    if result.baselines:
        scores = ", ".join(f"{name} {number(score)}" for name, score in result.baselines.items())
        notes.append(f"At the largest size, the baselines score: {scores}.")
    if result.leaks:
        notes.append(
            f"Without {', '.join(map(repr, result.leaks))}, which may give the label away, the "
            f"score there is {number(result.without_leaks)}."
        )
    return "\n\n".join(
        [
            format_table(["training size", f"test {metric}", "lowest", "highest"], rows, text=0),
            format_table(["extrapolated to", "training size", metric, confidence], expected),
            paragraph(_verdict(result, f"A test {metric} of {result.target:g}", confidence)),
            paragraph(" ".join(notes)),
        ]
    )


def _verdict(result: "SampleComplexity", goal: str, confidence: str) -> str:
    needed, (low, high), last = result.samples_needed, result.interval, result.curve[-1]
    chance = (
        f"The chance that {result.expected[-1].size:,} samples are enough is {result.chance:.0%}."
    )
    if needed is None and result.cut_short:
        return f"{goal} was not reached, but the run was too short to tell: {result.cut_short}."
    if needed is None:
        return (
            f"{goal} looks out of reach: the curve ends at {last.accuracy:.3f}, and its likeliest "
            f"trend does not get there. {chance}"
        )
    span = f"{low:,} to {high:,}" if high else f"{low:,} or more"
    answer = f"about {needed:,} samples ({confidence}: {span})"
    if not result.extrapolated:
        return f"{goal} takes {answer}."
    return (
        f"{goal} would take {answer}. That is an extrapolation, since the measured curve ends at "
        f"{last.size:,}. {chance}"
    )
