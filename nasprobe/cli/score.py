"""``nasprobe score``: some architectures, a user's model, or a whole space."""

import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import RESULT_SUFFIXES, UserPath, checked_output, common_options
from nasprobe.cli.options import (
    COUNT,
    Selection,
    make_scorer,
    method_option,
    out_option,
    scorer_options,
    selection_options,
    shape_option,
    take_selection,
)
from nasprobe.cli.ranking_output import deliver
from nasprobe.registry import import_model
from nasprobe.running.reporting import settings_of

if TYPE_CHECKING:
    from nasprobe.scorer import Scorer
    from nasprobe.searching.ranking import Ranking

WHOLE_SPACE_TOP = 10


class ScoreCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click would take -1, or a cell that starts with "-" for none, for an option. A space in
        # front makes it an argument.
        options = [option for option in self.params if isinstance(option, click.Option)]
        take_values = {name for option in options if not option.is_flag for name in option.opts}
        spaced = [
            f" {arg}" if re.match(r"-[\d\s,]", arg) and before not in take_values else arg
            for before, arg in itertools.pairwise(["", *args])
        ]
        return super().parse_args(ctx, spaced)


@click.command(cls=ScoreCommand)
@click.argument("archs", nargs=-1)
@click.option(
    "--from",
    "source",
    type=UserPath(exists=True, dir_okay=False),
    help="A file with one architecture a line, or a table with a column 'arch' or 'index'.",
)
@click.option("--sample", type=COUNT, help="Score this many random architectures.")
@click.option(
    "--model",
    "models",
    multiple=True,
    help="Your network: module:factory, or module:factory(depth=20).",
)
@method_option
@scorer_options()
@selection_options
@click.option("--top", type=COUNT, help="Results to show.  [default: 10 of a space, else all]")
@click.option("--shortlist", type=COUNT, help="Of a whole space, networks to score in full.")
@click.option("--blocks", multiple=True, help="A model's repeated cells, as in 'cells.*'.")
@click.option("--features", help="The part of a model whose output is its features.")
@shape_option
@out_option
@common_options
def score(
    archs: tuple[str, ...],
    source: Path | None,
    sample: int | None,
    models: tuple[str, ...],
    top: int | None,
    shortlist: int | None,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Score architectures without training them.

    ARCHS are cell strings or official indices. With none, and no --from, --sample or --model, the
    whole space is screened and a shortlist gets the full score.
    """
    if sum(map(bool, (archs or source, sample, models))) > 1:
        raise click.UsageError("Choose one of: architectures (or --from), --sample and --model.")
    checked_output(out, RESULT_SUFFIXES)
    selection = take_selection(options)
    scorer = make_scorer(options)

    from nasprobe.searching.meter import Meter
    from nasprobe.searching.ranking import finalists, rank_space, sample_archs, within

    space = scorer.space
    warnings: list[str] = []
    if shortlist and (
        archs or source or sample or models or selection.front or not scorer.screening
    ):
        warnings.append("--shortlist was not used: it is for the best geometry scores of a space.")
    if space.default_task and scorer.method.reads_geometry and not models:
        warnings += (
            f"--{name.replace('_', '-')} was not used: it is for --model, or your own space."
            for name in ("blocks", "features", "input_shape")
            if options[name]
        )
    meter = Meter(scorer, selection.limits, selection.front)
    given = [*map(space.parse, archs)]
    if source:
        from nasprobe.evaluation.arch_tables import read_archs

        given += read_archs(source, space.parse)
    if models:
        ranking = _rank_models(scorer, models, selection)
    elif sample:
        drawn = sample_archs(meter, sample)
        ranking = finalists(meter, scorer.measure_many(drawn), top, "those drawn")
        if len(drawn) < sample:
            warnings.append(f"Only {len(drawn):,} distinct architectures could be drawn.")
    elif given:
        fitting = within(meter, given, "those given")
        ranking = finalists(meter, scorer.measure_many(fitting), None, "those given")
    else:
        top = top or (None if selection.front else WHOLE_SPACE_TOP)
        ranking = rank_space(meter, top, shortlist)
    ranking.draw(selection.plot)
    if not ranking.front and (left_out := len(models or given) - len(ranking.results)) > 0:
        warnings.append(f"{left_out:,} past the limits were left out.")
    chosen = {"archs": archs, "from": source, "sample": sample, "models": models}
    settings = settings_of(
        scorer, options, **chosen, **selection.settings(ranking), top=top, shortlist=shortlist
    )
    deliver(scorer, ranking, settings, top, out, as_json, warnings)


def _rank_models(scorer: "Scorer", paths: tuple[str, ...], selection: Selection) -> "Ranking":
    from nasprobe.searching.meter import Meter
    from nasprobe.searching.ranking import finalists

    models = {path: import_model(path) for path in paths}
    measured = scorer.measure_many([models[path] for path in paths])
    results = [replace(result, arch=path) for result, path in zip(measured, paths, strict=True)]
    meter = Meter(scorer, selection.limits, selection.front, models)
    return finalists(meter, results, None, "the models")
