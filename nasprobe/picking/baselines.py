"""What a network has to beat: a linear model, and gradient boosting."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor, nn

from entanglement.data import choose_rows
from nasprobe.costs import COSTS, Limits
from nasprobe.networks.probe import ModuleProbe
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, Scaled
from nasprobe.picking.objective import Marks
from nasprobe.picking.settings import PickSettings
from nasprobe.picking.split import Contender, LearningProblem
from nasprobe.scorer import Scorer

LINEAR, BOOSTING = "linear", "gradient_boosting"
# Each is a share of the time that is left when its fit starts. Most need far less.
LINEAR_SHARE, BOOSTING_SHARE = 0.15, 0.4
MAX_VALUES = 40_000_000
# Logistic regression's inverse penalties, times the features; ridge's penalties, over the samples.
LINEAR_PATH, RIDGE_PATH = 10.0 ** np.arange(-0.5, 4.1, 0.5), 10.0 ** np.arange(1, -6.1, -1)
LINEAR_STEPS = 40
BOOSTING_PATH, USUAL_ROUNDS = (5, 15, 30, 60, 100, 200, 400), 100
PATIENCE = 2  # one rise of the validation loss may be noise
# A fit takes seconds at most where outputs * (values + overhead) is below this.
SMALL_WORK, OUTPUT_OVERHEAD = 5_000_000, 200_000
IMPOSSIBLE = -1e4  # the logit of a class that training lacks


def fit_baselines(
    problem: LearningProblem, scorer: Scorer, settings: PickSettings, timer: Timer
) -> dict[str, Contender]:
    """The simplest comes first. They are ruled out if the user has asked for a network."""
    baselines = {LINEAR: fit_linear(problem, timer.share(LINEAR_SHARE))}
    if problem.task.form == "vectors":
        seed = settings.compute.seed
        baselines[BOOSTING] = fit_boosting(problem, timer.share(BOOSTING_SHARE), seed)
    if settings.space is not None or settings.limits.where is not None:
        return baselines
    return {
        name: baseline._replace(costs=_costs(baseline.model, scorer, settings.limits))
        for name, baseline in baselines.items()
    }


def fit_linear(problem: LearningProblem, timer: Timer) -> Contender:
    """Logistic or ridge regression, under a penalty that weakens while that helps."""
    objective, features = problem.objective, problem.train.X[0].numel()
    fitting = _Fitting(problem, problem.scaling, timer)
    if objective.has_numbers:
        model, path = Ridge(), [{"alpha": value * len(fitting.train[1])} for value in RIDGE_PATH]
    else:
        model = LogisticRegression(max_iter=LINEAR_STEPS, warm_start=True)
        path = [{"C": value / features} for value in LINEAR_PATH]

    def as_module(fitted: Any) -> Scaled:
        weight = torch.tensor(fitted.coef_).float().reshape(-1, features)
        bias = torch.tensor(fitted.intercept_).float().flatten()
        if not objective.has_numbers:
            columns = _Columns(fitted.classes_, len(bias), objective.outputs)
            weight, bias = columns.places.T @ weight, columns(bias)
        layer = nn.utils.skip_init(nn.Linear, features, objective.outputs)
        layer.load_state_dict({"weight": weight, "bias": bias})
        return Scaled(nn.Sequential(nn.Flatten(), layer), *problem.scaling).eval()

    judged, cut_short = fitting.along(model, path)
    final = judged
    if problem.task.form == "vectors":  # with the steps of the whole path, since it starts cold
        final = fitting.refitted(judged, max_iter=LINEAR_STEPS * len(path))
    return problem.contender(as_module(judged), as_module(final), cut_short=cut_short)


def fit_boosting(problem: LearningProblem, timer: Timer, seed: int) -> Contender:
    """scikit-learn's default, with as many trees as help."""
    objective, features = problem.objective, problem.train.X.shape[1]
    unscaled = torch.zeros(1, features), torch.ones(1, features)
    fitting = _Fitting(problem, unscaled, timer)
    kind = (
        HistGradientBoostingRegressor if objective.has_numbers else HistGradientBoostingClassifier
    )
    model = kind(early_stopping=False, warm_start=True, random_state=seed)
    path = [{"max_iter": rounds} for rounds in BOOSTING_PATH]

    def as_module(fitted: Any) -> Scaled:
        network = nn.Sequential(trees := Trees(fitted))
        if not objective.has_numbers:
            network.append(_Columns(fitted.classes_, trees.outputs, objective.outputs))
        return Scaled(network, *unscaled).eval()

    judged, cut_short = fitting.along(model, path, least=BOOSTING_PATH.index(USUAL_ROUNDS) + 1)
    final = fitting.refitted(judged)
    return problem.contender(as_module(judged), as_module(final), cut_short=cut_short)


def _costs(model: Scaled, scorer: Scorer, limits: Limits) -> dict[str, float] | None:
    """``None`` if it misses a limit. A tree's comparison counts as a multiply-add."""
    parts, protocol = list(model.modules()), scorer.protocol
    flops = sum(part.weight.numel() for part in parts if isinstance(part, nn.Linear))
    flops += sum(len(part.roots) * part.depth for part in parts if isinstance(part, Trees))
    size = sum(map(torch.numel, model.parameters())), flops
    probe = ModuleProbe(lambda: copy.deepcopy(model), protocol, protocol.task, lambda: size)
    costs = {
        name: (COSTS[name].remeasure or COSTS[name].measure)(probe)
        for name in ("params", "flops", *limits)
    }
    fits = all(costs[name] <= most for name, most in limits.items())
    return {COSTS[name].field: cost for name, cost in costs.items()} if fits else None


