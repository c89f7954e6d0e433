"""Keeping the caller's random state apart from ours."""

import functools
import os
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np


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
