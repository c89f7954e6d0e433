"""The answer and the advice, in sentences that follow from the figures."""

import math
from dataclasses import replace

from entanglement.data import name_list
from nasprobe.picking.baselines import BOOSTING, LINEAR
from nasprobe.picking.choice import Choice
from nasprobe.picking.clock import Timer
from nasprobe.picking.evidence import Evidence
from nasprobe.picking.page import PERCENTAGES, score_text

AT_CHANCE = (
    "The labels are at chance: nothing that was tried does clearly better than guessing. Check "
    "that they are the right ones, and in the same order as the samples."
)
NAMES = {LINEAR: "A linear model", BOOSTING: "Gradient boosting"}
NOTABLE_DOUBT = 0.01
NEAR_LIMIT = 0.6
# Below the first, training says nothing about the data. Below the second, more of it helps.
TOO_FEW_EPOCHS, FEW_EPOCHS = 1, 20
GOOD_ENOUGH = 0.98
OVERRUN = 1.15


def advised(choice: Choice, evidence: Evidence, whole_run: Timer) -> Choice:
    """With its advice, and the warnings that follow from its figures."""
    warnings, is_short = list(choice.warnings), _time_was_short(choice)
    if math.isnan(choice.test_score):
        warnings.append(
            f"There is no test score, since {choice.metric} is undefined on the test samples. "
            "Add samples of the rare classes, or give another --metric."
        )
        advice = [_on_time(choice, needs_more=False)]
    elif choice.test_interval[0] <= _constant(choice):  # it has learnt nothing
        is_chance = evidence.is_at_chance and not is_short
        warnings += [AT_CHANCE] * is_chance
        is_untested = choice.test_score > _constant(choice) and not evidence.is_at_chance
        on_time = _on_time(choice, needs_more=choice.test_score < GOOD_ENOUGH)
        if is_untested:
            units = "groups" if choice.split.group else "samples"
            cause = f"The test is too small to tell. Add {units}, above all of any rare class."
        else:
            cause = AT_CHANCE if is_chance else "" if on_time else _on_features(evidence)
        advice = [_unreliable(choice), cause]
        advice.insert(0 if is_short else 2, on_time)
    else:
        advice = [*_on_baselines(choice), *_on_data(evidence)]
        needs_more = choice.task.form != "vectors" and choice.test_score < GOOD_ENOUGH
        on_budget = _on_time(choice, needs_more) or _on_limits(choice)
        advice.insert(0 if is_short else len(advice), on_budget)
        advice.append(None if is_short else _on_score(choice))
    if choice.interrupted:
        warnings.append("Stopped early. This is the best model so far.")
    if (spent := whole_run.spent()) > OVERRUN * whole_run.seconds:
        warnings.append(
            f"The run took {spent:.0f} s where {whole_run.seconds:.0f} s were allowed, since "
            "reading and measuring the data can't be cut short. Allow more --minutes."
        )
    sentences = tuple(filter(None, [_on_leaks(choice), *advice]))
    return replace(choice, advice=sentences, warnings=(*dict.fromkeys(warnings),))


def on_labels(evidence: Evidence) -> list[str]:
    audit = evidence.audit
    if not audit or evidence.is_overlapping or audit.n_doubtful <= NOTABLE_DOUBT * audit.n_samples:
        return []
    count = f"{audit.n_doubtful:,} of {audit.n_samples:,}"
    return [f"{count} labels look doubtful. `entangle audit` lists them."]


def _epochs(choice: Choice) -> float:
    """Of the network that trained longest."""
    return math.inf if choice.finalists.empty else choice.finalists.trained_epochs.max()


def _time_was_short(choice: Choice) -> bool:
    return _epochs(choice) < TOO_FEW_EPOCHS


def _constant(choice: Choice) -> float:
    return choice.baselines["largest_class" if choice.classes else "mean"]


