"""The function ``study``."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from entanglement.common import (
    InputError,
    Misuse,
    check_choice,
    check_integer,
    checked_output,
    resolve_device,
    user_path,
)
from entanglement.data import load_dataset
from entanglement.studies.designs import PAPER_DESIGNS
from entanglement.studies.images import ImageStudy
from entanglement.studies.study import StudyResult, run_study
from entanglement.studies.synthetic import SyntheticStudy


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
    design = replace(design, **{name: each for name, each in given.items() if each is not None})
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
