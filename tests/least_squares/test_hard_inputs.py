"""Regressions that are easy to get silently wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quadopt
from tests.helpers import error, exact_ridge, qr_ridge, regression


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_float32_with_large_means(rng, solver):
    X = (1e4 + rng.standard_normal((200_000, 2))).astype(np.float32)
    y = X @ np.float32([1, 2])
    fit = quadopt.ridge(X, y, 1.0, fit_intercept=True, solver=solver)
    assert error(fit.coef, qr_ridge(X, y, 1.0, True)[0]) < 1e-11


@pytest.mark.parametrize("position", [0, 3, 5])
@pytest.mark.parametrize("n", [4, 200, 60_000])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("solver", "floor"), [("auto", 1e-11), ("cg", 1e-8)])
def test_a_timestamp_column(rng, position, n, intercept, solver, floor):
    X = rng.standard_normal((n, 6))
    y = X.sum(axis=1)
    X[:, position] = 1.7e12 + 1e9 * X[:, position]
    fit = quadopt.ridge(X, y, 1.0, fit_intercept=intercept, solver=solver)
    reference = exact_ridge(X, y, 1, intercept) if n < 999 else qr_ridge(X, y, 1, intercept)[0]
    assert error(fit.coef, reference, X.std(axis=0)) < floor


def test_a_timestamp_column_in_wide_data(rng):
    X, y = regression(rng, 20, 300)
    X[:, 7] = 1.7e12 + 1e9 * rng.standard_normal(20)
    fit = quadopt.ridge(X, y, 1.0, fit_intercept=True)
    assert error(fit.coef, qr_ridge(X, y, 1.0, True)[0], X.std(axis=0)) < 1e-11


@pytest.mark.parametrize("degree", [7, 11])
@pytest.mark.parametrize("lam", [0, 1e-6, 1])
@pytest.mark.parametrize(("solver", "floor"), [("auto", 1e-11), ("cholesky", 1e-11), ("cg", 1e-8)])
def test_raw_powers(rng, degree, lam, solver, floor):
    x = rng.uniform(0, 100, 80)
    X, y = x[:, None] ** np.arange(1, degree + 1), np.sin(x / 15) + 0.1 * rng.standard_normal(80)
    fit = quadopt.ridge(X, y, lam, fit_intercept=True, solver=solver)
    assert error(fit.coef, exact_ridge(X, y, lam, True), X.std(axis=0)) < floor


@pytest.mark.parametrize("shape", [(30, 5), (10, 30), (10, 400), (9000, 40), (100, 3000)])
@pytest.mark.parametrize("solver", ["auto", "cholesky"])
@pytest.mark.parametrize("intercept", [False, True])
def test_no_penalty_gives_the_minimum_norm_fit(rng, shape, solver, intercept):
    X, y = regression(rng, *shape)
    X[:, 3], X[:, 4], X[1] = X[:, 0], X[:, 1] + X[:, 2], X[0]
    X[1] = X[0]
    fit = quadopt.ridge(X, y, 0, fit_intercept=intercept, solver=solver)
    Z, T = X - intercept * X.mean(axis=0), y - intercept * y.mean()
    coef = np.linalg.pinv(Z, rcond=1e-11) @ T
    assert error(fit.coef, coef) < 1e-10
    assert error(fit.predict(X), Z @ coef + intercept * y.mean()) < 1e-10


def test_a_repeated_timestamp_is_split_evenly(rng):
    X, y = regression(rng, 100, 4)
    X[:, 0] = 1.7e12 + 1e9 * X[:, 0]
    coef = qr_ridge(X, y, 0, True)[0]
    coef[0] /= 2
    fit = quadopt.ridge(np.column_stack([X, X[:, 0]]), y, 0, fit_intercept=True)
    np.testing.assert_allclose(fit.coef, np.append(coef, coef[0]), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, bool, np.float16, np.longdouble])
@pytest.mark.parametrize("n", [50, 100_000])
def test_narrow_types_do_not_wrap(rng, dtype, n):
    X = (rng.integers(0, 3, (n, 3)) * (50_000 if dtype is np.int32 else 120)).astype(dtype)
    y = rng.integers(0, 255, n).astype(np.uint8)
    for intercept in (False, True):
        fit = quadopt.ridge(X, y, 1, fit_intercept=intercept)
        assert error(fit.coef, qr_ridge(X, y, 1, intercept)[0]) < 1e-11


@pytest.mark.parametrize(("a", "b"), [(1e160, 1), (1e-170, 1), (1e-150, 1e-170), (1, 1e200)])
def test_sizes_whose_squares_leave_float64(rng, a, b):
    X, y = regression(rng, 30, 4)
    fit = quadopt.ridge(a * X, b * y, 0, fit_intercept=True, solver="cholesky")
    assert error(fit.coef, qr_ridge(X, y, 0, True)[0] * (b / a)) < 1e-11


def spoiled(value, shape=(4, 2)):
    X = np.ones(shape, dtype=type(value) if isinstance(value, float | complex) else object)
    X[2, 1] = value
    return X


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"X": spoiled(np.nan)}, "X at row 2, column 1 is NaN"),
        ({"X": spoiled(-np.inf), "y": np.zeros(4)}, "X at row 2, column 1 is infinite"),
        ({"X": spoiled(np.nan, (10**5, 4)), "y": np.ones(10**5)}, "row 2, column 1 is NaN"),
        ({"X": spoiled(np.inf, (4, 10**5))}, "row 2, column 1 is infinite"),
        (
            {"X": np.ma.masked_invalid(spoiled(np.nan))},
            "X at row 2, column 1 is NaN, missing or masked",
        ),
        ({"X": spoiled(1j)}, "X at row 2, column 1 is complex"),
        ({"X": spoiled("7")}, "X at row 2, column 1 is '7'"),
        ({"X": pd.DataFrame({"a": [1, 2, pd.NA, 4]})}, "row 2, column 'a' is NaN, missing"),
        ({"X": pd.DataFrame({"a": [1, 2, pd.NA, 4]}, dtype="Int64")}, "(?=.*'a')(?=.*row 2)"),
        ({"X": pl.DataFrame({"a": [1, 2, None, 4]})}, "row 2, column 'a' is NaN, missing"),
        ({"X": pd.DataFrame({"a": 1, "town": list("wxyz")})}, "X column 'town'"),
        ({"X": pl.DataFrame({"town": list("1234")})}, "X column 'town'"),
        ({"X": pd.DataFrame({"c": pd.Categorical([1, 2, 1, 2])})}, "'c' is categorical"),
        ({"X": pd.DataFrame({"t": pd.date_range("2020", periods=4)})}, "X column 't' has dtype"),
        ({"X": np.ones(4)}, "reshape"),
        ({"y": [1, 2, np.nan, 4]}, "y at row 2 is NaN"),
        ({"y": [1, 2]}, "X has 4 rows"),
        ({"sample_weight": [1, 1, -1, 1]}, "sample_weight at row 2 is negative"),
        ({"sample_weight": np.zeros(4)}, "zero for every row"),
        ({"lam": -1}, "lam is negative"),
        ({"lam": np.nan}, "lam is not a finite number"),
        ({"lam": [1, 2, 3]}, "lam must be a number"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quadopt.ridge(**{"X": np.ones((4, 2)), "y": np.ones(4), "lam": 1, **keywords})


def test_predict_refuses_nan_even_under_a_zero_coefficient():
    fit = quadopt.ridge([[1, 0], [2, 0]], [1, 2], 1)
    with pytest.raises(ValueError, match="row 2, column 1 is NaN"):
        fit.predict(spoiled(np.nan))


@pytest.mark.parametrize("n", [1500, 10_000, 80_000, 400_000])
@pytest.mark.parametrize("levels", [3, 7])
def test_a_full_set_of_dummies_with_an_intercept(rng, n, levels):
    group = rng.integers(levels, size=n)
    X, y = np.eye(levels)[group], group + rng.standard_normal(n)
    means = np.bincount(group, y) / np.bincount(group)
    stream = (
        quadopt.RidgeAccumulator().update(X[: n // 3], y[: n // 3]).update(X[n // 3 :], y[n // 3 :])
    )
    for coef in (
        quadopt.ridge(X, y, 0, fit_intercept=True).coef,
        stream.fit(0, fit_intercept=True).coef,
        quadopt.ridge_path(X, y, 0, fit_intercept=True).coefs[0],
    ):
        assert error(coef, means - means.mean()) < 1e-11
    assert quadopt.ridge_cv(X, y, cv=5, fit_intercept=True).lams[0] > 1e-3


def test_targets_are_matched_by_name(rng):
    X, y = regression(rng, 30, 3, k=2)
    frame = pd.DataFrame(y, columns=["u", "v"])
    fit = quadopt.ridge(X, frame, pd.DataFrame({"v": [1e6], "u": [0.0]}))
    assert fit.lam.tolist() == [[0, 1e6]]
    np.testing.assert_allclose(
        fit.summary(X, frame[["v", "u"]]).r_squared, fit.summary(X, y).r_squared
    )


@pytest.mark.parametrize("rows", [200, 150_000])
@pytest.mark.parametrize("options", [{"lam": 0}, {"lam": 1e-9, "standardize": True}])
def test_a_column_that_is_constant_but_for_rounding_is_no_feature(rng, rows, options):
    shares, (X, y) = rng.random((rows, 5)), regression(rng, rows, 3)
    total = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    assert np.ptp(total)
    expected, X = np.append(qr_ridge(X, y, 0, True)[0], 0), np.column_stack([X, total])
    assert error(quadopt.ridge(X, y, fit_intercept=True, **options).coef, expected) < 1e-3
    stream = quadopt.RidgeAccumulator().update(X, y)
    assert error(stream.fit(fit_intercept=True, **options).coef, expected) < 1e-3


def test_the_path_drops_a_column_repeated_in_other_units(rng):
    X, y = rng.standard_normal((500, 70)), rng.standard_normal(500)
    X[:, 2] = 1e3 * X[:, 3]
    assert error(quadopt.ridge_path(X, y, [0]).coefs[0], np.linalg.lstsq(X, y)[0]) < 1e-9


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e155, 1), (1e-170, 1e-170)])
def test_a_gradient_out_of_range_does_not_hold_coefficients_at_their_bounds(rng, x_unit, y_unit):
    X = rng.standard_normal((50, 3))
    fit = quadopt.ridge(X * x_unit, X @ [1, 2, 3] * y_unit, 0, lower=0)
    assert error(fit.coef * (x_unit / y_unit), np.array([1, 2, 3])) < 1e-11


def test_a_summary_refuses_other_data_of_the_same_shape(rng):
    X, y = regression(rng, 50, 3)
    fit = quadopt.ridge(X, y, 1.0, fit_intercept=True)
    assert fit.summary(X[::-1].astype("f4"), y[::-1].astype("f4")).rows == 50
    for other in (X, y[::-1]), (X, 2 * y), regression(rng, 50, 3):
        with pytest.raises(ValueError, match="these differ"):
            fit.summary(*other)


@pytest.mark.parametrize("function", [quadopt.ridge, quadopt.ridge_cv, quadopt.kernel_ridge])
def test_a_flag_given_as_text_is_refused(rng, function):
    with pytest.raises(TypeError, match="fit_intercept must be True or False"):
        function(*regression(rng, 9, 2), 1.0, fit_intercept="False")
