"""Run independent tasks here, in local processes, or on a Dask cluster, with equal results.

Torch is imported late, since a fresh worker imports this module and may not need it.
"""

import functools
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cloudpickle
from threadpoolctl import ThreadpoolController, threadpool_limits

from entanglement.common.compute import resolve_device, torch_threads
from entanglement.common.errors import InputError, check_integer, import_extra

if TYPE_CHECKING:
    import torch

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

Finished = Generator[tuple[Any, Any], None, None]

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 60
NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": sys.maxsize}
MOST_WINDOWS_JOBS = 60  # Windows waits on at most 63 handles, and the pool needs three itself
ONE_CORE = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
ONE_CORE["LOKY_MAX_CPU_COUNT"] = "1"  # joblib and LightGBM count the cores by it
LOOK_SECONDS, STUCK_LOOKS = 1.0, 10  # forks that all sleep for so long are stuck
OMP_PAUSE_SOFT = 1
IS_FORK = 0x40  # Linux's PF_FORKNOEXEC

_sent_job: Callable[[Any], Any] | bytes


@dataclass(frozen=True)
class Compute:
    """The seed of a run, and what it runs on."""

    seed: int
    jobs: int
    device: "torch.device"

    @classmethod
    def checked(cls, seed: int, jobs: int | None, device: "str | torch.device") -> "Compute":
        return cls(check_integer("seed", seed, 0), resolve_jobs(jobs), resolve_device(device))

    @property
    def training_jobs(self) -> int:
        """Work on a GPU stays in this process."""
        return self.jobs if self.device.type == "cpu" else 1


def resolve_jobs(jobs: int | None) -> int:
    """``None`` means every core that this process may use."""
    if jobs is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        jobs = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    jobs = check_integer("jobs", jobs, 1)
    return min(jobs, MOST_WINDOWS_JOBS) if sys.platform == "win32" else jobs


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
    fresh: bool = False,
) -> Generator[tuple[Task, Result], None, None]:
    """Yield ``(task, function(shared, task))`` for every task, in the order that they finish.

    ``shared`` travels to each worker once. Torch runs each task on one thread wherever it lands,
    so that results do not depend on ``jobs``. Pass ``jobs=1`` for work on a GPU, and
    ``differentiates=True`` for tasks that call autograd. Pass ``fresh=True`` for tasks that may
    call any library: a fork has none of the threads that a library started here, and is replaced
    only once it is seen to be stuck.
    """
    if scheduler is not None:
        return _on_cluster(function, shared, iter(tasks), scheduler)
    remaining = iter(tasks)
    first = list(itertools.islice(remaining, resolve_jobs(jobs)))
    every = itertools.chain(first, remaining)
    job = functools.partial(function, shared)
    if len(first) < 2 or multiprocessing.current_process().daemon:
        return _in_turn(job, every)
    if fresh or sys.platform != "linux":
        return _in_fresh_processes(job, every, len(first))
    run = _in_threads if differentiates and _forks_lose_autograd() else _in_forks
    return run(job, every, len(first))


def _in_turn(job: Callable, tasks: Iterator[Any]) -> Finished:
    return ((task, _on_one_thread(job, task)) for task in tasks)


def _on_one_thread(function: Callable, *arguments: Any) -> Any:
    with torch_threads(1):
        return function(*arguments)


class _Stuck(Exception):
    """Its arguments are the tasks that were in flight."""


def _as_finished(
    submit: Callable, tasks: Iterator[Any], window: int, work_done: Callable | None = None
) -> Finished:
    """Keep ``window`` tasks in flight, so that memory does not grow with their number."""
    running = {submit(task): task for task in itertools.islice(tasks, window)}
    looks: deque[object] = deque(maxlen=STUCK_LOOKS)
    while running:
        done = futures.wait(running, LOOK_SECONDS, futures.FIRST_COMPLETED).done
        looks.append(work_done() if work_done and not done else object())
        if looks.count(looks[0]) == STUCK_LOOKS:
            raise _Stuck(*running.values())
        for future in done:
            running.update({submit(task): task for task in itertools.islice(tasks, 1)})
            yield running.pop(future), future.result()


def _forks_lose_autograd() -> bool:
    """Beside a GPU, torch can't differentiate in the fork of a process that already has."""
    import torch

    if sys.platform != "linux" or not torch.cuda.device_count():
        return False
    return not all(works for _, works in _in_forks(_can_differentiate, iter([None]), 1))


def _can_differentiate(_: None) -> bool:
    import torch

    try:
        with torch.inference_mode(False):
            torch.ones((), requires_grad=True).backward()
    except RuntimeError:
        return False
    return True


