"""From architectures to results: what is cached or stored is reused, and the rest is run."""

import math
import os
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from torch import nn

from entanglement.common.errors import InputError
from nasprobe.methods.method import Summary
from nasprobe.result import DISCONNECTED, OK, Result, make_result, undefined_score
from nasprobe.running.store import Store
from nasprobe.running.sweep import Job, sweep

CACHE_SIZE = 10_000  # a little more than the distinct cells of NAS-Bench-201


class Runner:
    """One method, on one space, under one protocol."""

    def __init__(self, job: Job, store: str | os.PathLike | None, scheduler: str | None) -> None:
        self.job = job
        self.scheduler = scheduler
        self.store = None if store is None else Store(store, job.settings())
        self.networks_run = 0
        self._cache: OrderedDict[str, Summary] = OrderedDict()

    def results(self, archs: Sequence[str | nn.Module]) -> list[Result]:
        """One result for each string of the space, or module, in order."""
        method = self.job.method
        if self.job.calibration:
            self.job.calibration.check_version(method)
        if method.needs_pool and len(archs) == 1:
            raise InputError(
                f"{method.name} ranks architectures against each other, so one alone has no "
                "score. Give it several at once: score_many, --sample or --from."
            )
        named = iter(self._named([arch for arch in archs if isinstance(arch, str)]))
        modules = iter(self._modules([arch for arch in archs if not isinstance(arch, str)]))
        known = [next(named if isinstance(arch, str) else modules) for arch in archs]
        working = [each for each in known if "score" in each]
        if method.needs_pool and working:
            for each, score in zip(working, method.pool_scores(working), strict=True):
                each["score"] = score
        return [self._result(each) for each in known]

    def _named(self, archs: list[str]) -> list[dict[str, Any]]:
        space, method, task = self.job.space, self.job.method, self.job.protocol.task
        if archs:  # a module is not of the space, and may take any task
            space.check_task(task)
        keys = [space.simplify(arch) for arch in archs]
        if method.counts_dead_edges:
            keys = [key and space.canonical(arch) for key, arch in zip(keys, archs, strict=True)]
        summaries = self._summaries([key for key in dict.fromkeys(keys) if key])
        rows = []
        for arch, key in zip(archs, keys, strict=True):
            row = summaries.get(key or "", {}) | {"arch": arch, "index": space.official_index(arch)}
            if key != arch or "params" not in row:
                row["params"], row["flops"] = space.size(arch, task)
            rows.append(row)
        return rows

    def _summaries(self, keys: list[str]) -> dict[str, Summary]:
        found = {
            key: summary for key in keys if (summary := self._cache.pop(key, None)) is not None
        }
        try:
            if self.store and len(found) < len(keys):
                found |= self.store.load([key for key in keys if key not in found])
            if missing := [key for key in keys if key not in found]:
                for finished in sweep(self.job, missing, self.scheduler):
                    if self.store:
                        self.store.save(finished)
                    found |= finished
                    self.networks_run += len(finished)
        finally:  # an interrupted sweep keeps what it finished
            self._cache.update(found)
            while len(self._cache) > CACHE_SIZE:
                self._cache.popitem(last=False)
        return found

    def _modules(self, models: list[nn.Module]) -> list[dict[str, Any]]:
        """A module has no name that stands for its structure, so it is never cached or stored."""
        numbered = {str(number): model for number, model in enumerate(models)}
        found: dict[str, Summary] = {}
        if models:
            for finished in sweep(self.job._replace(modules=numbered), list(numbered), None):
                found |= finished
        self.networks_run += sum("score" in summary for summary in found.values())
        return [
            found[number] | {"arch": type(model).__name__, "index": None}
            for number, model in numbered.items()
        ]

    def _result(self, known: dict[str, Any]) -> Result:
        method = self.job.method
        status = known.get("status", OK if "score" in known else DISCONNECTED)
        score = known.get("score", math.nan)
        if status == DISCONNECTED:
            score = method.disconnected_score
        elif not math.isfinite(score):
            score = undefined_score(method.disconnected_score)
        return make_result(known | {"score": float(score), "status": status, "method": method.name})
