"""Successive halving: a guided search of brief trials, whose best then train for longer."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from entanglement.common import own_random_state, run_tasks, showing_progress
from nasprobe.inputs.tasks import Task
from nasprobe.picking.augmenting import Augmentation, safe_augmentation
from nasprobe.picking.clock import Timer, ticking
from nasprobe.picking.export import write_with
from nasprobe.picking.models import Labelled, Scaled
from nasprobe.picking.objective import Objective
from nasprobe.picking.recipe import Cycle, channels_last, train
from nasprobe.result import Result
from nasprobe.searching.guide import Guide
from nasprobe.spaces import SPACES
from nasprobe.spaces.mixed import own_space
from nasprobe.spaces.space import Space


class Round(NamedTuple):
    name: str
    share: float
    """Of the time that is left when it starts."""
    epochs: int


TRIAL, SEMIFINAL, FINAL = (
    Round("trial", 0.22, 20),
    Round("semifinal", 0.25, 60),
    Round("final", 1, 150),
)
ROUNDS = TRIAL, SEMIFINAL, FINAL
# The number of finalists grows with the root of the core-seconds, and so does the time of each.
FINALISTS_PER_ROOT = 0.7
MIN_FINALISTS, MAX_FINALISTS = 3, 48
KEPT_SHARE = 1 / 4
# Of the time that is left: for scoring before the first trial, and between all the others.
FIRST_SCORING_SHARE, LATER_SCORING_SHARE = 0.05, 0.05


class Standing(NamedTuple):
    """What a candidate's best weights reached on the validation split."""

    merit: tuple[float, float] = (-math.inf, -math.inf)
    accuracy: float | None = None
    epochs: float = 0


@dataclass
class Finalist:
    space: Space
    result: Result
    number: int
    round: Round = TRIAL
    standing: Standing = field(default=Standing())
    trial: Standing = field(default=Standing())
    trained_epochs: float = 0
    """In all, also after its best weights."""


@dataclass
class Race:
    """Each finalist's best weights are a file in ``folder``, so an interrupt loses little."""

    task: Task
    objective: Objective
    train: Labelled
    validation: Labelled
    scaling: tuple[Tensor, Tensor]
    folder: Path
    seed: int
    jobs: int
    device: str
    finalists: list[Finalist] = field(default_factory=list)
    augmentation: Augmentation = field(default=Augmentation())

    def run(self, guide: Guide, timer: Timer) -> None:
        wanted = FINALISTS_PER_ROOT * math.sqrt(timer.left * self.jobs)
        turns = math.ceil(min(max(wanted, MIN_FINALISTS), MAX_FINALISTS) / self.jobs)
        trial_seconds = TRIAL.share * timer.left / turns
        scoring, later = timer.share(FIRST_SCORING_SHARE), LATER_SCORING_SHARE * timer.left / turns
        for _ in range(turns):
            if not (entered := self._enter(guide, scoring)):
                break
            overrun = scoring.spent - scoring.seconds
            self._round(entered, TRIAL, trial_seconds)
            for finalist in entered:
                guide.tell(finalist.result.arch, finalist.trial.merit[0])
            scoring = Timer(later, spent=overrun)
        if not self.finalists:
            raise guide.candidates.meter.unmet()

        with own_random_state(self.seed):
            leader = self.model(self.ranked()[0]).to(self.device)
            self.augmentation = safe_augmentation(leader, self.validation)
        kept = self.jobs * math.ceil(max(KEPT_SHARE * len(self.finalists), 2) / self.jobs)
        self._round(self.ranked()[:kept], SEMIFINAL, SEMIFINAL.share * timer.left)
        self._round(self.ranked()[: self.jobs], FINAL, timer.left)

    def ranked(self) -> list[Finalist]:
        """Those that have weights, best first."""
        trained = [each for each in self.finalists if each.standing.epochs]
        return sorted(trained, key=lambda each: each.standing.merit, reverse=True)

    def model(self, finalist: Finalist) -> Scaled:
        """With its best weights, or with new ones."""
        space, arch = finalist.space, finalist.result.arch
        with own_random_state(self.seed):
            model = Scaled(
                space.build(arch, self.task), *self.scaling, *self.objective.output_units
            )
        if (file := self._file(finalist)).exists():
            model.load_state_dict(torch.load(file, weights_only=True)["weights"])
        return model

    def train_one(self, job: tuple[int, Cycle, Timer]) -> float:
        """Returns the epochs that it had time for."""
        number, cycle, whole_round = job
        finalist = self.finalists[number]
        model, (best, _, before) = self.model(finalist).to(self.device), finalist.standing
        # Faster, but a user's network may call `view`, which then fails.
        if self.task.form == "images" and finalist.space.name in SPACES:
            channels_last(model.network)
        with own_random_state(self.seed + ROUNDS.index(finalist.round), self.device):
            cycle = cycle._replace(seconds=min(cycle.seconds, whole_round.left))
            data = self.train.to(self.device)
            for epochs in train(model, data, cycle, self.objective.training_loss):
                if (marks := self.objective.marks(model, self.validation)).merit > best:
                    best = marks.merit
                    standing = best, marks.accuracy, before + epochs
                    saved, file = (
                        {"weights": model.state_dict(), "standing": standing},
                        self._file(finalist),
                    )
                    write_with(torch.save, saved, file.with_suffix(".part")).replace(file)
        return epochs

    def _enter(self, guide: Guide, scoring: Timer) -> list[Finalist]:
        """A new finalist for each core."""
        first = len(self.finalists)
        with showing_progress(False):
            asked = [guide.ask(has_time=lambda: scoring.left) for _ in range(self.jobs)]
        for result in guide.screen.measure_many(filter(None, asked)):
            space = own_space(guide.screen.space, result.arch)
            self.finalists.append(Finalist(space, result, len(self.finalists)))
        return self.finalists[first:]

    def _round(self, entered: Collection[Finalist], stage: Round, seconds: float) -> None:
        if not entered:
            return
        cycle = Cycle(
            seconds / math.ceil(len(entered) / self.jobs), stage.epochs, self.augmentation
        )
        for each in entered:
            each.round = stage
        timer = Timer(seconds)
        jobs = [(each.number, cycle, timer) for each in entered]
        try:
            with ticking(f"Training {len(entered)} in the {stage.name}", seconds):
                done = run_tasks(Race.train_one, self, jobs, self.jobs, differentiates=True)
                for (number, *_), epochs in done:
                    self.finalists[number].trained_epochs += epochs
        finally:
            for each in entered:
                if (file := self._file(each)).exists():
                    each.standing = Standing(*torch.load(file, weights_only=True)["standing"])
                    if stage is TRIAL:
                        each.trial = each.standing

    def _file(self, finalist: Finalist) -> Path:
        return self.folder / f"{finalist.number}.pt"
