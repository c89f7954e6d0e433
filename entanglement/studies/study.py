"""Run a grid of sample-complexity measurements, going on from where an earlier attempt stopped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from entanglement.common import VERSION, progress_bar, run_tasks
from entanglement.studies.designs import Design
from entanglement.studies.runs import Run
from entanglement.studies.study_file import StudyFile


class Measurer(Protocol):
    """What is sent to the workers."""

    def measure(self, runs: Sequence[Run]) -> list[float]:
        """Each run's sample complexity; ``inf`` if it is censored."""


class Study(Protocol):
    @property
    def design(self) -> Design: ...

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that the results depend on."""

    @property
    def warnings(self) -> tuple[str, ...]: ...

    def batches(self) -> list[tuple[Run, ...]]:
        """The runs that are trained together. They never depend on what is already finished."""

    def prepared(self) -> Measurer:
        """Do the work that all runs share."""


@dataclass(frozen=True)
class StudyResult:
    """``resumed`` counts the runs already in the file; a censored run's value is ``None``."""

    runs: tuple[dict[str, Any], ...]
    censored: int
    resumed: int
    settings: dict[str, Any]
    warnings: tuple[str, ...]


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
            shared = study.prepared()
            finished = run_tasks(_measure, shared, missing, jobs, scheduler, differentiates=True)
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
    floor = design.sizes[0] / study.settings.get("available", 1)
    if at_once := sum(math.isclose(x, floor, rel_tol=1e-5) for x in file.results.values()):
        warnings.append(
            f"{at_once} of {len(rows)} runs met the target at the smallest size, "
            f"{design.sizes[0]}, so their values are upper bounds."
        )
    settings = {"version": VERSION, **study.settings}
    return StudyResult(rows, censored, resumed, settings, tuple(warnings))


def _measure(measurer: Measurer, runs: Sequence[Run]) -> list[float]:
    return measurer.measure(runs)
