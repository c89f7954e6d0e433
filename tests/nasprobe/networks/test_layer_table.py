import pandas as pd
import torch
from small_networks import narrowed

from nasprobe import Scorer


def test_the_table_shows_where_features_collapse(tmp_path):
    scorer = Scorer(example=torch.randn(64, 20, generator=torch.Generator().manual_seed(0)))
    wide, narrow = scorer.layers(narrowed(32)), scorer.layers(narrowed(1), plot=tmp_path / "a.svg")
    assert narrow.layer.tolist() == ["0", "2", "4", "6", "8"]
    assert narrow.flops.tolist() == narrow.params.tolist() == [640, 32, 32, 1024, 96]
    pd.testing.assert_series_equal(wide.fisher_s[:2], narrow.fisher_s[:2])
    assert narrow.channel_volume[3:].max() < -3 < -1.5 < wide.channel_volume[3:].min()
    assert narrow.fisher_s[3:].max() < 1.5 < 4 < wide.fisher_s[3:].min()
    assert "FisherS" in (tmp_path / "a.svg").read_text()
