"""The function ``write_report``: the evidence and the candidates of ``pick``, as a page."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from entanglement.common import plain, progress, user_path, write_text
from entanglement.data import Dataset, choose_rows, choose_split
from entanglement.measures import class_samples, estimate_dimensions, linear_error
from nasprobe.costs import Limit
from nasprobe.networks.probe import isolated
from nasprobe.picking.advice import AT_CHANCE, on_labels
from nasprobe.picking.candidates import capacity_of, guide_for, scorer_for
from nasprobe.picking.choice import build_lines
from nasprobe.picking.evidence import MAX_SAMPLES, Evidence, gather
from nasprobe.picking.page import render, short_count
from nasprobe.picking.settings import PickSettings
from nasprobe.result import Result
from nasprobe.scorer import Scorer
from nasprobe.searching.front import pareto_front
from nasprobe.searching.guide import Guide
from nasprobe.searching.ranking import best_first
from nasprobe.spaces.mixed import own_space
from nasprobe.spaces.space import Space, module_probe

SHOWN, BEST_SHOWN = 6, 3
VIEWED_SAMPLES = 1000
ESTIMATORS = "mle", "fisher_s"


@torch.inference_mode(False)
def write_report(
    dataset: Any = "digits",
    out: str | os.PathLike = "report.html",
    *,
    minutes: float = 5,
    max_params: Limit = None,
    max_flops: Limit = None,
    max_latency: Limit = None,
    space: str | Space | None = None,
    label: str | int | None = None,
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
    drop: str | Iterable[str | int] = (),
    embed: str | os.PathLike | None = None,
    image_size: int | None = None,
    split: str = "train",
    store: str | os.PathLike | None = None,
    scheduler: str | None = None,
    data_dir: str | os.PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    **other_limits: Limit,
) -> dict[str, Any]:
    """Write one page on how hard the data is and what suits it, and return its figures.

    The arguments are those of `pick`, but ``minutes`` is the training time that the networks
    should suit.
    """
    settings, page = PickSettings.of(dataset, locals()), user_path(out)
    settings.data.output(page, (".html", ".htm"), store)
    data = settings.data.load(settings.compute, limit=MAX_SAMPLES)
    data, _, held_out = choose_split(data, settings.compute.seed)
    with settings.applied():
        scorer = scorer_for(data, settings)
        evidence = gather(data, lambda: math.inf, True, settings.compute)
        guide = guide_for(data, scorer, evidence, settings, settings.seconds)
        shown = _shown(guide)
        views = _views(data, evidence, shown[:BEST_SHOWN], settings)

    hardest, task = evidence.hardest_pair, scorer.protocol.task
    names = [own_space(scorer.space, result.arch).name for result in shown]
    figures = {
        "answer": _answer(evidence, shown[0], names[0]),
        "advice": [*evidence.hardness.advice, *on_labels(evidence)],
        "results": [
            {"space": name, **result.to_dict(), **guide.meter.fields(result.arch)}
            | {"rebuild": build_lines(result.arch, space or name, task)}
            for name, result in zip(names, shown, strict=True)
        ],
        "n_scored": len(guide.pool),
        "capacity": capacity_of(guide),
        "input_shape": task.input_shape,
        "intrinsic_dimension": evidence.dimensions,
        "hardest_pair": hardest
        and {"classes": hardest.classes, "entanglement": hardest.entanglement},
        "views": views,
        "split": held_out,
        "settings": settings.to_dict(data, "dataset") | {"out": page},
        "warnings": [*dict.fromkeys([*data.warnings, *evidence.warnings])]
        + [AT_CHANCE] * evidence.is_at_chance,
    }
    write_text(page, render(evidence, guide.pool, figures := plain(figures)))
    return figures


def _shown(guide: Guide) -> list[Result]:
    """The first proposals and an even spread of the front below them, with the full score."""
    meter = guide.meter
    if not (best := list(filter(None, (guide.ask() for _ in range(BEST_SHOWN))))):
        raise meter.unmet()
    fitting = [result for result in guide.pool if meter.confirms(result.arch, carefully=False)]
    front = pareto_front(fitting, lambda result: result.flops)
    places = np.linspace(0, len(front) - 1, SHOWN - BEST_SHOWN + 1).round().astype(int)
    cheaper = dict.fromkeys(front[n].arch for n in places[1:] if front[n].arch not in best)
    return best_first(meter.scorer.measure_many(best)) + meter.scorer.measure_many(cheaper)


def _answer(evidence: Evidence, best: Result, space: str) -> str:
    if evidence.is_at_chance:
        return "The labels look like chance: check them before you choose a model"
    if evidence.is_linear:
        return "A linear model should be enough"
    return f"Start with a network of {short_count(best.params)} parameters, from {space}"


def _views(
    data: Dataset, evidence: Evidence, results: Sequence[Result], settings: PickSettings
) -> list[dict[str, Any]]:
    """The data as it is, and as each untrained network sees it.

    Each has the dimension of the whole, and the hardest pair's entanglement, on the same samples.
    """
    seed, unstored = settings.compute.seed, replace(settings, scoring={})

    def scorer_on(rows: np.ndarray) -> Scorer:
        return scorer_for(data.take(rows), unstored, method="screen", samples=len(rows))

    whole, hardest, views = scorer_on(choose_rows(len(data.y), VIEWED_SAMPLES, seed)), None, []
    if pair := evidence.hardest_pair:
        codes = np.array([data.class_index(name) for name in pair.classes])
        members = class_samples(data.y, codes, VIEWED_SAMPLES // 2, seed)
        hardest = scorer_on(np.concatenate([*members.values()]))
    for result in progress([None, *results], "Untrained features"):
        points, error = _features(whole, result), None
        if hardest:
            labels = hardest.protocol.labels().cpu().numpy()
            error = linear_error(_features(hardest, result), labels, seed=seed)
        views.append(
            {
                "arch": result and result.arch,
                "index": result and result.index,
                "n_features": points.shape[1],
                "intrinsic_dimension": estimate_dimensions(points, ESTIMATORS, seed),
                "entanglement": error,
            }
        )
    return views


def _features(scorer: Scorer, network: Result | None) -> np.ndarray:
    """Those of one initialisation or, with no network, the samples themselves."""
    protocol = scorer.protocol
    if network is None:
        return protocol.inputs(protocol.task)[: protocol.samples].flatten(1).double().numpy()
    with isolated(protocol):
        probe = module_probe(scorer.space, network.arch, protocol)
        return probe.features(range(1), full_size=True)[0, 0].detach().double().cpu().numpy()
