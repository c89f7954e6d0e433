"""Dividing rows so that copies and groups stay on one side, and test rows come last in time."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from entanglement.common import InputError
from entanglement.data.intervals import PERIODS, Units

TEST_SHARE = 0.2
Rows = np.ndarray


@dataclass(frozen=True, eq=False)
class Splitter:
    """Splits any of a data set's rows. `entanglement.data.holdout.choose_split` makes one.

    Attributes:
        strata: Each row's class, or zeros for a numeric target.
        copies: The first row that each row repeats.
        groups: A number that the rows of a group share, if there are groups.
        times: Each row's time, if the latest rows are to be tested on.
    """

    strata: np.ndarray
    copies: np.ndarray
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @property
    def together(self) -> np.ndarray:
        """A number for each row, which the rows that must stay on one side share."""
        return self.copies if self.groups is None else self.groups

    @property
    def apart(self) -> np.ndarray:
        """Each row's `units`, for folds in which every row is tested, even the earliest."""
        return self.units(np.arange(len(self.strata))).codes

    @property
    def is_random(self) -> bool:
        return self.groups is None and self.times is None

    def take(self, rows: Rows) -> "Splitter":
        """The splitter of these rows alone, which it numbers from 0."""
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    def hold_out(
        self,
        rows: Rows | None = None,
        share: float = TEST_SHARE,
        most: int | None = None,
        seed: int = 0,
    ) -> tuple[Rows, Rows]:
        """The training rows, and about ``share`` of ``rows``, or ``most``, to test on.

        In time, a later row is on neither side if it repeats a training row or is of its group.
        """
        rows = np.arange(len(self.strata)) if rows is None else rows
        share = min(share, (most or len(rows)) / len(rows))
        if self.times is None:
            is_held = self._at_random(rows, share, seed)
            train, test = rows[~is_held], rows[is_held]
        else:
            train, test = self.split_in_time(rows, share)
        if not (len(train) and len(test)):
            raise InputError(
                f"These {len(rows):,} samples can't be split, since they have too few different "
                "groups, times or values. Add samples, or give --group none and --time none."
            )
        return train, test

    def folds(self, count: int, rows: Rows | None = None, seed: int = 0) -> list[tuple[Rows, Rows]]:
        """Up to ``count`` pairs of training and test rows. In time, each trains on its past."""
        rows = np.arange(len(self.strata)) if rows is None else rows
        if self.times is not None:
            folds = [self.hold_out(rows, 1 / (count + 1))]
            while len(folds) < count and len(np.unique(self.times[folds[0][0]])) > 1:
                folds.insert(0, self.hold_out(folds[0][0], 1 / (count + 1 - len(folds))))
            return folds
        units, strata = self._units_and_strata(rows)
        # Dealt out class by class, which unlike StratifiedKFold allows classes of a few units.
        order = np.lexsort([np.random.default_rng(seed).random(len(strata)), strata])
        fold_of = (np.argsort(order) % count)[units]
        return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.unique(fold_of)]

    def units(self, rows: Rows) -> Units:
        """What an interval counts among these rows: periods, groups, or distinct samples."""
        if self.times is None:
            return Units(self.together[rows])
        times = self.times[rows]
        if self.groups is not None:  # a group goes whole into the period of its first row
            starts = np.full(self.groups.max() + 1, np.inf)
            np.minimum.at(starts, self.groups[rows], times)
            times = starts[self.groups[rows]]
        if len(np.unique(times)) < PERIODS / 2:
            return Units(self.together[rows])
        return Units(np.searchsorted(np.sort(times), times) * PERIODS // len(rows), in_time=True)

    def _units_and_strata(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's unit, counted from 0, and each unit's rarest class."""
        units, strata = np.unique(self.together[rows], return_inverse=True)[1], self.strata[rows]
        order = np.argsort(np.bincount(strata)[strata], kind="stable")
        return units, strata[order[np.unique(units[order], return_index=True)[1]]]

    def _at_random(self, rows: Rows, share: float, seed: int) -> np.ndarray:
        units, strata = self._units_and_strata(rows)
        # Training needs a class's only unit, and a group that is most of the data.
        is_free = (np.bincount(strata)[strata] > 1) & (np.bincount(units) <= len(rows) / 2)
        free = np.flatnonzero(is_free) if is_free.sum() > 1 else np.arange(len(strata))
        if len(free) < 2:
            return np.zeros(len(rows), bool)
        # One group alone says nothing of how groups differ.
        held = min(max(int(share * len(strata) + 1e-9), 1 + (len(strata) > 4)), len(free) - 1)
        sizes = np.unique(strata[free], return_counts=True)[1]
        can_stratify = sizes.min() > 1 and len(sizes) <= min(held, len(free) - held)
        kind = StratifiedShuffleSplit if can_stratify else ShuffleSplit
        _, test = next(kind(1, test_size=held, random_state=seed % 2**32).split(free, strata[free]))
        return np.isin(units, free[test])

    def split_in_time(self, rows: Rows, share: float) -> tuple[Rows, Rows]:
        """As `hold_out`, but a side may be empty. Rows of one moment stay together."""
        times = np.asarray(self.times)[rows]
        moments, firsts = np.unique(np.sort(times), return_index=True)
        if len(moments) < 2:
            return rows, rows[:0]
        is_late = times >= moments[1 + np.abs(firsts[1:] - (1 - share) * len(rows)).argmin()]
        is_train = ~is_late
        if self.groups is not None:
            # The groups with the most late rows for their size go first, and cost their early ones.
            units = np.unique(self.groups[rows], return_inverse=True)[1]
            sizes, late = np.bincount(units), np.bincount(units, is_late)
            order = np.argsort(-late / sizes, kind="stable")[: np.count_nonzero(late)]
            held = order[: max(1, np.sum(sizes[order].cumsum() <= 2 * share * len(rows)))]
            is_train &= ~np.isin(units, held)
        is_new = ~np.isin(self.together[rows], self.together[rows[is_train]])
        return rows[is_train], rows[is_late & is_new]
