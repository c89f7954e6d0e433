"""A decision and its evidence as one self-contained HTML page."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from entanglement import LearningCurve, Measurement
from entanglement.common import number, printable
from nasprobe.picking.evidence import Evidence
from nasprobe.result import Result
from nasprobe.searching.front import draw_front, draw_numbered, pareto_front

Rows = Sequence[Mapping[str, Any]]

DOUBTS_SHOWN = 8
BASELINES = {
    "largest_class": "Always the largest class",
    "mean": "Always the mean",
    "linear": "Linear model",
    "gradient_boosting": "Gradient boosting",
}
PERCENTAGES = "accuracy", "balanced_accuracy"
METRICS = {"balanced_accuracy": "balanced accuracy", "r2": "R\N{SUPERSCRIPT TWO}"}


def render(evidence: Evidence, scored: Sequence[Result], decision: Mapping[str, Any]) -> str:
    """``decision`` is the JSON of ``pick``, which has ``finalists``, or of ``report``."""
    finalists, metric = decision.get("finalists"), decision.get("metric", "")
    data, hardness, hardest = evidence.dataset, evidence.hardness, evidence.hardest_pair
    has_pictures = data.pictures is not None and len(decision["input_shape"]) != 2
    figures = dict.fromkeys(("heat_map", "boundary", "curve", "front", "finalists"), "")
    if isinstance(hardness, Measurement) and len(hardness.pairs) > 1:
        figures["heat_map"] = _embedded(hardness.draw_heat_map, height=4.2)
    if hardest and has_pictures:
        figures["boundary"] = _embedded(hardest.draw_boundary_samples, data, height=4.2)
    if evidence.curve:
        figures["curve"] = _embedded(_draw_curve, evidence.curve, data.has_numbers)
    if scored:
        figures["front"] = _embedded(_draw_front, scored, decision.get("results", finalists))
    if finalists:
        figures["finalists"] = _embedded(_draw_finalists, finalists, metric)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nasprobe.picking"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number, "count": short_count, "with_code": _with_code}
    templates.filters["score"] = lambda value: score_text(value, metric)
    return templates.get_template("report.html" if finalists is None else "pick.html").render(
        {**vars(evidence), **decision},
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
    for scale, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if rounded >= scale:
            return f"{rounded / scale:g}{letter}"
    return f"{rounded:g}"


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
        picture = pictures and _thumbnail(pictures.scaled(place))
        shown.append(
            {"text": "", **row, "where": printable(row.get("file", where)), "picture": picture}
        )
    return shown


def _embedded(draw: Callable[..., None], *data: Any, height: float = 3.4) -> str:
    """The ``data:`` address of what ``draw(axes, *data)`` draws."""
    figure = Figure(figsize=(5, height), layout="constrained")
    draw(figure.add_subplot(), *data)
    image = io.BytesIO()
    # Text stays text: a browser has fonts for any class name, and matplotlib has not.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=170, bbox_inches="tight", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _thumbnail(pixels: np.ndarray) -> str:
    """The ``data:`` address of an image ``(H, W, C)`` whose values go from 0 to 1."""
    shown = pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)
    picture, image = Image.fromarray((255 * shown.clip(0, 1)).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((96, 96))
    picture.save(image, "png")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _draw_front(axes: Axes, scored: Sequence[Result], marked: Rows) -> None:
    points = {result.arch: (result.flops, result.score) for result in scored}
    front = [points[result.arch] for result in pareto_front(scored, lambda result: result.flops)]
    draw_numbered(axes, [points[row["arch"]] for row in marked])
    draw_front(axes, front, list(points.values()), "Multiply-adds")
    axes.set_ylabel("Untrained score, as screened")


def _draw_finalists(axes: Axes, finalists: Rows, metric: str) -> None:
    points = [(row["score"], row["trial_score"]) for row in finalists]
    draw_numbered(axes, np.array(points, float).tolist())
    axes.set_xlabel("Untrained score")
    axes.set_ylabel(f"Validation {metric_name(metric)[:30]} after the trial", parse_math=False)
    if metric in PERCENTAGES:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_curve(axes: Axes, curve: LearningCurve, has_numbers: bool) -> None:
    curve.draw(axes)
    if has_numbers:
        axes.set_ylabel("Test R\N{SUPERSCRIPT TWO}")
