"""What ``pick`` returns: the model that is chosen, and its test."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from entanglement.common import plain
from entanglement.data import Split, SplitRecord
from nasprobe.inputs.tasks import Task
from nasprobe.measures.agreement import spearman
from nasprobe.picking.baselines import BOOSTING, LINEAR
from nasprobe.picking.candidates import capacity_of
from nasprobe.picking.evidence import Evidence
from nasprobe.picking.models import Labelled, brightest_of
from nasprobe.picking.objective import BEYOND_CHANCE, Marks
from nasprobe.picking.prediction import FORMAT, Predictor
from nasprobe.picking.race import Race
from nasprobe.picking.split import PARTS, Contender
from nasprobe.searching.guide import Guide

NETWORK = "network"
# In standard errors, the lead that a model needs over a simpler one. A network is the best of many
# looks at the validation split, and on tables, where the baselines are as good, that flatters it.
NEEDED_LEAD, NETWORK_LEAD_ON_TABLES = 0.5, 1.5
MIN_RANKED = 4
# The lines of Python that build a model again.
LINEAR_LAYER = "network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear({}, {}))"
LOADING = """
saved = torch.export.load("model.pt2").state_dict
network.load_state_dict({key: saved["network." + key] for key in network.state_dict()})
network.eval()  # it takes (samples - saved["mean"]) / saved["deviation"]"""
OUTPUT_UNITS = """
network.register_forward_hook(lambda *call: call[2] * saved["scale"] + saved["shift"])"""
TREES = """import torch
program = torch.export.load("model.pt2")
network, saved = program.module(), program.state_dict  # trees, which take the samples unscaled"""


@dataclass(frozen=True, eq=False)
class Choice(Predictor):
    """A trained model, and the evidence for it.

    Attributes:
        space: The name of its space, or ``"linear"`` or ``"gradient_boosting"``.
        arch: Its architecture in that space, or the baseline's name again.
        latency_ms: Measured only under a limit on latency.
        metric: The name of the scorer that chose it, and that every score is in.
        positive_class: The class that the metric is of, if ``pick`` had to choose one.
        test_interval: A 95% interval for ``test_score``, which counts groups and not rows.
        test_accuracy: Whatever the metric is; ``None`` for numbers.
        per_class: Each class's ``recall``, ``precision`` and ``samples``, on the test split.
        baselines: The test score of ``largest_class`` or ``mean``, ``linear`` and, for vectors,
            ``gradient_boosting``.
        cut_short: The baselines that the clock stopped, and that no lead is claimed over.
        ruled_out: The baselines that a limit or ``space`` kept from being handed over.
        split: How the test data was chosen, and why.
        finalists: A row for each network that was trained, best first.
        score_spearman: How the untrained score ranked the finalists' ``trial_score``.
        n_scored: The candidates that were scored.
        capacity: The top of the range that was searched, in ``params`` and ``flops``.
        samples: The sizes of the ``train``, ``validation`` and ``test`` splits.
        augmentation: The largest ``shift`` in training, and the classes that were ``mirrored``.
        rebuild: Python that builds the network again, and loads its weights from ``model.pt2``.
        interrupted: Whether Ctrl-C cut the run short.
        leaks: The columns that give the label away, and that the model uses.
        score_without_leaks: The test score of a second run, without those columns.
    """

    space: str
    arch: str
    params: int
    flops: int
    latency_ms: float | None = field(repr=False)
    metric: str
    positive_class: str | None = field(repr=False)
    test_score: float
    test_interval: tuple[float, float]
    test_accuracy: float | None
    per_class: dict[str, dict[str, Any]] = field(repr=False)
    baselines: dict[str, float]
    cut_short: tuple[str, ...] = field(repr=False)
    ruled_out: tuple[str, ...] = field(repr=False)
    split: SplitRecord = field(repr=False)
    finalists: pd.DataFrame = field(repr=False)
    score_spearman: float | None = field(repr=False)
    n_scored: int = field(repr=False)
    capacity: dict[str, int] | None = field(repr=False)
    samples: dict[str, int] = field(repr=False)
    augmentation: dict[str, Any] = field(repr=False)
    rebuild: str = field(repr=False)
    interrupted: bool = field(repr=False)
    settings: dict[str, Any] = field(repr=False)
    leaks: tuple[str, ...] = field(default=(), repr=False)
    score_without_leaks: float | None = field(default=None, repr=False)
    advice: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """All but the model, in JSON's types."""
        ordered = sorted(fields(self), key=lambda item: item.kw_only is True)
        known = {item.name: getattr(self, item.name) for item in ordered}
        del known["model"], known["task"]
        shown = {
            "labels": self.labels.astype(str) if self.labels.dtype.kind in "mM" else self.labels,
            "input_shape": self.task.input_shape,
            "finalists": self.finalists.to_dict("records"),
        }
        return plain({"format": FORMAT} | known | shown)


