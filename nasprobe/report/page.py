"""A decision and its evidence as one self-contained HTML page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
from markupsafe import Markup, escape

from entanglement.common import number, printable
from entanglement.measuring.records import Measurement
from entanglement.plots.boundary_samples import draw_boundary_samples
from entanglement.plots.heat_map import draw_heat_map
from nasprobe.report.evidence import Evidence
from nasprobe.report.figures import draw_finalists, draw_front, draw_scores, embedded, thumbnail
from nasprobe.result import Result
from nasprobe.searching.front import pareto_front

DOUBTS_SHOWN = 8
BASELINES = {
    "largest_class": "Always the largest class",
    "mean": "Always the mean",
    "linear": "Linear model",
    "gradient_boosting": "Gradient boosting",
}
PERCENTAGES = "accuracy", "balanced_accuracy"
METRICS = {"balanced_accuracy": "balanced accuracy", "r2": "R\N{SUPERSCRIPT TWO}"}


def render(evidence: Evidence, scored: Sequence[Result], found: Mapping[str, Any]) -> str:
    """``found`` is the JSON of ``pick``, which has ``finalists``, or of ``report``."""
    data, finalists, metric = evidence.dataset, found.get("finalists"), found.get("metric", "")
    hardness, hardest = evidence.hardness, evidence.hardest_pair
    has_pictures = data.pictures is not None and len(found["input_shape"]) != 2
    front = pareto_front(scored, lambda result: result.flops)
    figures = {
        "heat_map": isinstance(hardness, Measurement)
        and len(hardness.pairs) > 1
        and embedded(draw_heat_map, hardness.classes, hardness.pairs, size=(5, 4.2)),
        "boundary": has_pictures
        and hardest
        and embedded(draw_boundary_samples, data, hardest, size=(5, 4.2)),
        "curve": evidence.curve and embedded(draw_scores, evidence.curve.points, data.has_numbers),
        "front": scored and embedded(draw_front, scored, front, found.get("results", finalists)),
        "finalists": finalists
        and embedded(draw_finalists, finalists, metric_name(metric), metric in PERCENTAGES),
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nasprobe.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number, "count": short_count, "with_code": _with_code}
    templates.filters["score"] = lambda value: score_text(value, metric)
    return templates.get_template("report.html" if finalists is None else "pick.html").render(
        {**vars(evidence), **found},
        figures=figures,
        hardest=hardest,
        metric_name=metric_name(metric),
        is_overlapping=evidence.is_overlapping,
        doubts=_doubts(evidence, has_pictures),
        baseline_names=BASELINES,
    )


def metric_name(metric: str) -> str:
    return METRICS.get(metric, metric)


def score_text(value: float | None, metric: str) -> str:
    """Accuracies are percentages, and an error in the target's units keeps three digits.

    >>> score_text(0.9214, "accuracy"), score_text(0.9214, "r2"), score_text(-21408.3, "neg_...")
    ('92.1%', '0.921', '-21,408')
    """
    size = abs(value or 0)
    digits = ",.0f" if size >= 1000 else "#.3g" if metric.startswith("neg_") else "z.3f"
    return number(value, ".1%" if metric in PERCENTAGES else digits).rstrip(".")


def short_count(value: float) -> str:
    """Three digits and a multiple.

    >>> short_count(938_400), short_count(999_700), short_count(51)
    ('938k', '1M', '51')
    """
    rounded = float(f"{value:.3g}")
    scale, letter = next(
        each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if max(rounded, 1) >= each[0]
    )
    return f"{rounded / scale:g}{letter}"


def _with_code(sentence: str) -> Markup:
    """Commands are written between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _doubts(evidence: Evidence, has_pictures: bool) -> list[dict[str, Any]]:
    if evidence.audit is None:
        return []
    data, shown = evidence.dataset, []
    pictures = replace(data, X=data.pictures) if has_pictures else None  # type: ignore[arg-type]
    doubted = evidence.audit.samples.query("doubtful").nlargest(DOUBTS_SHOWN, "doubt")
    for place, row in doubted.to_dict("index").items():
        where = f"line {row['line']}" if "line" in row else f"row {data.source_rows[place]}"
        picture = pictures and thumbnail(pictures.scaled(place))
        shown.append(
            {"text": "", **row, "where": printable(row.get("file", where)), "picture": picture}
        )
    return shown
