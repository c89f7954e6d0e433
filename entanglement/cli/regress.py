"""``entangle regress``: the paper's regressions, side by side."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from entanglement.common import FILE, common_options, emit, format_table, number, paragraph, plain

if TYPE_CHECKING:
    from entanglement.studies.equations import Term
    from entanglement.studies.regression import Regression

TEST_TITLES = {
    "interaction": "entanglement x intrinsic",
    "interaction_by_level": "entanglement x intrinsic, by level",
    "extrinsic": "extrinsic",
}


@click.command()
@click.argument("table", type=FILE)
@click.option("--out", type=FILE, help="Write the result as .json, or its terms as .csv.")
@common_options
def regress(table: Path, out: Path | None, as_json: bool, **_unused: Any) -> None:
    """Regress sample complexity on entanglement and dimension.

    TABLE is a file from `entangle study`, or your own with the columns entanglement, intrinsic,
    sample_complexity (empty when censored) and, if you varied it, extrinsic.
    """

    import entanglement

    result = entanglement.regress(table, out=out)
    emit(plain(result), _describe(result), as_json)


def _describe(result: "Regression") -> str:
    tests = [
        [f"{TEST_TITLES[name]} ({test.model})", _figure(test.f), *test.df, number(test.p, ".2g")]
        for name, test in result.tests.items()
        if test
    ]
    parts = [format_table(["", "eq8   ", "std", "eq9   ", "std", "eq10   ", "std"], _rows(result))]
    if tests:
        parts.append(format_table(["F-test", "F", "terms", "residual df", "p"], tests))
    parts.append(
        paragraph(
            f"{result.n} runs fitted, {result.censored} censored and left out. Standard errors are "
            "in brackets; * p < 0.1, ** p < 0.05, *** p < 0.01. Compare factors by std, the effect "
            "in standard deviations, since the coefficients depend on their units."
        )
    )
    return "\n\n".join(parts)


def _rows(result: "Regression") -> Iterator[list[str]]:
    models = list(result.models.values())
    names = dict.fromkeys(name for model in models if model for name in model.terms)
    for name in sorted(names, key=lambda name: name == "intercept"):
        terms = [model.terms.get(name) if model else None for model in models]
        yield [name, *(cell for term in terms for cell in _cells(term))]
        errors = [f"({_figure(term.se)})  " if term else "" for term in terms]
        yield ["", *(cell for error in errors for cell in (error, ""))]
    for title, field in (("R2", "r2"), ("adjusted R2", "adjusted_r2"), ("F", "f")):
        style = _figure if field == "f" else number
        figures = [style(getattr(model, field)) if model else "-" for model in models]
        yield [title, *(cell for figure in figures for cell in (f"{figure}   ", ""))]


def _cells(term: "Term | None") -> tuple[str, str]:
    if term is None:
        return "", ""
    stars = "*" * sum(term.p < level for level in (0.1, 0.05, 0.01))
    return f"{_figure(term.coef)}{stars:3}", f"{term.standardised:z.2f}"


def _figure(value: float) -> str:
    """Three significant digits, and an exponent only where it is the shorter way."""
    text = f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
    return text.replace("e-0", "e-")
