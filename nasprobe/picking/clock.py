"""The one clock that a run is timed by, and the bar that shows it."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real

from entanglement.common import InputError, progress_bar

now = time.monotonic  # tests and benchmarks put another clock here
_spent_before: ContextVar[float] = ContextVar("spent_before", default=0)


class Timer:
    """A span of time that starts now, or that started ``spent`` seconds ago."""

    def __init__(self, seconds: float, spent: float = 0) -> None:
        self.seconds, self._start = max(seconds, 1e-9), now() - spent

    @property
    def spent(self) -> float:
        return now() - self._start

    @property
    def left(self) -> float:
        return max(self.seconds - self.spent, 0)

    def share(self, share: float) -> "Timer":
        """A timer for this share of the time that is left."""
        return Timer(share * self.left)


def whole_run(minutes: object) -> Timer:
    return Timer(to_seconds(minutes), _spent_before.get())


@contextmanager
def having_spent(seconds: float) -> Iterator[None]:
    """A command's imports take seconds, which count towards the run in this block."""
    token = _spent_before.set(seconds)
    try:
        yield
    finally:
        _spent_before.reset(token)


def to_seconds(minutes: object) -> float:
    if (
        isinstance(minutes, bool)
        or not isinstance(minutes, Real)
        or minutes <= 0
        or not minutes < sys.float_info.max / 60
    ):
        raise InputError(f"minutes must be a positive number, such as 5 or 0.5, not {minutes!r}.")
    return 60 * float(minutes)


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
