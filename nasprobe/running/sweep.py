"""Running a method over many networks: cutting the work into pieces, and joining it again."""

import contextlib
import functools
import math
import sys
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import cloudpickle
import torch
from torch import nn

from entanglement.common import InputError, progress_bar, run_tasks
from nasprobe.methods.calibration import Calibration, statistics_of
from nasprobe.methods.method import Method, Statistics, Summary
from nasprobe.networks.probe import ModuleProbe, Probe, Unscorable, isolated
from nasprobe.running.store import key_fields, keyed
from nasprobe.settings import Protocol
from nasprobe.spaces.space import CustomSpace, Space, module_probe


class Job(NamedTuple):
    """Everything that affects a result, but the network."""

    space: Space
    method: Method
    protocol: Protocol
    calibration: Calibration | None = None

    def settings(self) -> dict[str, Any]:
        return {
            "space": self.space.name,
            "space_version": self.space.version,
            "method": self.method.name,
            "method_version": self.method.version,
            **self.protocol.settings(),
            **({"calibration_digest": self.calibration.digest} if self.calibration else {}),
        }

    def fast_probe(self, networks: Sequence[Any]) -> Probe | None:
        if self.method.reads_geometry and isinstance(networks[0], str):
            return self.space.fast_probe(networks, self.protocol)
        return None


class Work(NamedTuple):
    """What every worker is given. The networks are all strings of the space, or all modules."""

    job: Job
    networks: Sequence[str | nn.Module]
    known: Container[str] | None
    """With it, each network is keyed as it is built, and one whose key is here is not scored."""


class Piece(NamedTuple):
    rows: range
    inits: range


class Part(NamedTuple):
    """What one piece of the work learnt of one network."""

    statistics: Statistics
    facts: dict[str, Any]
    has_cells: bool = False
    key: str | None = None


def sweep(work: Work, scheduler: str | None) -> Iterator[list[tuple[int, str | None, Summary]]]:
    """Yield the row, the key and the summary of each network of a group, as soon as it is done."""
    job, networks, _ = work
    method, protocol, are_named = job.method, job.protocol, isinstance(networks[0], str)
    group, step = method.batching(job.space.group_size(protocol) if are_named else 1, protocol)
    runs = _ranges(protocol.inits, step)
    pieces = (Piece(rows, inits) for rows in _ranges(len(networks), group) for inits in runs)
    if scheduler is not None and are_named:
        finished = run_tasks(_run_sent, cloudpickle.dumps(work), pieces, scheduler=scheduler)
    else:
        # Modules reach workers only by forking, which CUDA does not survive.
        can_share = are_named or (sys.platform == "linux" and not torch.cuda.is_initialized())
        jobs = protocol.jobs if protocol.device == "cpu" and can_share else 1
        finished = run_tasks(_run, work, pieces, jobs, differentiates=not method.reads_geometry)
    on_cells = job._replace(method=method.for_cells())
    waiting: dict[range, dict[range, list[Part]]] = defaultdict(dict)
    with progress_bar(method.name, len(networks) * len(runs)) as bar, contextlib.closing(finished):
        for (rows, inits), parts in finished:
            waiting[rows][inits] = parts
            bar.update(len(rows))
            if len(waiting[rows]) == len(runs):
                by_row = zip(rows, *map(waiting.pop(rows).__getitem__, runs), strict=True)
                yield [
                    (row, own[0].key, _summary(on_cells if own[0].has_cells else job, own))
                    for row, *own in by_row
                ]


def _ranges(total: int, step: int) -> list[range]:
    return [range(start, min(start + step, total)) for start in range(0, total, step)]


def _run(work: Work, piece: Piece) -> list[Part]:
    _keep_freed_memory()
    job, networks = work.job, [work.networks[row] for row in piece.rows]
    if work.known is not None:
        return [_run_unless_known(job, network, piece.inits, work.known) for network in networks]
    if fast := job.fast_probe(networks):
        return _read_fast(job, fast, piece.inits)
    probes = (module_probe(job.space, network, job.protocol) for network in networks)
    with isolated(job.protocol):
        return [part for probe in probes for part in _read(job, probe, piece.inits)]


