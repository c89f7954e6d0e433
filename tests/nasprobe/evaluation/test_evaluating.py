import pandas as pd
import pytest
from torch import nn

from nasprobe import InputError, Scorer, Space, evaluate


def network(task, width, depth):
    layers = (nn.Conv2d(width, width, 1) for _ in range(depth))
    return nn.Sequential(nn.Conv2d(task.channels, width, 1), *layers)


SPACE = Space.from_choices(network, {"width": [2, 4, 8], "depth": [1]})


def test_a_users_space_with_a_negative_metric_and_a_scorers_options():
    archs = [SPACE.parse({"width": width, "depth": 1}) for width in (2, 4, 8)]
    table = pd.DataFrame({"arch": archs, "reward": [-3, -2, -0.5], "seed": 0})
    evaluation = evaluate(
        table, ["flops", "screen"], metric="reward", space=SPACE, image_size=8, jobs=1
    )
    assert list(evaluation.scores.flops) == [64 * width * (3 + width) for width in (2, 4, 8)]
    screen = Scorer(SPACE, method="screen", image_size=8, jobs=1)
    assert list(evaluation.scores.screen) == list(screen.score_many(archs))
    first = evaluation.results.iloc[0]
    assert (first.method, first.spearman, first.top1_accuracy) == ("flops", 1, -0.5)
    assert evaluation.truth["percent"] is False
    for space in (SPACE, "nb101"):
        with pytest.raises(InputError, match="Give --truth"):
            evaluate(space=space)


@pytest.mark.filterwarnings("ignore:None of the calibrated")
def test_a_calibration_goes_to_the_methods_that_it_is_for(screen):
    cells = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 6111]
    fitted = screen.calibrate(cells, -screen.score_many(cells))
    trained, options = dict(enumerate(range(3), 20)), {"calibration": fitted.calibration, "jobs": 1}
    scores = evaluate(trained, ["flops", "screen"], **options).scores
    assert list(scores.screen) == list(fitted.score_many(trained))
    assert list(scores.flops) == list(Scorer(method="flops").score_many(trained))
    with pytest.raises(InputError, match="not of flops"):
        evaluate(trained, "flops", **options)


@pytest.mark.parametrize(
    ("values", "metric", "pick", "note"),
    [
        ([0.5, 0.75, 0.25], None, 75, "read as fractions"),
        ([0.5, 0.75, 0.25], "accuracy", 0.75, None),
        ([-5, -4, -6], None, -4, None),
        ([90, 8000, 80], None, 8000, "8000 is no percentage"),
    ],
)
def test_only_accuracies_become_percentages(values, metric, pick, note):
    evaluation = evaluate(dict(zip([0, 6111, 11], values, strict=True)), "params", metric=metric)
    assert evaluation.figures[0]["top1_accuracy"] == pick
    others = [text for text in evaluation.warnings if "too few" not in text]
    assert [note in text for text in others] == [True] * bool(note)
