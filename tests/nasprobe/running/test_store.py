import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from nasprobe import InputError, Scorer, results
from nasprobe.running.store import APPLICATION_ID, Store, StoreWarning

SWEEP = "from nasprobe.cli import main; main()", "score", "--method", "screen", "--sample", "900"


def start(store, *more):
    command = [sys.executable, "-c", *SWEEP, "--store", store, "--json", *more]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def stored(path):
    with closing(sqlite3.connect(path)) as database, suppress(sqlite3.OperationalError):
        return database.execute("SELECT count(*) FROM results").fetchone()[0]
    return 0


def test_a_rerun_computes_only_what_is_missing(tmp_path):
    first = Scorer(store=tmp_path / "s.db")
    expected = first.measure(0)
    again = pickle.loads(pickle.dumps(Scorer(store=tmp_path / "s.db")))
    assert again.measure(0) == expected
    assert again.networks_run == 0
    again.score_many([0, 2])
    assert again.networks_run == 1


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"dataset": "digits"},
        {"inits": 2},
        {"gain": 1},
        {"task": "cifar100"},
        {"batch_norm": "running"},
        {"method": "params"},
    ],
    ids=str,
)
def test_other_settings_do_not_reuse_a_result(change, tmp_path):
    options = {"method": "screen", "store": tmp_path / "s.db"}
    Scorer(**options)(0)
    other = Scorer(**options | change)
    other(0)
    assert other.networks_run == 1


def test_a_killed_sweep_is_finished_by_two_processes_at_once(tmp_path, run_json):
    store = tmp_path / "s.db"
    with start(store, "--jobs", "2") as victim:
        while stored(store) < 50 and victim.poll() is None:
            time.sleep(0.01)
        victim.kill()
        victim.communicate(timeout=30)  # returns only once its workers have gone too
    kept = stored(store)
    rivals = [start(store, "--jobs", "1") for _ in range(2)]
    outputs = [json.loads(rival.communicate()[0]) for rival in rivals]
    whole = run_json(*SWEEP[1:])
    assert 0 < kept < whole["networks_run"] == stored(store)
    for output in outputs:
        assert output["results"] == whole["results"]
        assert output["networks_run"] <= whole["networks_run"] - kept


def test_foreign_and_newer_files_are_refused_untouched(tmp_path):
    (tmp_path / "notes.db").write_text("not a database")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE results (x);")
    Store(tmp_path / "newer.db", {})
    with closing(sqlite3.connect(tmp_path / "newer.db")) as database:
        database.execute("PRAGMA user_version = 2")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(InputError, match="format 2" if "newer" in path.name else "not a nasp"):
            Store(path, {})
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_store_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "v1.db")) as database:
        database.executescript(f"""
            PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1;
            CREATE TABLE settings (key TEXT PRIMARY KEY, settings TEXT NOT NULL);
            CREATE TABLE results (key TEXT NOT NULL REFERENCES settings, arch TEXT NOT NULL,
                summary TEXT NOT NULL, PRIMARY KEY (key, arch)) WITHOUT ROWID;
            INSERT INTO settings VALUES ('44136fa355b3678a1146ad16f7e8649e', '{{}}');
            INSERT INTO results VALUES ('44136fa355b3678a1146ad16f7e8649e', 'a', '{{"score":1.5}}');
        """)
    assert Store(tmp_path / "v1.db", {}).load(["a", "b"]) == {"a": {"score": 1.5}}


def test_users_text_stays_text(tmp_path):
    store, arch = Store(tmp_path / "s.db", {}), "x'); DROP TABLE results; --"
    store.save({arch: {"score": 1.0}})
    assert store.load([arch]) == {arch: {"score": 1.0}}


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="folder exists"):
        Store(tmp_path / "absent" / "s.db", {})


def damage(path, summary):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE results SET summary = CAST(? AS TEXT)", (summary,))


@pytest.mark.parametrize(
    "summary", ['{"score": 1', "", "null", "[1]", "{}", '{"score": "x"}', b'{"sc\xffre": 1}']
)
def test_a_damaged_row_is_named_computed_again_and_replaced(summary, tmp_path):
    options = {"method": "params", "store": tmp_path / "s.db"}
    expected = Scorer(**options).measure(0)
    damage(tmp_path / "s.db", summary)
    with pytest.warns(StoreWarning, match=r"1 damaged row\(s\): \|avg_pool_3x3~0"):
        assert Scorer(**options).measure(0) == expected
    again = Scorer(**options)
    assert (again.measure(0), again.networks_run, again.store_warnings) == (expected, 0, [])


def test_commands_name_a_damaged_row(tmp_path, run_json):
    store, truth = tmp_path / "s.db", tmp_path / "truth.csv"
    truth.write_text("index,accuracy\n0,90\n1,93\n")
    options = "--method", "params", "--store", store
    run_json("score", 0, *options)
    for command in (
        ("results", store),
        ("score", 0, *options),
        ("evaluate", "--truth", truth, *options),
    ):
        damage(store, "{")
        assert sum("damaged row" in text for text in run_json(*command)["warnings"]) == 1
    assert run_json("results", store)["warnings"] == []


def test_opening_a_store_keeps_the_locks_of_this_process(tmp_path):
    path = tmp_path / "s.db"
    Store(path, {})
    rival = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        Store(path, {"seed": 1})
        outcome = subprocess.run([sys.executable, "-c", rival, path], capture_output=True)
    assert b"database is locked" in outcome.stderr


def test_a_write_that_a_kill_cut_short_is_undone(tmp_path):
    path = tmp_path / "a #1?.db"
    Store(path, {}).save({"a": {"score": 1.0}})
    writer = """import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.executemany("INSERT INTO results VALUES ('k', ?, '')", zip(range(20_000)))
os._exit(1)"""
    subprocess.run([sys.executable, "-c", writer, path])
    assert path.with_name(f"{path.name}-journal").exists()
    assert list(results(path).results.arch) == ["a"]


def test_a_store_that_was_cut_short_is_called_damaged(tmp_path):
    path = tmp_path / "s.db"
    Store(path, {}).save({"a": {"score": 1.0}})
    path.write_bytes(path.read_bytes()[:4096])
    with pytest.raises(InputError, match="is damaged"):
        Store(path, {}).load(["a"])


CELLS = [0, 1, 6111]
SYNFLOW = [1.526279757533478e20, 1.0547469019844751e36, 1.0976913930054588e44]


def test_rows_of_an_own_space_that_have_no_digest_are_listed_whole(tmp_path):
    store = shutil.copy(Path(__file__).parent / "released" / "own_space.db", tmp_path)
    table = results(store).results
    assert list(table.arch) == ["width=8", "width=4"]
    assert list(table.score) == pytest.approx([3.01152297, 2.4928303])


def test_released_rows_are_reused_only_under_the_same_version(released_store):
    synflow, screen = (
        Scorer(method=m, store=released_store, jobs=1) for m in ("synflow", "screen")
    )
    assert (list(synflow.score_many(CELLS)), synflow.networks_run) == (SYNFLOW, 0)
    assert Scorer(method="synflow")(0) == pytest.approx(SYNFLOW[0])
    screen(0)
    assert screen.networks_run == 1
    versions = results(released_store).results.query("method == 'screen'").method_version
    assert list(versions) == [1, 1, 1, screen.method.version]
