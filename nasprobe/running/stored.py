"""Listing and exporting what a store holds."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from entanglement.common import (
    RESULT_SUFFIXES,
    VERSION,
    InputError,
    checked_output,
    user_path,
    write_result,
)
from nasprobe.running.store import Group, Row, key_fields, read_store

if TYPE_CHECKING:
    import pandas as pd

# Every row names these. It also names any other setting in which the groups differ.
IDENTITY = ("space", "method", "method_version", "task", "seed")


@dataclass(frozen=True)
class Stored:
    """What a store holds: a group of rows for each set of settings."""

    groups: list[Group]
    settings: dict[str, Any]
    warnings: list[str]

    @property
    def results(self) -> pd.DataFrame:
        """Every row, group by group and best first, with the settings that tell groups apart."""
        import pandas as pd

        rows = list(map(_flat, self.rows()))
        return pd.DataFrame(rows, columns=None if rows else ["key", *IDENTITY, "arch", "score"])

    def differing(self) -> list[str]:
        """The settings, beyond `IDENTITY`, that not all groups share."""
        every = [group.settings for group in self.groups]
        names = dict.fromkeys(name for each in every for name in each if name not in IDENTITY)
        return [n for n in names if any(each.get(n) != every[0].get(n) for each in every)]

    def rows(self) -> list[Row]:
        names = [*IDENTITY, *self.differing()]
        rows: list[Row] = []
        for key, settings, by_arch in self.groups:
            shared = {"key": key} | {name: settings.get(name) for name in names}
            rows += (shared | key_fields(stored) | row for stored, row in best_first(by_arch))
        return rows

    def to_dict(self) -> dict[str, Any]:
        groups = [{"key": key, "n": len(rows), "settings": each} for key, each, rows in self.groups]
        return {
            "groups": groups,
            "results": self.rows(),
            "settings": self.settings,
            "warnings": self.warnings,
        }


def results(
    store: str | os.PathLike, *, key: str | None = None, out: str | os.PathLike | None = None
) -> Stored:
    """Read a store, under any settings and method version, without changing it.

    Args:
        store: The file that a `Scorer` was given as its ``store``.
        key: Keep only the settings whose key starts so.
        out: A ``.csv`` or ``.json`` file for the rows.
    """
    if not isinstance(store, str | os.PathLike):
        raise InputError(f"store must be the path of a file, not {store!r}.")
    path = user_path(store)
    out = checked_output(out, RESULT_SUFFIXES, [path])
    groups, warnings = read_store(path)
    kept = [group for group in groups if group.key.startswith(str(key or "").lower())]
    if key and not kept:
        keys = ", ".join(group.key[:8] for group in groups) or "none"
        raise InputError(f"{path} has no key that starts with {key!r}. Its keys are: {keys}.")
    found = Stored(kept, {"version": VERSION, "store": str(path), "key": key}, warnings)
    if out:
        write_result(out, found.to_dict(), map(_flat, found.rows()))
    return found


def _flat(row: Row) -> Row:
    """With a column for each entry of a nested record."""
    flat: Row = {}
    for name, value in row.items():
        is_nested = isinstance(value, dict)
        flat |= {f"{name}.{part}": value[part] for part in value} if is_nested else {name: value}
    return flat


def merit(row: Row) -> float:
    """A row's score or, for a training, its accuracy; NaN if it has neither."""
    value = row.get("score", row.get("accuracy"))
    return value if isinstance(value, int | float) else math.nan


def best_first(rows: dict[str, Row]) -> list[tuple[str, Row]]:
    return sorted(rows.items(), key=lambda item: (math.isnan(m := merit(item[1])), -m))
