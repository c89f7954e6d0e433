"""Finished results in a SQLite file, so that a sweep survives being killed.

Format 1 is a SQLite file with that ``user_version``. Its table ``settings`` has a ``key`` and the
``settings`` that it is the digest of. Its table ``results`` has ``key``, ``arch`` and ``summary``.
``arch`` is followed by ``#`` and the network's digest if there is one. The JSON may hold ``NaN``.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from entanglement.common import (
    RESULT_SUFFIXES,
    VERSION,
    InputError,
    checked_output,
    sqlite_uri,
    user_path,
    write_result,
)

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"nasp")
LOCK_SECONDS = 60
LOOKUP_BATCH = 500
TABLES = (
    "CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, settings TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS results (key TEXT NOT NULL REFERENCES settings, "
    "arch TEXT NOT NULL, summary TEXT NOT NULL, PRIMARY KEY (key, arch)) WITHOUT ROWID",
)
KEYED = re.compile(r"(.*)#([0-9a-f]{32})", re.DOTALL)
NUMBERS = ("score", "params", "flops")
NAMES_SHOWN = 3
# Every row names these. It also names any other setting in which the groups differ.
IDENTITY = ("space", "method", "method_version", "task", "seed")

Row = dict[str, Any]


class StoreWarning(UserWarning):
    """A store holds a row that can't be read."""


def keyed(name: str, digest: str) -> str:
    """A row's key, where a name alone does not say which network it is."""
    return f"{name}#{digest}"


def key_fields(key: str) -> dict[str, str]:
    """The ``arch`` and, if the key has one, the digest of the ``network``."""
    match = KEYED.fullmatch(key)
    return {"arch": match[1], "network": match[2]} if match else {"arch": key}


class Store:
    """The results under one set of ``settings``. It holds no connection, so it can be pickled."""

    def __init__(self, path: str | os.PathLike, settings: Mapping[str, Any]) -> None:
        self.path = user_path(path).absolute()
        self.settings = json.dumps(settings, sort_keys=True)
        self.key = hashlib.sha256(self.settings.encode()).hexdigest()[:32]
        self.warnings: list[str] = []
        self._damaged: set[str] = set()
        _refuse_foreign(self.path)
        with _connect(self.path, "mode=rwc") as database:
            if database.execute("PRAGMA user_version").fetchone() == (0,):
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                for table in TABLES:
                    database.execute(table)

    def archs(self) -> list[str]:
        with _connect(self.path) as database:
            rows = database.execute("SELECT arch FROM results WHERE key = ?", (self.key,))
            return [arch for (arch,) in rows]

    def keys_of(self, names: Iterable[str]) -> list[str]:
        """The keys of all the networks that were stored under these names."""
        query = "SELECT arch FROM results WHERE key = ? AND arch > ? AND arch < ?"
        with _connect(self.path) as database:
            spans = ((self.key, keyed(name, ""), keyed(name, "g")) for name in names)
            return [key for span in spans for (key,) in database.execute(query, span)]

    def load(self, archs: Sequence[str]) -> dict[str, Row]:
        """The summaries of those of ``archs`` that are stored, and not damaged."""
        stored = {}
        with _connect(self.path) as database:
            for start in range(0, len(archs), LOOKUP_BATCH):
                batch = archs[start : start + LOOKUP_BATCH]
                marks = ",".join("?" * len(batch))
                query = f"SELECT arch, summary FROM results WHERE key = ? AND arch IN ({marks})"
                rows = database.execute(query, (self.key, *batch))
                stored.update({arch: _parsed(summary) for arch, summary in rows})
        if damaged := [arch for arch, row in stored.items() if not (row or arch in self._damaged)]:
            self._damaged.update(damaged)
            self.warnings.append(f"{_name_damaged(self.path, damaged)} They are computed again.")
            warnings.warn(self.warnings[-1], StoreWarning, stacklevel=2)
        return {arch: row for arch, row in stored.items() if row}

    def save(self, summaries: Mapping[str, Mapping[str, Any]], replace: bool = False) -> None:
        """Add these in one transaction. Unless to ``replace``, a sound row that is there stays."""
        rows = [(self.key, arch, json.dumps(summary)) for arch, summary in summaries.items()]
        mended = set(summaries) if replace else self._damaged.intersection(summaries)
        with _connect(self.path) as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(
                "INSERT INTO settings VALUES (?, ?) "
                "ON CONFLICT (key) DO UPDATE SET settings = ?2 WHERE settings != ?2",
                (self.key, self.settings),
            )
            database.executemany(
                "DELETE FROM results WHERE key = ? AND arch = ?", ((self.key, a) for a in mended)
            )
            database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", rows)
        self._damaged -= mended


class Group(NamedTuple):
    """The rows under one set of settings, by architecture."""

    key: str
    settings: Row
    rows: dict[str, Row]


