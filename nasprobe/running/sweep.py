"""Running a method over many architectures: cutting the work into tasks, and joining it again."""

import contextlib
import functools
import math
import sys
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch import nn

from entanglement.common import InputError, progress_bar, run_tasks
from nasprobe.methods.calibration import Calibration, readings_of
from nasprobe.methods.method import Method, Readings, Summary
from nasprobe.networks.copying import private_copy
from nasprobe.networks.isolation import isolated
from nasprobe.networks.module_probe import ModuleProbe, Unscorable
from nasprobe.networks.probe import Probe
from nasprobe.protocol import Protocol
from nasprobe.running.store import keyed
from nasprobe.spaces.space import Space, module_probe

KEY = "key"


class Job(NamedTuple):
    """The architectures are the space's or, where there are ``modules``, their keys."""

    space: Space
    method: Method
    protocol: Protocol
    calibration: Calibration | None = None
    modules: Mapping[str, nn.Module] | None = None
    known: Container[str] | None = None
    """With it, each network is keyed as it is built, and one whose key is here is not scored."""

    def settings(self) -> dict[str, Any]:
        """Everything that affects a result, but the architecture."""
        return {
            "space": self.space.name,
            "space_version": self.space.version,
            "method": self.method.name,
            "method_version": self.method.version,
            **self.protocol.settings(),
            **({"calibration_digest": self.calibration.digest} if self.calibration else {}),
        }

    def name_of(self, arch: str) -> str:
        return arch if self.modules is None else type(self.modules[arch]).__name__

    def probes(self, archs: Sequence[str]) -> list[Probe]:
        space, protocol = self.space, self.protocol
        if self.modules is not None:
            copies = (functools.partial(private_copy, self.modules[key]) for key in archs)
            return [ModuleProbe(copy, protocol) for copy in copies]
        if self.method.reads_geometry and (fast := space.fast_probe(archs, protocol)):
            return [fast]
        return [module_probe(space, arch, protocol) for arch in archs]


class Piece(NamedTuple):
    archs: tuple[str, ...]
    draws: range


class Found(NamedTuple):
    readings: Readings
    facts: dict[str, Any]


def sweep(job: Job, archs: Sequence[str], scheduler: str | None) -> Iterator[dict[str, Summary]]:
    """Yield the summaries of each group of ``archs`` as soon as all its draws are in."""
    method, protocol = job.method, job.protocol
    group, step = method.batching(1 if job.modules else job.space.group_size(protocol), protocol)
    draws = [range(at, min(at + step, protocol.inits)) for at in range(0, protocol.inits, step)]
    # Sorted neighbours have their first layers in common, which a group then runs only once.
    ordered = sorted(archs)
    groups = (tuple(ordered[at : at + group]) for at in range(0, len(ordered), group))
    tasks = (Piece(members, numbers) for members in groups for numbers in draws)
    # Modules reach workers only by forking, which CUDA does not survive.
    can_share = not job.modules or (sys.platform == "linux" and not torch.cuda.is_initialized())
    jobs = protocol.jobs if protocol.device == "cpu" and can_share else 1
    if scheduler is None:
        finished = run_tasks(_run, job, tasks, jobs, differentiates=not method.reads_geometry)
    else:
        finished = run_tasks(_run_sent, cloudpickle.dumps(job), tasks, scheduler=scheduler)
    waiting: dict[tuple[str, ...], dict[range, list[Found]]] = defaultdict(dict)
    with progress_bar(method.name, len(archs) * len(draws)) as bar, contextlib.closing(finished):
        for task, found in finished:
            waiting[task.archs][task.draws] = found
            bar.update(len(task.archs))
            if len(waiting[task.archs]) == len(draws):
                parts = waiting.pop(task.archs)
                by_arch = zip(*(parts[numbers] for numbers in draws), strict=True)
                yield {a: _summary(job, each) for a, each in zip(task.archs, by_arch, strict=True)}


def _run(job: Job, task: Piece) -> list[Found]:
    _keep_freed_memory()
    if job.known is not None:
        return [_run_unless_known(job, arch, task.draws) for arch in task.archs]
    found: list[Found] = []
    probes = job.probes(task.archs)
    with isolated(job.protocol, isinstance(probes[0], ModuleProbe)):
        while probes:  # each network is freed before the next is built
            found += _read(job, probes.pop(0), task.draws)
    return found


def _run_unless_known(job: Job, arch: str, draws: range) -> Found:
    """The pass that gives the key is the first that scoring needs too."""
    (probe,) = job.probes([arch])
    whole = probe if type(probe) is ModuleProbe else module_probe(job.space, arch, job.protocol)
    is_module = isinstance(probe, ModuleProbe)
    with isolated(job.protocol):
        key = {KEY: keyed(job.name_of(arch), whole.digest(job.method.may_train))}
        if key[KEY] in (job.known or ()):
            return Found({}, key)
        with contextlib.nullcontext() if probe is whole else isolated(job.protocol, is_module):
            ((readings, facts),) = _read(job, probe, draws)
    return Found(readings, facts | key)


def _read(job: Job, probe: Any, draws: range) -> list[Found]:
    try:
        return [Found(readings, probe.facts()) for readings in job.method.read_draws(probe, draws)]
    except Unscorable as status:
        return [Found({}, probe.facts() | {"status": str(status)})]


def _run_sent(sent: bytes, task: Piece) -> list[Found]:
    return _run(_unpacked(sent), task)


@functools.lru_cache(maxsize=1)
def _unpacked(sent: bytes) -> Job:
    """Left to Dask, a failed import ends the worker's connection, and the client waits for ever."""
    try:
        return cloudpickle.loads(sent)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A Dask worker can't load the space or the method: {error}. Put the same code on "
            "the PYTHONPATH of every worker."
        ) from error


def _summary(job: Job, parts: Sequence[Found]) -> Summary:
    if unscorable := [part for part in parts if not part.readings]:  # any one draw may overflow
        return unscorable[0].facts
    readings = {
        name: [value for part in parts for value in part.readings[name]]
        for name in parts[0].readings
    }

    def summarise(kept: Readings) -> Summary:
        summary = job.method.summarise_draws(kept, job.protocol)
        if job.calibration and math.isfinite(general := summary["score"]):
            score = job.calibration.predict([readings_of(summary)]).item()
            return summary | {"score": score, "general_score": general}
        return summary

    summary, draws = summarise(readings), job.protocol.inits
    if draws > 1:
        # The jackknife, since a score need not be a plain mean over its draws.
        without = [
            summarise({name: each[:n] + each[n + 1 :] for name, each in readings.items()})["score"]
            for n in range(draws)
        ]
        centre = sum(without) / draws
        summary["score_se"] = math.sqrt(1 - 1 / draws) * math.hypot(*(x - centre for x in without))
    return summary | parts[0].facts


@functools.cache
def _keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep smaller ones, instead of paging each in anew."""
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")
