import importlib
import itertools
import os
import subprocess
import sys
import threading
import types

import pytest

from entanglement import InputError
from entanglement.common import run_tasks, workers


def test_every_task_is_run_once_whatever_the_jobs():
    for jobs in (1, 3):
        assert sorted(run_tasks(pow, 2, range(20), jobs)) == [(n, 2**n) for n in range(20)]


def test_tasks_are_taken_only_as_results_are():
    tasks = itertools.count()
    finished = run_tasks(pow, 1, tasks, 2)
    assert next(finished)[1] == 1
    finished.close()
    assert next(tasks) < 20


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(run_tasks(divmod, 1, [1, 0, 2], 2))


@pytest.mark.parametrize("fresh", [False, True])
def test_a_dead_worker_is_an_error_and_not_a_hang(fresh):
    with pytest.raises(InputError, match="worker process died"):
        list(run_tasks(lambda shared, task: os._exit(1), None, range(4), 2, fresh=fresh))


@pytest.mark.parametrize("fresh", [False, True])
def test_workers_leave_when_their_parent_is_killed(fresh):
    code = (
        "import os, time; from entanglement.common.workers import run_tasks;"
        "task = lambda *_: (os.write(1, b'up\\n'), time.sleep(600));"
        f"list(run_tasks(task, None, range(2), 2, fresh={fresh}))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"up\n"] * 2
        parent.kill()
        # The pipe ends only when every worker that holds it has gone.
        assert parent.communicate(timeout=60)[0] == b""


AFTER_OTHER_LIBRARIES = """
import ctypes, os, joblib, sklearn.ensemble, threadpoolctl, torch
from entanglement.common.workers import run_tasks

def openmp(*_):
    "Two threads whatever the limit, as LightGBM asks for them."
    ran = []
    for library in threadpoolctl.ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if hasattr(library.dynlib, "omp_pause_resource_all"):  # older ones get fresh processes
            region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ran.append)
            library.dynlib.GOMP_parallel(region, None, 2, 0)
    return len(ran)

def loky(*_):
    return sum(joblib.Parallel(2, backend="loky")(joblib.delayed(abs)(n) for n in (-1, -2)))

for task in (openmp, loky):
    expected = task()
    assert dict(run_tasks(task, None, range(2), 2)) == {0: expected, 1: expected}
    assert task() == expected

openmp()
if not os.fork():  # a caller that is a fork has lost its threads already
    os._exit(len(dict(run_tasks(pow, 2, range(2), 2))))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_can_use_joblib_and_openmp_after_the_caller_has():
    subprocess.run([sys.executable, "-c", AFTER_OTHER_LIBRARIES], check=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forks_that_wait_for_a_librarys_threads_are_replaced(tmp_path, monkeypatch):
    (tmp_path / "threaded.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(1)\n"
        "def power(base, n): return pool.submit(pow, base, n).result() if n > 2 else base**n\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(workers, "LOOK_SECONDS", 0.02)
    threaded = importlib.import_module("threaded")
    with threaded.pool:
        assert threaded.power(2, 3) == 8
        assert sorted(run_tasks(threaded.power, 2, range(12), 2)) == [(n, 2**n) for n in range(12)]


def test_without_forks_a_script_needs_no_guard_and_its_own_classes_travel(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, types\n"
        "from entanglement.common import workers\n"
        "workers.sys = types.SimpleNamespace(platform='darwin', modules={})\n"
        "class Own:\n"
        "    twice = staticmethod(lambda n: 2 * n)\n"
        "task = lambda own, n: (own.twice(n), os.getppid())\n"
        "ends = dict(workers.run_tasks(task, Own(), range(3), 2))\n"
        "print(ends == {n: (2 * n, os.getpid()) for n in range(3)})\n"
    )
    ended = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True)
    assert (ended.stdout.strip(), ended.stderr) == (b"True", b"")


def test_a_job_that_cannot_travel_runs_here(monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    module.Own = type("Own", (), {"__module__": "only_here"})
    for shared in (threading.Lock(), module.Own()):
        finished = run_tasks(lambda *_: os.getpid(), shared, range(2), 2, fresh=True)
        assert dict(finished) == {0: os.getpid(), 1: os.getpid()}


def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch):
    monkeypatch.setattr(workers, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    assert [workers.resolve_jobs(jobs) for jobs in (None, 64, 8)] == [60, 60, 8]
