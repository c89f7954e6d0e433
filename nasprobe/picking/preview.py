"""The function ``write_report``: the first two steps of ``pick``, as a page."""

import math
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from entanglement.common.compute import at_most_threads, resolve_device
from entanglement.common.errors import check_integer
from entanglement.common.files import checked_output, plain, write_text
from entanglement.common.paths import user_path
from entanglement.common.version import VERSION
from entanglement.common.workers import resolve_jobs
from entanglement.data import load_dataset, resolve_data_dir
from entanglement.data.holdout import choose_split
from entanglement.data.split_keys import described
from nasprobe.costs import Limit, Limits
from nasprobe.picking import advice
from nasprobe.picking.candidates import Candidate, Pool, scorer_for
from nasprobe.picking.clock import Timer, to_seconds
from nasprobe.picking.planning import plan_for, spaces_for
from nasprobe.picking.rebuilding import build_lines
from nasprobe.picking.views import views_of
from nasprobe.report.evidence import MAX_SAMPLES, Evidence, gather
from nasprobe.report.page import render, short_count
from nasprobe.result import NetworkWarning
from nasprobe.scorer import Scorer
from nasprobe.searching.front import pareto_front
from nasprobe.spaces.space import Space

SCORED, SHOWN, BEST_SHOWN = 200, 6, 3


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
    spaces, task = spaces_for(data, space, device)
    options: dict[str, Any] = {"seed": seed, "jobs": jobs, "device": device}
    scoring: dict[str, Any] = {"store": store, "scheduler": scheduler}

    with (
        warnings.catch_warnings(action="ignore", category=NetworkWarning),
        at_most_threads(jobs),
    ):
        scorers = {each.name: scorer_for(each, task, data, **scoring, **options) for each in spaces}
        evidence = gather(data, lambda: math.inf, True, **options)
        pool = Pool([*scorers.values()], limits, plan_for(evidence, data, seconds, device))
        pool.fill(SCORED, Timer(math.inf))
        shown = _shown(pool, scorers)
        views = views_of(data, task, evidence.hardest_pair, shown[:BEST_SHOWN], **options)

    hardest = evidence.hardest_pair
    found = {
        "answer": _answer(evidence, shown[0]),
        "advice": [*evidence.hardness.advice, *advice.on_labels(evidence)],
        "results": [
            {
                "space": each.space.name,
                **each.result.to_dict(),
                "promise": each.promise,
                **pool.costs(each),
            }
            | {"rebuild": build_lines(each.result.arch, space or each.space.name, task)}
            for each in shown
        ],
        "n_scored": len(pool.candidates),
        "capacity": pool.capacity,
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
            "space": space if space is None or isinstance(space, str) else spaces[0].name,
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
    write_text(
        page,
        render(evidence, [each.as_promised for each in pool.candidates], found := plain(found)),
    )
    return found


def _shown(pool: Pool, scorers: dict[str, Scorer]) -> Sequence[Candidate]:
    """The most promising and an even spread of the front below it, with the full score."""
    fitting = pool.choose({}, len(pool.candidates), carefully=False)
    by_arch = {each.result.arch: each for each in fitting}
    front = pareto_front([each.as_promised for each in fitting], lambda each: each.flops)
    places = np.linspace(0, len(front) - 1, SHOWN - BEST_SHOWN + 1).round().astype(int)
    best = sorted(fitting[:BEST_SHOWN], key=lambda each: -each.promise)
    chosen = dict.fromkeys([*best, *(by_arch[front[n].arch] for n in places)])
    return [replace(c, result=scorers[c.space.name].measure(c.result.arch)) for c in chosen]


def _answer(evidence: Evidence, best: Candidate) -> str:
    if evidence.is_at_chance:
        return "The labels look like chance: check them before you choose a model"
    if evidence.is_linear:
        return "A linear model should be enough"
    size = short_count(best.result.params)
    return f"Start with a network of {size} parameters, from {best.space.name}"
