from nasprobe import Scorer


def test_size_baselines_are_the_benchmark_counts():
    assert Scorer(method="params")(1) == 802_426
    assert Scorer(method="flops")(1) == 113_951_370