def _in_threads(job: Callable, tasks: Iterator[Any], jobs: int) -> Finished:
    import torch

    with torch_threads(1):
        pool = futures.ThreadPoolExecutor(jobs, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield from _as_finished(lambda task: pool.submit(job, task), tasks, jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _in_forks(job: Callable, tasks: Iterator[Any], jobs: int) -> Finished:
    # Forked workers import nothing: two cost 0.14 CPU-seconds, where loky's fresh ones cost 5.8.
    _end_openmp_threads()
    forking = multiprocessing.get_context("fork")
    with _pool(futures.ProcessPoolExecutor, jobs, job, mp_context=forking) as pool:
        submit, workers = functools.partial(pool.submit, _run_in_worker), pool._processes
        try:
            yield from _as_finished(submit, tasks, 3 * jobs, lambda: list(map(_ticks, workers)))
            return
        except _Stuck as stuck:  # they wait for a thread or a lock that stayed behind
            tasks = itertools.chain(stuck.args, tasks)
            for worker in list(workers.values()):
                worker.kill()
    yield from _in_fresh_processes(job, tasks, jobs)


def _status(process: int | str) -> list[bytes]:
    """The fields of Linux's record of a process, from its state on; none if it can't be read."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def _ticks(process: int) -> object:
    """The CPU time of a process that sleeps. For any other, something that equals nothing else."""
    status = _status(process)
    return status[11:15] if status[:1] == [b"S"] else object()


def _end_openmp_threads() -> None:
    """In a fork, GNU OpenMP would wait for this process's threads. Here they start again."""
    status = _status("self")
    if not status or int(status[6]) & IS_FORK or multiprocessing.parent_process():
        return  # we might wait for those of our own parent
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(OMP_PAUSE_SOFT)


def _in_fresh_processes(job: Callable, tasks: Iterator[Any], jobs: int) -> Finished:
    """loky's workers don't run the caller's script again. A job that can't travel runs here."""
    from joblib.externals.loky import ProcessPoolExecutor

    try:
        sent = cloudpickle.dumps(job)
    except Exception:  # an object may raise anything when it is pickled
        sent = None
    if sent:
        with _pool(ProcessPoolExecutor, jobs, sent, env=ONE_CORE) as pool:
            arrivals = [pool.submit(_has_arrived) for _ in range(jobs)]
            if all(arrival.result() for arrival in arrivals):
                submit = functools.partial(pool.submit, _run_in_worker)
                yield from _as_finished(submit, tasks, 3 * jobs)
    yield from _in_turn(job, tasks)


@contextmanager
def _pool(executor: Callable, jobs: int, job: Callable | bytes, **options: Any) -> Iterator[Any]:
    stop_signal, stop = multiprocessing.Pipe(duplex=False)
    pool = executor(jobs, initializer=_start_worker, initargs=(job, stop_signal), **options)
    with stop_signal, stop, pool:
        try:
            yield pool
        except futures.BrokenExecutor as error:
            raise InputError(
                "A worker process died, perhaps for lack of memory. Try fewer jobs."
            ) from error
        except BaseException:
            stop.send(None)
            raise


def _start_worker(job: Callable | bytes, stop_signal: Any) -> None:
    global _sent_job
    _sent_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_exit_when_unwanted, args=(stop_signal,), daemon=True).start()


def _exit_when_unwanted(stop_signal: Any) -> None:
    """Leave at once if the parent gives up or is killed, even in the middle of a task."""
    # loky's workers have no sentinel. But they hold no sending end, so the pipe ends with it.
    sentinel = getattr(multiprocessing.parent_process(), "sentinel", None)
    multiprocessing.connection.wait([stop_signal, *([sentinel] if sentinel else [])])
    os._exit(1)


@functools.lru_cache(maxsize=1)
def _job_of(process: int) -> Callable:
    """The worker's job, with every library that it brings held to one core."""
    job = cloudpickle.loads(_sent_job) if isinstance(_sent_job, bytes) else _sent_job
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    threadpool_limits(1)
    if joblib := sys.modules.get("joblib"):  # a fork inherits its pool, but not the pool's manager
        joblib.register_parallel_backend("loky", joblib.parallel.BACKENDS["sequential"])
        joblib.parallel_config("sequential")
    return job


def _has_arrived() -> bool:
    try:
        _job_of(os.getpid())
    except Exception:  # such as a class from a module that only the parent can import
        return False
    return True


def _run_in_worker(task: Any) -> Any:
    return _job_of(os.getpid())(task)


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
