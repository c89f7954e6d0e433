import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer, recall_score, roc_auc_score

from entanglement.data import Units, load_dataset
from nasprobe import InputError
from nasprobe.picking import objective as objectives
from nasprobe.picking.objective import Marks, objective_for

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
SIGNAL = X[:, 0] + RNG.normal(size=300)


def with_counts(*counts):
    return load_dataset(np.arange(float(sum(counts))), np.arange(len(counts)).repeat(counts))


@pytest.mark.parametrize("y", [1 * (SIGNAL > 1), np.digitize(SIGNAL, [0, 1]), 20 + SIGNAL])
@pytest.mark.filterwarnings("ignore")
def test_every_named_scorer_gives_scikit_learns_own_value(y, monkeypatch):
    monkeypatch.setattr(objectives, "SIMULATED", 2000)
    data = load_dataset(X, y)
    model = (Ridge() if data.has_numbers else LogisticRegression()).fit(X, y)
    answers = model.predict(X) if data.has_numbers else model.predict_proba(X)
    compared = 0
    for name in get_scorer_names():
        try:
            expected = get_scorer(name)(model, X, y)
        except (ValueError, AttributeError):
            with pytest.raises(InputError, match=f"Can't score .* by {name}"):
                objective_for(name, data)
            continue
        # For several classes it ranks by a linear model's margins, which are not its log odds.
        if name != "average_precision" or len(data.classes) == 2:
            assert objective_for(name, data).score(answers, y) == pytest.approx(expected), name
            compared += 1
    assert compared > 10


def test_a_scorer_sees_the_users_labels():
    y = np.where(SIGNAL > 1.8, "fraud", "ok")
    data, model = load_dataset(X, y), LogisticRegression().fit(X, y)

    def score(metric):
        return objective_for(metric, data).score(model.predict_proba(X), data.y)

    recall = recall_score(y, model.predict(X), pos_label="fraud")
    assert score(make_scorer(recall_score, pos_label="fraud")) == score("recall") == recall < 0.5
    assert score(make_scorer(recall_score, pos_label="ok")) > 0.9
    assert objective_for("recall", data).positive == "fraud"
    assert score(roc_auc_score) == pytest.approx(roc_auc_score(y, model.decision_function(X)))


@pytest.mark.parametrize(
    ("counts", "name"),
    [
        ((70, 30), "accuracy"),
        ((50, 50, 1), "accuracy"),
        ((85, 15), "balanced_accuracy"),
        ((495, 495, 10), "balanced_accuracy"),
    ],
)
def test_the_default_follows_the_classes(counts, name):
    assert objective_for(None, with_counts(*counts)).name == name


@pytest.mark.parametrize(
    ("metric", "balance"),
    [("accuracy", 0), ("neg_log_loss", 0), ("roc_auc", 0), ("f1", 0.5), ("balanced_accuracy", 1)],
)
def test_training_evens_out_the_classes_as_far_as_the_metric_rewards(metric, balance):
    assert objective_for(metric, with_counts(990, 10)).balance == balance


def test_the_decision_rule_follows_the_metric():
    data = with_counts(900, 100)
    chance = 1 / (1 + np.exp(2 - 2 * data.y - RNG.normal(size=1000)))  # too low for the rare class
    answers = np.column_stack([1 - chance, chance])
    shift = Marks(objective_for(None, data), answers, data.y).best_shift()
    assert shift[1] - shift[0] == pytest.approx(1, abs=0.7)
    assert Marks(objective_for("accuracy", data), answers, data.y).best_shift() is None


def test_a_few_rare_samples_that_are_all_found_give_a_wide_interval():
    data = with_counts(995, 5)
    named = np.where(np.arange(1000) < 50, 1, data.y)
    marks = Marks(objective_for(None, data), np.eye(2)[named], data.y)
    assert marks.interval(Units(np.arange(1000)))[0] < 0.8 < 0.97 < marks.score


def test_samples_that_lack_a_class_or_have_a_new_one_are_scored():
    data, answers = with_counts(10, 10, 10), np.eye(3)[[0, 1, 1, 2]] * 0.7 + 0.1
    assert objective_for("neg_log_loss", data).score(answers, np.array([0, 1, 1, 1])) < 0
    assert objective_for("accuracy", data).score(answers, np.array([0, 1, -1, -1])) == 0.5
