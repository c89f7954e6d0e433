"""The function ``prune``."""

import math
import numbers
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch

from entanglement.auditing.inspection import can_audit, check_size, inspect
from entanglement.common import (
    Compute,
    InputError,
    at_most_threads,
    atomic_path,
    check_choice,
    check_integer,
    checked_output,
    write_csv,
)
from entanglement.data import GivenData
from entanglement.measures.sampling import FOLDS
from entanglement.measuring.plan import pair_codes, pair_names
from entanglement.pruning.boundary import NOISE, clear_boundary
from entanglement.pruning.result import SUFFIXES, PairChange, Pruning, suffixes_for, write_pruned
from entanglement.pruning.subsets import cleaned, training_subset

GOALS = ("separate", "train", "clean")


@torch.inference_mode(False)
def prune(
    X: Any,
    y: Any = None,
    *,
    keep: float = 0.4,
    refill: bool = True,
    noise: float = NOISE,
    classes: Any = None,
    per_class: int | None = None,
    label: str | None = None,
    split: str = "train",
    image_size: int | None = None,
    data_dir: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: str | torch.device = "cpu",
    goal: str = "separate",
    drop: str | Iterable[str | int] = (),
    embed: str | Path | None = None,
    out: str | Path | None = None,
    table: str | Path | None = None,
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
) -> Pruning:
    """Keep a share of each class. ``X`` is not changed.

    Args:
        X: An array, tensor or DataFrame; a data set's name or path; a torch Dataset or DataLoader.
        y: The labels, unless ``X`` holds them.
        keep: The share of each class to keep, above 0 and at most 1.
        refill: Put a noisy copy of a kept sample in the place of each removed one.
        noise: The copies' noise, as a share of a column's standard deviation or the pixel range.
        classes: Two class names, or a list of such pairs. Other classes are left out.
        per_class: The most rows of each class on which entanglement is compared.
        label: The label column of a table.
        goal: "separate" keeps the samples whose loss changes least with the input, which makes an
            easier set. "train" keeps a subset to train on, and never refills. "clean" keeps
            all but the doubtful labels and the duplicates, whatever ``keep`` is.
        drop: Columns of a table to leave out of the choice.
        embed: Choose images or text by their embeddings from this Hugging Face model.
        target_kind: "classes" or "numbers", for labels that could be either.
        group: As for `audit`, and so is ``time``.
        out: Write the new set here: arrays as ``.npz`` or, if there are no copies, a table's own
            rows or a list of files.
        table: Write ``samples`` to this ``.csv`` file.

    Examples:
        >>> result = prune("digits", classes=(1, 8), keep=0.5)
        >>> result.after < result.before
        True
    """
    if not (isinstance(keep, numbers.Real) and 0 < keep <= 1):
        raise InputError(f"keep must be a share above 0 and at most 1, such as 0.4, not {keep!r}.")
    if not (isinstance(noise, numbers.Real) and 0 <= noise < math.inf):
        raise InputError(f"noise must be a finite number of at least 0, not {noise!r}.")
    goal = check_choice("goal", goal, GOALS)
    refill = bool(refill) and goal == "separate"
    compute = Compute.checked(seed, jobs, device)
    given = GivenData.of(X, locals())
    per_class = None if per_class is None else check_integer("per_class", per_class, FOLDS)
    out = given.output(out, SUFFIXES)
    table = given.output(table, [".csv"], out)
    if refill and out and out.suffix.lower() != ".npz":
        raise InputError(
            f"Can't write {out}: noisy copies need a name that ends in .npz. "
            "For the input's own rows, use --goal train, --goal clean or --no-refill."
        )

    classes = pair_names(classes)
    dataset = given.load(compute, classes=classes)
    dataset.need_classes("prune")
    pairs, rows = pair_codes(dataset, classes), given.rows_of(dataset)
    checked_output(out, suffixes_for(X, dataset))
    spread = noise if refill else None
    with at_most_threads(compute.jobs):
        if goal == "separate":
            subset = clear_boundary(dataset, pairs, keep, spread, per_class, compute)
            inspection = inspect(dataset, compute) if can_audit(dataset) else None
        else:
            check_size(dataset)
            inspection = inspect(dataset, compute)
            if goal == "clean":
                subset = cleaned(dataset, inspection)
            else:
                subset = training_subset(dataset, inspection, keep, compute.seed)

    samples = {
        "row": rows,
        **({} if dataset.sources is None else {"file": dataset.sources}),
        "class": np.array(dataset.classes, dtype=object)[dataset.y],
        **subset.columns,
        "kept": subset.kept,
        **(inspection.verdicts(np.array(dataset.classes), rows) if inspection else {}),
    }
    settings = given.settings(dataset, compute) | {
        "classes": [[dataset.classes[code] for code in pair] for pair in pairs] or None,
        "goal": goal,
        "keep": None if goal == "clean" else float(keep),
        "refill": refill,
        "noise": float(noise),
    }
    result = Pruning(
        X=subset.X,
        y=dataset.labels[dataset.y[subset.sources]],
        source_rows=rows[subset.sources],
        is_copy=~subset.kept if refill else np.zeros(len(subset.sources), dtype=bool),
        samples=pd.DataFrame(samples),
        n_samples=len(rows),
        n_kept=int(subset.kept.sum()),
        **_mean_change(subset.pairs),
        pairs=tuple(sorted(subset.pairs, key=lambda change: -change.before)),
        settings=settings | subset.settings,
        warnings=(*dataset.warnings, *subset.warnings),
        columns=dataset.columns,
        leaks=dataset.leaks,
    )
    if table:
        write_csv(table, result.samples.to_dict("records"))
    if out:
        with atomic_path(out) as scratch:
            write_pruned(scratch, result, X, dataset)
    return result


def _mean_change(changes: tuple[PairChange, ...]) -> dict[str, float | None]:
    """The means before, after, and after random removal, all over the same pairs."""
    complete = [change for change in changes if change.is_complete]
    over = {"before": complete or changes, "after": complete, "after_random": complete}
    return {
        name: fmean(getattr(change, name) for change in pairs) if pairs else None
        for name, pairs in over.items()
    }
