"""The one clock that a run is timed by, and the bar that shows it."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from entanglement.common import progress_bar

now = time.monotonic  # tests and benchmarks put another clock here
spent_on_imports: ContextVar[float] = ContextVar("spent_on_imports", default=0)


class Timer:
    """A span of time that starts now, or that started ``spent`` seconds ago."""

    def __init__(self, seconds: float, spent: float = 0) -> None:
        self.seconds, self._start = max(seconds, 1e-9), now() - spent

    def spent(self) -> float:
        return now() - self._start

    def left(self) -> float:
        return max(self.seconds - self.spent(), 0)

    def share(self, share: float) -> "Timer":
        """A timer for this share of the time that is left."""
        return Timer(share * self.left())


@contextmanager
def having_spent(seconds: float) -> Iterator[None]:
    """A command's imports take seconds, which count towards the run in this block."""
    token = spent_on_imports.set(seconds)
    try:
        yield
    finally:
        spent_on_imports.reset(token)


@contextmanager
def ticking(label: str, seconds: float) -> Iterator[None]:
    """A bar that fills by the second, while this thread waits for others."""
    total, done = math.ceil(seconds), threading.Event()
    with progress_bar(label, total, bar_format="{l_bar}{bar}| {n} of {total} s") as bar:

        def tick() -> None:
            while not done.wait(1) and bar.n < total:
                bar.update()

        if not bar.disable:
            threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()
