"""What to do next, in sentences that follow from the figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from entanglement.data import Dataset, name_list
from entanglement.measures.separation import BalancedPair, error_rate
from entanglement.measuring.result import Pair, are_at_chance

SURE_SHARE = 0.25
# Overlap leaves the surest samples nearly all right; wrong labels strike them like any other.
SURE_ERROR_RATIO = 0.55
MIN_SURE_ERROR = 0.02
MIN_SURE_MISTAKES = 3
MAX_SUSPECT_ERROR = 0.33  # nearer chance than this, heavy overlap looks the same
# More data is said to help if four times the samples cut the error by this much, and this share.
MIN_GAIN = 0.015
MIN_GAIN_SHARE = 0.1
FEW_SAMPLES = 100


@dataclass(frozen=True)
class Symptoms:
    """The non-linear classifier's errors on a pair, from which the cause is told."""

    error: float
    with_a_quarter: float
    """When it is trained on one fold rather than on four."""
    among_sure: float
    """Among the held-out samples that it scores furthest from the boundary."""
    sure_count: int

    @classmethod
    def of(cls, pair: BalancedPair) -> "Symptoms":
        scores, signs = pair.kernel_scores()
        sure = np.argsort(-np.abs(scores))[: max(1, int(SURE_SHARE * len(signs)))]
        scarce = error_rate(*pair.kernel_scores(scarce=True))
        among_sure = error_rate(scores[sure], signs[sure])
        return cls(error_rate(scores, signs), scarce, among_sure, len(sure))

    @property
    def suggest_wrong_labels(self) -> bool:
        least = max(
            MIN_SURE_ERROR, SURE_ERROR_RATIO * self.error, MIN_SURE_MISTAKES / self.sure_count
        )
        return self.among_sure >= least and self.error <= MAX_SUSPECT_ERROR


def advise(dataset: Dataset, pairs: Sequence[Pair], symptoms: Symptoms) -> tuple[str, ...]:
    """Two or three sentences, from ``pairs`` (hardest first) and the symptoms of the first."""
    hardest = pairs[0]
    names = " and ".join(map(repr, hardest.classes))
    best = min(hardest.entanglement, hardest.nonlinear_error)
    if leaks := dataset.kept_leaks:
        return (
            f"The label can be read off {name_list(leaks)}, so these errors are probably too low.",
            "Unless you will have that at prediction time, measure again with --drop.",
        )
    smaller_class = min(
        np.sum(dataset.y == dataset.classes.index(name)) for name in hardest.classes
    )
    is_cut_short = hardest.n_samples < min(FEW_SAMPLES, smaller_class)
    if is_cut_short and hardest.reading in ("chance", "overlapping"):
        return (
            f"Only {hardest.n_samples} samples of {names} were measured, which is too short a run "
            "to tell how well the classes can be parted.",
            "Raise --per-class.",
        )
    if hardest.reading == "chance":
        return _at_chance(dataset, pairs, names)
    if symptoms.suggest_wrong_labels:
        return (
            f"Of the samples of {names} that a classifier is surest about, "
            f"{symptoms.among_sure:.0%} carry the other label, which points to wrong labels rather "
            "than to overlap.",
            "Mend the labels first: `entangle audit` lists the doubtful ones.",
        )
    if hardest.reading == "separable":
        return (
            f"A linear classifier parts every pair measured, with at most "
            f"{hardest.entanglement:.1%} error.",
            "Start with a linear model; a larger one, or more data, has little left to gain.",
        )
    if hardest.reading == "curved":
        verdict = (
            f"The boundary between {names} is curved, so use a non-linear model: it errs on "
            f"{hardest.nonlinear_error:.1%}, where a linear one errs on {hardest.entanglement:.1%}."
        )
        return verdict, _on_more_data(symptoms)
    verdict = f"The classes {names} overlap in these features, with {best:.1%} error at best."
    return verdict, _on_features(dataset), _on_more_data(symptoms)


def _at_chance(dataset: Dataset, pairs: Sequence[Pair], names: str) -> tuple[str, ...]:
    if are_at_chance(pairs):
        verdict = "The labels are at chance: neither classifier does clearly better than guessing."
        check = "Check that the labels are the right ones, and in the same order as the samples."
    else:
        verdict = f"The classes {names} are at chance: neither classifier tells them apart."
        check = "Check whether they are really two classes, and merge them if they are not."
    if (count := pairs[0].n_samples) < FEW_SAMPLES:
        return verdict, check, f"A signal could hide in {count} samples: get more."
    return verdict, check, _on_features(dataset)


def _on_more_data(symptoms: Symptoms) -> str:
    before, after = symptoms.with_a_quarter, symptoms.error
    change = f"from {before:.1%} to {after:.1%}"
    if before - after < max(MIN_GAIN, MIN_GAIN_SHARE * before):
        return f"More data alone will do little: four times the samples took the error {change}."
    return (
        f"More data should help: four times the samples cut the error {change}, and "
        "`entangle samples` forecasts the rest."
    )


def _on_features(dataset: Dataset) -> str:
    if dataset.is_images:
        return "Raw pixels hide most differences, so try --embed with a pretrained image model."
    if dataset.encoding.model:
        return "Try a better representation: another --embed model, nearer to your kind of data."
    return "Look for a better representation, with features on which the classes differ."
