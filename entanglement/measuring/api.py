"""The function ``measure``."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from entanglement.common import (
    PLOT_SUFFIXES,
    RESULT_SUFFIXES,
    Compute,
    InputError,
    at_most_threads,
    check_choice,
    check_integer,
    write_result,
)
from entanglement.data import Dataset, GivenData, SplitRecord, choose_split
from entanglement.data.arrays import UNLABELLED
from entanglement.data.splitter import Splitter
from entanglement.measures.boundary import SCHEDULE
from entanglement.measures.curvature import POINTS
from entanglement.measures.dimension import ESTIMATORS, MAX_ROWS
from entanglement.measures.sampling import FOLDS
from entanglement.measures.separation import C_GRID, PER_CLASS, TRAINING_C
from entanglement.measuring.advice import advise
from entanglement.measuring.estimates import ROWS_PER_CLASS, measure_dimensions
from entanglement.measuring.networks import FreshNetworks, OwnModel
from entanglement.measuring.pairs import measure_pairs
from entanglement.measuring.plan import pair_codes, pair_names, plan_pairs
from entanglement.measuring.result import Measurement, Pair

MEASURES = ("lsvc", "hessian", "dimension")
DEFAULT_ESTIMATORS = ("mle", "two_nn", "fisher_s")
UNDERFIT_MARGIN = 0.1

# Our choices where the paper makes none. They are recorded with every result.
METHOD = {
    "folds": FOLDS,
    "training_c": TRAINING_C,
    "held_out_c_grid": C_GRID,
    "boundary_points": POINTS,
    "training": SCHEDULE,
    "dimension_rows": MAX_ROWS,
    "dimension_rows_per_class": ROWS_PER_CLASS,
}


@torch.inference_mode(False)
def measure(
    X: Any,
    y: Any = None,
    *,
    classes: Any = None,
    measures: str | Iterable[str] = MEASURES,
    per_class: int | None = None,
    hessian_pairs: int = 1,
    model: torch.nn.Module | None = None,
    estimators: str | Iterable[str] = DEFAULT_ESTIMATORS,
    label: str | None = None,
    split: str = "train",
    image_size: int | None = None,
    data_dir: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    drop: str | Iterable[str] = (),
    embed: str | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
) -> Measurement:
    """Measure how hard the classes of a data set are to tell apart.

    Args:
        X: An array, tensor or DataFrame; a data set's name or path; a torch Dataset or DataLoader.
        y: The labels, unless ``X`` holds them.
        classes: Two class names, or a list of such pairs. By default, every pair.
        measures: Any of "lsvc", "hessian" (which needs "lsvc", and adds it) and "dimension".
        per_class: The most rows to draw from each class: 1,000, or fewer past ten classes.
        hessian_pairs: How many pairs, hardest first, get a curvature.
        model: A trained classifier whose boundary is measured, in place of one trained here. It
            gets your array's shape and units, or else images as ``(N, C, H, W)``, with bytes
            divided by 255. It gives a logit for each class, or one for a single pair.
        estimators: Estimators of intrinsic dimension. The first also runs on each class.
        label: The label column of a table.
        drop: Columns of a table to leave out.
        embed: A Hugging Face model that turns images or text into the vectors to measure.
        target_kind: "classes" or "numbers", for labels that could be either.
        group: The groups to keep whole: a column, a value for each sample, or "none".
        time: Likewise, the times to split by.
        out: Write the result to this ``.json`` file, or every pair to this ``.csv`` file.
        plot: Draw the result to this ``.png``, ``.svg`` or ``.pdf`` file.

    Examples:
        >>> result = measure("digits", classes=(1, 8), measures="lsvc")
        >>> result.pairs[0].entanglement < 0.1
        True
    """
    wanted = _choices("measure", measures, MEASURES)
    estimators = _choices("estimator", estimators, ESTIMATORS)
    compute = Compute.checked(seed, jobs, device)
    given = GivenData.of(X, locals())
    hessian_pairs = check_integer("hessian_pairs", hessian_pairs, 1)
    per_class = None if per_class is None else check_integer("per_class", per_class, FOLDS)
    if model is not None and "hessian" not in wanted:
        raise InputError("A model is used only for its curvature. Add 'hessian' to measures.")
    out, plot = given.output(out, RESULT_SUFFIXES), given.output(plot, PLOT_SUFFIXES)

    wants_pairs, classes = wanted != ["dimension"], pair_names(classes)
    dataset = _load(given, compute, classes, per_class, wants_pairs)
    named = pair_codes(dataset, classes)
    codes = np.unique(named or dataset.y).tolist()
    curved = hessian_pairs if "hessian" in wanted else 0
    used = estimators if "dimension" in wanted else []
    with at_most_threads(compute.jobs):
        if wants_pairs:
            dataset, splitter, record = _split(dataset, model is not None, compute.seed)
            network = (
                FreshNetworks(dataset, compute)
                if model is None
                else OwnModel(model, dataset, None if embed else X)
            )
            plan = plan_pairs(dataset, named, per_class, compute.seed, splitter)
            beside = partial(measure_dimensions, dataset, codes, used, compute.seed)
            pairs, symptoms, dimensions = measure_pairs(plan, network, curved, beside, compute)
            advice = advise(dataset, pairs, symptoms)
        else:
            plan, record, pairs, advice = None, None, (), ()
            dimensions = measure_dimensions(dataset, codes, used, compute.seed)

    n_samples, n_features = int(np.isin(dataset.y, codes).sum()), dataset.X[0].size
    warnings = [*dataset.warnings, *(plan.warnings if plan else ())]
    warnings += [*filter(None, map(_network_warning, pairs[:curved])), *dimensions.warnings]
    if n_features > n_samples:
        warnings.append(
            f"There are more features ({n_features:,}) than samples ({n_samples:,}), so any labels "
            "can be fitted. Trust only the held-out errors, and take the dimension as too low."
        )
    settings = given.settings(dataset, compute) | {
        "classes": [[dataset.classes[code] for code in pair] for pair in named] or None,
        "measures": wanted,
        "per_class": plan and plan.per_class,
        "hessian_pairs": hessian_pairs,
        "model": None if model is None else type(model).__name__,
        "estimators": estimators,
        "method": dict(METHOD),
    }
    result = Measurement(
        n_samples=n_samples,
        n_features=n_features,
        classes=tuple(dataset.classes[code] for code in codes),
        intrinsic_dimension=dimensions.whole,
        class_dimension=dimensions.by_class,
        pairs=pairs,
        settings=settings,
        warnings=tuple(warnings),
        advice=advice,
        columns=dataset.columns,
        leaks=dataset.leaks,
        split=record,
    )
    if plot:
        from entanglement.measuring.figure import save_overview

        result = replace(result, warnings=(*warnings, *save_overview(plot, result, dataset)))
    if out:
        write_result(out, result.to_dict(), result.to_rows())
    return result


def _load(
    given: GivenData, compute: Compute, classes: list, per_class: int | None, wants_pairs: bool
) -> Dataset:
    """Embedding is slow, so it gets only the rows that can be measured."""
    kept, most = None, None
    if given.embed and not (isinstance(given.source, Dataset) and given.source.encoding.model):
        kept, most = classes, per_class or (PER_CLASS if wants_pairs else MAX_ROWS)
    dataset = given.load(compute, need_labels=wants_pairs, classes=kept, per_class=most)
    if most and np.bincount(dataset.y).max() >= most:
        warning = f"At most {most:,} samples of a class were embedded and counted: see --per-class."
        dataset = replace(dataset, warnings=(*dataset.warnings, warning))
    if wants_pairs or classes:
        dataset.need_classes("measure")
    elif dataset.has_numbers:  # the dimension needs no labels
        dataset = replace(dataset, y=np.zeros_like(dataset.y), classes=(UNLABELLED,))
    return dataset


def _split(
    dataset: Dataset, has_model: bool, seed: int
) -> tuple[Dataset, Splitter | None, SplitRecord]:
    """With no splitter, a pair's folds are random but for the copies among its own rows."""
    if has_model:  # it takes every column that it was given
        asked = (key for key in dataset.split_keys if key.standing == "asked")
        dataset = replace(dataset, split_keys=tuple(asked))
    copies = None if dataset.split_keys else np.arange(len(dataset.y))
    dataset, splitter, record = choose_split(dataset, seed, copies)
    return dataset, None if splitter.is_random else splitter, record


def _network_warning(pair: Pair) -> str | None:
    names, reachable = " / ".join(pair.classes), 1 - min(pair.entanglement, pair.nonlinear_error)
    if pair.network_accuracy is None:
        return (
            f"No curvature for {names}: the network gets every sample of one class wrong. "
            "If it is your own, check that it returns logits."
        )
    if pair.network_accuracy < reachable - UNDERFIT_MARGIN:
        return (
            f"The network's accuracy on {names} is {pair.network_accuracy:.2f}, where "
            f"{reachable:.2f} can be reached, so its curvature is not that of the true boundary."
        )
    return None


def _choices(kind: str, given: str | Iterable[str], known: Collection[str]) -> list[str]:
    """Read a list of names, or one string with commas; "all" stands for every one."""
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given)
    chosen = [check_choice(kind, name, (*known, "all")) for name in names or [""]]
    expanded = (name for choice in chosen for name in (known if choice == "all" else [choice]))
    return list(dict.fromkeys(expanded))
