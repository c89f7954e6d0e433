"""``nasprobe search``: the best architectures that a budget of tries can find."""

from pathlib import Path
from typing import Any

import click

from entanglement.common import RESULT_SUFFIXES, checked_output, common_options
from nasprobe.cli.options import (
    COUNT,
    import_function,
    make_scorer,
    method_option,
    out_option,
    scorer_options,
    selection_options,
    take_selection,
)
from nasprobe.cli.ranking_output import deliver
from nasprobe.running.reporting import settings_of


@click.command()
@click.option(
    "--algorithm", help="evolution, random or guided.  [default: evolution; guided with --evaluate]"
)
@click.option("--budget", type=COUNT, help="Networks to try, or to train.  [default: 300, or 40]")
@click.option(
    "--evaluate",
    help="Your function from an architecture to its accuracy: package.module:function.",
)
@click.option("--baseline", help="An architecture to start from, and to set the finds beside.")
@selection_options
@method_option
@scorer_options()
@click.option("--top", type=COUNT, help="Results to show.  [default: all with a full score]")
@click.option("--shortlist", type=COUNT, help="Networks to score in full.  [default: a tenth]")
@out_option
@common_options
def search(
    algorithm: str | None,
    budget: int | None,
    evaluate: str | None,
    baseline: str | None,
    top: int | None,
    shortlist: int | None,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Search a space by its scores alone, or let them guide your own trainings."""
    checked_output(out, RESULT_SUFFIXES)
    selection = take_selection(options)

    from nasprobe.searching.algorithms import GUIDED, checked_budget, run_search
    from nasprobe.searching.meter import Meter

    algorithm, budget = checked_budget(algorithm or (GUIDED if evaluate else "evolution"), budget)
    train = import_function(evaluate) if evaluate else None
    scorer = make_scorer(options)
    meter = Meter(scorer, selection.limits, selection.front)
    ranking = run_search(meter, algorithm, budget, shortlist, top, train, baseline)
    ranking.draw(selection.plot)
    tried = len(ranking.columns) if train else len(ranking.results) + ranking.n_omitted
    if ranking.screened and not train:
        tried = len(ranking.screened)
    warnings = [f"Only {tried:,} distinct networks were found to try."] if tried < budget else []
    if shortlist and (train or ranking.front or not ranking.screened):
        warnings.append("--shortlist was not used: it is for a search of the best geometry scores.")
    chosen = {"algorithm": algorithm, "budget": budget, "top": top, "shortlist": shortlist}
    chosen |= {"evaluate": evaluate, "baseline": baseline}
    settings = settings_of(scorer, options, **chosen, **selection.settings(ranking))
    deliver(scorer, ranking, settings, top, out, as_json, warnings)
