"""Test accuracies from the official benchmark files, converted once to a small cached table."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from entanglement.common import InputError, check_choice, plain, write_text
from entanglement.data import cache_dir
from nasprobe.evaluation.truth.benchmark_files import Record, read_records, source_files
from nasprobe.evaluation.truth.record import Truth

CACHE_VERSION = 1
CELLS = 15_625
LAST_EPOCH = 199
# On the other two tasks, "ori-test" includes the images that the benchmark uses for validation.
TEST_SETS = {"cifar10": "ori-test", "cifar100": "x-test", "ImageNet16-120": "x-test"}

# Each cell's string, and its accuracy on each task; None where the record lacks it.
Accuracies = dict[str, dict[str, float | None]]


def read_official(path: Path, task: str) -> Truth:
    task = check_choice("task", task, TEST_SETS)
    table, warnings = _cached_table(path)
    known = {arch: row[task] for arch, row in table.items() if row[task] is not None}
    if not known:
        raise InputError(f"{path} has no 200-epoch results on {task}. Choose another --task.")
    if len(known) < CELLS:
        warnings.append(f"{path} has {task} results for only {len(known):,} of {CELLS:,} cells.")
    split = f"test ({TEST_SETS[task]}), 200 epochs, mean over seeds"
    return Truth(tuple(known), np.array(list(known.values())), split, str(path), tuple(warnings))


def _cached_table(path: Path) -> tuple[Accuracies, list[str]]:
    # One cache file per source, so that a changed source replaces its old table.
    cache = cache_dir() / "truth" / f"{_digest(os.fsencode(path.resolve()))}.json"
    states = [(file.name, (s := file.stat()).st_size, s.st_mtime_ns) for file in source_files(path)]
    key = {"version": CACHE_VERSION, "source": _digest(json.dumps(states).encode())}
    if table := _stored_table(cache, key):
        return table, []
    table = _convert(path)
    try:
        cache.parent.mkdir(parents=True, exist_ok=True)
        write_text(cache, json.dumps({**key, "accuracies": table}))
    except OSError as error:
        return table, [
            f"{path} will be converted again next time: can't write the cache ({error})."
        ]
    return table, []


def _stored_table(cache: Path, key: dict[str, Any]) -> Accuracies | None:
    try:
        stored = json.loads(cache.read_bytes())
        return stored["accuracies"] if all(stored[name] == key[name] for name in key) else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _convert(path: Path) -> Accuracies:
    try:
        rows = {
            int(record["arch_index"]): (record["arch_str"], _test_accuracies(record))
            for record in read_records(path)
        }
    except (LookupError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(
            f"{path} is not laid out like NAS-Bench-201's results ({error!r}). "
            "Give the benchmark's own file, or a CSV table."
        ) from error
    if not rows:
        raise InputError(
            f"{path} holds no benchmark records. In the NATS-Bench archive, give the folder "
            "that has files such as 000000.pickle.pbz2."
        )
    return dict(rows[index] for index in sorted(rows))


def _test_accuracies(record: Record) -> dict[str, float | None]:
    from nas_201_api import ArchResults

    results = ArchResults.create_from_state_dict(record)
    accuracies: dict[str, float | None] = dict.fromkeys(TEST_SETS)
    for task, test_set in TEST_SETS.items():
        if results.dataset_seed.get(task):
            metrics = results.get_metrics(task, test_set, LAST_EPOCH, is_random=False)
            accuracies[task] = plain(metrics["accuracy"])
    return accuracies


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
