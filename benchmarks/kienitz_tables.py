"""Lay a regression beside the published one. Used by the two study benchmarks."""

from entanglement.studies.result import Regression

ROWS = (
    "R² of eq. 8 / 9 / 10",
    "eq. 8: entanglement",
    "eq. 8: intrinsic",
    "eq. 8: extrinsic",
    "eq. 9: entanglement x intrinsic",
    "eq. 10: intrinsic, at the lowest level",
    "eq. 10: added to that slope, by level",
)
# Tables 1 to 4 of Kienitz et al. (2022), in the order of ROWS; None where it is not quoted.
PUBLISHED = {
    "spiral": (
        ".55 / .72 / .87",
        "167.87***",
        "10.06***",
        "0.53",
        "32.45***",
        "0.07",
        "0.16, 1.28, 15.70***, 32.79***",
    ),
    "step": (
        ".82 / .83 / .86",
        "27.28***",
        None,
        "-1.75***",
        "0.95***",
        None,
        "4.31***, 3.26***, 4.16***, 4.82***",
    ),
    "svhn": (".83 / .87 / .92", "0.084***", None, None, "0.0003**", None, "0.0001, 0.0003***"),
    "cifar10": (
        ".81 / .83 / .96",
        "0.112***",
        "0.0001",
        None,
        "0.0003",
        "-0.000",
        "0.00004, 0.0003***",
    ),
}


def coefficients(fit: Regression, equation: str, ending: str) -> str:
    model = fit.models[equation]
    terms = model.terms.items() if model else ()
    is_wanted = (lambda name: name.endswith(ending)) if ending[0] == "]" else ending.__eq__
    cells = [
        f"{term.coef:.3g}" + "*" * sum(term.p < level for level in (0.1, 0.05, 0.01))
        for name, term in terms
        if is_wanted(name)
    ]
    return ", ".join(cells) or "-"


def print_comparison(fit: Regression, published: str | None) -> None:
    ours = (
        " / ".join(
            f"{model.r2:.2f}".lstrip("0") if model else "-" for model in fit.models.values()
        ),
        *(coefficients(fit, "eq8", name) for name in ("entanglement", "intrinsic", "extrinsic")),
        coefficients(fit, "eq9", "entanglement:intrinsic"),
        coefficients(fit, "eq10", "intrinsic"),
        coefficients(fit, "eq10", "]:intrinsic"),
    )
    theirs = PUBLISHED[published] if published else [None] * len(ROWS)
    print("\n| | paper | here |\n|---|---|---|")
    for row in zip(ROWS, theirs, ours, strict=True):
        print("| " + " | ".join((cell or "-").replace("*", "\\*") for cell in row) + " |")
    if plain := fit.models["eq8"]:
        effects = " / ".join(f"{plain.terms[x].standardised:.2f}" for x in list(plain.terms)[1:])
        print(f"| eq. 8, standardised: {' / '.join(list(plain.terms)[1:])} | - | {effects} |")
    for name, test in fit.tests.items():
        if test:
            outcome = f"F{test.df} = {test.f:.1f}, p = {test.p:.1g}"
            print(f"| F-test: {name.replace('_', ' ')} | - | {outcome} |")
    print(f"| runs fitted; censored | - | {fit.n}; {fit.censored} |")
