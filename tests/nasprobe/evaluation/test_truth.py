import bz2
import os
import pickle
import sys
import tarfile

import numpy as np
import pytest
import torch
from nas_201_api import ArchResults, NASBench201API, ResultsCount

from entanglement import InputError
from nasprobe.evaluation.truth import TEST_SETS, load_truth

CELLS = [f"|{op}~0|+|none~0|none~1|+|none~0|none~1|none~2|" for op in ("none", "skip_connect")]
FINAL = {"cifar10": 90, "cifar10-valid": 80, "cifar100": 70, "ImageNet16-120": 40}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("nasprobe.evaluation.truth.cache_dir", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def record(index, epochs, tasks=FINAL):
    """Two seeds a task, whose mean at epoch 200 on the right test set is FINAL[task] + index."""
    results = ArchResults(index, CELLS[index])
    for task in tasks:
        right = "ori-test" if task.startswith("cifar10-") or task == "cifar10" else "x-test"
        for seed, luck in ((777, -0.5), (888, 0.5)):
            flat = dict.fromkeys(range(epochs), 1.0)
            run = ResultsCount(task, None, flat, flat, 0.1, 10.0, {}, seed, epochs, None)
            run.eval_acc1es = {
                f"{name}@{epochs - 1}": 1.0 for name in ("ori-test", "x-valid", "x-test")
            }
            run.eval_losses = dict(run.eval_acc1es)
            if epochs == 200:
                run.eval_acc1es[f"{right}@199"] = np.float64(FINAL[task] + index + luck)
            results.update(task, seed, run)
    return results.state_dict()


def pth_content():
    records = {index: {"less": record(index, 12), "full": record(index, 200)} for index in (1, 0)}
    return {
        "meta_archs": CELLS,
        "total_archs": 2,
        "evaluated_indexes": {0, 1},
        "arch2infos": records,
    }


def save_record(folder, index, content=None):
    folder.mkdir(exist_ok=True)
    content = content or {"12": record(index, 12), "200": record(index, 200)}
    (folder / f"{index:06d}.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(content)))


@pytest.fixture(params=["pth", "old pth", "folder", "tar"])
def source(request, tmp_path):
    if request.param.endswith("pth"):
        path = tmp_path / "bench.pth"
        torch.save(pth_content(), path, _use_new_zipfile_serialization=request.param == "pth")
        if request.param == "old pth":  # as NumPy 1 and torch 1.4 wrote the official file
            path.write_bytes(path.read_bytes().replace(b"numpy._core", b"numpy.core"))
        return path
    for index in (0, 1):
        save_record(tmp_path / "nats", index)
    if request.param == "folder":
        return tmp_path / "nats"
    with tarfile.open(tmp_path / "nats.tar", "w") as archive:
        archive.add(tmp_path / "nats", "nats")
    return tmp_path / "nats.tar"


def test_the_accuracy_is_the_200_epoch_test_mean_over_seeds(source):
    api = NASBench201API(pth_content(), verbose=False)
    for task, test_set in (
        ("cifar10", "ori-test"),
        ("cifar100", "x-test"),
        ("ImageNet16-120", "x-test"),
    ):
        truth = load_truth(source, task.upper())
        assert truth.archs == tuple(CELLS)
        assert truth.accuracies.tolist() == [FINAL[task], FINAL[task] + 1]
        published = api.get_more_info(1, task, hp="200", is_random=False)
        assert truth.accuracies[1] == published["test-accuracy"]
        assert truth.split == f"test ({test_set}), 200 epochs, mean over seeds"
        assert "only 2 of 15,625" in truth.warnings[0]


def test_one_conversion_serves_every_task(source, monkeypatch):
    load_truth(source, "cifar10")
    monkeypatch.delattr("nasprobe.evaluation.truth._convert")
    assert load_truth(source, "cifar100").accuracies.tolist() == [70, 71]


def test_a_changed_source_or_a_damaged_cache_is_read_again(tmp_path, cache):
    save_record(tmp_path / "nats", 0)
    assert len(load_truth(tmp_path / "nats", "cifar10").archs) == 1
    save_record(tmp_path / "nats", 1, {"200": record(1, 200, ["cifar10"])})
    assert len(load_truth(tmp_path / "nats", "cifar10").archs) == 2
    (table,) = cache.rglob("*.json")
    table.write_text("{")
    assert "only 1 of" in load_truth(tmp_path / "nats", "cifar100").warnings[0]


def test_an_unwritable_cache_is_a_warning(tmp_path, cache):
    save_record(tmp_path / "nats", 0)
    cache.write_text("a file in the folder's place")
    assert "can't write the cache" in load_truth(tmp_path / "nats", "cifar10").warnings[0]


def test_code_in_a_pickle_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"arch2infos": MakesFolder()}, tmp_path / "bench.pth")
    save_record(tmp_path / "nats", 0, {"200": MakesFolder()})
    for name in ("bench.pth", "nats"):
        with pytest.raises(InputError, match="plain data"):
            load_truth(tmp_path / name, "cifar10")
    assert not (tmp_path / "ran").exists()


