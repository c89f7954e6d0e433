"""``nasprobe score`` and ``search``, and the ranking that both show."""

import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import (
    RESULT_SUFFIXES,
    WIDTH,
    UserPath,
    checked_output,
    common_options,
    emit,
    format_table,
    number,
    paragraph,
    write_result,
)
from nasprobe.cli.options import (
    COUNT,
    Selection,
    import_function,
    make_scorer,
    method_option,
    out_option,
    scorer_options,
    selection_options,
    shape_option,
    take_selection,
)
from nasprobe.costs import COSTS
from nasprobe.registry import PAPER_MEASURES, import_model
from nasprobe.running.reporting import settings_of, warnings_about

if TYPE_CHECKING:
    from nasprobe.result import Result
    from nasprobe.scorer import Scorer
    from nasprobe.searching.ranking import Ranking

WHOLE_SPACE_TOP = 10
SHOWN_MEASURES = ("fisher_s", "f_mean", "f_std", "cmean", "cstd")
FORMATS = {"accuracy": "#.5g", "gain": "+#.3g"}
UNSHOWN = ("params", "flops", "error", "training")  # of a ranking's own columns
RULES = {
    "rule_low_risk": "low risk (FisherS <= 2)",
    "rule_top": "among the best (FisherS 1.5-2.5, with f_mean 85-88 or cmean_all 90-92.5)",
}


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
    _deliver(scorer, ranking, settings, top, out, as_json, warnings)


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
    _deliver(scorer, ranking, settings, top, out, as_json, warnings)


def _rank_models(scorer: "Scorer", paths: tuple[str, ...], selection: Selection) -> "Ranking":
    from nasprobe.searching.meter import Meter
    from nasprobe.searching.ranking import finalists

    models = {path: import_model(path) for path in paths}
    measured = scorer.measure_many([models[path] for path in paths])
    results = [replace(result, arch=path) for result, path in zip(measured, paths, strict=True)]
    meter = Meter(scorer, selection.limits, selection.front, models)
    return finalists(meter, results, None, "the models")


def _deliver(
    scorer: "Scorer",
    ranking: "Ranking",
    settings: dict[str, Any],
    top: int | None,
    out: Path | None,
    as_json: bool,
    warnings: list[str] | None = None,
) -> None:
    shown = ranking.results[:top]
    payload = {
        "results": ranking.rows(top),
        "n_scored": len(ranking.results) + ranking.n_omitted,
        "n_screened": len(ranking.screened),
        "networks_run": sum(part.networks_run for part in (scorer, scorer.screening) if part),
        "settings": settings,
        "warnings": [
            *(warnings or ()),
            *ranking.warnings,
            *warnings_about(scorer, ranking.results),
        ],
    }
    if ranking.baseline:
        payload["baseline"] = ranking.row(ranking.baseline)
    if out:
        rows, screened = ranking.rows(), ranking.screened_rows()
        write_result(out, payload | {"results": rows, "screened_only": screened}, rows + screened)
    emit(payload, _describe(scorer, ranking, shown), as_json)


