"""Run independent tasks here, in local processes, or on a Dask cluster, with equal results."""

import functools
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from entanglement.common.compute import torch_threads
from entanglement.common.errors import InputError, check_integer, import_extra

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

Finished = Generator[tuple[Any, Any], None, None]

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": sys.maxsize}

_worker_job: Callable[[Any], Any]


def resolve_jobs(jobs: int | None) -> int:
    """``None`` means every core that this process may use."""
    if jobs is not None:
        return check_integer("jobs", jobs, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def training_processes(jobs: int) -> int:
    """How many tasks that call autograd would each get a process, not a turn or a thread."""
    return 1 if multiprocessing.current_process().daemon or _forks_lose_autograd() else jobs


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    jobs: int | None = None,
    scheduler: str | None = None,
    *,
    differentiates: bool = False,
) -> Generator[tuple[Task, Result], None, None]:
    """Yield ``(task, function(shared, task))`` for every task, in the order that they finish.

    ``shared`` travels to each worker once. Torch runs each task on one thread wherever it lands,
    so that results do not depend on ``jobs``. Pass ``jobs=1`` for work on a GPU, and
    ``differentiates=True`` for tasks that call autograd.
    """
    if scheduler is not None:
        return _on_cluster(function, shared, iter(tasks), scheduler)
    remaining = iter(tasks)
    first = list(itertools.islice(remaining, resolve_jobs(jobs)))
    every = itertools.chain(first, remaining)
    if len(first) < 2 or multiprocessing.current_process().daemon:
        return ((task, _on_one_thread(function, shared, task)) for task in every)
    run = _in_threads if differentiates and _forks_lose_autograd() else _in_processes
    return run(functools.partial(function, shared), every, len(first))


def _on_one_thread(function: Callable[[Any, Any], Any], shared: Any, task: Any) -> Any:
    with torch_threads(1):
        return function(shared, task)


def _as_finished(submit: Callable, tasks: Iterator[Any], window: int) -> Finished:
    """Keep ``window`` tasks in flight, so that memory does not grow with their number."""
    running = {submit(task): task for task in itertools.islice(tasks, window)}
    while running:
        for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
            running.update({submit(task): task for task in itertools.islice(tasks, 1)})
            yield running.pop(future), future.result()


def _forks_lose_autograd() -> bool:
    """Beside a GPU, torch can't differentiate in the fork of a process that already has."""
    if sys.platform != "linux" or not torch.cuda.device_count():
        return False
    return not all(works for _, works in _in_processes(_can_differentiate, iter([None]), 1))


@torch.inference_mode(False)
def _can_differentiate(_: None) -> bool:
    try:
        torch.ones((), requires_grad=True).backward()
    except RuntimeError:
        return False
    return True


def _in_threads(job: Callable, tasks: Iterator[Any], jobs: int) -> Finished:
    with torch_threads(1):
        pool = futures.ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from _as_finished(lambda task: pool.submit(job, task), tasks, jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _in_processes(job: Callable, tasks: Iterator[Any], jobs: int) -> Finished:
    # Forked workers import nothing: two cost 0.14 CPU-seconds, where loky's fresh ones cost 5.8.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    stop_signal, stop = context.Pipe(duplex=False)
    pool = futures.ProcessPoolExecutor(jobs, context, _start_worker, (job, stop_signal))
    with stop_signal, stop, pool:
        try:
            yield from _as_finished(lambda task: pool.submit(_run_in_worker, task), tasks, 3 * jobs)
        except futures.BrokenExecutor as error:
            raise InputError(
                "A worker process died, perhaps for lack of memory. Try fewer jobs."
            ) from error
        except BaseException:
            stop.send(None)
            raise


def _start_worker(job: Callable, stop_signal: Any) -> None:
    global _worker_job
    _worker_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    torch.set_num_threads(1)
    threadpool_limits(1)
    threading.Thread(target=_exit_when_unwanted, args=(stop_signal,), daemon=True).start()


def _exit_when_unwanted(stop_signal: Any) -> None:
    """Leave at once if the parent gives up or is killed, even in the middle of a task."""
    parent: Any = multiprocessing.parent_process()
    multiprocessing.connection.wait([stop_signal, parent.sentinel])
    os._exit(1)


def _run_in_worker(task: Any) -> Any:
    return _worker_job(task)


def _on_cluster(function: Callable, shared: Any, tasks: Iterator[Any], address: str) -> Finished:
    # Values travel inside functions, since Dask would search tuples and records for its own tasks.
    with _connect(address) as client:
        pool = client.get_executor(pure=False)
        # A task rather than scattered data: the scheduler can hand it out again if workers die.
        with import_extra("dask", "dask").config.set(NO_SIZE_WARNING):
            sent = client.submit(lambda: shared, pure=False)

        def submit(task: Any) -> futures.Future:
            return pool.submit(lambda data: _on_one_thread(function, data, task), sent)

        yield from _as_finished(submit, tasks, 4 * sum(client.nthreads().values()) + 16)


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from error
        yield client
