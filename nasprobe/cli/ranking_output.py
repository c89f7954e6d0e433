"""Showing and saving a ranking, for ``score`` and ``search``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from entanglement.common import WIDTH, emit, format_table, number, paragraph, write_result
from nasprobe.costs import COSTS
from nasprobe.registry import PAPER_MEASURES
from nasprobe.running.reporting import warnings_about

if TYPE_CHECKING:
    from nasprobe.result import Result
    from nasprobe.scorer import Scorer
    from nasprobe.searching.ranking import Ranking

SHOWN_MEASURES = ("fisher_s", "f_mean", "f_std", "cmean", "cstd")
FORMATS = {"accuracy": "#.5g", "gain": "+#.3g"}
UNSHOWN = ("params", "flops", "error", "training")  # of a ranking's own columns
RULES = {
    "rule_low_risk": "low risk (FisherS <= 2)",
    "rule_top": "among the best (FisherS 1.5-2.5, with f_mean 85-88 or cmean_all 90-92.5)",
}


def deliver(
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
            *(number(ranking.more(result)[name], FORMATS.get(name, "#.4g")) for name in more),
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
