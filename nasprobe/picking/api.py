"""The function ``pick``, which takes its steps in order."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from entanglement.common import InputError, scratch_folder, to_json, write_text, writing
from entanglement.data import split_data
from nasprobe.costs import Limit, Rule
from nasprobe.picking.advice import advised
from nasprobe.picking.baselines import fit_baselines
from nasprobe.picking.candidates import guide_for, scorer_for
from nasprobe.picking.choice import Choice, Contest, tested
from nasprobe.picking.clock import Timer, spent_on_imports
from nasprobe.picking.evidence import gather
from nasprobe.picking.export import checked_folder, export, staged
from nasprobe.picking.models import as_floats
from nasprobe.picking.objective import objective_for
from nasprobe.picking.page import render
from nasprobe.picking.prediction import PAGE, RECORD
from nasprobe.picking.race import Race
from nasprobe.picking.settings import PickSettings
from nasprobe.picking.split import LearningProblem, read_data, with_and_without_leaks
from nasprobe.spaces.space import Space

# Seconds set aside for testing the winner, for writing the folder, and for the ONNX file.
TESTING_SECONDS, WRITING_SECONDS, ONNX_SECONDS = 1, 4, 2
MOST_SET_ASIDE = 0.3
EVIDENCE_SHARE = 0.12  # of the time that is left
CHECKED_SAMPLES = 64
NO_ROOM = "Free some space, or set TMPDIR to a folder on another disk."


@torch.inference_mode(False)
@torch.enable_grad()
def pick(
    data: Any,
    *,
    minutes: float = 5,
    metric: Any = None,
    max_params: Limit = None,
    max_flops: Limit = None,
    max_latency: Limit = None,
    where: Rule | None = None,
    space: str | Space | None = None,
    test: Any = None,
    out: str | os.PathLike | None = None,
    onnx: bool = False,
    label: str | int | None = None,
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
    drop: str | Iterable[str | int] = (),
    embed: str | os.PathLike | None = None,
    image_size: int | None = None,
    store: str | os.PathLike | None = None,
    scheduler: str | None = None,
    data_dir: str | os.PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    **other_limits: Limit,
) -> Choice:
    """Choose and train a model of classes or numbers for ``data``, within the limits and the time.

    Ctrl-C returns the best model so far.

    Args:
        data: ``(X, y)``; a data set's name or path; a DataFrame; a torch Dataset or DataLoader.
        minutes: The most time that the whole run may take.
        metric: A scikit-learn scorer or its name. By default it is accuracy, balanced accuracy
            where one class dominates, or R² for numbers.
        max_params: A number, or text such as ``"1M"``. So is ``max_flops``.
        max_latency: Milliseconds, or text such as ``"5ms"``.
        where: Any rule on architectures: true of those that may be chosen.
        space: Return a network of this space. By default the data's form chooses the spaces.
        test: The test samples. By default the data's own test split, or else a fifth of it.
        out: A folder for ``model.pt2``, ``choice.json`` and ``report.html``.
        onnx: Write ``model.onnx`` there too.
        label: The label column of a table.
        target_kind: "classes" or "numbers", for labels that could be either.
        group: A column, or a value for each sample: each group stays on one side of the split.
            By default a column is used if it proves to matter, and "none" turns that off.
        time: Likewise, the dates or numbers by which the latest samples are tested on.
        drop: Columns of a table to leave out.
        embed: Train on the embeddings of images or text from this Hugging Face model.
        image_size: Resize images to this side.
        store: A SQLite file that keeps the candidates' scores.
        scheduler: The address of a Dask scheduler, whose workers then score the candidates.
    """
    settings = PickSettings.of(data, locals())
    whole = Timer(settings.seconds, spent_on_imports.get())
    set_aside = TESTING_SECONDS + WRITING_SECONDS * (out is not None) + ONNX_SECONDS * onnx
    searching = Timer(whole.seconds - min(set_aside, MOST_SET_ASIDE * whole.seconds), whole.spent())
    folder = checked_folder(out, onnx, [data, test, label, store])
    dataset, given_test = read_data(settings, test)

    with (
        settings.applied(),
        writing("the candidates' weights", NO_ROOM),
        contextlib.ExitStack() as stack,
    ):
        full_split = split_data(dataset, given_test, settings.compute.seed)
        objective = objective_for(metric, full_split.train)

        # Measure the data, fit the baselines, and race the candidates.
        contests, interrupted = list[Contest](), False
        try:
            for split, timer in with_and_without_leaks(full_split, searching):
                train, is_for_page = split.train, bool(folder) and not contests
                scorer = scorer_for(train, settings)
                time_left = timer.share(EVIDENCE_SHARE).left
                evidence = gather(train, time_left, is_for_page, settings.compute)
                problem = LearningProblem.of(split, scorer.protocol.task, objective)
                baselines = fit_baselines(problem, scorer, settings, timer)
                race = Race(problem, stack.enter_context(scratch_folder()), settings.compute)
                contests.append(contest := Contest(split, evidence, baselines, race))
                if not contest.needs_network():
                    continue
                try:
                    contest.guide = guide_for(train, scorer, evidence, settings, timer.seconds)
                except InputError as error:  # no network meets the limits, but a baseline may
                    if not contest.has_model():
                        raise
                    contest.warnings = (f"No network was trained. {error}",)
                else:
                    race.run(contest.guide, timer)
        except KeyboardInterrupt:
            if not (contests and contests[0].has_model()):
                raise
            interrupted = True

        # Test the winner, and write it with its page. Ctrl-C would now throw the whole run away.
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, handler)
        recorded = settings.to_dict(dataset, "data") | {
            "test": given_test and given_test.name,
            "metric": None if metric is None else objective.name,
            "where": None if where is None else getattr(where, "__name__", "a function"),
            "out": folder,
            "onnx": onnx,
        }
        del recorded["split"]  # which it does not take
        contest = contests[0]
        choice = tested(contests, space, recorded, interrupted)
        choice = advised(choice, contest.evidence, whole)
        if folder:
            samples = as_floats(contest.race.problem.validation.X[:CHECKED_SAMPLES])
            with staged(folder) as scratch:
                failures = export(choice.model, samples, scratch, onnx)
                choice = replace(choice, warnings=(*choice.warnings, *failures))
                record, scored = choice.to_dict(), contest.guide.pool if contest.guide else []
                write_text(scratch / RECORD, to_json(record))
                write_text(scratch / PAGE, render(contest.evidence, scored, record))
        return choice