def test_the_callers_safe_globals_stay(tmp_path):
    torch.save(pth_content(), tmp_path / "bench.pth")
    with torch.serialization.safe_globals([np.dtype]):
        before = set(torch.serialization.get_safe_globals())
        load_truth(tmp_path / "bench.pth", "cifar10")
        assert set(torch.serialization.get_safe_globals()) == before


def test_a_file_cut_short_is_an_error(source):
    file = next(source.iterdir()) if source.is_dir() else source
    file.write_bytes(file.read_bytes()[: 2300 if file.suffix == ".tar" else 700])
    with pytest.raises(InputError, match=r"Can't read|damaged"):
        load_truth(source, "cifar10")


def test_other_files_are_errors(tmp_path):
    torch.save({"weight": torch.ones(2)}, tmp_path / "model.pth")
    (tmp_path / "page.pth").write_text("<html>Quota exceeded</html>")
    save_record(tmp_path / "size-space", 0, {"90": record(0, 90)})
    for name, message in {
        "model.pth": "not laid out like",
        "page.pth": "damaged",
        "size-space": "NATS-tss",
        ".": "no benchmark records",
    }.items():
        with pytest.raises(InputError, match=message):
            load_truth(tmp_path / name, "cifar10")


@pytest.mark.parametrize("task", TEST_SETS)
def test_real_records_agree_with_the_published_table(data_dir, task):
    records = load_truth(data_dir / "NATS-tss-v1_0-3ffb9-simple", task)
    table = load_truth(data_dir / "truth/nb201.csv", task)
    assert records.archs == tuple(table.archs[index] for index in (0, 11, 284))
    assert records.accuracies == pytest.approx(table.accuracies[[0, 11, 284]], abs=1e-5)


def test_with_no_path_every_cell_has_a_validation_accuracy():
    pytest.importorskip("hpo_benchmarks")
    truth = load_truth(None, "cifar10")
    assert len(set(truth.archs)) == 15_625
    assert truth.split.startswith("validation")
    assert truth.accuracies[truth.archs.index(CELLS[1])] == pytest.approx(10, abs=0.5)  # cut off


@pytest.mark.parametrize("task", ["cifar10", "cifar100", "ImageNet16-120"])
def test_validation_accuracies_belong_to_the_right_cells(data_dir, task):
    pytest.importorskip("hpo_benchmarks")
    test, validation = load_truth(data_dir / "truth/nb201.csv", task), load_truth(None, task)
    by_cell = dict(zip(validation.archs, validation.accuracies, strict=True))
    assert np.corrcoef(test.accuracies, [by_cell[arch] for arch in test.archs])[0, 1] > 0.99


def test_with_no_path_and_no_extra_the_error_gives_both_remedies(monkeypatch):
    monkeypatch.setitem(sys.modules, "hpo_benchmarks", None)
    with pytest.raises(InputError, match=r"--truth FILE.*\[truth\]"):
        load_truth(None, "cifar10")
