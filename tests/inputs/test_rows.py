"""Rows of weight zero, labels and unusual columns."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold

import quadopt
import quadopt.sklearn as estimators
from tests.helpers import error, regression

CENTRED = {"fit_intercept": True}
CALLS = {
    "ridge": lambda X, y, **s: quadopt.ridge(X, y, 1, standardize=True, **CENTRED, **s).coef,
    "bounded": lambda X, y, **s: quadopt.ridge(X, y, 1, lower=0, **CENTRED, **s).coef,
    "path": lambda X, y, **s: quadopt.ridge_path(X, y, **CENTRED, **s).coefs.T,
    "leave-one-out": lambda X, y, **s: quadopt.ridge_cv(X, y, [1, 9], **CENTRED, **s).cv_error,
    "summary": lambda X, y, **s: quadopt.ridge(X, y, 1, **s).summary(X, y, **s).std_error,
    "bayesian": lambda X, y, **s: quadopt.bayesian_ridge(X, y, 1, **CENTRED, **s).covariance,
    "stream": lambda X, y, **s: quadopt.RidgeAccumulator().update(X, y, **s).fit(1).coef,
    "kernel": lambda X, y, **s: quadopt.kernel_ridge(X, y, 1, gamma=1e-4, **s).predict(
        np.eye(X.shape[1])
    ),
    "estimator": lambda X, y, **s: estimators.RidgeCV().fit(X, y, **s).coef_,
}
FORMS = [
    np.asarray,
    sparse.csr_array,
    np.ma.masked_invalid,
    lambda X: pd.DataFrame(X).astype("Float64"),
]


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(30, 8), (12, 40)])
@pytest.mark.parametrize("fill", [1e20, np.nan])
def test_a_row_of_weight_zero_is_as_if_dropped(rng, name, shape, fill):
    (X, y), kept = regression(rng, *shape), np.arange(shape[0]) % 5 != 0
    expected = CALLS[name](X[kept], y[kept])
    X[~kept], y[~kept] = fill, fill
    for form in FORMS:
        assert error(CALLS[name](form(X), y, sample_weight=kept), expected) < 1e-9


@pytest.mark.parametrize("form", [np.asarray, np.float32, lambda X: pl.DataFrame(X, orient="row")])
def test_dropping_rows_does_not_copy_a_large_table(rng, form):
    (X, y), s = regression(rng, 100_000, 100), 1.0 * (np.arange(100_000) % 7 > 0)
    X = np.float32(X).astype(float)
    expected = quadopt.ridge(X[s > 0], y[s > 0], 1, **CENTRED).coef
    X[::7] = np.nan
    held = form(X)
    tracemalloc.start()
    coef = quadopt.ridge(held, y, 1, sample_weight=s, **CENTRED).coef
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error(coef, expected) < 1e-11 and peak < X.nbytes / 3
    X[99_998, 3] = np.inf
    with pytest.raises(ValueError, match="row 99998, column"):
        quadopt.ridge(form(X), y, 1, sample_weight=s)


def test_polars_integers_of_128_bits():
    assert quadopt.ridge(
        pl.DataFrame({"a": [1, 2]}).cast(pl.Int128), [2, 4], 0
    ).coef == pytest.approx(2)


def test_labels_are_never_ignored(rng):
    names, other = ["a", "b"], pd.Series({"b": 0.0, "a": 1.0})
    X = pd.DataFrame(rng.standard_normal((9, 2)), columns=names)
    for problem in (
        quadopt.QuadraticProblem(pd.DataFrame([[4, 1], [1, 3]], names, names), [1, 2]),
        quadopt.ridge_problem(X, X.a, 1),
    ):
        assert problem.objective(other[names]) == problem.objective([1, 0])
        for call in problem.objective, problem.gradient, lambda w, p=problem: p.solve(w0=w):
            with pytest.raises(ValueError, match="index differs"):
                call(other)
    assert quadopt.ridge(X, X.a, 0, solver="cg", w0=other).solution.iterations == 0
    with pytest.raises(ValueError, match="groups's index differs"):
        quadopt.ridge_cv(X, X.a, cv=GroupKFold(3), groups=pd.Series(range(9))[::-1])
