"""One run of ``pick``: its steps, and what they have found so far."""

import copy
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.common.workers import training_processes
from entanglement.measures.separation.held_out import wilson_interval
from nasprobe.costs import COSTS, Limits
from nasprobe.networks.specimen import Specimen
from nasprobe.picking import advice, rebuilding
from nasprobe.picking.baselines import LINEAR, beats, fit_boosting, fit_linear
from nasprobe.picking.candidates import Pool, scorer_for
from nasprobe.picking.choice import Choice
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, Marks, scaling_of
from nasprobe.picking.planning import plan_for, spaces_for
from nasprobe.picking.race import Finalist, Race
from nasprobe.picking.splitting import Split
from nasprobe.report.evidence import gather

# Each is a share of the time that is left when its step starts.
EVIDENCE_SHARE, BASELINE_SHARE, SCORING_SHARE = 0.12, 0.06, 0.06
SCORED = 400
MIN_RANKED = 4
FINALIST_COLUMNS = [
    *("space", "arch", "score", "promise", "params", "flops"),
    *("trial_accuracy", "validation_accuracy", "epochs", "round"),
]


class Run:
    """Making one measures the data and fits the baselines. `search` then does steps 2 and 3."""

    def __init__(
        self,
        split: Split,
        space: Any,
        limits: Limits,
        timer: Timer,
        folder: Path,
        for_page: bool,
        scoring: dict[str, Any],
        **options: Any,
    ) -> None:
        self.split, self.given_space, self.limits, self.timer = split, space, limits, timer
        spaces, self.task = spaces_for(split.train, space, options["device"])
        self.scorers = [
            scorer_for(each, self.task, split.train, **scoring, **options) for each in spaces
        ]
        seconds = timer.share(EVIDENCE_SHARE)
        self.evidence = gather(split.train, lambda: seconds.left, for_page, **options)

        train, validation = (
            Labelled.of(each, self.task) for each in (split.train, split.validation)
        )
        scaling = scaling_of(train.X)
        self.linear = fit_linear(
            train, validation, self.task.classes, scaling, timer.share(BASELINE_SHARE)
        )
        self.boosting = None
        if self.task.form == "vectors":
            self.boosting = fit_boosting(
                train, validation, timer.share(BASELINE_SHARE), options["seed"]
            )
        options["jobs"] = training_processes(options["jobs"]) if options["device"] == "cpu" else 1
        self.race = Race(self.task, train, validation, scaling, folder, **options)
        self.pool: Pool | None = None
        self.linear_costs = self._linear_costs()

    def search(self) -> None:
        is_perfect = Marks.of(self.linear, self.race.validation).accuracy == 1
        if self.linear_costs and self.evidence.is_linear and is_perfect:
            return
        hardness, device = self.evidence.hardness, self.race.device
        plan = plan_for(hardness, self.split.train, self.timer.seconds, device)
        self.pool = Pool(self.scorers, self.limits, plan)
        self.pool.fill(SCORED, self.timer.share(SCORING_SHARE))
        self.race.run(self.pool, self.timer)

    def has_model(self) -> bool:
        return bool(self.linear_costs or self.race.ranked())

    def choice(self, settings: dict[str, Any], interrupted: bool) -> Choice:
        """Only here is the test split looked at."""
        split, data, ranked = self.split, self.split.train, self.race.ranked()
        winner: dict[str, Any] = {"latency_ms": None, **self._winner()}
        test = Labelled.of(split.test, self.task)
        accuracy = Marks.of(winner["model"], test).accuracy
        baselines = {
            "largest_class": float(np.mean(split.test.y == np.bincount(data.y).argmax())),
            LINEAR: Marks.of(self.linear, test).accuracy,
        }
        if self.boosting:
            baselines["gradient_boosting"] = self.boosting.score(test.X.numpy(), split.test.y)
        finalists = pd.DataFrame(
            map(self._row, ranked), columns=None if ranked else FINALIST_COLUMNS
        )
        shift, mirrored = vars(self.race.augmentation).values()
        choice = Choice(
            **winner,
            test_accuracy=accuracy,
            test_interval=wilson_interval(accuracy, split.n_tested),
            baselines=baselines,
            finalists=finalists,
            score_spearman=_spearman(finalists[["score", "trial_accuracy"]]),
            n_scored=len(self.pool.candidates) if self.pool else 0,
            capacity=vars(self.pool.capacity) if self.pool else None,
            samples={name: len(getattr(split, name).y) for name in ("train", "validation", "test")},
            augmentation={"shift": shift, "mirrored": [data.classes[code] for code in mirrored]},
            classes=data.classes,
            labels=data.labels,
            encoding=data.encoding,
            interrupted=interrupted,
            settings=settings,
            task=self.task,
            _brightest=data.X.max(),
        )
        warnings = [*data.warnings, *split.warnings, *self.evidence.warnings]
        if self.evidence.is_at_chance and advice.learnt_nothing(choice):
            warnings.append(advice.AT_CHANCE)
        if interrupted:
            warnings.append("Stopped early. This is the best model so far.")
        return replace(
            choice,
            advice=advice.advise(choice, self.evidence),
            warnings=(*dict.fromkeys(warnings),),
        )

    def _winner(self) -> dict[str, Any]:
        """The leader, unless the linear model may be returned and is as good."""
        validation = self.race.validation
        if self.pool and (ranked := self.race.ranked()):
            model, candidate = self.race.model(ranked[0]).eval(), ranked[0].candidate
            marks = (Marks.of(each, validation) for each in (model, self.linear))
            if not self.linear_costs or beats(*marks):
                name, arch = candidate.space.name, candidate.result.arch
                lines = rebuilding.build_lines(arch, self.given_space or name, self.task)
                known = {"space": name, "arch": arch, "rebuild": rebuilding.with_weights(lines)}
                return {"model": model, **known, **self.pool.costs(candidate)}
        lines = rebuilding.linear_lines(math.prod(self.task.input_shape), self.task.classes)
        known = {"space": LINEAR, "arch": LINEAR, "rebuild": rebuilding.with_weights(lines)}
        return {"model": self.linear, **known, **self.linear_costs}

    def _linear_costs(self) -> dict[str, float]:
        """Empty if it can't be returned: it misses a limit, or the user asked for a space."""
        flops = math.prod(self.task.input_shape) * self.task.classes
        size = flops + self.task.classes, flops
        protocol = self.scorers[0].protocol
        specimen = Specimen(lambda: copy.deepcopy(self.linear), lambda: size, self.task, protocol)
        costs = {name: COSTS[name].measure(specimen) for name in ("params", "flops", *self.limits)}
        fits = all(costs[name] <= most for name, most in self.limits.items())
        may_win = fits and self.given_space is None and self.limits.where is None
        return {COSTS[name].field: cost for name, cost in costs.items()} if may_win else {}

    def _row(self, finalist: Finalist) -> dict[str, Any]:
        assert self.pool
        candidate, (merit, epochs) = finalist.candidate, finalist.standing
        return {
            "space": candidate.space.name,
            "arch": candidate.result.arch,
            "score": candidate.result.score,
            "promise": candidate.promise,
            **self.pool.costs(candidate),
            "trial_accuracy": finalist.trial_accuracy,
            "validation_accuracy": merit[0],
            "epochs": epochs,
            "round": finalist.round.name,
        }


def _spearman(pairs: pd.DataFrame) -> float | None:
    if len(pairs) < MIN_RANKED or pairs.nunique().min() == 1:
        return None
    return float(pairs.corr("spearman").iloc[0, 1])