@dataclass
class Contest:
    """The baselines and the networks of one split, as far as the run has got."""

    split: Split
    evidence: Evidence
    baselines: dict[str, Contender]
    race: Race
    guide: Guide | None = None
    warnings: tuple[str, ...] = ()

    def needs_network(self) -> bool:
        linear = self.baselines[LINEAR]
        return not (linear.costs and self.evidence.is_linear and linear.marks.is_perfect)

    def has_model(self) -> bool:
        return bool(self.race.ranked()) or any(rival.costs for rival in self.baselines.values())

    def winner(self) -> tuple[str, Contender]:
        """Under the name of its baseline, or as `NETWORK`."""
        contenders = {name: rival for name, rival in self.baselines.items() if rival.costs}
        if ranked := self.race.ranked():
            leader = self.race.model(ranked[0]).eval()
            contenders[NETWORK] = self.race.problem.contender(leader, leader, costs=ranked[0].costs)
        marks = {name: contender.marks for name, contender in contenders.items()}
        name = simplest_good(marks, is_table=self.race.problem.task.form == "vectors")
        return name, contenders[name]

    def test_score(self) -> float:
        problem, (_, winner) = self.race.problem, self.winner()
        test = Labelled.of(self.split.test, problem.task)
        return problem.objective.marks(winner.model, test).score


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


def tested(
    contests: list[Contest], given_space: Any, settings: dict[str, Any], interrupted: bool
) -> Choice:
    """The winner of the first contest. A second is the same without the leaks.

    Only here is the test split looked at.
    """
    contest, *second = contests
    split, race, guide, baselines = contest.split, contest.race, contest.guide, contest.baselines
    data, task, objective = split.train, race.problem.task, race.problem.objective
    name, winner = contest.winner()
    if name == NETWORK:
        leader = race.ranked()[0]
        space, arch = leader.space.name, leader.result.arch
        lines = build_lines(arch, given_space or space, task)
    else:
        space = arch = name
        lines = LINEAR_LAYER.format(math.prod(task.input_shape), task.classes)
    lines = f"import torch\n{lines}{LOADING}{OUTPUT_UNITS * (winner.model.scale is not None)}"

    test = Labelled.of(split.test, task)
    constant = objective.constant_marks(test)
    rivals = {"mean" if data.has_numbers else "largest_class": constant}
    rivals |= {kind: objective.marks(rival.model, test) for kind, rival in baselines.items()}
    marks = rivals.get(name) or objective.marks(winner.model, test)
    leaks, without_leaks = split.train.kept_leaks, None
    if leaks and not interrupted:
        without_leaks = second[0].test_score() if second else constant.score

    classes, finalists = () if data.has_numbers else data.classes, race.table()
    shift, mirrored = race.augmentation
    costs: dict[str, Any] = winner.costs or {}
    return Choice(
        space=space,
        arch=arch,
        params=costs["params"],
        flops=costs["flops"],
        latency_ms=costs.get("latency_ms"),
        metric=objective.name,
        positive_class=objective.positive,
        test_score=marks.score,
        test_interval=marks.interval(split.test_units),
        test_accuracy=marks.accuracy,
        per_class=marks.per_class(classes),
        baselines={kind: rival.score for kind, rival in rivals.items()},
        cut_short=tuple(kind for kind, rival in baselines.items() if rival.cut_short),
        ruled_out=tuple(kind for kind, rival in baselines.items() if not rival.costs),
        split=split.record,
        finalists=finalists,
        score_spearman=_score_spearman(finalists),
        n_scored=len(guide.pool) if guide else 0,
        capacity=capacity_of(guide) if guide else None,
        samples={part: len(getattr(split, part).y) for part in PARTS},
        augmentation={"shift": shift, "mirrored": [classes[code] for code in mirrored]},
        rebuild=TREES if name == BOOSTING else lines,
        interrupted=interrupted,
        settings=settings,
        leaks=leaks,
        score_without_leaks=without_leaks,
        warnings=(*data.warnings, *split.warnings, *contest.evidence.warnings, *contest.warnings),
        classes=classes,
        labels=data.labels[: len(classes)],
        encoding=data.encoding,
        brightest=brightest_of(data),
        tilt=winner.tilt,
        model=winner.model,
        task=task,
    )


def _score_spearman(finalists: pd.DataFrame) -> float | None:
    scores, trials = finalists[["score", "trial_score"]].dropna().to_numpy(float).T
    correlation = spearman(scores, trials)
    return None if len(scores) < MIN_RANKED or math.isnan(correlation) else correlation


def build_lines(arch: str, space: Any, task: Task) -> str:
    """Python that builds a network. ``space`` is a name, an import path or the user's object."""
    named = repr(space) if isinstance(space, str) else "space"
    return (
        "import nasprobe\n"
        f"task = nasprobe.Task.for_shape({task.input_shape}, classes={task.classes})\n"
        f"network = nasprobe.build({arch!r}, {named}, task)"
        + ("" if isinstance(space, str) else "  # space is your own")
    )
