"""One run of ``pick``: its steps, and what they have found so far."""

import copy
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from entanglement.common import training_processes
from entanglement.data import Split
from nasprobe.costs import COSTS, Limits
from nasprobe.networks.specimen import Specimen
from nasprobe.picking import rebuilding
from nasprobe.picking.baselines import BOOSTING, LINEAR, fit_boosting, fit_linear, size_of
from nasprobe.picking.choice import Choice
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, Scaled, brightest_of, scaling_of
from nasprobe.picking.objective import BEYOND_CHANCE, UNDEFINED, Marks, Objective
from nasprobe.picking.planning import (
    LargeCandidates,
    RangeMeter,
    capacity_for,
    scorer_for,
    space_for,
)
from nasprobe.picking.race import Finalist, Race, Standing
from nasprobe.report.evidence import gather
from nasprobe.result import Result
from nasprobe.searching.guide import Guide

# Each is a share of the time that is left when its step starts. Most baselines need far less.
EVIDENCE_SHARE, LINEAR_SHARE, BOOSTING_SHARE = 0.12, 0.15, 0.4
MIN_RANKED = 4
NETWORK = "network"
# In standard errors, the lead that a model needs over a simpler one. A network is the best of many
# looks at the validation split, and on tables, where the baselines are as good, that flatters it.
NEEDED_LEAD, NETWORK_LEAD_ON_TABLES = 0.5, 1.5
FINALIST_COLUMNS = [
    *("space", "arch", "score", "params", "flops", "trial_score", "validation_score"),
    *("trial_accuracy", "validation_accuracy", "epochs", "trained_epochs", "round"),
]


class Contender(NamedTuple):
    """A model under its best decision rule, and its marks on the validation split."""

    model: Scaled
    marks: Marks


