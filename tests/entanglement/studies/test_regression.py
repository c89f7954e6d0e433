import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from entanglement import InputError, regress

EQ9 = {
    "intercept": 50,
    "entanglement": -30,
    "intrinsic": -40,
    "extrinsic": 2,
    "entanglement:intrinsic": 32,
    "entanglement:extrinsic": 0.5,
    "intrinsic:extrinsic": -0.2,
}


def table(response, noise=1.0):
    grid = itertools.product([1, 1.25, 1.5, 1.75, 2], range(1, 12), range(2, 13))
    frame = pd.DataFrame(grid, columns=["entanglement", "intrinsic", "extrinsic"])
    jitter = np.random.default_rng(0).normal(0, noise, len(frame))
    return frame.assign(sample_complexity=response(*frame.to_numpy().T) + jitter)


def eq9(s, i, e):
    return np.column_stack([s * 0 + 1, s, i, e, s * i, s * e, i * e]) @ list(EQ9.values())


def additive(s, i, e):
    return 5 + 100 * s + 10 * i


@pytest.mark.parametrize("noise", [0, 1])
def test_eq9_recovers_known_coefficients(noise):
    terms = regress(table(eq9, noise)).models["eq9"].terms
    assert list(terms) == list(EQ9)
    for name, coefficient in EQ9.items():
        assert terms[name].coef == pytest.approx(coefficient, abs=3 * terms[name].se + 1e-9)


def test_eq10_recovers_a_slope_for_each_level():
    frame = table(lambda s, i, e: 6 + i + 0.5 * e + (s == 2) * (30 * i - 20), noise=0)
    terms = regress(frame).models["eq10"].terms
    nonzero = {name: round(term.coef, 6) for name, term in terms.items() if abs(term.coef) > 1e-6}
    expected = {"entanglement[2]": -20, "entanglement[2]:intrinsic": 30}
    assert nonzero == {"intercept": 6, "intrinsic": 1, "extrinsic": 0.5, **expected}
    assert len(terms) == 11


def test_one_factor_equals_scipy():
    frame = table(additive, noise=50).assign(entanglement=1, extrinsic=3072)
    result = regress(frame)
    line = stats.linregress(frame.intrinsic, frame.sample_complexity)
    term = result.models["eq8"].terms["intrinsic"]
    assert (term.coef, term.se, term.standardised) == pytest.approx(
        (line.slope, line.stderr, line.rvalue)
    )
    assert result.models["eq8"].r2 == pytest.approx(line.rvalue**2)
    assert result.tests["interaction"] is None
    assert "Left out extrinsic: it does not vary." in result.warnings


def test_the_f_tests_find_an_interaction_only_where_there_is_one():
    present, absent = regress(table(eq9, 20)), regress(table(additive, 20))
    assert present.tests["interaction"].p < 1e-9
    assert present.tests["interaction_by_level"].df == (4, 594)
    assert min(test.p for test in absent.tests.values()) > 0.05
    product = absent.models["eq9"].terms["entanglement:intrinsic"]
    assert absent.tests["interaction"].f == pytest.approx((product.coef / product.se) ** 2)


def test_standardised_effects_do_not_depend_on_units():
    frame = table(eq9)
    rescaled = frame.assign(intrinsic=frame.intrinsic * 1e7, entanglement=frame.entanglement / 1e7)
    for first, second in zip(*(regress(x).models.values() for x in (frame, rescaled)), strict=True):
        assert [term.standardised for term in first.terms.values()] == pytest.approx(
            [term.standardised for term in second.terms.values()], abs=1e-9
        )
        assert first.r2 == pytest.approx(second.r2)


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda frame, path: frame.iloc[:, ::-1].assign(note="x").to_csv(path, na_rep="NA"),
        lambda frame, path: frame.rename(columns=lambda x: x.replace("_", " ").title()).to_csv(
            path
        ),
    ],
)
def test_saved_tables_give_the_frames_result_and_count_censored_runs(tmp_path, save):
    frame = table(eq9).round(3)
    frame.loc[::10, "sample_complexity"] = np.nan
    save(frame, tmp_path / "runs.csv")
    result = regress(tmp_path / "runs.csv")
    assert (result.n, result.censored) == (544, 61)
    assert result.models == regress(frame.dropna()).models == regress(frame).models


def test_terms_that_the_table_cannot_separate_are_left_out():
    frame = table(additive)
    result = regress(frame.assign(extrinsic=frame.intrinsic + 1))
    assert "extrinsic" not in result.models["eq8"].terms
    assert result.models["eq8"].terms["intrinsic"].coef == pytest.approx(10, abs=0.05)


def test_a_measured_entanglement_has_no_levels():
    frame = table(additive).drop(columns="extrinsic")
    result = regress(frame.assign(entanglement=frame.entanglement + frame.index / 1e6))
    assert result.models["eq10"] is None
    assert result.models["eq8"].r2 > 0.99
    assert "no column extrinsic" in result.warnings[0]
    assert "eq10 is not fitted" in result.warnings[1]


def test_an_exact_fit_is_pointed_out_and_has_no_negative_f():
    result = regress(table(additive, noise=0).iloc[::7])
    assert "eq8, eq9, eq10 is exact" in result.warnings[0]
    assert min(test.f for test in result.tests.values()) >= 0
    assert regress(table(additive, noise=0.01)).warnings == ()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="intrinsic"), "no column 'intrinsic'"),
        (lambda frame: frame.assign(sample_complexity=None), "605 are censored"),
        (lambda frame: frame.assign(sample_complexity=8), "nothing to explain"),
        (lambda frame: frame.assign(intrinsic="many"), "row 0 .* 'intrinsic' holds 'many'"),
        (lambda frame: frame.assign(extrinsic=np.nan), "row 0 .* 'extrinsic'"),
        (lambda frame: frame.iloc[[0, 12, 200]], "too few"),
        (lambda frame: "absent.csv", "no file absent.csv"),
        (lambda frame: 3, "Can't read a table"),
    ],
)
def test_bad_tables(change, message):
    with pytest.raises(InputError, match=message):
        regress(change(table(additive)))
