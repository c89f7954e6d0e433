"""Training the finalists: brief trials that guide the search, whose best then train for longer.

Every round has one recipe: a cycle of AdamW that fills the time that it is given.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from entanglement.common import (
    Compute,
    own_random_state,
    run_tasks,
    showing_progress,
    training_processes,
)
from entanglement.training import FusedAdamW
from nasprobe.picking.clock import Timer, ticking
from nasprobe.picking.export import write_with
from nasprobe.picking.models import Labelled, Scaled, as_floats, outputs_of
from nasprobe.picking.objective import UNDEFINED
from nasprobe.picking.split import LearningProblem
from nasprobe.registry import SPACES
from nasprobe.result import Result
from nasprobe.searching.guide import Guide
from nasprobe.spaces.mixed import own_space
from nasprobe.spaces.space import Space

EPOCHS = {"trial": 20, "semifinal": 60, "final": 150}  # the most in each round
TRIAL_SHARE, SEMIFINAL_SHARE = 0.22, 0.25  # of the time that is left when the round starts
# The number of finalists grows with the root of the core-seconds, and so does the time of each.
FINALISTS_PER_ROOT = 0.7
MIN_FINALISTS, MAX_FINALISTS = 3, 48
KEPT_SHARE = 1 / 4
# Of the time that is left: for scoring before the first trial, and between all the others.
FIRST_SCORING_SHARE, LATER_SCORING_SHARE = 0.05, 0.05
COLUMNS = [
    *("space", "arch", "score", "params", "flops", "trial_score", "validation_score"),
    *("trial_accuracy", "validation_accuracy", "epochs", "trained_epochs", "round"),
]

# The recipe.
RATE = 0.01
WEIGHT_DECAY = 0.05
WARM_UP = 0.1
BATCH = {"cpu": 128, "cuda": 512}
MIN_BATCH = 32
MIN_EPOCH = 10  # steps
# BatchNorm's momentum falls to the usual one, or a short trial would be judged on stale statistics.
FORGETTING, MOMENTUM = 5, 0.1
BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d
# The model is looked at whenever its steps have grown by this factor, and by an epoch.
CHECK_GROWTH = 1.2
# The mean spans this share of the steps so far, and takes in one step in so many.
AVERAGED_SHARE, AVERAGED_EVERY = 1 / 8, 4
# A shift is this share of a side. A change is safe if this share of samples is still recognised.
SHIFT_SHARE, RECOGNISED_SHARE = 1 / 20, 0.85


class Augmentation(NamedTuple):
    """The most pixels or steps to shift by, and the codes of the classes that may be mirrored."""

    shift: int = 0
    mirrored: tuple[int, ...] = ()

    def apply(self, X: Tensor, y: Tensor) -> Tensor:
        if self.mirrored:
            flips = torch.isin(y, y.new_tensor(self.mirrored)) & (torch.rand_like(y.float()) < 0.5)
            X = torch.where(flips[:, None, None, None], X.flip(3), X)
        if self.shift:
            X = shifted(X, self.shift)
        return X


def shifted(X: Tensor, most: int) -> Tensor:
    """Each sample moved at random along each of its axes but the channels, its edge repeated."""
    sides = X.shape[2:]
    windows = functional.pad(X, [most] * 2 * len(sides), mode="replicate").movedim(1, -1)
    for axis, side in enumerate(sides, 1):
        windows = windows.unfold(axis, side, 1)
    starts = torch.randint(2 * most + 1, (len(sides), len(X)), device=X.device)
    return windows[(torch.arange(len(X), device=X.device), *starts)]


def safe_augmentation(model: nn.Module, validation: Labelled) -> Augmentation:
    """The changes that a model trained without any can see through.

    Mirroring is judged class by class: a shirt is still a shirt, but a 2 is no longer a 2. A number
    to predict may be a position or an angle, so its samples are left as they are.
    """
    X, y = validation
    if X.ndim < 3 or y.is_floating_point():
        return Augmentation()

    def recognised(samples: Tensor) -> Tensor:
        return y.bincount((outputs_of(model, samples).argmax(1) == y).float())

    needed = RECOGNISED_SHARE * recognised(X)
    shift = max(1, round(SHIFT_SHARE * (X.shape[2] if X.ndim == 3 else min(X.shape[2:]))))
    may_shift = recognised(shifted(X.float(), shift)).sum() > needed.sum()
    mirrored = (recognised(X.flip(3)) > needed).nonzero()[:, 0].tolist() if X.ndim == 4 else []
    return Augmentation(shift if may_shift else 0, tuple(mirrored))


class Cycle(NamedTuple):
    """It ends after ``seconds`` or after ``epochs``, whichever comes first."""

    seconds: float
    epochs: int
    augmentation: Augmentation = Augmentation()


class Average:
    """A running mean of the latest weights.

    A network for vectors overfits long before the rate has fallen. So its best weights come from
    the noisy middle of a cycle, where their mean does better.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._pairs = [(tensor.detach(), tensor.detach().clone()) for tensor in tensors]

    def update(self, step: int) -> None:
        if (step - 1) % AVERAGED_EVERY == 0:
            for current, mean in self._pairs:
                mean.lerp_(current, min(AVERAGED_EVERY / (AVERAGED_SHARE * step), 1))

    def swap(self) -> None:
        """Give the model the mean or, the next time, its own weights back."""
        for current, mean in self._pairs:
            held = current.clone()
            current.copy_(mean)
            mean.copy_(held)


