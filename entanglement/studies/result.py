"""What ``study`` and ``regress`` return, and the same as text."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from entanglement.common import format_table, number, paragraph

TEST_TITLES = {
    "interaction": "entanglement x intrinsic",
    "interaction_by_level": "entanglement x intrinsic, by level",
    "extrinsic": "extrinsic",
}


@dataclass(frozen=True)
class StudyResult:
    """``resumed`` counts the runs already in the file; a censored run's value is ``None``."""

    runs: tuple[dict[str, Any], ...]
    censored: int
    resumed: int
    settings: dict[str, Any]
    warnings: tuple[str, ...]

    def to_text(self, out: Path) -> str:
        intrinsic, is_images = self.settings["intrinsic"], self.settings["kind"] == "images"
        shown = sorted({intrinsic[(len(intrinsic) - 1) * fifth // 5] for fifth in range(6)})
        rows = []
        for level in self.settings["levels"]:
            runs = [run for run in self.runs if run["entanglement"] == level]
            reached = [run for run in runs if run["sample_complexity"] is not None]
            cells = []
            for dimension in shown:
                sizes = [
                    run["sample_complexity"] for run in reached if run["intrinsic"] == dimension
                ]
                mean = statistics.fmean(sizes) if sizes else None
                cells.append(number(mean, ".4f" if is_images else ",.0f"))
            rows.append([f"{level:g}", *cells, len(runs) - len(reached)])
        header = ["level", *(f"intrinsic {dimension}" for dimension in shown), "censored"]
        legend = paragraph(
            f"The mean {'share of the training images' if is_images else 'training size'} at which "
            f"test accuracy reaches {self.settings['target']:g}, by level of entanglement and "
            "intrinsic dimension. A censored run never reached it, and is in no mean."
        )
        earlier = f" ({self.resumed} were there already)" if self.resumed else ""
        place = f"{len(self.runs)} runs are in {out}{earlier}. Next: entangle regress {out}"
        return f"{format_table(header, rows)}\n\n{legend}\n{paragraph(place)}"


@dataclass(frozen=True)
class Term:
    """``standardised`` is the coefficient once the response and the factors are z-scores."""

    coef: float
    se: float
    p: float
    standardised: float


@dataclass(frozen=True)
class Model:
    r2: float
    adjusted_r2: float
    f: float
    terms: dict[str, Term]


@dataclass(frozen=True)
class FTest:
    """Whether ``terms`` of ``model`` are all zero, against the same model without them."""

    model: str
    terms: tuple[str, ...]
    f: float
    df: tuple[int, int]
    p: float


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

    def to_rows(self) -> list[dict[str, Any]]:
        return [
            {"model": equation, "term": name, **vars(term), "r2": model.r2}
            for equation, model in self.models.items()
            if model
            for name, term in model.terms.items()
        ]

    def to_text(self) -> str:
        header = ["", "eq8   ", "std", "eq9   ", "std", "eq10   ", "std"]
        parts = [format_table(header, _model_rows(list(self.models.values())))]
        tests = [
            [
                f"{TEST_TITLES[name]} ({test.model})",
                _digits(test.f),
                *test.df,
                number(test.p, ".2g"),
            ]
            for name, test in self.tests.items()
            if test
        ]
        if tests:
            parts.append(format_table(["F-test", "F", "terms", "residual df", "p"], tests))
        legend = paragraph(
            f"{self.n} runs fitted, {self.censored} censored and left out. Standard errors are "
            "in brackets; * p < 0.1, ** p < 0.05, *** p < 0.01. Compare factors by std, the effect "
            "in standard deviations, since the coefficients depend on their units."
        )
        return "\n\n".join([*parts, legend])


def _model_rows(models: list[Model | None]) -> Iterator[list[str]]:
    names = dict.fromkeys(name for model in models if model for name in model.terms)
    for name in sorted(names, key=lambda name: name == "intercept"):
        terms = [model.terms.get(name) if model else None for model in models]
        yield [name, *(cell for term in terms for cell in _cells(term))]
        errors = [f"({_digits(term.se)})  " if term else "" for term in terms]
        yield ["", *(cell for error in errors for cell in (error, ""))]
    for title, field in (("R2", "r2"), ("adjusted R2", "adjusted_r2"), ("F", "f")):
        style = _digits if field == "f" else number
        figures = [style(getattr(model, field)) if model else "-" for model in models]
        yield [title, *(cell for figure in figures for cell in (f"{figure}   ", ""))]


def _cells(term: Term | None) -> tuple[str, str]:
    if term is None:
        return "", ""
    stars = "*" * sum(term.p < level for level in (0.1, 0.05, 0.01))
    return f"{_digits(term.coef)}{stars:3}", f"{term.standardised:z.2f}"


def _digits(value: float) -> str:
    """Three significant digits, and an exponent only where it is the shorter way."""
    text = f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
    return text.replace("e-0", "e-")
