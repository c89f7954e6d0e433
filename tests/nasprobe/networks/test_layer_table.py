import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from nasprobe import Scorer
from nasprobe.measures.activations import map_statistics
from nasprobe.networks.initialisation import BANK_SIZE, kaiming_from_bank


def narrowed(neck):
    widths = 20, 32, neck, 32, 32, 3
    layers = [nn.Linear(a, b) for a, b in zip(widths, widths[1:], strict=False)]  # noqa: RUF007
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))


def test_log_volumes_equal_their_closed_forms():
    noise = torch.randn(9, 64, 64, 4, generator=torch.Generator().manual_seed(0))
    doubled = noise[:, ::2].repeat_interleave(2, 1)  # two of a patch's four values are copies
    copies = noise[..., :1].expand(noise.shape)
    statistics = map_statistics(torch.stack([noise, doubled, copies]))
    full, half, one = (np.log(np.array(e) + 0.01).mean() for e in ([1], [2, 0], [4, 0, 0, 0]))
    np.testing.assert_allclose(statistics["spatial_volume"], [full, half, full], atol=0.01)
    np.testing.assert_allclose(statistics["channel_volume"], [full, full, one], atol=0.01)


def test_weights_from_the_bank_are_kaiming_uniform_with_unrelated_rows():
    weight = kaiming_from_bank((600, 4096), 2**0.5, 0, 0, "a")
    assert weight.numel() > 2 * BANK_SIZE
    assert weight.abs().max().item() == pytest.approx((6 / 4096) ** 0.5, rel=1e-3)
    assert weight.var().item() == pytest.approx(2 / 4096, rel=0.01)
    assert torch.corrcoef(weight).fill_diagonal_(0).abs().max() < 0.1
    assert not torch.equal(weight[0], kaiming_from_bank((600, 4096), 2**0.5, 0, 1, "a")[0])


def test_the_table_shows_where_features_collapse(tmp_path):
    scorer = Scorer(example=torch.randn(64, 20, generator=torch.Generator().manual_seed(0)))
    wide, narrow = scorer.layers(narrowed(32)), scorer.layers(narrowed(1), plot=tmp_path / "a.svg")
    assert narrow.layer.tolist() == ["0", "2", "4", "6", "8"]
    assert narrow.flops.tolist() == narrow.params.tolist() == [640, 32, 32, 1024, 96]
    pd.testing.assert_series_equal(wide.fisher_s[:2], narrow.fisher_s[:2])
    assert narrow.channel_volume[3:].max() < -3 < -1.5 < wide.channel_volume[3:].min()
    assert narrow.fisher_s[3:].max() < 1.5 < 4 < wide.fisher_s[3:].min()
    assert "FisherS" in (tmp_path / "a.svg").read_text()


def test_the_command_marks_dead_layers_and_fits_100_columns(run, run_json, tmp_path):
    cell = "1x1,-,-,skip,-,-"
    rows = run_json("layers", cell, "--image-size", 8, "--out", tmp_path / "a.csv")["results"]
    assert sum(not row["live"] for row in rows) == 15 == len(rows) - 8
    assert len(pd.read_csv(tmp_path / "a.csv")) == len(rows)
    shown = run("layers", cell, "--image-size", 8).stdout
    assert "(dead)" in shown
    assert max(map(len, shown.splitlines())) <= 100


def test_the_standard_error_is_the_spread_of_the_score_over_seeds():
    example = torch.randn(256, 20, generator=torch.Generator().manual_seed(0))
    scorers = [Scorer(example=example, method="screen", inits=4, seed=n, jobs=1) for n in range(25)]
    results = [scorer.measure(narrowed(8)) for scorer in scorers]
    typical = np.sqrt(np.mean([result.score_se**2 for result in results]))
    assert typical == pytest.approx(np.std([result.score for result in results], ddof=1), rel=0.4)
    assert Scorer(example=example, method="screen").measure(narrowed(8)).score_se is None


def test_tables_mark_ties_with_the_best(run):
    lines = run("score", 9930, 6111, 0, "--jobs", 1).stdout.splitlines()
    assert [" = " in line for line in lines[1:4]] == [True, True, False]


def test_modules_on_two_cores_and_from_a_generator_equal_single_calls():
    def one_changing_model():
        model = narrowed(1)
        for neck in (1, 4, 16):
            model[2], model[4] = nn.Linear(32, neck), nn.Linear(neck, 32)
            yield model

    scorer = Scorer(method="screen", jobs=2)
    models = [narrowed(neck) for neck in (1, 4, 16)]
    expected = [scorer(model) for model in models]
    assert scorer.score_many(models).tolist() == expected
    assert scorer.score_many(one_changing_model()).tolist() == expected
