"""A real Dask scheduler and workers on loopback."""

import json
import math
import os
import random
import signal
import socket
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

from entanglement.cli import main as entangle
from entanglement.common import workers
from nasprobe import InputError, Scorer, Space, evaluate, pick, results, search, write_report
from nasprobe.cli import main as nasprobe
from nasprobe.picking import evidence, race
from nasprobe.registry import SPACES

IMAGES = torch.randn(16, 3, 8, 8, generator=torch.Generator().manual_seed(0))
OWN_SPACE = Space.from_choices(
    lambda task, width: nn.Sequential(nn.Conv2d(3, width, 3), nn.ReLU(), nn.Conv2d(width, 4, 3)),
    {"width": range(2, 12)},
)
TRAINED = {arch: 80 + place for place, arch in enumerate(OWN_SPACE.all())}
USES = {
    "rank": lambda scorer: scorer.rank(2, shortlist=2).to_json(),
    "front": lambda scorer: scorer.rank(front="flops").to_json(),
    "random": lambda scorer: search(scorer, "random", 4).to_json(),
    "evolution": lambda scorer: search(scorer, "evolution", 4).to_json(),
    "guided": lambda scorer: search(scorer, "guided", 2, evaluate=TRAINED.get).to_json(),
    "calibrate": lambda scorer: scorer.calibrate(TRAINED, TRAINED.values())("width=3"),
}


@pytest.fixture(scope="module")
def cluster():
    import dask
    from distributed import LocalCluster
    from distributed.utils import get_mp_context

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    settings = {
        "distributed.worker.multiprocessing-method": "forkserver",
        # Or a worker that is down again 15 s after it was first killed is given up for good.
        "distributed.deploy.lost-worker-timeout": "1h",
    }
    with dask.config.set(settings):
        # Each killed worker is replaced by a fork that has imported torch already.
        get_mp_context().set_forkserver_preload(["distributed", "nasprobe.scorer"])
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
            yield running


@pytest.fixture(scope="module")
def losing_a_worker(cluster, tmp_path_factory):
    """In its block, the first worker to finish scoring something dies before it can say so."""
    from distributed import Client, WorkerPlugin

    fuse = tmp_path_factory.mktemp("cluster") / "fuse"

    class Killer(WorkerPlugin):
        def setup(self, worker):
            self.tasks = worker.state.tasks

        def transition(self, key, start, finish, **more):
            if (start, finish) == ("executing", "memory") and self.tasks[key].dependencies:
                with suppress(FileNotFoundError):
                    fuse.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def block():
        fuse.touch()
        yield cluster.scheduler_address
        assert not fuse.exists(), "nothing was scored on the cluster"

    with Client(cluster, set_as_default=False) as client:
        client.register_plugin(Killer())
    return block


@pytest.fixture
def check(losing_a_worker, tmp_path):
    """``run(store, scheduler)`` is unharmed by a lost worker, and then needs only its store.

    A user's networks must be built again to find their rows, which a cluster would be asked to do.
    """

    def checked(run, is_own_space=False):
        remote, local = tmp_path / "remote.db", tmp_path / "local.db"
        expected = run(local, None)
        with losing_a_worker() as address:
            assert run(remote, address) == expected
        assert rows_of(remote) == rows_of(local) != []
        with unanswered() as address:
            assert run(remote, None if is_own_space else address) == expected
        assert rows_of(remote) == rows_of(local)

    return checked


def rows_of(store):
    return sorted(map(repr, results(store).rows()))


@contextmanager
def unanswered():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{unused.getsockname()[1]}"


def options(store, scheduler):
    return {"example": IMAGES, "inits": 1, "jobs": 1, "store": store, "scheduler": scheduler}


@pytest.mark.parametrize("name", SPACES)
def test_each_built_in_space_survives_a_lost_worker(name, check):
    scorer, rng = Scorer(name, example=IMAGES), random.Random(0)
    drawn = {scorer.space.sample(rng) for _ in range(30)}
    archs = sorted(drawn, key=lambda arch: (scorer.space.size(arch, scorer.protocol.task), arch))
    archs = list(filter(scorer.space.simplify, archs))[:2]
    check(lambda *where: Scorer(name, **options(*where)).score_many(archs).tolist())


