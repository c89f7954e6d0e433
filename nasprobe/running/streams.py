"""Results for any iterable of architectures, a part at a time, so that memory stays flat."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torch import nn

from entanglement.common import InputError
from nasprobe.networks.copying import private_copy
from nasprobe.result import NetworkWarning, Result
from nasprobe.running.runner import Runner
from nasprobe.running.sweep import Job

CHUNK = 4096
MODULES_A_JOB = 16


def measured(runner: Runner, archs: Iterable[Any]) -> Iterator[Result]:
    if isinstance(archs, str | nn.Sequential) or not isinstance(archs, Iterable):
        raise InputError("Give several architectures, or for one call the scorer.")
    first_of_shape: dict[tuple, str] = {}
    for chunk in _chunks(runner.job, archs):
        for result in runner.results(chunk):
            if shape := result.details.get("input_shape"):
                first_of_shape.setdefault(tuple(shape), result.arch)
                _check_one_input(first_of_shape)
            for text in result.details.get("warnings", ()):
                warnings.warn(f"{result.arch}: {text}", NetworkWarning, stacklevel=3)
            yield result


def _chunks(job: Job, archs: Iterable[Any]) -> Iterator[list[str | nn.Module]]:
    chunk: list[str | nn.Module] = []
    share, is_listed = 0.0, isinstance(archs, Sequence)
    for arch in archs:
        if isinstance(arch, nn.Module):
            # A generator may build more than memory holds, or yield one model that it changes.
            chunk.append(arch if is_listed else private_copy(arch))
            share += 1 / (MODULES_A_JOB * job.protocol.jobs)
        else:
            chunk.append(job.space.parse(arch))
            share += 1 / CHUNK
        if share >= 1 and not (is_listed or job.method.needs_pool):
            yield chunk
            chunk, share = [], 0.0
    yield chunk


def _check_one_input(first_of_shape: dict[tuple, str]) -> None:
    if len(first_of_shape) > 1:
        taken = " and ".join(f"{name} takes {shape}" for shape, name in first_of_shape.items())
        raise InputError(
            f"Scores compare only on the same input, but {taken}. Give the input that all of "
            "them take, as dataset, example, image_size or input_shape, or score them apart."
        )
