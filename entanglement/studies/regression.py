"""What drives sample complexity: the paper's three regressions on a table of runs."""

import os
import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from entanglement.common import (
    RESULT_SUFFIXES,
    VERSION,
    InputError,
    checked_output,
    user_path,
    write_result,
)
from entanglement.data import Table, read_table
from entanglement.studies.result import FTest, Model, Regression, Term

with catch_warnings():  # importing statsmodels edits the warning filters
    from statsmodels.regression.linear_model import OLS

Columns = dict[str, np.ndarray]

EQUATIONS = ("eq8", "eq9", "eq10")
FACTORS, RESPONSE = ("entanglement", "intrinsic", "extrinsic"), "sample_complexity"
CENSORED_CELLS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "censored")
MAX_LEVELS = 20
EXACT_R2 = 1 - 1e-14


def regress(table: Any, *, out: str | os.PathLike | None = None) -> Regression:
    """Regress sample complexity on entanglement and on intrinsic and extrinsic dimension.

    ``table`` is a path, a DataFrame, a dict of columns or a list of rows, with the columns
    ``entanglement``, ``intrinsic``, ``sample_complexity`` (missing where censored) and, if it
    was varied, ``extrinsic``. With S, I and E for the three, each equation has an intercept and:

    - eq8: S + I + E
    - eq9: eq8 + S I + S E + I E
    - eq10: I + E and, for each level s of S but the lowest, [S = s] + [S = s] I

    ``out`` names a ``.json`` file for the result, or a ``.csv`` file for its terms.
    """
    out = checked_output(out, RESULT_SUFFIXES, [table])
    runs = _table(table)
    warnings, places = runs.warnings, _find_columns(runs.name, runs.columns)
    columns = {
        name: runs.numbers(place, CENSORED_CELLS if name == RESPONSE else ())
        for name, place in places.items()
    }
    response = columns.pop(RESPONSE)
    reached = ~np.isnan(response)
    censored, response = int((~reached).sum()), response[reached]
    if len(response) < 3:
        raise InputError(
            f"A regression needs at least 3 runs with a sample complexity, and the table has "
            f"{len(response)} ({censored} are censored). Run a larger grid, or a lower target."
        )
    if np.ptp(response) == 0:
        raise InputError(
            f"Every run has the sample complexity {response[0]:g}, so there is nothing to explain. "
            "Run a wider grid, or a higher target."
        )
    if censored:
        warnings.append(
            f"Left out {censored} censored run(s). They are the hardest, so the effects may be "
            "understated."
        )
    factors = {name: x[reached] for name, x in columns.items() if np.ptp(x[reached]) > 0}
    if not factors:
        raise InputError(f"None of {', '.join(columns)} varies between runs. Run a wider grid.")
    warnings += [f"Left out {name}: it does not vary." for name in columns if name not in factors]
    if "extrinsic" not in columns:
        warnings.append("The table has no column extrinsic, so that factor is not tested.")

    fits = _fit_equations(factors, response, warnings)
    models = {name: fits[name].model() if name in fits else None for name in EQUATIONS}
    if exact := [name for name, model in models.items() if model and model.r2 > EXACT_R2]:
        warnings.append(
            f"The fit of {', '.join(exact)} is exact, so standard errors, F and p there are only "
            "rounding error."
        )
    tests = {
        "interaction": (fits.get("eq9"), "entanglement:intrinsic"),
        "interaction_by_level": (fits.get("eq10"), "]:intrinsic"),
        "extrinsic": (fits.get("eq10") or fits.get("eq8"), "extrinsic"),
    }
    path = os.fspath(table) if isinstance(table, str | os.PathLike) else None
    result = Regression(
        models=models,
        tests={name: fit.test(ending) if fit else None for name, (fit, ending) in tests.items()},
        n=len(response),
        censored=censored,
        settings={"version": VERSION, "table": path, "factors": list(factors)},
        warnings=tuple(warnings),
    )
    write_result(out, result, result.to_rows())
    return result


def _table(source: Any) -> Table:
    if not isinstance(source, str | os.PathLike):
        try:
            return Table.of_frame("The table", pd.DataFrame(source))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Can't read a table from this {type(source).__name__} ({error}). Give a path, a "
                "DataFrame, a dict of columns or a list of rows."
            ) from error
    path = user_path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name a table, such as `entangle study` writes.")
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(
            f"Can't read {path}: a table of runs is a .csv, .tsv, .xlsx or .parquet file."
        )
    return read_table(path, [*FACTORS, RESPONSE])


