"""From votes to probabilities, by a model of how true classes turn into the given labels.

The votes for class ``c``, weighted and summed, give ``z_c``: the log-likelihood of the sample
under that class. With ``M[l, c]`` for how often the true class ``c`` bears the label ``l``,

    P(label l | sample) ~ sum over c of M[l, c] exp(z_c)

The weights and ``M`` are fitted to the given labels, and the terms of the sum then say how likely
each class is to be the true one. Of many classes, each sample's sum runs over a shortlist.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

# Normal priors, on the logarithms of the odds that a label is wrong and of each confusion's share,
# on the classes' biases, and on the votes' weights.
USUAL_ERROR, ERROR_SPREAD, CONFUSION_SPREAD, BIAS_SPREAD, WEIGHT_SPREAD = -3.0, 1.0, 0.9, 1.0, 4.0
MOST_SPREADS = 8
STEPS, FLAT = 100, 0.03
MOST_CLASSES, RIVALS, STAND_INS = 64, 24, 16


class Shortlist(NamedTuple):
    """For each sample, some ``classes`` and the number of classes that each ``counts`` for."""

    classes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, shares: np.ndarray, y: np.ndarray, seed: int) -> "Shortlist":
        """All classes or, of many, the label, its rivals by ``shares`` and a few for the rest."""
        sizes, rows = np.bincount(y), np.arange(len(y))[:, None]
        if len(sizes) <= MOST_CLASSES:
            every = np.broadcast_to(np.arange(len(sizes)), shares.shape)
            return cls(every, np.broadcast_to(1.0, shares.shape))
        shares[rows[:, 0], y] = np.inf
        named = np.argpartition(-shares, RIVALS, axis=1)[:, : RIVALS + 1]
        named = named[rows, np.argsort(-shares[rows, named], axis=1)]
        # Drawn by their sizes, they stand for the rest exactly where the votes say nothing.
        drawn = np.random.default_rng(seed).choice(y, (len(y), STAND_INS))
        is_new = (drawn[:, :, None] != named[:, None]).all(axis=2)
        rest = (len(y) - sizes[named].sum(axis=1)) / is_new.sum(axis=1).clip(1)
        counts = is_new * rest[:, None] / sizes[drawn]
        return cls(np.hstack([named, drawn]), np.hstack([np.ones(named.shape), counts]))

    def taken_from(self, by_class: np.ndarray) -> np.ndarray:
        return np.take_along_axis(by_class, self.classes, axis=1)


class Beliefs(NamedTuple):
    """The probability of each shortlisted class, with the label known and ``unlabelled``, and the
    nats that the votes explain in all.
    """

    probabilities: np.ndarray
    unlabelled: np.ndarray
    evidence: float


def true_classes(votes: np.ndarray, y: np.ndarray, shortlist: Shortlist) -> Beliefs:
    """Fit the model to ``votes``, shaped (voters, samples, shortlist), and the labels ``y``."""
    model = NoiseModel(votes, y, shortlist)
    # In these units all parameters bend the loss about equally, or the fit would stop short.
    units = (1 + model.curvatures()) ** -0.5
    is_weight = np.arange(len(units)) < len(votes)

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = model.loss(steps * units)
        return value, gradient * units

    start = is_weight / (len(votes) * WEIGHT_SPREAD * units)
    bounds = Bounds(np.where(is_weight, 0, -MOST_SPREADS / units), MOST_SPREADS / units)
    # Only a flat loss ends it: one step can gain next to nothing while the optimum is far away.
    options = {"maxiter": STEPS, "gtol": FLAT, "ftol": 0}
    fit = minimize(loss, start, jac=True, bounds=bounds, options=options)
    sizes = np.bincount(y)
    return Beliefs(*model.probabilities(fit.x * units), -sizes @ np.log(sizes / len(y)) - fit.fun)


class NoiseModel:
    """The parameters are one vector of weights, biases, the error rate and confusions.

    Each is counted in spreads of its prior, from the prior's centre.
    """

    def __init__(self, votes: np.ndarray, y: np.ndarray, shortlist: Shortlist) -> None:
        self._votes, self._sizes = votes, np.bincount(y)
        self._classes, self._counts = shortlist
        classes = len(self._sizes)
        self._starts = np.cumsum([len(votes), classes, 1])
        # M is held only at the pairs of a label and a class that some sample needs.
        pairs, places = np.unique(y[:, None] * classes + self._classes, return_inverse=True)
        self._places, (labels, self._true) = places.reshape(len(y), -1), np.divmod(pairs, classes)
        self._is_wrong = labels != self._true
        # Every label starts out equally trusted, however rare, and a small class can't supply
        # many of a large one's samples.
        given, true = self._sizes[labels], self._sizes[self._true]
        odds = np.exp(USUAL_ERROR) / (classes - 1)
        self._usual = np.where(self._is_wrong, odds * np.minimum(given, true), given)
        slips = [np.minimum(self._sizes, size).sum() - size for size in self._sizes]
        held = np.bincount(self._true, self._usual * self._is_wrong, classes)
        self._usual_elsewhere = (odds * np.array(slips) - held).clip(0)
        # Of many classes, only a label's confusion with a sample's first rival is fitted.
        is_short = self._classes.shape[1] < classes
        self._fitted = np.unique(self._places[:, 1]) if is_short else np.arange(len(pairs))
        # Left free, the fit would explain a rare class as slips from the large class it resembles.
        self._spread = CONFUSION_SPREAD * np.minimum(1, 2 * given / true)[self._fitted]

    def probabilities(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shortlisted class's, given the sample and its label, and given the sample alone."""
        mixing, _, masses, likelihoods = self._terms(parameters)
        joint, alone = mixing[self._places] * likelihoods, likelihoods * masses
        return joint / joint.sum(1, keepdims=True), alone / alone.sum(1, keepdims=True)

    def loss(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative logarithm of the posterior, and its gradient."""
        mixing, elsewhere, masses, likelihoods = self._terms(parameters)
        joint = mixing[self._places] * likelihoods
        given, total = joint.sum(axis=1), (likelihoods * masses).sum(axis=1)
        joint /= given[:, None]
        likelihoods /= total[:, None]
        by_logit = likelihoods * masses - joint
        by_mass = np.bincount(self._classes.ravel(), likelihoods.ravel())
        seen = np.bincount(self._places.ravel(), joint.ravel())
        by_confusion = (mixing * by_mass[self._true] - seen) * self._is_wrong
        gradient = [
            WEIGHT_SPREAD * np.tensordot(self._votes, by_logit, 2),
            BIAS_SPREAD * np.bincount(self._classes.ravel(), by_logit.ravel()),
            [ERROR_SPREAD * (by_confusion.sum() + elsewhere @ by_mass)],
            self._spread * by_confusion[self._fitted],
        ]
        value = np.log(total / given).sum() + parameters @ parameters / 2
        return value, np.concatenate(gradient) + parameters

    def curvatures(self) -> np.ndarray:
        """Roughly the likelihood's second derivatives: a twentieth for each sample concerned."""
        voters, count, _ = self._votes.shape
        weights = np.full(voters, count * WEIGHT_SPREAD**2)
        confusions = np.full(len(self._fitted), count / len(self._sizes) ** 2)
        return np.concatenate([weights, self._sizes, [count], confusions]) / 20

    def _terms(self, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        """``M`` at the pairs, the rest and the sum of its columns, and a multiple of ``exp(z)``."""
        weights, biases, error, confusions = np.split(parameters, self._starts)
        shifts = np.full(len(self._usual), ERROR_SPREAD * error)
        shifts[self._fitted] += self._spread * confusions
        logits = np.tensordot(WEIGHT_SPREAD * weights, self._votes, 1)
        logits += BIAS_SPREAD * biases[self._classes]
        logits -= logits.max(axis=1, keepdims=True)
        mixing = self._usual * np.exp(self._is_wrong * shifts)
        elsewhere = self._usual_elsewhere * np.exp(ERROR_SPREAD * error)
        masses = (np.bincount(self._true, mixing) + elsewhere)[self._classes]
        return mixing, elsewhere, masses, np.exp(logits, out=logits) * self._counts
