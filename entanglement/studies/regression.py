"""What drives sample complexity: the paper's three regressions on a table of runs."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from entanglement.common import (
    RESULT_SUFFIXES,
    VERSION,
    InputError,
    checked_output,
    plain,
    write_result,
)
from entanglement.studies.equations import EQUATIONS, Columns, Fit, FTest, Model
from entanglement.studies.run_tables import RESPONSE, read_runs

MAX_LEVELS = 20
EXACT_R2 = 1 - 1e-14


@dataclass(frozen=True)
class Regression:
    """Equations 8, 9 and 10, fitted to the runs that are not censored.

    Attributes:
        models: ``eq8``, ``eq9`` and ``eq10``; ``None`` for one that the table can't support.
        tests: F-tests. ``interaction`` is entanglement x intrinsic as eq9's one product, and
            ``interaction_by_level`` as eq10's slope for each level; ``extrinsic`` is that factor in
            eq10, or in eq8 without it. A test is ``None`` where its terms are absent.
        n: The runs that were fitted.
        censored: The runs that were left out because they never reached their target.
    """

    models: dict[str, Model | None]
    tests: dict[str, FTest | None]
    n: int
    censored: int
    settings: dict[str, Any]
    warnings: tuple[str, ...]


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
    columns, warnings = read_runs(table)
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
    path = os.fspath(table) if isinstance(table, str | os.PathLike) else None
    result = Regression(
        models=models,
        tests={
            "interaction": _test(fits.get("eq9"), "entanglement:intrinsic"),
            "interaction_by_level": _test(fits.get("eq10"), "]:intrinsic"),
            "extrinsic": _test(fits.get("eq10") or fits.get("eq8"), "extrinsic"),
        },
        n=len(response),
        censored=censored,
        settings={"version": VERSION, "table": path, "factors": list(factors)},
        warnings=tuple(warnings),
    )
    terms = (
        {"model": equation, "term": name, **plain(term), "r2": model.r2}
        for equation, model in models.items()
        if model
        for name, term in model.terms.items()
    )
    write_result(out, result, terms)
    return result


def _fit_equations(factors: Columns, response: np.ndarray, warnings: list[str]) -> dict[str, Fit]:
    fits = {}
    levels = len(np.unique(factors.get("entanglement", [])))
    for equation in EQUATIONS:
        if equation == "eq10" and levels > MAX_LEVELS:
            warnings.append(
                f"eq10 is not fitted: it has terms for each level of entanglement, and there are "
                f"{levels}. Round them to at most {MAX_LEVELS} levels."
            )
            continue
        fit = Fit(equation, factors, response)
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


def _test(fit: Fit | None, ending: str) -> FTest | None:
    tested = [name for name in fit.names if name.endswith(ending)] if fit else []
    return fit.test(tested) if fit and tested else None