def _read_store(path: Path) -> tuple[list[Group], list[str]]:
    """Everything that the file holds, oldest settings first, and warnings about what is damaged."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the one that was named with --store.")
    _refuse_foreign(path)
    if not path.stat().st_size:
        return [], []
    damaged = []
    # Nothing is written. But only with this mode can SQLite undo a write that a kill cut short.
    with _connect(path) as database:
        database.execute("BEGIN")
        listed = database.execute("SELECT key, settings FROM settings ORDER BY rowid")
        groups = {key: Group(key, _parsed(text), {}) for key, text in listed}
        for key, arch, summary in database.execute("SELECT key, arch, summary FROM results"):
            if row := _parsed(summary):
                groups.setdefault(key, Group(key, {}, {})).rows[arch] = row
            else:
                damaged.append(arch)
    notes = [f"{_name_damaged(path, damaged)} They are left out."] if damaged else []
    notes += (
        f"{path}: the settings of {key} can't be read, so its rows are listed without them."
        for key, group in groups.items()
        if not group.settings
    )
    return list(groups.values()), notes


def _parsed(text: Any) -> Row:
    """Empty if it is damaged."""
    try:
        row = json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return {}
    if not isinstance(row, dict) or "\N{REPLACEMENT CHARACTER}" in str(text):
        return {}
    return row if all(isinstance(row.get(name, 0), int | float) for name in NUMBERS) else {}


def _name_damaged(path: Path, archs: list[str]) -> str:
    names = ", ".join(map(str, archs[:NAMES_SHOWN])) + ", ..." * (len(archs) > NAMES_SHOWN)
    return f"{path} has {len(archs):,} damaged row(s): {names}."


@contextmanager
def _connect(path: Path, how: str = "mode=rw") -> Iterator[sqlite3.Connection]:
    address = f"{sqlite_uri(path.absolute())}?{how}"
    try:
        with (
            closing(sqlite3.connect(address, timeout=LOCK_SECONDS, uri=True)) as database,
            database,
        ):
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database
    except sqlite3.Error as error:
        causes = {
            sqlite3.SQLITE_NOTADB: _foreign(path),
            sqlite3.SQLITE_CORRUPT: f"The store {path} is damaged: {error}. Name a new file.",
        }
        other = (
            f"Can't use the store {path}: {error}. Check that its folder exists and can be "
            "written to, or name a new file."
        )
        raise InputError(causes.get(getattr(error, "sqlite_errorcode", 0), other)) from error


def _refuse_foreign(path: Path) -> None:
    """Judge by the header alone: opening someone else's database could already change it.

    SQLite reads it, since closing any other handle on the file would drop this process's locks.
    """
    if not path.is_file() or not path.stat().st_size:
        return
    with _connect(path, "mode=ro&immutable=1") as database:
        # Or a file that is shorter than its header says, in the middle of a write, is an error.
        database.execute("PRAGMA writable_schema = ON")
        (application,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        raise InputError(_foreign(path))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is a store of format {version}, but this nasprobe reads up to "
            f"{FORMAT_VERSION}. It was left as it is. Upgrade nasprobe, or name a new file."
        )


def _foreign(path: Path) -> str:
    return f"{path} is not a nasprobe store, and was left as it is. Name another file."


@dataclass(frozen=True)
class StoreContents:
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
        names = dict.fromkeys(
            name for settings in every for name in settings if name not in IDENTITY
        )
        return [n for n in names if any(other.get(n) != every[0].get(n) for other in every)]

    def rows(self) -> list[Row]:
        names = [*IDENTITY, *self.differing()]
        rows: list[Row] = []
        for key, settings, by_arch in self.groups:
            shared = {"key": key} | {name: settings.get(name) for name in names}
            rows += (shared | key_fields(stored) | row for stored, row in best_rows(by_arch))
        return rows

    def to_dict(self) -> dict[str, Any]:
        groups = [{"key": key, "n": len(rows), "settings": used} for key, used, rows in self.groups]
        return {
            "groups": groups,
            "results": self.rows(),
            "settings": self.settings,
            "warnings": self.warnings,
        }


def results(
    store: str | os.PathLike, *, key: str | None = None, out: str | os.PathLike | None = None
) -> StoreContents:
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
    groups, warnings = _read_store(path)
    kept = [group for group in groups if group.key.startswith(str(key or "").lower())]
    if key and not kept:
        keys = ", ".join(group.key[:8] for group in groups) or "none"
        raise InputError(f"{path} has no key that starts with {key!r}. Its keys are: {keys}.")
    contents = StoreContents(kept, {"version": VERSION, "store": str(path), "key": key}, warnings)
    if out:
        write_result(out, contents.to_dict(), map(_flat, contents.rows()))
    return contents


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


def best_rows(rows: dict[str, Row]) -> list[tuple[str, Row]]:
    return sorted(rows.items(), key=lambda item: (math.isnan(m := merit(item[1])), -m))
