"""Does the model that `nasprobe pick` hands over hold up on real data?

    python benchmarks/pick_tables.py boosting --minutes 0.3 --seeds 2
    python benchmarks/pick_tables.py splits --minutes 0.5

    boosting   beside scikit-learn's default gradient boosting, which is fitted to the training and
               the validation rows together and scored on the same test rows
    splits     spoken digits by speaker and taxi rides by time, each beside a random split

Every run takes one core and is timed by that core's work, so a busy machine changes nothing.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import balanced_accuracy_score, r2_score
from statsmodels.datasets import anes96, fair, randhie

from entanglement.data import load_dataset, resolve_data_dir, score_interval, split_data
from nasprobe import pick
from nasprobe.picking import clock

METRICS = {
    "accuracy": lambda y, predicted: np.mean(y == predicted),
    "balanced_accuracy": balanced_accuracy_score,
    "r2": r2_score,
}


def tables(folder):
    """Each table, and how it is read."""
    taxis = pd.read_csv(folder / "tables/taxis.csv")
    marriages = fair.load_pandas().data.eval("affairs = affairs > 0")
    return {
        "penguins": (folder / "tables/penguins.csv", {"label": "species"}),
        "breast cancer": (datasets.load_breast_cancer(as_frame=True).frame, {"label": "target"}),
        "anes96, vote": (anes96.load_pandas().data, {"label": "vote"}),
        "fair, any affair": (marriages, {"label": "affairs"}),
        "randhie, poor health": (
            randhie.load_pandas().data,
            {"label": "hlthp", "drop": ["hlthg", "hlthf"]},
        ),
        "taxis, payment": (
            taxis.dropna(subset="payment"),
            {"label": "payment", "drop": ["tip", "total"]},
        ),
        "taxis, tip": (taxis, {"label": "tip", "drop": "total"}),
        "diabetes": (datasets.load_diabetes(as_frame=True).frame, {"label": "target"}),
    }


def described(choice):
    low, high = choice.test_interval
    return (
        f"{choice.space}, {choice.metric} {choice.test_score:.3f} ({low:.3f} to {high:.3f}), "
        f"split by {choice.split.group or choice.split.time or choice.split.kind}"
    )


def beside_boosting(source, reading, minutes, seed):
    choice = pick(source, **reading, minutes=minutes, seed=seed, jobs=1)
    split = split_data(load_dataset(source, **reading, seed=seed), seed=seed)
    known, test = (split.train, split.validation), split.test
    kind = HistGradientBoostingRegressor if test.has_numbers else HistGradientBoostingClassifier
    boosting = kind(random_state=seed).fit(
        np.concatenate([part.X for part in known]), np.concatenate([part.values for part in known])
    )
    y, ours, theirs = test.values, choice.predict(test), boosting.predict(test.X)
    metric = METRICS[choice.metric]
    low, high = score_interval(
        lambda rows: metric(y[rows], ours[rows]) - metric(y[rows], theirs[rows]), split.test_units
    )
    lead = metric(y, ours) - metric(y, theirs)
    line = f"{described(choice)}; boosting {metric(y, theirs):.3f}; "
    return line + f"lead {lead:+.3f} ({low:+.3f} to {high:+.3f})", high < 0


def boosting(options, folder):
    behind = []
    for name, (source, reading) in tables(folder).items():
        for seed in range(options.seeds) if name in (options.data or [name]) else ():
            line, is_behind = beside_boosting(source, reading, options.minutes, seed)
            print(f"{name}, seed {seed}: {line}", flush=True)
            behind.append(is_behind)
    print(f"Behind boosting beyond the paired 95% interval in {sum(behind)} of {len(behind)} runs.")


def splits(options, folder):
    tips = {"data": folder / "tables/taxis.csv", "label": "tip", "drop": "total"}
    for given in (
        *({"data": folder / "spoken_digits.npz", "group": g} for g in ("none", "speaker")),
        *({**tips, "time": column} for column in ("none", "pickup")),
    ):
        for seed in range(options.seeds):
            choice = pick(**given, minutes=options.minutes, seed=seed, jobs=1)
            print(f"{given['data'].name}, seed {seed}: {described(choice)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", choices=["boosting", "splits"])
    parser.add_argument("--minutes", type=float, default=0.5)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--data", nargs="+", help="Only these tables.")
    options = parser.parse_args()
    clock.now = time.process_time
    {"boosting": boosting, "splits": splits}[options.study](options, resolve_data_dir(None))


if __name__ == "__main__":
    main()
