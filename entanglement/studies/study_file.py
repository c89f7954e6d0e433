"""A study on disk: its runs in a CSV file, and beside it the settings that they were run with."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from entanglement.common import InputError, plain, to_json, write_text
from entanglement.data import read_table
from entanglement.studies.designs import GridPoint

# Raise it when a run's result would change under the same settings.
FORMAT = 1
COLUMNS = [*GridPoint._fields, "sample_complexity"]
HEADER = ",".join(COLUMNS)


class StudyFile:
    """The finished runs of one study. Both files are only ever replaced whole."""

    def __init__(self, path: Path, settings: Mapping[str, Any], runs: Sequence[GridPoint]) -> None:
        """Read the runs that ``path`` already holds, or start it."""
        self.path = path
        self.settings_path = path.with_suffix(".settings.json")
        self.settings = plain(settings)
        self.runs = runs
        self.results: dict[GridPoint, float] = {}
        if path.exists() and path.read_bytes().strip() not in (b"", HEADER.encode()):
            self._check_settings()
            self._read()
        else:
            write_text(self.settings_path, to_json({"format": FORMAT, "settings": settings}) + "\n")
            self.add({})

    def add(self, results: Mapping[GridPoint, float]) -> None:
        """Record finished runs. Rows stay in the grid's order, whichever finishes first."""
        self._check_settings()  # another study may have claimed the file while it was empty
        self.results = {**results, **self.results}
        lines = [HEADER]
        for run in self.runs:
            if (value := self.results.get(run)) is not None:
                lines.append(",".join(map(str, (*run, value if math.isfinite(value) else ""))))
        write_text(self.path, "\n".join(lines) + "\n")

    def _check_settings(self) -> None:
        wanted = self.settings
        try:
            stored = json.loads(self.settings_path.read_text(encoding="utf-8-sig"))
            version, settings = stored["format"], dict(stored["settings"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise self._refusal(
                f"its settings, {self.settings_path.name}, are missing or damaged, so it may not "
                "be a study"
            ) from None
        if version != FORMAT:
            raise self._refusal(f"it has format {version}, and this version writes format {FORMAT}")
        # Studies of two kinds differ in nearly everything.
        names = ["kind"] if settings.get("kind") != wanted["kind"] else list(wanted)
        changes = [
            f"{name} {settings.get(name)} (now {wanted[name]})"
            for name in names
            if settings.get(name) != wanted[name]
        ]
        if changes:
            raise self._refusal(f"it was started with other settings: {'; '.join(changes)}")

    def _read(self) -> None:
        table = read_table(self.path, COLUMNS)
        if table.columns != COLUMNS:
            raise self._refusal(f"its columns are not {', '.join(COLUMNS)}")
        # A spreadsheet that saves the file again keeps 15 digits.
        known = {tuple(round(value, 9) for value in run): run for run in self.runs}
        try:
            columns = [table.numbers(n, blanks=[""]).tolist() for n in range(len(COLUMNS))]
            for *point, value in zip(*columns, strict=True):
                run = known[tuple(round(cell, 9) for cell in point)]
                self.results[run] = math.inf if math.isnan(value) else value
        except (InputError, KeyError):
            raise self._refusal("it has been edited, and holds a row that is no run") from None

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"Can't go on with {self.path}: {reason}. Name another file with --out, or delete "
            "this one to start again."
        )
