"""A search in which the score proposes, and the user's function trains."""

import contextlib
import math
import time

from entanglement.common import InputError, progress_bar, showing_progress
from nasprobe.searching.candidates import Candidates
from nasprobe.searching.guide import Guide
from nasprobe.searching.meter import Meter
from nasprobe.searching.ranking import Ranking
from nasprobe.searching.trainings import Evaluate, Outcome, Trainings

WAIT_SECONDS = 1


def guided_search(
    meter: Meter, evaluate: Evaluate | None, budget: int, baseline: str | None
) -> Ranking:
    """The trained networks, the most accurate first and the failures last.

    The ``baseline`` is trained first, and is among them only if it meets the limits.
    """
    if meter.front:
        raise InputError("A guided search seeks the one best network, not a front. Give a limit.")
    if not callable(evaluate):
        raise InputError(
            "A guided search needs evaluate (--evaluate): a function that trains one architecture "
            "and returns its accuracy."
        )
    guide, trainings = Guide(Candidates(meter)), Trainings(meter.scorer, evaluate)
    outcomes = _train(guide, trainings, budget, baseline)
    fitting = [
        arch for arch in outcomes if arch != baseline or meter.confirms(arch, carefully=True)
    ]
    if not fitting:
        raise meter.unmet()
    accuracy = {arch: each.accuracy for arch, each in outcomes.items() if each.accuracy is not None}
    failed = [arch for arch in outcomes if arch not in accuracy]
    example = failed and f"{failed[-1]}: {outcomes[failed[-1]].error}"
    if not accuracy:
        raise InputError(
            f"All {len(failed):,} trainings failed. The last was of {example}. evaluate must take "
            "an architecture's string and return a number; try it on that one."
        ) from trainings.last_error
    warnings = [*trainings.warnings]
    if failed:
        warnings.append(f"{len(failed):,} training(s) failed and were skipped, such as {example}.")
    if reused := len(trainings.reused):
        warnings.append(
            f"{reused:,} training(s) came from the store. If the function has changed what it "
            "measures, rename it or use another store."
        )
    columns = {
        arch: meter.fields(arch) | outcome._asdict() | {"training": number}
        for number, (arch, outcome) in enumerate(outcomes.items(), start=1)
    }
    ordered = sorted(fitting, key=lambda arch: -accuracy.get(arch, -math.inf))
    screened = guide.pool if meter.scorer.screening else ()
    return Ranking(meter.scorer.measure_many(ordered), screened, columns=columns, warnings=warnings)


def _train(
    guide: Guide, trainings: Trainings, budget: int, baseline: str | None
) -> dict[str, Outcome]:
    """Stored trainings count against the budget, and are all learnt from before any new one.

    They are taken as the guide asks for them, so a resumed search goes the way of an unbroken one.
    """
    meter = guide.candidates.meter
    outcomes: dict[str, Outcome] = {}
    waiting: list[str] = []
    elsewhere: list[str] = []  # another search is training them
    with progress_bar("training", budget) as bar:
        if baseline:
            while not (first := trainings.outcome(baseline)):
                time.sleep(WAIT_SECONDS)
            guide.tell(baseline, first.accuracy)
            outcomes[baseline] = first
            bar.update()
        while len(outcomes) < budget:
            with showing_progress(False) if outcomes else contextlib.nullcontext():
                arch = guide.ask()
            waiting += (
                new for new in trainings.unseen() if new not in outcomes and meter.allows(new)
            )
            if arch in waiting:
                due = [waiting.pop(waiting.index(arch))]
            elif waiting:
                fitting = [stored for stored in waiting if meter.confirms(stored, carefully=True)]
                due, waiting = sorted(fitting, key=trainings.is_known, reverse=True), []
                guide.release(arch)
            elif arch:
                due = [arch]
            elif due := [other for other in elsewhere if other not in outcomes]:
                time.sleep(WAIT_SECONDS)
                elsewhere = []
            else:
                break
            for arch in due:
                if arch in outcomes or (len(outcomes) >= budget and not trainings.is_known(arch)):
                    continue
                if outcome := trainings.outcome(arch):
                    guide.tell(arch, outcome.accuracy)
                    outcomes[arch] = outcome
                    bar.update()
                else:
                    guide.reserve(arch)
                    elsewhere.append(arch)
    return outcomes
