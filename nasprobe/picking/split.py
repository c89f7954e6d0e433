"""Reading the data, and the splits of it that models are trained, chosen and tested on."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from entanglement.common import MissingSplit, user_path
from entanglement.data import Dataset, GivenData, Split, Unlabelled
from nasprobe.inputs.tasks import Task
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, Scaled, brightest_of, check_units, scaling_of
from nasprobe.picking.objective import Marks, Objective
from nasprobe.picking.settings import PickSettings

PARTS = "train", "validation", "test"
SHARE_WITH_LEAKS = 0.65  # the rest of the time goes to a run without them


def read_data(settings: PickSettings, test: Any) -> tuple[Dataset, Dataset | None]:
    """The data, and the test data if that is given or the source has its own."""
    given, compute = settings.data, settings.compute
    data, tested = given.load(compute), None
    if (model := data.encoding.model) and user_path(model).is_dir():  # to predict from anywhere
        data = replace(
            data, encoding=replace(data.encoding, model=str(user_path(model).absolute()))
        )
    alike = GivenData(test, label=given.label, data_dir=given.data_dir)
    if test is not None:
        tested = alike.load(compute, like=data)
    elif isinstance(given.source, str | os.PathLike):
        try:
            with contextlib.suppress(MissingSplit):
                tested = alike.load(compute, like=data, source=given.source, split="test")
        except Unlabelled as error:
            note = f"The test split of {error} Some of the training data is held out instead."
            data = replace(data, warnings=(*data.warnings, note))
    if tested:
        check_units(tested, brightest_of(data))
    return data, tested


def with_and_without_leaks(split: Split, timer: Timer) -> Iterator[tuple[Split, Timer]]:
    """The split with its time and then, if it has both leaks and other columns, those alone."""
    leaks = split.train.kept_leaks
    if not leaks or split.train.features_of(*leaks).all():
        yield split, timer
        return
    yield split, timer.share(SHARE_WITH_LEAKS)
    rest = Timer(min(timer.left(), (1 - SHARE_WITH_LEAKS) * timer.seconds))
    yield replace(split, **{part: getattr(split, part).without(*leaks) for part in PARTS}), rest


class Contender(NamedTuple):
    """A model that could be handed over, and its marks on the validation split.

    Attributes:
        cut_short: Whether the clock stopped a baseline while it was still getting better.
        tilt: What the class weights and the decision rule have added to its logits.
        costs: Under their names in results. ``None`` if it is ruled out.
    """

    model: Scaled
    marks: Marks
    tilt: tuple[float, ...] = ()
    cut_short: bool = False
    costs: dict[str, float] | None = None


@dataclass(frozen=True)
class LearningProblem:
    """What every model of a run learns from and is judged by. It holds no test sample."""

    task: Task
    objective: Objective
    train: Labelled
    validation: Labelled
    scaling: tuple[Tensor, Tensor]

    @classmethod
    def of(cls, split: Split, task: Task, objective: Objective) -> Self:
        train = Labelled.of(split.train, task)
        return cls(task, objective, train, Labelled.of(split.validation, task), scaling_of(train.X))

    def contender(self, judged: Scaled, final: Scaled, **known: Any) -> Contender:
        """``final`` under the decision rule that is best for ``judged``.

        The two differ if ``final`` has also learnt from the validation split.
        """
        marks = self.objective.marks(judged, self.validation)
        weights = self.objective.weights
        tilts = [] if weights is None else [np.log(weights)]
        if (shift := marks.best_shift()) is not None:
            tilts.append(shift)
            rule = torch.ones(len(shift)), torch.tensor(shift).float()
            final = Scaled(final.network, final.mean, final.deviation, *rule).eval()
            marks = marks.shifted(shift)
        tilt = np.sum(tilts, 0).tolist() if tilts and marks.judges_decisions else ()
        return Contender(final, marks, tuple(tilt), **known)