def _unreliable(choice: Choice) -> str:
    guess = "naming the largest class" if choice.classes else "giving the mean"
    return (
        f"Don't rely on this model: always {guess} scores "
        f"{score_text(_constant(choice), choice.metric)}, and it is not clearly better than that."
    )


def _on_leaks(choice: Choice) -> str | None:
    if not choice.leaks:
        return None
    them, without = "them" if choice.leaks[1:] else "it", choice.score_without_leaks
    figures = (
        f" Without {them} the model scores {score_text(without, choice.metric)}, and with {them} "
        f"{score_text(choice.test_score, choice.metric)}."
    )
    return (
        f"The label can be read off {name_list(choice.leaks)}.{figures * (without is not None)} "
        f"Unless you will have {them} at prediction time, run again with --drop."
    )


def _on_data(evidence: Evidence) -> list[str]:
    sentences = on_labels(evidence)
    if gain := evidence.gain_from_data:
        sentences.append(
            f"More data should help: doubling it to {evidence.curve_size:,} samples raised a "
            f"small network's score by {100 * gain:.1f} points."
        )
    return sentences


def _on_baselines(choice: Choice) -> list[str]:
    sentences = []
    if choice.space in NAMES and not choice.interrupted:
        returned = NAMES[choice.space].lower()
        sentences.append(
            f"No network that was trained is clearly better, so {returned} is returned."
            if len(choice.finalists)
            else "A linear model gets every validation sample right, so no network was trained."
        )
    for name in (name for name in NAMES if name in choice.baselines and name != choice.space):
        theirs, (low, high) = choice.baselines[name], choice.test_interval
        figure, lead = score_text(theirs, choice.metric), choice.test_score - theirs
        if lead < 0:
            remedy = ", but your limits or --space rule it out" * (name in choice.ruled_out)
            ending = remedy if theirs > high else ", though the gap is within the interval"
            sentences.append(f"{NAMES[name]} wins on the test split, with {figure}{ending}.")
        elif name in choice.cut_short:
            sentences.append(
                f"Time was too short to finish fitting {NAMES[name].lower()}, so its {figure} is "
                "no baseline. Allow more --minutes to compare with it."
            )
        elif theirs >= low:
            sentences.append(f"{NAMES[name]} has {figure}, which is within the interval.")
        elif lead > 0:  # and not NaN
            gap = f"{100 * lead:.1f} points" if choice.metric in PERCENTAGES else f"{lead:.3g}"
            sentences.append(f"It beats {NAMES[name].lower()} by {gap}.")
    return sentences


def _on_features(evidence: Evidence) -> str:
    if evidence.dataset.is_images:
        return "Try more --minutes or, for photographs, --embed with a pretrained image model."
    return "Look for features that tell the labels apart, or add samples."


def _on_time(choice: Choice, needs_more: bool) -> str | None:
    epochs = _epochs(choice)
    if _time_was_short(choice):
        return (
            f"Time was short: no network had more than {epochs:.2g} epochs, which is too few to "
            "show what a network can learn from this data. Allow more --minutes."
        )
    if needs_more and epochs < FEW_EPOCHS:
        return f"Time allowed no network more than {epochs:.2g} epochs, so more --minutes may help."
    return None


def _on_limits(choice: Choice) -> str | None:
    if choice.space in NAMES or choice.test_score >= GOOD_ENOUGH:
        return None
    for name in "flops", "params":
        if getattr(choice, name) > NEAR_LIMIT * (choice.settings[f"max_{name}"] or math.inf):
            return f"It is near the limit of --max-{name}, and a larger network may do better."
    return None


def _on_score(choice: Choice) -> str | None:
    if (spearman := choice.score_spearman) is None:
        return None
    verdict = (
        "well" if spearman >= 0.5 else "weakly" if spearman >= 0.2 else "no better than chance"
    )
    return (
        f"The untrained score ranked the {len(choice.finalists)} finalists {verdict}: its Spearman "
        f"correlation with their results in the trial is {spearman:.2f}."
    )
