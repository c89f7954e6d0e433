"""From architectures to results: what is cached or stored is reused, and the rest is run."""

import math
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from entanglement.common import InputError
from nasprobe.methods.method import Summary
from nasprobe.result import DISCONNECTED, OK, Result, make_result, undefined_score
from nasprobe.running.keys import is_built_in
from nasprobe.running.store import Store
from nasprobe.running.sweep import KEY, Job, sweep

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
        summaries = self._summaries(self.job, [key for key in dict.fromkeys(keys) if key])
        rows = []
        for arch, key in zip(archs, keys, strict=True):
            row = summaries.get(key or "", {}) | {"arch": arch, "index": space.official_index(arch)}
            if key != arch or "params" not in row:
                row["params"], row["flops"] = space.size(arch, task)
            rows.append(row)
        return rows

    def _summaries(self, job: Job, archs: list[str]) -> dict[str, Summary]:
        """A built-in space's string is its own key. Any other network must be built to get one."""
        if job.modules is None and is_built_in(job.space):
            summaries = self._recalled(archs)
            for finished in self._swept(job, [arch for arch in archs if arch not in summaries]):
                summaries |= finished
                self._keep(finished)
            return summaries
        known = set(self._cache) if archs else set()
        if self.store and archs:
            known.update(self.store.keys_of({job.name_of(arch) for arch in archs}))
        summaries = {}
        for is_trusted in (True, False):  # a stored row may turn out to be damaged
            job = job._replace(known=known if is_trusted else ())
            for finished in self._swept(job, [arch for arch in archs if arch not in summaries]):
                keys = {arch: summary.pop(KEY) for arch, summary in finished.items()}
                self._keep({keys[arch]: summary for arch, summary in finished.items() if summary})
                kept = self._recalled(list(keys.values()))
                summaries |= {arch: kept[key] for arch, key in keys.items() if key in kept}
        return summaries

    def _swept(self, job: Job, archs: list[str]) -> Iterator[dict[str, Summary]]:
        return sweep(job, archs, None if job.modules else self.scheduler) if archs else iter(())

    def _recalled(self, keys: list[str]) -> dict[str, Summary]:
        summaries = {key: self._cache[key] for key in keys if key in self._cache}
        if self.store and (missing := [key for key in keys if key not in summaries]):
            summaries |= self.store.load(missing)
        self._remember(summaries)
        return summaries

    def _keep(self, summaries: dict[str, Summary]) -> None:
        """As each group finishes, so that an interrupted sweep loses nothing."""
        if self.store and summaries:
            self.store.save(summaries)
        self._remember(summaries)
        self.networks_run += len(summaries)

    def _remember(self, summaries: dict[str, Summary]) -> None:
        for key, summary in summaries.items():
            self._cache[key] = summary
            self._cache.move_to_end(key)
        while len(self._cache) > CACHE_SIZE:
            self._cache.popitem(last=False)

    def _modules(self, models: list[nn.Module]) -> list[dict[str, Any]]:
        numbered = {str(number): model for number, model in enumerate(models)}
        summaries = self._summaries(self.job._replace(modules=numbered), list(numbered))
        return [
            summaries[number] | {"arch": type(model).__name__, "index": None}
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
