"""Whether the audit's doubt is a probability, and whether taking its suggestions does harm.

Usage: python benchmarks/doubt_calibration.py
Needs statsmodels, and the images and tables under $NASPROBE_DATA. A label counts as wrong only if
it was changed here, so a mistake that a set was published with counts against the audit.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from labelled_sets import mislabelled
from reference import print_table
from sklearn import datasets
from statsmodels.datasets import anes96, fair

from entanglement import audit
from entanglement.data import Dataset, load_dataset, resolve_data_dir

ROWS, SEED = 2500, 11
CHANGES = {"0%": ("random", 0), "5%": ("random", 0.05), "20%": ("random", 0.2)}
CHANGES["5%, ambiguous"] = "ambiguous", 0.05


def sets() -> Iterator[tuple[str, Dataset]]:
    first = np.arange(ROWS)
    yield "digits", load_dataset("digits")
    yield "breast cancer", load_dataset(datasets.load_breast_cancer(return_X_y=True))
    for name in ("mnist", "fashion-mnist", "cifar10"):
        yield name, load_dataset(name).take(first + 5000)
    yield "anes96, vote", load_dataset(anes96.load_pandas().data, label="vote")
    survey = fair.load_pandas().data
    yield "fair, any affair", load_dataset(survey.drop(columns="affairs"), survey.affairs > 0)
    yield "fair, husband's job", load_dataset(survey, label="occupation_husb")
    rides = pd.read_csv(resolve_data_dir(None) / "tables/taxis.csv").dropna()[:ROWS]
    yield "taxis, payment", load_dataset(rides, label="payment", drop=["tip", "total"])
    shape = {"n_classes": 4, "n_informative": 6, "class_sep": 0.6, "flip_y": 0}
    yield (
        "four close clusters",
        load_dataset(datasets.make_classification(ROWS, **shape, random_state=SEED)),
    )


def main() -> None:
    lines, sure = [], {change: np.zeros(2, int) for change in CHANGES}
    for name, dataset in sets():
        cells, is_said = [], False
        for change, (noise, share) in CHANGES.items():
            noisy = mislabelled(dataset, noise, SEED, share)
            result = audit(noisy, jobs=1)
            wrong, high = noisy.y != dataset.y, result.samples.doubt > 0.9
            suggested = result.samples.suggested.map(dataset.class_index)
            sure[change] += wrong[high].sum(), high.sum()
            cells.append(f"{wrong.sum()} → {(suggested != dataset.y).sum()}")
            cells[-1] += f" ({wrong[high].sum()}/{high.sum()})" * int(high.any())
            if not share:
                is_said = any("overlap" in text or "at chance" in text for text in result.warnings)
        lines.append([name, *cells, "yes" if is_said else "no"])
    lines.append(["all above 0.9", *("{}/{}".format(*counts) for counts in sure.values()), ""])
    print_table(["wrong labels, before → after", *CHANGES, "overlap is said"], lines)


if __name__ == "__main__":
    main()