class _Fitting:
    """Fits scikit-learn's models to the flat samples, within a time.

    Small data ignores the clock, so that a busy machine gives the same model.
    """

    def __init__(self, problem: LearningProblem, scaling: Sequence[Tensor], timer: Timer) -> None:
        self.objective, self.timer = problem.objective, timer
        self.train = _flat(problem.train, *scaling)
        self.validation = _flat(problem.validation, *scaling)
        work = self.objective.outputs * (self.train[0].size + OUTPUT_OVERHEAD)
        self.is_small = work <= SMALL_WORK

    def along(self, model: Any, path: Sequence[dict], least: int = 0) -> tuple[Any, bool]:
        """Fit with each of the settings in turn, at ``least`` so many, and then while that helps.

        Returns the best fit, and whether the clock stopped it while it was still getting better.
        """
        losses, best = list[float](), model
        for done, settings in enumerate(path, 1):
            is_unfinished = done < (least or len(path))
            step = None if self.is_small and is_unfinished else Timer(0)
            losses.append(self._loss(self._fit(model.set_params(**settings), *self.train)))
            if not (rises := done - 1 - int(np.argmin(losses))):
                best = copy.deepcopy(model)
            if done == len(path) or (rises >= PATIENCE and done >= least):
                break
            if step and self.timer.left() < step.spent():
                return best, is_unfinished and not rises
        return best, False

    def refitted(self, fitted: Any, **settings: Any) -> Any:
        """To the training and the validation samples together, where time allows."""
        if not self.is_small and self.timer.left() < self.timer.spent():
            return fitted
        X, y = map(np.concatenate, zip(self.train, self.validation, strict=True))
        return self._fit(clone(fitted).set_params(**settings), X, y)

    def _fit(self, model: Any, X: np.ndarray, y: np.ndarray) -> Any:
        weights = self.objective.weights
        with warnings.catch_warnings(action="ignore"):  # a step of a path need not converge
            return model.fit(X, y, sample_weight=None if weights is None else weights[y])

    def _loss(self, fitted: Any) -> float:
        X, y = self.validation
        if self.objective.has_numbers:
            answers = fitted.predict(X)
        else:
            answers = np.zeros((len(X), self.objective.outputs))
            answers[:, fitted.classes_] = fitted.predict_proba(X)
        return Marks(self.objective, answers, y).losses.mean()


def _flat(data: Labelled, mean: Tensor, deviation: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = choose_rows(len(data.y), MAX_VALUES // data.X[0].numel(), seed=0)
    X = ((data.X[rows] - mean) / deviation).flatten(1)
    # A weak ridge is too ill-conditioned for single precision.
    return X.to(torch.promote_types(X.dtype, data.y.dtype)).numpy(), data.y[rows].numpy()


class _Columns(nn.Module):
    """Puts a logit in each class's place. Of two classes, scikit-learn has only the second's."""

    places: Tensor
    rest: Tensor

    def __init__(self, known: np.ndarray, given: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("places", torch.eye(classes)[known[-given:]])
        self.register_buffer("rest", torch.full([classes], IMPOSSIBLE))
        self.rest[known] = 0

    def forward(self, logits: Tensor) -> Tensor:
        return logits @ self.places + self.rest


class Trees(nn.Module):
    """A fitted ``HistGradientBoosting`` estimator as a module, to be saved as any other model is.

    A node has one number in ``values``: a threshold or, in a leaf, what it adds to the output.
    """

    roots: Tensor
    features: Tensor
    branches: Tensor

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        # scikit-learn has no public view of these trees.
        trees = [tree.nodes for trees in zip(*fitted._predictors, strict=True) for tree in trees]
        nodes, sizes = np.concatenate(trees), [len(tree) for tree in trees]
        roots, is_leaf = np.cumsum([0, *sizes[:-1]]), nodes["is_leaf"].astype(bool)
        branches = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
        branches[is_leaf] = np.flatnonzero(is_leaf)[:, None]  # a sample stays at its leaf
        values = np.where(is_leaf, nodes["value"], _rounded_down(nodes["num_threshold"]))

        self.depth, self.outputs = int(nodes["depth"].max()), fitted.n_trees_per_iteration_
        self.values = nn.Parameter(torch.tensor(values).float())
        self.bias = nn.Parameter(torch.tensor(fitted._baseline_prediction).float().flatten())
        self.register_buffer("roots", torch.tensor(roots))
        self.register_buffer("features", torch.tensor(nodes["feature_idx"] * ~is_leaf))
        self.register_buffer("branches", torch.tensor(branches).flatten())

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.shape[0], -1)

        def at(table: Tensor, places: Tensor) -> Tensor:
            return table.expand(x.shape[0], -1).gather(1, places)

        for _ in range(self.depth):
            goes_right = x.gather(1, at(self.features, nodes)) > at(self.values, nodes)
            nodes = at(self.branches, 2 * nodes + goes_right.long())
        return at(self.values, nodes).unflatten(1, (self.outputs, -1)).sum(2) + self.bias


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """The nearest float32 may lie above a threshold, and would then send its own value left."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
