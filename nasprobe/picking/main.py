"""The function ``pick``."""

import contextlib
import os
import signal
import threading
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from entanglement.common import (
    VERSION,
    MissingSplit,
    at_most_threads,
    check_integer,
    resolve_device,
    resolve_jobs,
    scratch_folder,
    to_json,
    user_path,
    write_text,
    writing,
)
from entanglement.data import (
    Dataset,
    Split,
    Unlabelled,
    described,
    load_dataset,
    resolve_data_dir,
    split_data,
)
from nasprobe.costs import Limit, Limits, Rule
from nasprobe.picking import export
from nasprobe.picking.advice import advised
from nasprobe.picking.choice import Choice
from nasprobe.picking.clock import Timer, whole_run
from nasprobe.picking.models import Labelled, as_floats, brightest_of, check_units
from nasprobe.picking.objective import objective_for
from nasprobe.picking.run import Run
from nasprobe.report.page import render
from nasprobe.result import NetworkWarning
from nasprobe.spaces import get_space
from nasprobe.spaces.space import Space

# Seconds set aside for testing the winner, for writing the folder, and for the ONNX file.
TESTING_SECONDS, WRITING_SECONDS, ONNX_SECONDS = 1, 4, 2
MOST_SET_ASIDE = 0.3
SHARE_WITH_LEAKS = 0.65  # the rest of the time goes to a run without them
OVERRUN = 1.15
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
) -> Choice:
    """Choose and train a model of classes or numbers for ``data``, within the limits and the time.

    Ctrl-C returns the best model so far.

    Args:
        data: ``(X, y)``; a data set's name or path; a DataFrame; a torch Dataset or DataLoader.
        minutes: The most time that the whole run may take.
        metric: A scikit-learn scorer or its name. By default it is accuracy, balanced accuracy
            where one class dominates, or R² for numbers.
        max_params, max_flops, max_latency: A number, or text such as ``"1M"`` or ``"5ms"``.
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
    whole = whole_run(minutes)
    set_aside = TESTING_SECONDS + WRITING_SECONDS * (out is not None) + ONNX_SECONDS * onnx
    timer = Timer(whole.seconds - min(set_aside, MOST_SET_ASIDE * whole.seconds), whole.spent)
    limits = Limits.parse(
        where, max_params=max_params, max_flops=max_flops, max_latency=max_latency
    )
    seed, jobs, device = (
        check_integer("seed", seed, 0),
        resolve_jobs(jobs),
        str(resolve_device(device)),
    )
    space_name = space if space is None or isinstance(space, str) else get_space(space).name
    folder = export.checked_folder(out, onnx, [data, test, label, store])

    reading: dict[str, Any] = {"data_dir": data_dir, "label": label, "seed": seed, "device": device}
    form: dict[str, Any] = {"drop": drop, "embed": embed, "image_size": image_size}
    form["target_kind"] = target_kind
    dataset = load_dataset(data, **reading, **form, group=group, time=time)
    if (model := dataset.encoding.model) and user_path(model).is_dir():  # to predict from anywhere
        encoding = replace(dataset.encoding, model=str(user_path(model).absolute()))
        dataset = replace(dataset, encoding=encoding)
    scoring: dict[str, Any] = {"store": store, "scheduler": scheduler}
    try:
        given_test = _test_set(data, test, dataset, reading)
    except Unlabelled as error:
        if test is not None:
            raise
        note = f"The test split of {error} Some of the training data is held out instead."
        dataset, given_test = replace(dataset, warnings=(*dataset.warnings, note)), None
    if given_test:
        check_units(given_test, brightest_of(dataset))
    settings = {
        "version": VERSION,
        "data": dataset.name,
        "test": given_test and given_test.name,
        "minutes": minutes,
        **limits.settings(),
        "where": None if where is None else getattr(where, "__name__", "a function"),
        "space": space_name,
        "group": described(group),
        "time": described(time),
        **form,
        **reading,
        "data_dir": resolve_data_dir(data_dir),
        "jobs": jobs,
        **scoring,
        "out": folder,
        "onnx": onnx,
    }
    with (
        warnings.catch_warnings(action="ignore", category=NetworkWarning),
        at_most_threads(jobs),
        writing("the candidates' weights", NO_ROOM),
        scratch_folder() as weights,
    ):
        split, interrupted = split_data(dataset, given_test, seed), False
        objective = objective_for(metric, split.train)
        settings["metric"] = None if metric is None else objective.name

        def start(split: Split, timer: Timer, scratch: Path, for_page: bool) -> Run:
            options: dict[str, Any] = {"seed": seed, "jobs": jobs, "device": device}
            return Run(
                split, objective, space, limits, timer, scratch, for_page, scoring, **options
            )

        leaks = tuple(name for name in split.train.leaks if split.train.features_of(name).any())
        has_others = bool(leaks) and not split.train.features_of(*leaks).all()
        run = start(
            split, timer.share(SHARE_WITH_LEAKS) if has_others else timer, weights, bool(folder)
        )
        without_leaks = None
        try:
            run.search()
            if has_others:
                seconds = Timer(min(timer.left, (1 - SHARE_WITH_LEAKS) * timer.seconds))
                (scratch := weights / "without-leaks").mkdir()
                (second := start(_without(split, leaks), seconds, scratch, False)).search()
                without_leaks = second.choice(settings, False).test_score
            elif leaks:
                without_leaks = objective.constant_marks(Labelled.of(split.test, run.task)).score
        except KeyboardInterrupt:
            if not run.has_model():
                raise
            interrupted = True
        with _uninterrupted():
            choice = run.choice(settings, interrupted)
            choice = replace(choice, leaks=leaks, score_without_leaks=without_leaks)
            choice = advised(choice, run.evidence)
            if whole.spent > OVERRUN * whole.seconds:
                choice = _warned(choice, [_too_short(whole)])
            return _written(choice, run, folder, onnx) if folder else choice


def _test_set(source: Any, test: Any, like: Dataset, reading: dict[str, Any]) -> Dataset | None:
    if test is not None:
        return load_dataset(test, like=like, **reading)
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(MissingSplit):
            return load_dataset(source, like=like, split="test", **reading)
    return None


def _without(split: Split, columns: tuple[str, ...]) -> Split:
    parts = ("train", "validation", "test")
    return replace(split, **{name: getattr(split, name).without(*columns) for name in parts})


def _written(choice: Choice, run: Run, folder: Path, onnx: bool) -> Choice:
    samples = as_floats(run.race.validation.X[:CHECKED_SAMPLES])
    with export.staged(folder) as scratch:
        choice = _warned(choice, export.export(choice.model, samples, scratch, onnx))
        write_text(scratch / export.RECORD, to_json(choice.to_dict()))
        write_text(scratch / export.PAGE, render(run.evidence, run.scored, choice.to_dict()))
    return choice


def _warned(choice: Choice, more: list[str]) -> Choice:
    return replace(choice, warnings=(*choice.warnings, *more))


def _too_short(whole: Timer) -> str:
    return (
        f"The run took {whole.spent:.0f} s where {whole.seconds:.0f} s were allowed, since reading "
        "and measuring the data can't be cut short. Allow more --minutes."
    )


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C in the last seconds would throw the whole run away."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield
