import pandas as pd
from scipy.stats import spearmanr

from nasprobe import Scorer


def test_the_screen_ranks_the_benchmark(data_dir):
    truth = pd.read_csv(data_dir / "truth" / "nb201.csv")[1::25]
    scores = Scorer(dataset="cifar10", data_dir=data_dir, method="screen").score_many(truth.arch)
    assert spearmanr(scores, truth.cifar10).statistic > 0.93


def test_a_limit_just_above_the_first_3x3_convolution_picks_one(data_dir):
    """The best cell without one is two points worse, and its terms are nearly as high."""
    scorer = Scorer(dataset="cifar10", data_dir=data_dir, seed=2, jobs=1)
    small, with_3x3 = scorer.score_many(["1x1,1x1,1x1,skip,1x1,1x1", "3x3,-,1x1,skip,skip,skip"])
    assert with_3x3 > small