def _find_columns(name: str, columns: Sequence[str]) -> dict[str, int]:
    """The position of each column, the response last. Only the extrinsic one may be absent."""
    spellings = [re.sub(r"[\s-]+", "_", column.strip().casefold()) for column in columns]
    places = {}
    for wanted in (*FACTORS, RESPONSE):
        count = spellings.count(wanted)
        if count == 1:
            places[wanted] = spellings.index(wanted)
        elif count or wanted != "extrinsic":
            raise InputError(
                f"{name} has {'more than one' if count else 'no'} column {wanted!r}. It needs "
                f"entanglement, intrinsic and {RESPONSE}, and may have extrinsic. "
                f"Its columns are: {', '.join(columns[:20]) or 'none'}."
            )
    return places


class Equation:
    """One equation on one table, by ordinary least squares.

    ``dropped`` are the terms that the earlier ones determine.
    """

    def __init__(self, name: str, factors: Columns, response: np.ndarray) -> None:
        levels = factors.get("entanglement")
        self.name, self.response, self.raw = name, response, _terms(name, factors, levels)
        self.scaled = _terms(name, {factor: _z(x) for factor, x in factors.items()}, levels)
        self.terms: list[str] = []
        for term in self.raw:
            if np.linalg.matrix_rank(_matrix(self.scaled, [*self.terms, term])) > len(self.terms):
                self.terms.append(term)
        self.dropped = [term for term in self.raw if term not in self.terms]
        self.spare_rows = len(response) - len(self.terms)

    def model(self) -> Model:
        fit, units = self._solve(self.terms)
        effects = OLS(_z(self.response), _matrix(self.scaled, self.terms)).fit().params
        figures = np.c_[fit.params / units, fit.bse / units, fit.pvalues, effects]
        terms = {name: Term(*row) for name, row in zip(self.terms, figures.tolist(), strict=True)}
        return Model(float(fit.rsquared), float(fit.rsquared_adj), float(fit.fvalue), terms)

    def test(self, ending: str) -> FTest | None:
        """Of the terms whose names end so, if there are any."""
        if not (tested := tuple(term for term in self.terms if term.endswith(ending))):
            return None
        full, _ = self._solve(self.terms)
        reduced, _ = self._solve([term for term in self.terms if term not in tested])
        f, p, _ = map(float, full.compare_f_test(reduced))
        return FTest(self.name, tested, max(0.0, f), (len(tested), self.spare_rows), p)

    def _solve(self, terms: list[str]) -> tuple[Any, np.ndarray]:
        """Fit on columns of equal size, so that the user's units can't cost precision."""
        matrix = _matrix(self.raw, terms)
        units = np.abs(matrix).max(axis=0)
        return OLS(self.response, matrix / units, hasconst=True).fit(), units


def _fit_equations(
    factors: Columns, response: np.ndarray, warnings: list[str]
) -> dict[str, Equation]:
    fits = {}
    levels = len(np.unique(factors.get("entanglement", [])))
    for equation in EQUATIONS:
        if equation == "eq10" and levels > MAX_LEVELS:
            warnings.append(
                f"eq10 is not fitted: it has terms for each level of entanglement, and there are "
                f"{levels}. Round them to at most {MAX_LEVELS} levels."
            )
            continue
        fit = Equation(equation, factors, response)
        if not fit.spare_rows:
            warnings.append(f"{equation} is not fitted: {len(response)} runs are too few for it.")
            continue
        if fit.dropped:
            warnings.append(
                f"{equation} leaves out {', '.join(fit.dropped)}: in this table they can't be told "
                "from its other terms."
            )
        fits[equation] = fit
    if not fits:
        raise InputError(f"{len(response)} runs are too few for any equation. Run a larger grid.")
    return fits


def _terms(equation: str, factors: Columns, levels: np.ndarray | None) -> Columns:
    """The design matrix by column. ``levels`` is the entanglement that eq10's dummies stand for."""
    terms = {"intercept": np.ones(len(next(iter(factors.values())))), **factors}
    if equation == "eq9":
        terms |= {f"{a}:{b}": factors[a] * factors[b] for a, b in combinations(factors, 2)}
    if equation == "eq10" and levels is not None:
        del terms["entanglement"]
        dummies = {f"entanglement[{x:.15g}]": 1.0 * (levels == x) for x in np.unique(levels)[1:]}
        terms |= dummies
        if "intrinsic" in factors:
            terms |= {f"{name}:intrinsic": x * factors["intrinsic"] for name, x in dummies.items()}
    return terms


def _matrix(terms: Columns, names: list[str]) -> np.ndarray:
    return np.column_stack([terms[name] for name in names])


def _z(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()
