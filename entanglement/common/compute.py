"""What a whole process shares: the device, threads, precision and random state.

Each is borrowed for a block and then given back. Torch loads late, since reading data needs none.
"""

import functools
import os
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from entanglement.common.errors import InputError

if TYPE_CHECKING:
    import torch

_settings_lock = threading.Lock()
_holders: dict[tuple[int, str], list[object]] = {}


def resolve_device(name: "str | torch.device") -> "torch.device":
    """Return the named device, if this machine has it."""
    import torch

    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown device {str(name)!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"The device {str(name)!r} is absent: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA device(s). Use cpu, or a CUDA build of torch "
            "on a machine with that GPU."
        )
    return device if device.type == "cuda" else torch.device("cpu")  # not "cpu:0"


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run the block on ``count`` threads, then give the caller's setting back."""
    import torch

    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def at_most_threads(jobs: int) -> Iterator[None]:
    """Hold torch and BLAS to ``jobs`` threads, or to fewer if the caller or OMP_NUM_THREADS has."""
    import torch
    from threadpoolctl import threadpool_limits

    count = min(jobs, torch.get_num_threads())
    with torch_threads(count), threadpool_limits(count):
        yield


@contextmanager
def cudnn_settings(part: object = None, /, **settings: bool | str) -> Iterator[None]:
    """Change these attributes of cuDNN, or of another ``part`` of ``torch.backends``, in the block.

    ``cudnn.flags`` also sets TF32, and raises once the caller has used ``fp32_precision``.
    """
    import torch

    owner = part or torch.backends.cudnn
    with _settings_lock:
        for name, value in settings.items():
            # Threads overlap, so only the first to come notes the caller's value.
            _holders.setdefault((id(owner), name), [getattr(owner, name)]).append(value)
            setattr(owner, name, value)
    try:
        yield
    finally:
        with _settings_lock:
            for name in settings:
                values = _holders[id(owner), name]
                values.pop()
                setattr(owner, name, values[-1])
                if len(values) == 1:
                    del _holders[id(owner), name]


@contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Float32 products in float32, not in TF32 or bfloat16, whatever the caller has allowed."""
    import torch

    backends: Any = torch.backends
    with ExitStack() as restore:
        if device == "cpu":
            levels = [backends, backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        else:
            cudnn = backends.cudnn
            levels = [backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul]
        # A level that inherits reads as its parent, and once it is set it never inherits again.
        # So go from the top down, and set only those that did not follow.
        exact = ("ieee", "none") if device == "cpu" else ("ieee",)
        for level in levels:
            if level.fp32_precision not in exact or (id(level), "fp32_precision") in _holders:
                restore.enter_context(cudnn_settings(level, fp32_precision="ieee"))
        yield


@contextmanager
def own_random_state(
    seed: int = 0, device: str = "cpu", generators: Iterable[object] = ()
) -> Iterator[None]:
    """Seed the global generators and any of torch's in ``generators``, then put them all back."""
    with _lock(os.getpid()), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):  # reading data must not import it
            for generator in (torch.default_generator, *generators):
                if isinstance(generator, torch.Generator):
                    restore.callback(generator.set_state, generator.get_state())
                    generator.manual_seed(seed)
            if device != "cpu":
                restore.enter_context(torch.random.fork_rng([torch.device(device)]))
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
        yield


@functools.cache
def _lock(process: int) -> AbstractContextManager:
    """Threads take turns. A forked process gets a new lock, since it may inherit one held."""
    return threading.RLock()