def _describe(scorer: "Scorer", ranking: "Ranking", shown: list["Result"]) -> str:
    space, method, protocol = scorer.space, scorer.method, scorer.protocol
    measures = [name for name in SHOWN_MEASURES if name in method.paper_measures(protocol)]
    has_index = shown[0].index is not None
    is_named = "input_shape" not in shown[0].details
    best, baseline = shown[0], ranking.baseline
    if baseline and baseline.arch not in {result.arch for result in shown}:
        shown = [*shown, baseline]
    columns = ranking.more(best)
    is_trained = "accuracy" in columns
    has_error = shown[0].score_se is not None and not is_trained
    ties = [_is_tied(best, result) for result in shown]
    ties[0] = any(ties[1:])
    more = [name for name in columns if name not in UNSHOWN]
    rows = [
        [
            *([result.index] if has_index else []),
            (space.short_name(result.arch) if is_named else result.arch)
            + " *" * bool(baseline and baseline.arch == result.arch),
            _score(result),
            *([number(result.score_se) + (" =" if is_tied else "  ")] if has_error else []),
            _millions(result.params, 3),
            _millions(result.flops, 1),
            *(_figure(name, ranking.more(result)[name]) for name in more),
            *(number(getattr(result, m), ".2f" if m == "fisher_s" else ".1f") for m in measures),
        ]
        for result, is_tied in zip(shown, ties, strict=True)
    ]
    first = ["index"] * has_index + [space.short_heading if is_named else "model"]
    header = [*first, "score", *["se  "] * has_error, "params", "flops", *more, *measures]
    if ranking.front:
        first, header = ["row", *first], ["row", *header]
        rows = [[place, *row] for place, row in enumerate(rows, start=1)]
    # A cell that is cut short can't be told from another, so measures give way first.
    while header[-1] in measures and _width([header, *rows]) > WIDTH:
        header, rows = header[:-1], [row[:-1] for row in rows]
    parts = [format_table(header, rows, len(first))]

    name = "calibrated " * bool(scorer.calibration) + method.name
    guide = f"Higher is better: {name} scores, on {protocol.data.name}, without training."
    if is_trained:
        guide += (
            f" accuracy is from your function, which ran on {len(ranking.columns):,} networks. "
            "The most accurate is first, and a dash marks a training that failed."
        )
    elif ranking.screened:
        guide += (
            f" {len(ranking.screened):,} architectures were screened, and the best "
            f"{len(ranking.results) + ranking.n_omitted:,} given the full score."
        )
    if baseline:
        guide += f" * marks your baseline, and gain is in {'accuracy' if is_trained else 'score'}."
    if "separation" in best.details:
        guide += " The score reads your labels too."
    if ranking.front:
        guide += f" No other has both a higher score and fewer {COSTS[ranking.front].unit}."
    if "latency_ms" in more:
        guide += (
            f" latency_ms is for one sample, on one thread of this machine ({protocol.device})."
        )
    if has_error:
        guide += " se is the score's standard error"
        guide += "; = marks those that are tied with the best." if ties[0] else "."
    if "fisher_s" in header:
        guide += " fisher_s is the dimension of the features."
    if set(header) & set(SHOWN_MEASURES[1:]):
        guide += " The angles are in degrees."
    if any(result.status != "ok" for result in shown):
        guide += " A dash for a score marks a network that could not be scored."
    parts.append(paragraph(guide))
    if len(shown) > 1 and shown[0].status == "ok":
        parts.append(f"Best:\n{shown[0].arch}")
    if "blocks" in (details := shown[0].details):
        parts.append(f"Input: {details['input_shape']}. To see each layer, run nasprobe layers.")
    parts += [_paper_measures(result) for result in shown if "rule_top" in result.details]
    return "\n\n".join(parts)


def _is_tied(best: "Result", other: "Result") -> bool:
    """Within two standard errors of their difference."""
    if best.score_se is None or other.score_se is None:
        return False
    return best.score - other.score <= 2 * math.hypot(best.score_se, other.score_se)


def _width(lines: list[list[Any]]) -> int:
    return (
        sum(2 + max(len(str(cell)) for cell in column) for column in zip(*lines, strict=True)) - 2
    )


def _figure(name: str, value: float | None) -> str:
    is_count = value is not None and value % 1 == 0
    return number(value, FORMATS.get(name, ",.0f" if is_count else "#.4g"))


def _millions(count: int, decimals: int) -> str:
    """A count that would show fewer than two digits is given whole."""
    return f"{count / 1e6:.{decimals}f}M" if count >= 10 ** (7 - decimals) else f"{count:,}"


def _score(result: "Result") -> str:
    if result.status != "ok":
        return "-"
    return format(result.score, ".3f" if abs(result.score) < 1e4 else ".3e")


def _paper_measures(result: "Result") -> str:
    row = result.to_dict()
    table = [[name, number(row[name]), number(row[f"{name}_sd"])] for name in PAPER_MEASURES]
    rules = [f"{'yes' if row[rule] else 'no '}  {text}" for rule, text in RULES.items()]
    lines = result.arch, format_table(["measure", "mean", "sd"], table), "The paper's rules:"
    return "\n".join([*lines, *rules])