@pytest.mark.parametrize("use", USES)
def test_each_use_of_a_users_space_survives_a_lost_worker(use, check):
    check(lambda *where: USES[use](Scorer(OWN_SPACE, **options(*where))), is_own_space=True)


def test_an_evaluation_survives_a_lost_worker(check):
    check(
        lambda *at: evaluate(TRAINED, space=OWN_SPACE, sample=2, **options(*at)).scores.to_json(),
        is_own_space=True,
    )


@pytest.mark.parametrize(
    "command",
    [
        "score --sample 60",
        "search --budget 31",
        "evaluate --truth trained.csv --sample 2",
        "calibrate --truth trained.csv",
    ],
)
def test_each_command_survives_a_lost_worker(command, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    rows = "".join(f"{index},{80 + index}\n" for index in range(12))
    (tmp_path / "trained.csv").write_text(f"index,accuracy\n{rows}")

    def run(store, scheduler):
        where = ["--store", str(store), *(["--scheduler", scheduler] if scheduler else [])]
        given = [*command.split(), "--method=screen", "--jobs=1", "--json", *where]
        outcome = CliRunner().invoke(nasprobe, given)
        assert outcome.exit_code == 0, outcome.output + repr(outcome.exception)
        output = json.loads(outcome.stdout)
        return output.get("spearman"), [row.get("score") for row in output.get("results", ())]

    check(run)


@pytest.mark.parametrize("command", ["pick", "report"])
def test_the_candidates_for_a_data_set_survive_a_lost_worker(command, check, tmp_path, monkeypatch):
    for name, count in (("FIRST_DRAWS", 4), ("CHILDREN", 0), ("FRESH_DRAWS", 0)):
        monkeypatch.setattr(f"nasprobe.searching.guide.{name}", count)
    monkeypatch.setattr(evidence, "LEAST_CURVE_SECONDS", math.inf)
    monkeypatch.setattr(race, "train", lambda *_: [1])
    X = np.random.default_rng(0).normal(size=(60, 3))
    data = X, X[:, 0] > 0

    def chosen(store, scheduler):
        given = {"space": "mlp", "max_params": 200, "store": store, "scheduler": scheduler}
        if command == "pick":
            return pick(data, jobs=1, **given).finalists.score.tolist()
        report = write_report(data, tmp_path / "report.html", jobs=1, **given)
        return [row["score"] for row in report["results"]]

    check(chosen)


def test_a_study_equals_the_local_one(cluster, tmp_path):
    grid = ["study", "spiral", "--levels=1,2", "--intrinsic=1,3", "--extrinsic=2", "--steps=50"]
    grid += ["--max-size=64", "--target=0.7"]
    for name, where in (
        ("local", ["--jobs", "1"]),
        ("remote", ["--scheduler", cluster.scheduler_address]),
    ):
        outcome = CliRunner().invoke(entangle, [*grid, "--out", f"{tmp_path / name}.csv", *where])
        assert outcome.exit_code == 0, outcome.output
    assert (tmp_path / "remote.csv").read_text() == (tmp_path / "local.csv").read_text()


def test_many_images_are_sent_without_a_warning(cluster, recwarn):
    images = torch.rand(256, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert Scorer(example=images, method="params", scheduler=cluster.scheduler_address)(0) > 0
    assert not [warning for warning in recwarn if "large graph" in str(warning.message)]


def test_code_that_the_workers_lack_is_named(cluster, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(
        "from nasprobe.spaces.convnet import ConvNet\nclass Own(ConvNet): ...\n"
    )
    cluster.wait_for_workers(2)  # one that started later would inherit the path
    monkeypatch.syspath_prepend(tmp_path)
    scorer = Scorer("only_here:Own", scheduler=cluster.scheduler_address)
    with pytest.raises(InputError, match=r"No module named 'only_here'.*PYTHONPATH"):
        scorer("sep-w4-g1-n2-d1-k3-s1-pool-mean-h0")


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with unanswered() as address, pytest.raises(InputError, match="No Dask scheduler answers"):
        Scorer(method="screen", scheduler=address)(0)