class Run:
    """Making one measures the data and fits the baselines. `search` then does steps 2 and 3."""

    def __init__(
        self,
        split: Split,
        objective: Objective,
        space: Any,
        limits: Limits,
        timer: Timer,
        folder: Path,
        for_page: bool,
        scoring: dict[str, Any],
        **options: Any,
    ) -> None:
        self.split, self.given_space, self.limits, self.timer = split, space, limits, timer
        self.objective = objective
        searched, self.task = space_for(split.train, space, options["device"])
        self.scorer = scorer_for(searched, self.task, split.train, **scoring, **options)
        seconds = timer.share(EVIDENCE_SHARE)
        self.evidence = gather(split.train, lambda: seconds.left, for_page, **options)

        parts = Labelled.of(split.train, self.task), Labelled.of(split.validation, self.task)
        scaling = scaling_of(parts[0].X)
        fits = {LINEAR: fit_linear(*parts, objective, scaling, timer.share(LINEAR_SHARE))}
        if self.task.form == "vectors":
            seconds = timer.share(BOOSTING_SHARE)
            fits[BOOSTING] = fit_boosting(*parts, objective, seconds, options["seed"])
        options["jobs"] = training_processes(options["jobs"]) if options["device"] == "cpu" else 1
        self.race = Race(self.task, objective, *parts, scaling, folder, **options)
        self.meter: RangeMeter | None = None
        self.scored: list[Result] = []
        self.cut_short = tuple(name for name, fit in fits.items() if fit.cut_short)
        self.baselines = {
            name: self._contender(fit.judged, fit.final) for name, fit in fits.items()
        }
        # The costs of those that may be handed over.
        self.allowed = {name: costs for name in fits if (costs := self._costs(fits[name].final))}

    def search(self) -> None:
        is_perfect = self.baselines[LINEAR].marks.is_perfect
        if LINEAR in self.allowed and self.evidence.is_linear and is_perfect:
            return
        top = capacity_for(self.evidence, self.split.train, self.timer.seconds, self.race.device)
        self.meter = RangeMeter(self.scorer, self.limits, top)
        guide = Guide(LargeCandidates(self.meter))
        self.scored = guide.pool  # which grows
        self.race.run(guide, self.timer)

    def has_model(self) -> bool:
        return bool(self.allowed or self.race.ranked())

    def choice(self, settings: dict[str, Any], interrupted: bool) -> Choice:
        """Only here is the test split looked at."""
        split, data, objective = self.split, self.split.train, self.objective
        winner: dict[str, Any] = {"latency_ms": None, **self._winner()}
        test = Labelled.of(split.test, self.task)
        rivals = {
            "mean" if data.has_numbers else "largest_class": objective.constant_marks(test),
            **{name: objective.marks(rival.model, test) for name, rival in self.baselines.items()},
        }
        marks = objective.marks(winner["model"], test)
        ranked, classes = self.race.ranked(), () if data.has_numbers else data.classes
        finalists = pd.DataFrame(
            map(self._row, ranked), columns=None if ranked else FINALIST_COLUMNS
        )
        shift, mirrored = vars(self.race.augmentation).values()
        return Choice(
            **winner,
            metric=objective.name,
            positive_class=objective.positive,
            test_score=marks.score,
            test_interval=marks.interval(split.test_units),
            test_accuracy=marks.accuracy,
            per_class=marks.per_class(classes),
            baselines={name: rival.score for name, rival in rivals.items()},
            cut_short=self.cut_short,
            ruled_out=tuple(name for name in self.baselines if name not in self.allowed),
            split=split.record,
            finalists=finalists,
            score_spearman=_spearman(finalists[["score", "trial_score"]]),
            n_scored=len(self.scored),
            capacity=self.meter.capacity if self.meter else None,
            samples={name: len(getattr(split, name).y) for name in ("train", "validation", "test")},
            augmentation={"shift": shift, "mirrored": [classes[code] for code in mirrored]},
            classes=classes,
            labels=data.labels[: len(classes)],
            encoding=data.encoding,
            brightest=brightest_of(data),
            interrupted=interrupted,
            settings=settings,
            task=self.task,
            warnings=(*data.warnings, *split.warnings, *self.evidence.warnings),
        )

    def _winner(self) -> dict[str, Any]:
        contenders = {name: self.baselines[name] for name in self.allowed}
        if ranked := self.race.ranked():
            leader = self.race.model(ranked[0]).eval()
            contenders[NETWORK] = self._contender(leader, leader)
        marks = {name: contender.marks for name, contender in contenders.items()}
        name = simplest_good(marks, is_table=self.task.form == "vectors")
        model = contenders[name].model
        if name == NETWORK:
            assert self.meter
            space, arch = ranked[0].space.name, ranked[0].result.arch
            lines = rebuilding.build_lines(arch, self.given_space or space, self.task)
            costs = self.meter.fields(arch)
        else:
            space, arch, costs = name, name, self.allowed[name]
            lines = rebuilding.linear_lines(math.prod(self.task.input_shape), self.task.classes)
        rebuild = rebuilding.TREES if name == BOOSTING else rebuilding.with_weights(lines, model)
        return {"model": model, "space": space, "arch": arch, "rebuild": rebuild, **costs}

    def _contender(self, judged: Scaled, final: Scaled) -> Contender:
        marks = self.objective.marks(judged, self.race.validation)
        if (shift := marks.best_shift()) is None:
            return Contender(final, marks)
        rule = torch.ones(len(shift)), torch.tensor(shift).float()
        model = Scaled(final.network, final.mean, final.deviation, *rule).eval()
        return Contender(model, marks.shifted(shift))

    def _costs(self, baseline: Scaled) -> dict[str, float]:
        """Empty if it can't be returned: it misses a limit, or the user asked for a network."""
        if self.given_space is not None or self.limits.where is not None:
            return {}
        size, protocol = size_of(baseline), self.scorer.protocol
        specimen = Specimen(lambda: copy.deepcopy(baseline), lambda: size, self.task, protocol)
        costs = {
            name: (COSTS[name].remeasure or COSTS[name].measure)(specimen)
            for name in ("params", "flops", *self.limits)
        }
        fits = all(costs[name] <= most for name, most in self.limits.items())
        return {COSTS[name].field: cost for name, cost in costs.items()} if fits else {}

    def _row(self, finalist: Finalist) -> dict[str, Any]:
        assert self.meter
        return {
            "space": finalist.space.name,
            "arch": finalist.result.arch,
            "score": finalist.result.score,
            **self.meter.fields(finalist.result.arch),
            "trial_score": _score(finalist.trial),
            "validation_score": _score(finalist.standing),
            "trial_accuracy": finalist.trial.accuracy,
            "validation_accuracy": finalist.standing.accuracy,
            "epochs": finalist.standing.epochs,
            "trained_epochs": max(finalist.trained_epochs, finalist.standing.epochs),
            "round": finalist.round.name,
        }


def simplest_good(contenders: dict[str, Marks], is_table: bool) -> str:
    """Of models that come simplest first, the one to hand over. None beats it beyond chance."""
    unbeaten = [
        name
        for name, marks in contenders.items()
        if all(rival.score_lead(marks) <= BEYOND_CHANCE for rival in contenders.values())
    ]
    best = unbeaten[0]
    for name in unbeaten[1:]:
        needed = NETWORK_LEAD_ON_TABLES if is_table and name == NETWORK else NEEDED_LEAD
        if contenders[name].lead(contenders[best]) > needed:
            best = name
    return best


def _score(standing: Standing) -> float:
    return score if (score := standing.merit[0]) > UNDEFINED else np.nan


def _spearman(pairs: pd.DataFrame) -> float | None:
    if len(pairs.dropna()) < MIN_RANKED or pairs.nunique().min() == 1:
        return None
    return float(pairs.corr("spearman").iloc[0, 1])
