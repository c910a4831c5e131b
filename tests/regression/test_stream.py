import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import quadopt
from quadopt import RidgeAccumulator
from tests.helpers import error, exact_ridge, regression


@settings(max_examples=150)
@given(
    st.integers(0, 2**32),
    st.integers(2, 60),
    st.integers(1, 25),
    st.sampled_from([0, 0.01, 5]),
    st.booleans(),
    st.booleans(),
)
def test_any_split_and_merge_order_gives_the_in_memory_fit(seed, n, d, lam, intercept, standardize):
    rng = np.random.default_rng(seed)
    X, y = regression(rng, n, d, k=2)
    s = rng.uniform(0.1, 3, n) * ((rng.random(n) > 0.2) | (np.arange(n) < 2))
    forms = [np.asarray, sparse.csr_array, lambda M: pd.DataFrame(M)]
    streams = [RidgeAccumulator() for _ in range(4)]
    for rows in np.split(rng.permutation(n), np.sort(rng.integers(n + 1, size=6))):
        streams[rng.integers(4)].update(forms[rng.integers(3)](X[rows]), y[rows], s[rows])
    merged = pickle.loads(pickle.dumps(streams[0] + streams[1])) + sum(streams[2:])
    options = {"fit_intercept": intercept, "standardize": standardize}
    fit, expected = merged.fit(lam, **options), quadopt.ridge(X, y, lam, sample_weight=s, **options)
    assert merged.rows == np.count_nonzero(s)
    assert error(fit.coef, expected.coef) < 1e-10
    assert error(fit.predict(X), expected.predict(X)) < 1e-10


@pytest.mark.parametrize("kind", ["large means", "drift", "collinear", "powers"])
def test_the_summary_is_stable(rng, kind):
    X, y = regression(rng, 600, 5)
    if kind == "large means":
        X += 1e12
    if kind == "drift":
        X[:, 0] = 1.7e12 + 1e3 * np.arange(600)
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    if kind == "powers":
        X = np.linspace(0, 100, 600)[:, None] ** np.arange(1, 8)
    stream = RidgeAccumulator()
    for rows in np.split(np.arange(600), 30):
        stream.update(X[rows], y[rows])
    fit = stream.fit(1e-9, fit_intercept=True)
    assert error(fit.coef, exact_ridge(X, y, 1e-9, True), X.std(axis=0)) < 1e-9


def test_nearly_dependent_columns_are_refined_against_the_moments(rng):
    X, y = regression(rng, 200, 3)
    X[:, 1] = X[:, 0] * (1 + 1e-9 * rng.standard_normal(200))
    fit = RidgeAccumulator().update(X[:70], y[:70]).update(X[70:], y[70:]).fit(0)
    assert error(fit.coef, exact_ridge(X, y, 0)) < 1e-9  # QR's own error is near 1e-6


def test_a_rejected_chunk_changes_nothing(rng):
    X, y = regression(rng, 40, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    stream = RidgeAccumulator().update(frame[:20], y[:20])
    before = pickle.dumps(stream)
    for chunk, message in (
        ((frame.assign(b=np.nan), y), "row 0, column 'b' is NaN"),
        ((X[:, :2], y), r"shape \(3,\)"),
        ((X, np.outer(y, [1, 2])), "as the first did"),
        ((frame.rename(columns={"c": "z"}), y), r"\['c', 'z'\]"),
        ((X, 1e200 * y), "beyond float64"),
    ):
        with pytest.raises(ValueError, match=message):
            stream.update(*chunk)
    assert pickle.dumps(stream) == before
    fit = stream.update(frame[20:][["c", "a", "b"]], y[20:]).fit(1.0)
    assert fit.feature_names == list("abc")
    assert error(fit.coef, quadopt.ridge(X, y, 1.0).coef) < 1e-11
    with pytest.raises(ValueError, match="no rows"):
        RidgeAccumulator().fit(1.0)


def test_it_stands_in_for_the_rows_and_does_not_grow(rng):
    X, y = regression(rng, 3000, 4)
    stream = RidgeAccumulator().update(X[:1000], y[:1000])
    size = len(pickle.dumps(stream))
    assert len(pickle.dumps(stream.update(X[1000:], y[1000:]))) <= size + 8
    options = {"fit_intercept": True, "standardize": True}
    ours, theirs = (
        stream.fit(9.0, **options).summary(stream),
        quadopt.ridge(X, y, 9.0, **options).summary(X, y),
    )
    for figure in ("std_error", "intercept_std_error", "r_squared", "df"):
        np.testing.assert_allclose(getattr(ours, figure), getattr(theirs, figure), 1e-9)
    assert quadopt.bayesian_ridge(stream, None).lam == pytest.approx(
        quadopt.bayesian_ridge(X, y).lam
    )
    assert error(stream.fit(1.0, lower=0).coef, quadopt.ridge(X, y, 1.0, lower=0).coef) < 1e-11


@pytest.mark.parametrize("function", [quadopt.ridge, quadopt.ridge_cv, quadopt.bayesian_ridge])
def test_fits_pickle_without_the_data(rng, function):
    X, y = regression(rng, 5000, 4)
    fit = function(X, y, 1.0)
    stored = pickle.dumps(fit)
    assert len(stored) < 3000
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), fit.predict(X))


def test_a_memory_map_streams(rng, tmp_path):
    X, y = regression(rng, 100_000, 10)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(quadopt.ridge_problem(mapped, y, 1.0).A.design.X, mapped)
    np.testing.assert_array_equal(quadopt.ridge(mapped, y, 1.0).coef, quadopt.ridge(X, y, 1.0).coef)