def _run_unless_known(
    job: Job, network: str | nn.Module, inits: range, known: Container[str]
) -> Part:
    """The pass that gives the key is the first that scoring needs too."""
    probe = module_probe(job.space, network, job.protocol)
    with isolated(job.protocol):
        key = keyed(name_of(network), probe.digest(job.method.may_train))
        if key in known:
            return Part({}, {}, key=key)
        fast = job.fast_probe([network])
        (part,) = _read_fast(job, fast, inits) if fast else _read(job, probe, inits)
    return part._replace(key=key)


def _read_fast(job: Job, probe: Probe, inits: range) -> list[Part]:
    with isolated(job.protocol, runs_modules=isinstance(probe, ModuleProbe)):
        return _read(job, probe, inits)


def _read(job: Job, probe: Any, inits: range) -> list[Part]:
    method = job.method.for_cells() if probe.has_cells else job.method
    try:
        networks = method.read_draws(probe, inits)
    except Unscorable as status:
        return [Part({}, probe.facts() | {"status": str(status)})]
    return [Part(statistics, probe.facts(), probe.has_cells) for statistics in networks]


def _summary(job: Job, parts: Sequence[Part]) -> Summary:
    if unscorable := [part for part in parts if not part.statistics]:  # any one may overflow
        return unscorable[0].facts
    statistics = {
        name: [value for part in parts for value in part.statistics[name]]
        for name in parts[0].statistics
    }

    def summarise(kept: Statistics) -> Summary:
        summary = job.method.summarise_draws(kept, job.protocol)
        if job.calibration and math.isfinite(general := summary["score"]):
            score = job.calibration.predict([statistics_of(summary)]).item()
            return summary | {"score": score, "general_score": general}
        return summary

    summary, inits = summarise(statistics), job.protocol.inits
    if inits > 1:
        # The jackknife, since a score need not be a plain mean over its initialisations.
        without = [
            summarise({name: row[:n] + row[n + 1 :] for name, row in statistics.items()})["score"]
            for n in range(inits)
        ]
        centre = sum(without) / inits
        summary["score_se"] = math.sqrt(1 - 1 / inits) * math.hypot(*(x - centre for x in without))
    return summary | parts[0].facts


def _run_sent(sent: bytes, piece: Piece) -> list[Part]:
    return _run(_unpacked(sent), piece)


@functools.lru_cache(maxsize=1)
def _unpacked(sent: bytes) -> Work:
    """Left to Dask, a failed import ends the worker's connection, and the client waits for ever."""
    try:
        return cloudpickle.loads(sent)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A Dask worker can't load the space or the method: {error}. Put the same code on "
            "the PYTHONPATH of every worker."
        ) from error


@functools.cache
def _keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep smaller ones, instead of paging each in anew."""
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def name_of(network: str | nn.Module) -> str:
    return network if isinstance(network, str) else type(network).__name__


def is_built_in(space: Space) -> bool:
    """Whether a string always stands for the same network, which no user's code can change."""
    return type(space).__module__.startswith("nasprobe.") and not isinstance(space, CustomSpace)


def network_key(space: Space, arch: str, protocol: Protocol) -> str:
    """What a training is kept under: its name and, unless that says it all, its digest."""
    if is_built_in(space):
        return arch
    with isolated(protocol):
        return keyed(arch, module_probe(space, arch, protocol).digest(with_training=True))


def is_rebuilt(space: Space, key: str, protocol: Protocol) -> bool:
    """Whether the space still has the network that ``key`` was given to."""
    try:
        return network_key(space, space.parse(key_fields(key)["arch"]), protocol) == key
    except InputError:
        return False