def train(
    model: nn.Module, data: Labelled, cycle: Cycle, loss: Callable[[Tensor, Tensor], Tensor]
) -> Iterator[float]:
    """Train in place. Pauses now and then, and at the end, to yield the epochs done so far."""
    timer, count = Timer(cycle.seconds), len(data.y)
    size = min(BATCH[data.X.device.type], max(count // (2 * MIN_EPOCH), MIN_BATCH), count)
    check = epoch = max(count // size, MIN_EPOCH)
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimisers = (
        FusedAdamW([weight for weight in weights if weight.ndim > 1], WEIGHT_DECAY),
        FusedAdamW([weight for weight in weights if weight.ndim <= 1]),
    )
    norms = [layer for layer in model.modules() if isinstance(layer, BATCH_NORMS)]
    statistics = [b for norm in norms for b in norm.buffers() if b.is_floating_point()]
    average = Average([*weights, *statistics] if data.X.ndim == 2 else ())
    for step, rows in enumerate(_batches(count, size, data.X.device), 1):
        done = max(timer.spent() / timer.seconds, step / (cycle.epochs * epoch))
        rate = RATE * float(np.interp(done, (0, WARM_UP, 1), (0.05, 1, 0.005)))
        for norm in norms if step <= FORGETTING / MOMENTUM else ():
            norm.momentum = min(FORGETTING / step, 1)
        y = data.y[rows]
        X = cycle.augmentation.apply(data.X.index_select(0, rows).float(), y)
        outputs = model(as_floats(X))
        model.zero_grad()
        loss(outputs, y).backward()
        for optimiser in optimisers:
            optimiser.step([weight.grad for weight in optimiser.weights], rate)
        average.update(step)
        if done >= 1 or step >= check:
            average.swap()
            yield step * size / count
            if done >= 1:
                return
            average.swap()
            model.train()
            check = max(step + epoch, int(step * CHECK_GROWTH))


def channels_last(network: nn.Module) -> None:
    """Put a network for images in the layout that trains fastest. Its function stays the same."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        # In this layout oneDNN corrupts memory for a strided 1 x 1 convolution of few channels.
        if not isinstance(layer, nn.Conv2d) or layer.stride == (1, 1):
            continue
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0):
            layer.register_forward_pre_hook(partial(_strided, layer.stride))
            layer.stride = (1, 1)


def _strided(stride: tuple[int, ...], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :, :: stride[0], :: stride[1]]


def _batches(count: int, size: int, device: torch.device) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count)[: count - count % size].to(device).split(size)


class Standing(NamedTuple):
    """What a finalist's best weights reached on the validation split."""

    merit: tuple[float, float] = (-math.inf, -math.inf)
    accuracy: float | None = None
    epochs: float = 0

    @property
    def score(self) -> float:
        return self.merit[0] if self.merit[0] > UNDEFINED else math.nan


@dataclass(eq=False)
class Finalist:
    """Its best weights are kept in ``file``, so an interrupt loses little."""

    space: Space
    result: Result
    costs: dict[str, float]
    file: Path
    round: str = "trial"
    standing: Standing = field(default_factory=Standing)
    trial: Standing = field(default_factory=Standing)
    trained_epochs: float = 0
    """In all, also after its best weights."""

    def row(self) -> dict[str, Any]:
        return {
            "space": self.space.name,
            "arch": self.result.arch,
            "score": self.result.score,
            **self.costs,
            "trial_score": self.trial.score,
            "validation_score": self.standing.score,
            "trial_accuracy": self.trial.accuracy,
            "validation_accuracy": self.standing.accuracy,
            "epochs": self.standing.epochs,
            "trained_epochs": max(self.trained_epochs, self.standing.epochs),
            "round": self.round,
        }


class Race:
    """On a CPU each core trains one finalist, and on a GPU they train in turn."""

    def __init__(self, problem: LearningProblem, folder: Path, compute: Compute) -> None:
        self.problem, self.folder = problem, folder
        self.seed, self.device = compute.seed, str(compute.device)
        self.jobs = training_processes(compute.training_jobs)
        self.finalists: list[Finalist] = []
        self.augmentation = Augmentation()

    def run(self, guide: Guide, timer: Timer) -> None:
        wanted = FINALISTS_PER_ROOT * math.sqrt(timer.left() * self.jobs)
        turns = math.ceil(min(max(wanted, MIN_FINALISTS), MAX_FINALISTS) / self.jobs)
        trial_seconds = TRIAL_SHARE * timer.left() / turns
        scoring = timer.share(FIRST_SCORING_SHARE)
        scoring_seconds = LATER_SCORING_SHARE * timer.left() / turns
        for _ in range(turns):
            if not (entered := self._enter(guide, scoring)):
                break
            overrun = scoring.spent() - scoring.seconds
            self._round("trial", entered, trial_seconds)
            for finalist in entered:
                guide.tell(finalist.result.arch, finalist.trial.merit[0])
            scoring = Timer(scoring_seconds, spent=overrun)
        if not self.finalists:
            raise guide.meter.unmet()

        with own_random_state(self.seed):
            leader = self.model(self.ranked()[0]).to(self.device)
            self.augmentation = safe_augmentation(leader, self.problem.validation)
        kept = self.jobs * math.ceil(max(KEPT_SHARE * len(self.finalists), 2) / self.jobs)
        self._round("semifinal", self.ranked()[:kept], SEMIFINAL_SHARE * timer.left())
        self._round("final", self.ranked()[: self.jobs], timer.left())

    def ranked(self) -> list[Finalist]:
        """Those that have weights, best first."""
        trained = [finalist for finalist in self.finalists if finalist.standing.epochs]
        return sorted(trained, key=lambda finalist: finalist.standing.merit, reverse=True)

    def table(self) -> pd.DataFrame:
        rows = [finalist.row() for finalist in self.ranked()]
        return pd.DataFrame(rows, columns=None if rows else COLUMNS)

    def model(self, finalist: Finalist) -> Scaled:
        """With its best weights, or with new ones."""
        with own_random_state(self.seed):
            network = finalist.space.build(finalist.result.arch, self.problem.task)
        model = Scaled(network, *self.problem.scaling, *self.problem.objective.output_units)
        if finalist.file.exists():
            model.load_state_dict(torch.load(finalist.file, weights_only=True)["weights"])
        return model

    def _enter(self, guide: Guide, scoring: Timer) -> list[Finalist]:
        """A new finalist for each core."""
        first = len(self.finalists)
        with showing_progress(False):
            asked = [guide.ask(has_time=scoring.left) for _ in range(self.jobs)]
        for result in guide.screen.measure_many(filter(None, asked)):
            space = own_space(guide.screen.space, result.arch)
            file = self.folder / f"{len(self.finalists)}.pt"
            self.finalists.append(Finalist(space, result, guide.meter.fields(result.arch), file))
        return self.finalists[first:]

    def _round(self, name: str, entered: Collection[Finalist], seconds: float) -> None:
        cycle = Cycle(
            seconds / math.ceil(len(entered) / self.jobs), EPOCHS[name], self.augmentation
        )
        for finalist in entered:
            finalist.round = name
        timer = Timer(seconds)
        # By number, since a user's space can't always be pickled.
        tasks = [(self.finalists.index(finalist), cycle, timer) for finalist in entered]
        try:
            with ticking(f"Training {len(entered)} in the {name}", seconds):
                done = run_tasks(Race._train, self, tasks, self.jobs, differentiates=True)
                for (number, *_), epochs in done:
                    self.finalists[number].trained_epochs += epochs
        finally:
            for finalist in entered:
                if finalist.file.exists():
                    saved = torch.load(finalist.file, weights_only=True)
                    finalist.standing = Standing(*saved["standing"])
                    if name == "trial":
                        finalist.trial = finalist.standing

    def _train(self, task: tuple[int, Cycle, Timer]) -> float:
        """Returns the epochs that it had time for."""
        number, cycle, whole_round = task
        finalist, problem = self.finalists[number], self.problem
        model, (best, _, before) = self.model(finalist).to(self.device), finalist.standing
        # Faster, but a user's network may call `view`, which then fails.
        if problem.task.form == "images" and finalist.space.name in SPACES:
            channels_last(model.network)
        with own_random_state(self.seed + list(EPOCHS).index(finalist.round), self.device):
            cycle = cycle._replace(seconds=min(cycle.seconds, whole_round.left()))
            data = problem.train.to(self.device)
            for epochs in train(model, data, cycle, problem.objective.training_loss):
                if (marks := problem.objective.marks(model, problem.validation)).merit > best:
                    best, file = marks.merit, finalist.file
                    standing = best, marks.accuracy, before + epochs
                    saved = {"weights": model.state_dict(), "standing": standing}
                    write_with(torch.save, saved, file.with_suffix(".part")).replace(file)
        return epochs
