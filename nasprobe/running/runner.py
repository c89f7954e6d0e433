"""From networks to results: what is cached or stored is reused, and the rest is run."""

import copy
import math
import os
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from torch import nn

from entanglement.common import InputError
from nasprobe.inputs.whole_data import WholeData
from nasprobe.methods.calibration import Calibration
from nasprobe.methods.method import IS_BRIEF, Method, Summary
from nasprobe.networks.copying import private_copy
from nasprobe.result import DISCONNECTED, OK, NetworkWarning, Result, make_result, undefined_score
from nasprobe.running.store import Store
from nasprobe.running.sweep import Job, Work, is_built_in, name_of, sweep
from nasprobe.settings import Protocol
from nasprobe.spaces.space import Space

CACHE_SIZE = 10_000  # a little more than the distinct cells of NAS-Bench-201
CHUNK = 4096
MODULES_A_JOB = 16


class Runner:
    """The part of a `Scorer` that measures networks, and that rankings and searches build on.

    Attributes:
        screening: A scorer with the method's cheap part, if it has one.
    """

    networks_run = 0
    """How many were neither cached nor stored, and so had to be run."""

    def __init__(
        self,
        job: Job,
        whole_data: WholeData,
        store: str | os.PathLike | None,
        scheduler: str | None,
    ) -> None:
        self._job, self.whole_data, self._scheduler = job, whole_data, scheduler
        self._store = None if store is None else Store(store, job.settings())
        self._cache: OrderedDict[str, Summary] = OrderedDict()
        self.networks_run = 0
        self.calibration_warnings: list[str] = []
        self.screening: Runner | None = None
        if screen := job.method.screened_by:
            cheap = replace(job.protocol, inits=screen.inits, samples=screen.samples)
            labelled = None if job.space.has_cells else cheap.labelled
            cheap = replace(cheap, is_paper=False, labelled=labelled)
            self.screening = self._with(method=screen, protocol=cheap)

    def _with(self, **changes: Any) -> Self:
        """A copy for another `Job`, which shares only the data and the store."""
        other = copy.copy(self)
        job = self._job._replace(**changes)
        Runner.__init__(other, job, self.whole_data, self.store, self._scheduler)
        return other

    @property
    def space(self) -> Space:
        return self._job.space

    @property
    def method(self) -> Method:
        return self._job.method

    @property
    def protocol(self) -> Protocol:
        """The arguments, with their defaults filled in. Networks are built for its ``task``."""
        return self._job.protocol

    @property
    def calibration(self) -> Calibration | None:
        return self._job.calibration

    @property
    def settings(self) -> dict[str, Any]:
        """Everything but the architecture that affects a result."""
        return self._job.settings()

    @property
    def store(self) -> os.PathLike | None:
        return self._store.path if self._store else None

    @property
    def store_warnings(self) -> list[str]:
        """The damaged rows that were met in the store, and computed again."""
        own = self._store.warnings if self._store else []
        return [*(self.screening.store_warnings if self.screening else []), *own]

    def __call__(self, arch: Any) -> float:
        """The score: a finite float that depends on no other architecture.

        It is faster than `measure`, since what is only reported is left out.
        """
        return next(self._measured([arch], is_brief=True)).score

    def measure(self, arch: Any) -> Result:
        """The score, with the architecture's size and what was measured."""
        return self.measure_many([arch])[0]

    def measure_many(self, archs: Iterable[Any]) -> list[Result]:
        """The results in the same order, equal to single calls, computed on every core."""
        return list(self._measured(archs))

    def score_many(self, archs: Iterable[Any]) -> np.ndarray:
        """The scores of `measure_many`. Memory stays flat, however many a generator gives."""
        return np.array([r.score for r in self._measured(archs, is_brief=True)], dtype=np.float64)

    def _measure_briefly(self, archs: Iterable[Any]) -> list[Result]:
        """Results that may hold no more than the score, the status and the size."""
        return list(self._measured(archs, is_brief=True))

    def _measured(self, archs: Iterable[Any], is_brief: bool = False) -> Iterator[Result]:
        if isinstance(archs, str | nn.Sequential) or not isinstance(archs, Iterable):
            raise InputError("Give several architectures, or for one call the scorer.")
        first_of_shape: dict[tuple, str] = {}
        is_brief &= not (self._store or self.calibration)  # both need every statistic
        for chunk in self._chunks(archs):
            for result in self._results(chunk, is_brief):
                if shape := result.details.get("input_shape"):
                    first_of_shape.setdefault(tuple(shape), result.arch)
                    _check_one_input(first_of_shape)
                for text in result.details.get("warnings", ()):
                    warnings.warn(f"{result.arch}: {text}", NetworkWarning, stacklevel=3)
                yield result

    def _chunks(self, archs: Iterable[Any]) -> Iterator[list[str | nn.Module]]:
        """A list is one chunk. Anything else is taken a part at a time."""
        chunk: list[str | nn.Module] = []
        share, is_listed = 0.0, isinstance(archs, Sequence)
        for arch in archs:
            if isinstance(arch, nn.Module):
                # A generator may build more than memory holds, or yield one model that it changes.
                chunk.append(arch if is_listed else private_copy(arch))
                share += 1 / (MODULES_A_JOB * self.protocol.jobs)
            else:
                chunk.append(self.space.parse(arch))
                share += 1 / CHUNK
            if share >= 1 and not (is_listed or self.method.needs_pool):
                yield chunk
                chunk, share = [], 0.0
        yield chunk

    def _results(self, networks: list[str | nn.Module], is_brief: bool) -> list[Result]:
        method = self.method
        if self.calibration:
            self.calibration.check_version(method)
        if method.needs_pool and len(networks) == 1:
            raise InputError(
                f"{method.name} ranks architectures against each other, so one alone has no "
                "score. Give it several at once: score_many, --sample or --from."
            )
        named = iter(self._named([arch for arch in networks if isinstance(arch, str)], is_brief))
        modules = iter(
            self._summaries([model for model in networks if not isinstance(model, str)], is_brief)
        )
        rows = [
            {"arch": name_of(network), "index": None}
            | next(named if isinstance(network, str) else modules)
            for network in networks
        ]
        if method.needs_pool and (working := [row for row in rows if "score" in row]):
            for row, score in zip(working, method.pool_scores(working), strict=True):
                row["score"] = score
        return [_result(method, row) for row in rows]

    def _named(self, archs: list[str], is_brief: bool) -> list[Summary]:
        """Of architectures that compute the same, only the simplest is run."""
        space, task = self.space, self.protocol.task
        if archs:  # a module is not of the space, and may take any task
            space.check_task(task)
        equals = [space.simplify(arch) for arch in archs]
        if self.method.counts_dead_edges:
            equals = [
                is_live and space.canonical(a) for is_live, a in zip(equals, archs, strict=True)
            ]
        # Sorted neighbours have their first layers in common, which a group then runs only once.
        distinct = sorted(set(filter(None, equals)))
        summaries = dict(zip(distinct, self._summaries(distinct, is_brief), strict=True))
        rows = []
        for arch, equal in zip(archs, equals, strict=True):
            row = summaries.get(equal or "", {}) | {"index": space.official_index(arch)}
            if equal != arch or "params" not in row:
                row["params"], row["flops"] = space.size(arch, task)
            rows.append(row)
        return rows

    def _summaries(self, networks: Sequence[Any], is_brief: bool) -> list[Summary]:
        """A built-in space's string is its own key. Any other network must be built to get one."""
        if not networks:
            return []
        job = self._job._replace(method=self.method.brief()) if is_brief else self._job
        are_keys = isinstance(networks[0], str) and is_built_in(self.space)
        if is_brief and job.method.is_quick and not (are_keys or self.protocol.labelled):
            groups = sweep(Work(job, networks, None), self._scheduler)
            by_row = {row: summary for group in groups for row, _, summary in group}
            self.networks_run += len(networks)
            return [by_row[row] for row in range(len(networks))]
        keys = list(networks) if are_keys else [""] * len(networks)
        summaries = self._recalled(keys, is_brief) if are_keys else {}
        # A second round runs those whose stored rows turn out to be damaged.
        for known in [None] if are_keys else [self._keys_of(networks, is_brief), set()]:
            if not (missing := [row for row, key in enumerate(keys) if key not in summaries]):
                break
            work = Work(job, [networks[row] for row in missing], known)
            for finished in sweep(work, self._scheduler):
                new = {}
                for row, built_key, summary in finished:
                    key = keys[missing[row]] = built_key or keys[missing[row]]
                    if summary:
                        new[key] = summary
                    else:
                        summaries |= self._recalled([key], is_brief)
                self._keep(new)
                summaries |= new
        return [summaries[key] for key in keys]

    def _keys_of(self, networks: Sequence[str | nn.Module], is_brief: bool) -> set[str]:
        stored = self._store.keys_of(set(map(name_of, networks))) if self._store else ()
        return {*self._cached(self._cache, is_brief), *stored}

    def _cached(self, keys: Iterable[str], is_brief: bool) -> dict[str, Summary]:
        found = ((key, self._cache[key]) for key in keys if key in self._cache)
        return {key: summary for key, summary in found if is_brief or IS_BRIEF not in summary}

    def _recalled(self, keys: list[str], is_brief: bool) -> dict[str, Summary]:
        summaries = self._cached(keys, is_brief)
        if self._store and (missing := [key for key in keys if key not in summaries]):
            summaries |= self._store.load(missing)
        self._remember(summaries)
        return summaries

    def _keep(self, summaries: dict[str, Summary]) -> None:
        """As each group finishes, so that an interrupted sweep loses nothing."""
        if self._store and summaries:
            self._store.save(summaries)
        self._remember(summaries)
        self.networks_run += len(summaries)

    def _remember(self, summaries: dict[str, Summary]) -> None:
        for key, summary in summaries.items():
            self._cache[key] = summary
            self._cache.move_to_end(key)
        while len(self._cache) > CACHE_SIZE:
            self._cache.popitem(last=False)


def _result(method: Method, row: Summary) -> Result:
    status = row.get("status", OK if "score" in row else DISCONNECTED)
    score, undefined = row.get("score", math.nan), undefined_score(method.disconnected_score)
    if status == DISCONNECTED:
        score = method.disconnected_score
    elif not undefined < score < math.inf:  # the log of a singular matrix can round to below that
        score = undefined
    return make_result(row | {"score": float(score), "status": status, "method": method.name})


def _check_one_input(first_of_shape: dict[tuple, str]) -> None:
    if len(first_of_shape) > 1:
        taken = " and ".join(f"{name} takes {shape}" for shape, name in first_of_shape.items())
        raise InputError(
            f"Scores compare only on the same input, but {taken}. Give the input that all of "
            "them take, as dataset, example, image_size or input_shape, or score them apart."
        )
