"""Find what is wrong with a data set: doubtful labels, duplicates and leaks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.auditing.inspection import METHOD, check_size, inspect
from entanglement.auditing.overlap import load_test_set
from entanglement.auditing.records import Audit
from entanglement.auditing.sample_table import input_rows, sample_table
from entanglement.common import (
    PLOT_SUFFIXES,
    VERSION,
    InputError,
    at_most_threads,
    check_integer,
    checked_output,
    resolve_device,
    resolve_jobs,
    write_csv,
)
from entanglement.data import Dataset, described, load_dataset
from entanglement.data.arrays import class_list
from entanglement.data.duplicates import shared_rows


def audit(
    X: Any,
    y: Any = None,
    *,
    against: Any = None,
    classes: Iterable[Any] | None = None,
    label: str | int | None = None,
    drop: str | Iterable[str | int] = (),
    embed: str | Path | None = None,
    split: str = "train",
    image_size: int | None = None,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    data_dir: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: Any = "cpu",
    target_kind: str | None = None,
    group: Any = None,
    time: Any = None,
) -> Audit:
    """Find doubtful labels, near-duplicates, leaking columns and samples shared with a test set.

    Args:
        X: An array, tensor or DataFrame; a data set's name or path; a torch Dataset or DataLoader.
        y: The labels, unless ``X`` holds them.
        against: A test set in any of those forms. A name, or ``X`` again, means its other split.
        classes: Audit only these classes.
        label: The label column of a table.
        drop: Columns of a table to leave out.
        embed: Compare images or text by their embeddings from this Hugging Face model.
        target_kind: "classes" or "numbers", for labels that could be either.
        group, time: What to split by: a column, a value for each sample, or "none".
        out: Write the table of samples to this ``.csv`` file.
        plot: Draw a contact sheet of images to this file. By default, ``out`` as ``.png``.

    Example:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> y[10] = 2
        >>> audit(X, y).samples.query("doubtful")[["row", "label", "suggested"]]
            row  label  suggested
        10   10      2          0
    """
    seed, jobs, device = check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device)
    inputs = [X, label, against]
    out, plot = checked_output(out, [".csv"], inputs), checked_output(plot, PLOT_SUFFIXES, inputs)
    reading: dict[str, Any] = {"label": label, "split": split}
    running: dict[str, Any] = {"data_dir": data_dir, "seed": seed, "device": device}
    form: dict[str, Any] = {"image_size": image_size, "drop": drop, "embed": embed}
    form["classes"] = class_list(classes)
    labelling: dict[str, Any] = {"target_kind": target_kind, "group": group, "time": time}
    dataset = load_dataset(X, y, **form, **labelling, **reading, **running)
    _check_data(dataset, plot)
    if out and not plot and dataset.pictures is not None:
        plot = checked_output(out.with_suffix(".png"), PLOT_SUFFIXES, inputs)
    test = None if against is None else load_test_set(against, X, dataset, **reading, **running)

    with at_most_threads(jobs):
        found = inspect(dataset, seed, jobs)
        samples = sample_table(dataset, input_rows(X, dataset), found)
        if test:
            partners, test_rows, _ = shared_rows(dataset, test, seed)
            samples["shared_with"] = pd.arrays.IntegerArray(partners, mask=partners < 0)
            if test.sources is not None:
                samples["shared_file"] = np.where(partners < 0, None, test.sources[partners])

    warnings = [*found.dataset.warnings, *(test.warnings if test else ()), *found.doubts.warnings]
    if plot:
        from entanglement.plots import save_contact_sheet

        warnings += save_contact_sheet(plot, samples, dataset, test)
    if out:
        write_csv(out, samples.to_dict("records"))
    settings = {
        "version": VERSION,
        "data": dataset.name,
        "against": test and test.name,
        **reading,
        **form,
        **{name: described(option) for name, option in labelling.items()},
        "seed": seed,
        "device": str(device),
        "method": dict(METHOD),
    }
    return Audit(
        samples=samples,
        n_samples=len(samples),
        n_doubtful=int(samples.doubtful.sum()),
        n_duplicates=int(samples.duplicate_of.count()),
        n_conflicts=int((dataset.y[found.groups] != dataset.y).sum()),
        n_shared=int(samples.shared_with.count()) if test else None,
        shared_test_rows=tuple(test_rows.tolist()) if test else None,
        columns=found.dataset.columns,
        leaks=found.dataset.leaks,
        split=found.split,
        settings=settings,
        warnings=tuple(warnings),
        plot=plot,
    )


def _check_data(dataset: Dataset, plot: Path | None) -> None:
    dataset.need_classes("audit")
    check_size(dataset)
    if (dataset.y == dataset.y[0]).all():
        raise InputError(
            f"{dataset.name} has only one class, {dataset.classes[dataset.y[0]]!r}. "
            "An audit needs two: check the labels."
        )
    if plot and dataset.pictures is None:
        raise InputError(f"{dataset.name} has no images for a contact sheet. Leave out --plot.")
