"""The function ``write_report``: the first two steps of ``pick``, as a page."""

import math
import os
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from entanglement.common import (
    VERSION,
    at_most_threads,
    check_integer,
    checked_output,
    plain,
    resolve_device,
    resolve_jobs,
    user_path,
    write_text,
)
from entanglement.data import choose_split, described, load_dataset, resolve_data_dir
from nasprobe.costs import Limit, Limits
from nasprobe.picking import advice
from nasprobe.picking.clock import to_seconds
from nasprobe.picking.planning import (
    LargeCandidates,
    RangeMeter,
    capacity_for,
    scorer_for,
    space_for,
)
from nasprobe.picking.rebuilding import build_lines
from nasprobe.picking.views import views_of
from nasprobe.report.evidence import MAX_SAMPLES, Evidence, gather
from nasprobe.report.page import render, short_count
from nasprobe.result import NetworkWarning, Result
from nasprobe.searching.front import pareto_front
from nasprobe.searching.guide import Guide
from nasprobe.searching.ranking import best_first
from nasprobe.spaces.mixed import own_space
from nasprobe.spaces.space import Space

SHOWN, BEST_SHOWN = 6, 3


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
) -> dict[str, Any]:
    """Write one page on how hard the data is and what suits it, and return its figures.

    The arguments are those of `pick`, but ``minutes`` is the training time that the networks
    should suit.
    """
    seconds, page = to_seconds(minutes), user_path(out)
    limits = Limits.parse(max_params=max_params, max_flops=max_flops, max_latency=max_latency)
    seed, jobs, device = (
        check_integer("seed", seed, 0),
        resolve_jobs(jobs),
        str(resolve_device(device)),
    )
    checked_output(page, (".html", ".htm"), [dataset, label, store])
    reading: dict[str, Any] = {"label": label, "split": split, "data_dir": data_dir}
    reading |= {"drop": drop, "embed": embed, "image_size": image_size, "target_kind": target_kind}
    keys = {"group": group, "time": time}
    data = load_dataset(dataset, limit=MAX_SAMPLES, seed=seed, device=device, **reading, **keys)
    data, _, held_out = choose_split(data, seed)
    searched, task = space_for(data, space, device)
    options: dict[str, Any] = {"seed": seed, "jobs": jobs, "device": device}
    scoring: dict[str, Any] = {"store": store, "scheduler": scheduler}

    with (
        warnings.catch_warnings(action="ignore", category=NetworkWarning),
        at_most_threads(jobs),
    ):
        scorer = scorer_for(searched, task, data, **scoring, **options)
        evidence = gather(data, lambda: math.inf, True, **options)
        meter = RangeMeter(scorer, limits, capacity_for(evidence, data, seconds, device))
        shown = _shown(guide := Guide(LargeCandidates(meter)))
        views = views_of(data, scorer, evidence.hardest_pair, shown[:BEST_SHOWN], **options)

    hardest = evidence.hardest_pair
    names = [own_space(searched, result.arch).name for result in shown]
    found = {
        "answer": _answer(evidence, shown[0], names[0]),
        "advice": [*evidence.hardness.advice, *advice.on_labels(evidence)],
        "results": [
            {"space": name, **result.to_dict(), **meter.fields(result.arch)}
            | {"rebuild": build_lines(result.arch, space or name, task)}
            for name, result in zip(names, shown, strict=True)
        ],
        "n_scored": len(guide.pool),
        "capacity": meter.capacity,
        "input_shape": task.input_shape,
        "intrinsic_dimension": evidence.dimensions,
        "hardest_pair": hardest
        and {"classes": hardest.classes, "entanglement": hardest.entanglement},
        "views": views,
        "split": held_out,
        "settings": {
            "version": VERSION,
            "dataset": data.name,
            "minutes": minutes,
            **limits.settings(),
            "space": space if space is None or isinstance(space, str) else searched.name,
            **reading,
            **{name: described(key) for name, key in keys.items()},
            "data_dir": resolve_data_dir(data_dir),
            **options,
            **scoring,
            "out": page,
        },
        "warnings": [*dict.fromkeys([*data.warnings, *evidence.warnings])]
        + [advice.AT_CHANCE] * evidence.is_at_chance,
    }
    write_text(page, render(evidence, guide.pool, found := plain(found)))
    return found


def _shown(guide: Guide) -> list[Result]:
    """The first proposals and an even spread of the front below them, with the full score."""
    meter = guide.candidates.meter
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
