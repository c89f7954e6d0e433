"""The function ``study``."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from entanglement.common import (
    VERSION,
    InputError,
    Misuse,
    check_choice,
    check_integer,
    checked_output,
    progress_bar,
    resolve_device,
    run_tasks,
    user_path,
)
from entanglement.data import load_dataset
from entanglement.studies.designs import PAPER_DESIGNS
from entanglement.studies.result import StudyResult
from entanglement.studies.runs import ImageStudy, Study, SyntheticStudy
from entanglement.studies.study_file import StudyFile


def study(
    kind: str,
    data: Any = None,
    *,
    out: str | os.PathLike | None = None,
    grid: str = "paper",
    levels: Iterable[float] | None = None,
    intrinsic: Iterable[int] | None = None,
    extrinsic: Iterable[int] | None = None,
    target: float | None = None,
    max_size: int | None = None,
    repeats: int | None = None,
    steps: int | None = None,
    classes: Sequence[str] | None = None,
    label: str | None = None,
    image_size: int | None = None,
    split: str = "train",
    scheduler: str | None = None,
    data_dir: str | os.PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    device: Any = "cpu",
) -> StudyResult:
    """Measure sample complexity over a grid, going on from the runs that ``out`` already holds.

    Args:
        kind: "spiral", "step", or "images" for two ``classes`` of the images ``data``.
        out: The ``.csv`` file of runs, which ``regress`` reads. By default, ``KIND-runs.csv``.
        grid: "paper", or "small" for a few of its runs. The next seven arguments overrule it.
    """
    kind = check_choice("kind", kind, PAPER_DESIGNS)
    if kind == "images" and data is None:
        raise Misuse("Name the images, as in: entangle study images cifar10 --classes cat dog")
    if kind == "images" and extrinsic is not None:
        raise Misuse("Images have one extrinsic dimension. Leave out --extrinsic.")
    if kind != "images" and (data is not None or classes or label or image_size):
        raise Misuse(
            f"The {kind} study makes its own data. Leave out DATA, --classes, --label and "
            "--image-size."
        )
    path = user_path(out or f"{kind}-runs.csv")
    checked_output(path, [".csv"], [data, label])

    design = PAPER_DESIGNS[kind]
    if check_choice("grid", grid, ("paper", "small")) == "small":
        design = design.thinned()
    given: dict[str, Any] = {
        "levels": _axis("levels", levels, float),
        "intrinsic": _axis("intrinsic", intrinsic),
        "extrinsic": _axis("extrinsic", extrinsic),
    }
    given |= {"target": target, "max_size": max_size, "repeats": repeats, "steps": steps}
    given |= {"seed": check_integer("seed", seed, 0), "device": str(resolve_device(device))}
    design = replace(design, **{name: value for name, value in given.items() if value is not None})
    if kind != "images":
        return run_study(SyntheticStudy(design), path, jobs=jobs, scheduler=scheduler)
    reading: dict[str, Any] = {"label": label, "split": split, "image_size": image_size}
    dataset = load_dataset(data, data_dir=data_dir, seed=seed, **reading)
    result = run_study(ImageStudy(design, dataset, classes), path, jobs=jobs, scheduler=scheduler)
    return replace(result, settings=result.settings | {"data": dataset.name, **reading})


def _axis(name: str, values: Any, convert: Callable = operator.index) -> tuple | None:
    try:
        return None if values is None else tuple(sorted(set(map(convert, values)))) or None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a list of numbers, not {values!r} ({error}).") from error


def run_study(
    study: Study, out: Path, *, jobs: int | None = None, scheduler: str | None = None
) -> StudyResult:
    """Finish the runs that ``out`` lacks, recording each there as soon as it ends."""
    design = study.design
    file = StudyFile(out, study.settings, design.runs)
    resumed = len(file.results)
    if missing := [batch for batch in study.batches() if not file.results.keys() >= set(batch)]:
        jobs = jobs if design.device == "cpu" else 1
        with progress_bar("Runs", len(design.runs), initial=resumed, unit="run") as bar:
            measure, shared = type(study).measure, study.prepared()
            finished = run_tasks(measure, shared, missing, jobs, scheduler, differentiates=True)
            for batch, values in finished:
                # Six digits are far below the noise, and keep the file readable.
                file.add({run: float(f"{x:.6g}") for run, x in zip(batch, values, strict=True)})
                bar.update(len(batch))

    rows = tuple(
        {**run._asdict(), "sample_complexity": value if math.isfinite(value) else None}
        for run, value in ((run, file.results[run]) for run in design.runs)
    )
    censored = sum(row["sample_complexity"] is None for row in rows)
    warnings = list(study.warnings)
    if censored:
        warnings.append(
            f"{censored} of {len(rows)} runs are censored: they did not reach {design.target:g} "
            f"with {design.max_size:,} samples. Lower --target, or raise --max-size or --steps."
        )
    floor = design.sizes[0] / study.available
    if at_once := sum(math.isclose(x, floor, rel_tol=1e-5) for x in file.results.values()):
        warnings.append(
            f"{at_once} of {len(rows)} runs met the target at the smallest size, "
            f"{design.sizes[0]}, so their values are upper bounds."
        )
    settings = {"version": VERSION, **study.settings}
    return StudyResult(rows, censored, resumed, settings, tuple(warnings))
