"""The function ``audit``."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from entanglement.auditing.inspection import MAX_ROWS, METHOD, Inspection, check_size, inspect
from entanglement.auditing.result import Audit
from entanglement.common import (
    PLOT_SUFFIXES,
    Compute,
    InputError,
    MissingSplit,
    at_most_threads,
    canonical_name,
    user_path,
    write_csv,
)
from entanglement.data import Dataset, GivenData, load_dataset
from entanglement.data.arrays import class_list, class_names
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
        group: The groups to keep whole: a column, a value for each sample, or "none".
        time: Likewise, the times to split by.
        out: Write the table of samples to this ``.csv`` file.
        plot: Draw a contact sheet of images to this file. By default, ``out`` as ``.png``.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> y[10] = 2
        >>> audit(X, y).samples.query("doubtful")[["row", "label", "suggested"]]
            row  label  suggested
        10   10      2          0
    """
    compute = Compute.checked(seed, jobs, device)
    given = GivenData.of(X, locals())
    out, plot = given.output(out, [".csv"], against), given.output(plot, PLOT_SUFFIXES, against)
    classes = class_list(classes)
    dataset = given.load(compute, classes=classes)
    _check_data(dataset, plot)
    if out and not plot and dataset.pictures is not None:
        plot = given.output(out.with_suffix(".png"), PLOT_SUFFIXES, against)
    test = None if against is None else _load_test_set(against, given, dataset, compute)

    with at_most_threads(compute.jobs):
        inspection = inspect(dataset, compute)
        samples = _sample_table(dataset, given.rows_of(dataset), inspection)
        if test:
            partners, test_rows, _ = shared_rows(dataset, test, compute.seed)
            samples["shared_with"] = pd.arrays.IntegerArray(partners, mask=partners < 0)
            if test.sources is not None:
                samples["shared_file"] = np.where(partners < 0, None, test.sources[partners])

    judged = inspection.dataset
    warnings = [*judged.warnings, *(test.warnings if test else ()), *inspection.warnings]
    if plot:
        from entanglement.plots import save_contact_sheet

        warnings += save_contact_sheet(plot, samples, dataset, test)
    if out:
        write_csv(out, samples.to_dict("records"))
    settings = {"against": test and test.name, "classes": classes, "method": dict(METHOD)}
    return Audit(
        samples=samples,
        n_samples=len(samples),
        n_doubtful=int(samples.doubtful.sum()),
        n_duplicates=int(samples.duplicate_of.count()),
        n_conflicts=int((dataset.y[inspection.groups] != dataset.y).sum()),
        n_shared=int(samples.shared_with.count()) if test else None,
        shared_test_rows=tuple(test_rows.tolist()) if test else None,
        columns=judged.columns,
        leaks=judged.leaks,
        split=inspection.split,
        settings=given.settings(dataset, compute) | settings,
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


def _load_test_set(against: Any, given: GivenData, dataset: Dataset, compute: Compute) -> Dataset:
    """Read ``against`` as ``dataset`` was read. It needs no labels.

    A named set, or the source itself once more, stands for its other split.
    """
    source, label = given.source, given.label
    options = {"data_dir": given.data_dir, "seed": compute.seed, "device": compute.device}
    if isinstance(against, str | os.PathLike):
        is_path = isinstance(source, str | os.PathLike)
        is_source = is_path and user_path(source).resolve() == user_path(against).resolve()
        if is_source or canonical_name(str(against)):
            options["split"] = "test" if given.split.lower() == "train" else "train"
        if str(against).lower().endswith(".npy") and not str(label).lower().endswith(".npy"):
            options["label"] = label  # a column of labels must not be read as a feature
    try:
        test = load_dataset(against, like=dataset, need_labels=False, **options)
    except MissingSplit as error:
        raise InputError(
            f"{against} has no other split. Give --against the test set's own path."
        ) from error
    if test.table and test.table.file:  # an empty row needs a prediction, but is no test sample
        test = test.take([test.table.file.rows[row].filled > 0 for row in test.source_rows])
    if len(test.y) > MAX_ROWS:
        raise InputError(
            f"{test.name} has {len(test.y):,} samples, and the limit is {MAX_ROWS:,}. "
            "Pass a part of it."
        )
    return test


def _sample_table(dataset: Dataset, rows: np.ndarray, inspection: Inspection) -> pd.DataFrame:
    columns: dict[str, Any] = {"row": rows}
    if dataset.sources is not None:
        columns["file"] = dataset.sources
    if dataset.table and dataset.table.file:
        columns["line"] = np.array(dataset.table.lines)[dataset.source_rows]
    # A named set's labels are numbers, which say less than its class names.
    has_names = class_names(dataset.labels) != dataset.classes
    labels = np.array(dataset.classes) if has_names else dataset.labels
    columns |= {"label": labels[dataset.y], **inspection.verdicts(labels, rows)}
    if dataset.texts is not None:
        columns["text"] = list(map(" | ".join, dataset.texts))
    return pd.DataFrame(columns)
