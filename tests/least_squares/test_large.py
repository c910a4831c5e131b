"""The routes that only large dense X takes, against QR and the SVD."""

import pickle

import numpy as np
import pandas as pd
import pytest

import quadopt
from quadopt.inputs.columns import Columns
from tests.helpers import error, qr_ridge, regression


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 0])
def test_float32_serves_when_a_few_columns_nearly_repeat(rng, gap):
    X, y = regression(rng, 14_000, 400, spread=0.3)
    X[:, 1:4] = X[:, :1] + gap * X[:, 1:4]
    fit = quadopt.ridge(X, y, 1e-2, fit_intercept=True)
    assert "float32 factor" in fit.solution.reason
    assert error(fit.coef, qr_ridge(X, y, 1e-2, True)[0]) < 1e-11


@pytest.mark.parametrize("shape", [(14_000, 400), (30_000, 20)])
def test_dependent_columns_get_the_minimum_norm_fit(rng, shape):
    X, y = regression(rng, *shape, spread=0.3)
    X[:, 1], X[:, 2], X[:, 3:7] = X[:, 0], 7.0, np.eye(4)[rng.integers(4, size=len(X))]
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert error(quadopt.ridge(X, y, 0, fit_intercept=True).coef, expected) < 1e-11
    stream = quadopt.RidgeAccumulator().update(X, y)
    assert error(stream.fit(0, fit_intercept=True).coef, expected) < 1e-11


@pytest.mark.parametrize("mean", [0, 1e6])
@pytest.mark.parametrize("order", "CF")
def test_wide_x_with_weights_and_constant_columns(rng, mean, order):
    X, y = regression(rng, 320, 1500, k=2, spread=0.3)
    X, s = np.array(X + mean, order=order), rng.uniform(0, 2, 320)
    X[:, :3], s[0] = [0.1, 0, mean + 1 / 3], 0
    fit = quadopt.ridge(X, y, 3.0, fit_intercept=True, sample_weight=s)
    assert not fit.coef[:3].any()
    assert error(fit.coef, qr_ridge(X, y, 3.0, True, s)[0]) < 1e-11
    X[:2, 1400] = np.nan  # which only the row with weight must not hold
    with pytest.raises(ValueError, match="row 1, column 1400"):
        quadopt.ridge(X, y, 3.0, fit_intercept=True, sample_weight=s)


def test_separate_columns_read_as_their_array(rng):
    X = rng.integers(2, size=(5000, 6)).astype(float)
    held = [X[:, 0], X[::-1, 1].copy()[::-1], X[:, 2] > 0, X[:, 3].astype("f4"), X[:, 4].copy()]
    columns = Columns([*held, X[:, 5]])
    for table in columns, pickle.loads(pickle.dumps(columns)):
        for key in (
            np.s_[:0],
            np.s_[7:900],
            np.s_[4990:6000],
            np.s_[:],
            np.s_[[3, 1]],
            np.s_[:, 2:4],
        ):
            np.testing.assert_array_equal(table[key], X[key])


def test_a_wide_frame_of_mixed_columns(rng):
    X, y = regression(rng, 50, 10_000)
    X[:, 3] = X[:, 3].round()
    fit = quadopt.ridge(pd.DataFrame(X).astype({3: int}), y, 1.0)
    assert error(fit.coef, X.T @ np.linalg.solve(X @ X.T + np.eye(50), y)) < 1e-10


@pytest.mark.parametrize("changed", [0, 1])
def test_a_problem_notices_rows_changed_in_place(rng, changed):
    data = regression(rng, 30_000, 20)
    problem = quadopt.ridge_problem(*data, 1.0, fit_intercept=True)
    assert problem.solve().converged
    data[changed][17] += 1e-3
    with pytest.raises(ValueError, match="changed in place"):
        problem.solve()


@pytest.mark.parametrize("shape", [(1600, 300), (300, 1600)])
@pytest.mark.parametrize("lam", [1e-7, 10.0])
def test_a_sample_of_many_targets_speaks_for_all(rng, shape, lam):
    X, Y = regression(rng, *shape, k=120)
    Y[:, 0], Y[:, 1] = rng.standard_normal(len(X)), 3.0
    fit = quadopt.ridge(X, Y, lam, fit_intercept=True)
    coef = np.hstack(
        [quadopt.ridge(X, part, lam, fit_intercept=True).coef for part in np.hsplit(Y, 2)]
    )
    assert error(coef, qr_ridge(X, Y, lam, True)[0]) < 1e-10
    assert error(fit.coef, coef) < 1e-11
    cross = (X - X.mean(axis=0)).T @ (Y - Y.mean(axis=0))
    assert fit.solution.objective == pytest.approx(-0.5 * np.sum(coef * cross))
    assert fit.summary(X, Y).rows == len(X)
    with pytest.raises(ValueError, match="these differ"):
        fit.summary(X, Y[:, ::-1])
