"""Keep some samples: the sound ones, the best to train on, or those far from the boundary."""

import math
import numbers
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from entanglement.auditing.inspection import Inspection, can_audit, check_size, inspect
from entanglement.auditing.sample_table import input_rows, verdicts
from entanglement.common import (
    VERSION,
    InputError,
    at_most_threads,
    atomic_path,
    check_choice,
    check_integer,
    checked_output,
    resolve_device,
    resolve_jobs,
    write_csv,
)
from entanglement.data import Dataset, described, load_dataset
from entanglement.measures.sampling import FOLDS
from entanglement.measuring.plan import named_pairs
from entanglement.pruning.boundary import clear_boundary, mean_change
from entanglement.pruning.herding import cleaned, training_subset
from entanglement.pruning.records import Choice, Pruning
from entanglement.pruning.selection import NOISE
from entanglement.pruning.writing import SUFFIXES, suffixes_for, write_arrays, write_subset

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
        group, time: As for `audit`: a column, a value for each sample, or "none".
        out: Write the new set here: arrays as ``.npz`` or, if there are no copies, a table's own
            rows or a list of files.
        table: Write ``samples`` to this ``.csv`` file.

    Example:
        >>> result = prune("digits", classes=(1, 8), keep=0.5)
        >>> result.after < result.before
        True
    """
    _check_shares(keep, noise)
    goal = check_choice("goal", goal, GOALS)
    refill = bool(refill) and goal == "separate"
    seed, jobs, device = check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device)
    per_class = None if per_class is None else check_integer("per_class", per_class, FOLDS)
    out = checked_output(out, SUFFIXES, [X, label])
    table = checked_output(table, [".csv"], [X, label, out])
    if refill and out and out.suffix.lower() != ".npz":
        raise InputError(
            f"Can't write {out}: noisy copies need a name that ends in .npz. "
            "For the input's own rows, use --goal train, --goal clean or --no-refill."
        )
    reading: dict[str, Any] = {"label": label, "split": split, "image_size": image_size}
    reading |= {"drop": drop, "embed": embed}
    classes = list(classes) if isinstance(classes, Iterator) else classes
    running: dict[str, Any] = {"seed": seed, "device": device}
    labelling: dict[str, Any] = {"target_kind": target_kind, "group": group, "time": time}
    dataset = load_dataset(
        X, y, classes=classes, data_dir=data_dir, **reading, **labelling, **running
    )
    dataset.need_classes("prune")
    pairs, rows = named_pairs(dataset, classes), input_rows(X, dataset)
    if out:
        checked_output(out, suffixes_for(X, dataset))

    with at_most_threads(jobs):
        found: Inspection | None
        if goal != "separate":
            check_size(dataset)
            found = inspect(dataset, seed, jobs)
            choice = (
                cleaned(dataset, found)
                if goal == "clean"
                else training_subset(dataset, found, keep, seed)
            )
        else:
            spread = noise if refill else None
            choice = clear_boundary(
                dataset, pairs, keep=keep, noise=spread, per_class=per_class, jobs=jobs, **running
            )
            found = inspect(dataset, seed, jobs) if can_audit(dataset) else None

    settings = {
        "version": VERSION,
        "data": dataset.name,
        **reading,
        **{name: described(option) for name, option in labelling.items()},
        "classes": [[dataset.classes[code] for code in pair] for pair in pairs or ()] or None,
        "goal": goal,
        "keep": None if goal == "clean" else float(keep),
        "refill": refill,
        "noise": float(noise),
        "seed": seed,
        "device": str(device),
        **choice.settings,
    }
    result = Pruning(
        X=choice.X,
        y=dataset.labels[dataset.y[choice.sources]],
        source_rows=rows[choice.sources],
        is_copy=~choice.kept if refill else np.zeros(len(choice.sources), dtype=bool),
        samples=_sample_table(dataset, rows, choice, found),
        n_samples=len(rows),
        n_kept=int(choice.kept.sum()),
        **mean_change(choice.pairs),
        pairs=tuple(sorted(choice.pairs, key=lambda change: -change.before)),
        settings=settings,
        warnings=(*dataset.warnings, *choice.warnings),
        columns=dataset.columns,
        leaks=dataset.leaks,
    )
    if table:
        write_csv(table, result.samples.to_dict("records"))
    if out:
        with atomic_path(out) as scratch:
            if out.suffix.lower() == ".npz":
                write_arrays(scratch, result)
            else:
                write_subset(scratch, X, dataset.take(choice.kept), result.source_rows)
    return result


def _check_shares(keep: object, noise: object) -> None:
    if not (isinstance(keep, numbers.Real) and 0 < float(keep) <= 1):
        raise InputError(f"keep must be a share above 0 and at most 1, such as 0.4, not {keep!r}.")
    if not (isinstance(noise, numbers.Real) and 0 <= float(noise) < math.inf):
        raise InputError(f"noise must be a finite number of at least 0, not {noise!r}.")


def _sample_table(
    dataset: Dataset, rows: np.ndarray, choice: Choice, found: Inspection | None
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "row": rows,
            **({} if dataset.sources is None else {"file": dataset.sources}),
            "class": np.array(dataset.classes, dtype=object)[dataset.y],
            **choice.columns,
            "kept": choice.kept,
            **(verdicts(found, dataset.y, np.array(dataset.classes), rows) if found else {}),
        }
    )
