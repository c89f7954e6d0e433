"""What a network has to beat: a constant, a linear model, and gradient boosting."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor, nn

from entanglement.data import choose_rows
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import Labelled, Scaled
from nasprobe.picking.objective import Objective
from nasprobe.picking.trees import Trees

LINEAR, BOOSTING = "linear", "gradient_boosting"
MAX_VALUES = 40_000_000
# Logistic regression's inverse penalties, times the features; ridge's penalties, over the samples.
LINEAR_PATH, RIDGE_PATH = 10.0 ** np.arange(-0.5, 4.1, 0.5), 10.0 ** np.arange(1, -6.1, -1)
LINEAR_STEPS = 40
BOOSTING_PATH, USUAL_ROUNDS = (5, 15, 30, 60, 100, 200, 400), 100
PATIENCE = 2  # one rise of the validation loss may be noise
# A fit takes seconds at most where outputs * (values + overhead) is below this.
SMALL_WORK, OUTPUT_OVERHEAD = 5_000_000, 200_000
IMPOSSIBLE = -1e4  # the logit of a class that training lacks

Samples = tuple[np.ndarray, np.ndarray]


class Baseline(NamedTuple):
    """A simple model, with the settings that did best.

    Attributes:
        judged: Fitted to the training split, so that the validation split can judge it.
        final: For tables, fitted again to both, where time allows.
        cut_short: Whether the clock stopped it while it was still getting better.
    """

    judged: Scaled
    final: Scaled
    cut_short: bool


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


def fit_linear(
    train: Labelled,
    validation: Labelled,
    objective: Objective,
    scaling: tuple[Tensor, Tensor],
    timer: Timer,
) -> Baseline:
    """Logistic or ridge regression, under a penalty that weakens while that helps."""
    features, outputs = train.X[0].numel(), objective.outputs
    fitting, held = _flat(train, scaling), _flat(validation, scaling)
    if objective.has_numbers:
        model, path = Ridge(), [{"alpha": value * len(fitting[1])} for value in RIDGE_PATH]
    else:
        model = LogisticRegression(max_iter=LINEAR_STEPS, warm_start=True)
        path = [{"C": value / features} for value in LINEAR_PATH]
    fitted, cut_short = _along(path, len(path), 0, model, fitting, held, objective, timer)

    def as_module(fitted: Any) -> Scaled:
        weight = torch.tensor(fitted.coef_).float().reshape(-1, features)
        bias = torch.tensor(fitted.intercept_).float().flatten()
        if not objective.has_numbers:
            columns = _Columns(fitted.classes_, len(bias), outputs)
            weight, bias = columns.places.T @ weight, columns(bias)
        layer = nn.utils.skip_init(nn.Linear, features, outputs)
        layer.load_state_dict({"weight": weight, "bias": bias})
        return Scaled(nn.Sequential(nn.Flatten(), layer), *scaling).eval()

    final = fitted
    if train.X.ndim == 2:  # with the steps of the whole path, since it starts cold
        final = _refitted(
            fitted, fitting, held, objective, timer, max_iter=LINEAR_STEPS * len(path)
        )
    return Baseline(as_module(fitted), as_module(final), cut_short)


def fit_boosting(
    train: Labelled, validation: Labelled, objective: Objective, timer: Timer, seed: int
) -> Baseline:
    """scikit-learn's default, with as many trees as help."""
    kind = (
        HistGradientBoostingRegressor if objective.has_numbers else HistGradientBoostingClassifier
    )
    model = kind(early_stopping=False, warm_start=True, random_state=seed)
    path, usual = [{"max_iter": n} for n in BOOSTING_PATH], BOOSTING_PATH.index(USUAL_ROUNDS) + 1
    unscaled = torch.zeros(1, train.X.shape[1]), torch.ones(1, train.X.shape[1])
    parts = _flat(train, unscaled), _flat(validation, unscaled)
    fitted, cut_short = _along(path, usual, usual, model, *parts, objective, timer)

    def as_module(fitted: Any) -> Scaled:
        network = nn.Sequential(trees := Trees(fitted))
        if not objective.has_numbers:
            network.append(_Columns(fitted.classes_, trees.outputs, objective.outputs))
        return Scaled(network, *unscaled).eval()

    final = _refitted(fitted, *parts, objective, timer)
    return Baseline(as_module(fitted), as_module(final), cut_short)


def size_of(model: Scaled) -> tuple[int, int]:
    """A baseline's parameters and multiply-adds. A tree's comparison counts as one of those."""
    params = sum(map(torch.numel, model.parameters()))
    trees = [part for part in model.modules() if isinstance(part, Trees)]
    weights = [part.weight.numel() for part in model.modules() if isinstance(part, nn.Linear)]
    return params, sum(weights) + sum(part.comparisons for part in trees)


def _flat(data: Labelled, scaling: tuple[Tensor, Tensor]) -> Samples:
    rows = choose_rows(len(data.y), MAX_VALUES // data.X[0].numel(), seed=0)
    mean, deviation = scaling
    X = ((data.X[rows] - mean) / deviation).flatten(1)
    # A weak ridge is too ill-conditioned for single precision.
    return X.to(torch.promote_types(X.dtype, data.y.dtype)).numpy(), data.y[rows].numpy()


def _along(
    path: Sequence[dict],
    untimed: int,
    least: int,
    model: Any,
    train: Samples,
    validation: Samples,
    objective: Objective,
    timer: Timer,
) -> tuple[Any, bool]:
    """Fit with each of the settings in turn, at ``least`` so many, and then while that helps.

    On small data the first ``untimed`` ignore the clock, so a busy machine gives the same model.
    """
    (X, y), losses, best = validation, list[float](), model
    is_small = _is_small(train, objective)
    for done, settings in enumerate(path, 1):
        step = None if is_small and done < untimed else Timer(0)
        _fit(model.set_params(**settings), train, objective)
        if objective.has_numbers:
            answers = model.predict(X)
        else:
            answers = np.zeros((len(X), objective.outputs))
            answers[:, model.classes_] = model.predict_proba(X)
        losses.append(objective.losses(answers, y).mean())
        if not (rises := done - 1 - int(np.argmin(losses))):
            best = copy.deepcopy(model)
        if done == len(path) or (rises >= PATIENCE and done >= least):
            break
        if step and timer.left < step.spent:
            return best, not rises and not 0 < least <= done
    return best, False


def _refitted(
    fitted: Any,
    train: Samples,
    validation: Samples,
    objective: Objective,
    timer: Timer,
    **settings: Any,
) -> Any:
    if not _is_small(train, objective) and timer.left < timer.spent:
        return fitted
    X, y = (np.concatenate(parts) for parts in zip(train, validation, strict=True))
    return _fit(clone(fitted).set_params(**settings), (X, y), objective)


def _fit(model: Any, train: Samples, objective: Objective) -> Any:
    weights = None if objective.weights is None else objective.weights[train[1]]
    with warnings.catch_warnings(action="ignore"):  # a step of a path need not converge
        return model.fit(*train, sample_weight=weights)


def _is_small(train: Samples, objective: Objective) -> bool:
    return objective.outputs * (train[0].size + OUTPUT_OVERHEAD) <= SMALL_WORK
