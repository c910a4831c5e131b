"""Bayesian ridge and summaries."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import quadopt
from tests.helpers import error, qr_ridge, regression
from tests.regression.test_published import DEGREES, hitters, nist
from tests.regression.test_selection import hard_case

pytestmark = pytest.mark.filterwarnings("ignore:The evidence has no peak")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(30, 4), (12, 30)])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_posterior_is_the_textbook_one(rng, form, shape, standardize):
    X, y = regression(rng, *shape, k=2)
    s, new = rng.uniform(0.5, 2, len(X)), regression(rng, 5, shape[1])[0]
    fit = quadopt.bayesian_ridge(
        form(X), y, [[2.0, 5.0]], fit_intercept=True, sample_weight=s, standardize=standardize
    )
    units = np.average((X - np.average(X, 0, s)) ** 2, 0, s) if standardize else np.ones(shape[1])
    Z, at = (np.column_stack([M, np.ones(len(M))]) for M in (X, new))
    joint = fit.noise_variance[1] * np.linalg.inv(Z.T * s @ Z + np.diag(np.append(5 * units, 0)))
    assert error(fit.covariance[1], joint[:-1, :-1]) < 1e-8
    expected = np.sqrt(fit.noise_variance[1] + (at @ joint * at).sum(axis=1))
    np.testing.assert_allclose(fit.predict(form(new), return_std=True)[1][:, 1], expected)
    summary = fit.summary(form(X), y, s)
    errors = np.append(summary.std_error[:, 1], summary.intercept_std_error[1])
    np.testing.assert_allclose(errors, np.sqrt(joint.diagonal()))


@pytest.mark.parametrize("shape", [(30, 4), (25, 40)])
def test_the_evidence_is_the_marginal_likelihood_at_its_peak(rng, shape):
    X, s = rng.standard_normal(shape), rng.uniform(0.5, 2, shape[0])
    y = X @ rng.standard_normal(shape[1]) + 5 * rng.standard_normal(len(X))
    fit = quadopt.bayesian_ridge(X, y, sample_weight=s)

    def evidence(lam, noise):
        return stats.multivariate_normal(cov=noise * (X @ X.T / lam + np.diag(1 / s))).logpdf(y)

    assert not fit.at_edge
    assert fit.log_evidence == pytest.approx(evidence(fit.lam, fit.noise_variance))
    for a, b in (1.01, 1), (0.99, 1), (1, 1.01), (1, 0.99):
        assert evidence(a * fit.lam, b * fit.noise_variance) < fit.log_evidence


@pytest.mark.parametrize(("a", "b"), [(1, 3e4), (1e-7, 1), (1e9, 1e-12)])
def test_units_do_not_matter(rng, a, b):
    X, y = regression(rng, 50, 3)
    plain, other = (
        quadopt.bayesian_ridge(p * X, q * y, fit_intercept=True) for p, q in [(1, 1), (a, b)]
    )
    assert error(other.coef * a / b, plain.coef) < 1e-10
    assert other.noise_variance == pytest.approx(b**2 * plain.noise_variance, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", ["timestamp", "powers", "wide, timestamp"])
def test_hard_columns(name):
    X, y, _, _ = hard_case(name)
    fit = quadopt.bayesian_ridge(X, y, 1.0, fit_intercept=True)
    coef, constant = qr_ridge(X, y, 1.0, True)
    assert error(fit.coef, coef, X.std(axis=0)) < 1e-9
    misfit = np.sum((y - X @ coef - constant) ** 2) + coef @ coef
    assert fit.noise_variance == pytest.approx(misfit / (len(y) - 1), rel=1e-8)


def test_the_intercepts_uncertainty_is_included(rng):
    X, y = regression(rng, 8, 2)
    fit = quadopt.bayesian_ridge(X, y, fit_intercept=True)
    std = fit.predict(X.mean(axis=0)[None], return_std=True)[1]
    assert std[0] ** 2 == pytest.approx(fit.noise_variance * (1 + 1 / 8))


def test_an_edge_is_reported(rng):
    X = rng.standard_normal((20, 3))
    unrelated = np.linalg.qr(X, "complete")[0][:, -1]
    for y, huge in (unrelated, True), (X.sum(axis=1), False):
        with pytest.warns(UserWarning, match="no peak"):
            fit = quadopt.bayesian_ridge(X, y)
        assert fit.at_edge
        assert (fit.lam > 1e6) == huge


def test_predictive_intervals_cover_95_percent(rng):
    covered = []
    for _ in range(200):
        X = rng.standard_normal((150, 20))
        y = X @ rng.standard_normal(20) + 7 + 2 * rng.standard_normal(150)
        fit = quadopt.bayesian_ridge(X[:100], y[:100], fit_intercept=True)
        mean, std = fit.predict(X[100:], return_std=True)
        covered.append(np.abs(y[100:] - mean) < 1.96 * std)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("name", DEGREES)
def test_standard_errors_match_nist(data, name):
    X, y, _, certified = nist(data, name)
    intercept = not name.startswith("NoInt")
    summary = quadopt.ridge(X, y, 0, fit_intercept=intercept).summary(X, y)
    found = (
        np.append(summary.intercept_std_error, summary.std_error)
        if intercept
        else summary.std_error
    )
    slack = 0 if certified.all() else 1e-9  # two of the problems have no noise at all
    np.testing.assert_allclose(found, certified, 1e-6 if name == "Filip" else 1e-9, slack)


@pytest.mark.parametrize("shape", [(30, 4), (12, 30)])
@pytest.mark.parametrize("free", [0, 2])
def test_standard_errors_are_those_of_the_linear_estimator(rng, shape, free):
    X, y = regression(rng, *shape)
    s, lam = rng.uniform(0.5, 2, len(X)), rng.uniform(20, 50, shape[1])
    lam[:free] = 0
    fit = quadopt.ridge(X, y, lam, fit_intercept=True, sample_weight=s)
    summary = fit.summary(X, y, s)
    Z = np.sqrt(s)[:, None] * np.column_stack([X, np.ones(len(X))])
    estimator = np.linalg.solve(Z.T @ Z + np.diag(np.append(lam, 0)), Z.T)
    hat, squares = Z @ estimator, s @ (y - fit.predict(X)) ** 2
    noise = squares / np.sum((np.eye(len(X)) - hat) ** 2)
    errors = np.append(summary.std_error, summary.intercept_std_error)
    np.testing.assert_allclose(errors, np.sqrt(noise * (estimator**2).sum(axis=1)))
    assert summary.df == pytest.approx(np.trace(hat))
    assert summary.r_squared == pytest.approx(
        1 - squares / (s @ (y - np.average(y, weights=s)) ** 2)
    )
    with pytest.raises(ValueError, match="that the fit was made from"):
        fit.summary(X, y)


@pytest.mark.parametrize("function", [quadopt.ridge, quadopt.ridge_cv, quadopt.bayesian_ridge])
def test_a_fit_does_not_keep_x_alive(rng, function):
    X, y = regression(rng, 30, 4)
    fit, alive = function(X, y, 1.0), weakref.ref(X)
    del X
    gc.collect()
    assert fit.coef.shape == (4,)
    assert alive() is None


def test_names_stay_text(rng):
    X, y = regression(rng, 30, 2, k=2)
    X, y = pd.DataFrame(X, columns=["<b>", "$a$"]), pd.DataFrame(y, columns=["<i>", "y"])
    summary = quadopt.ridge(X, y, 1.0).summary(X[["$a$", "<b>"]], y)
    assert all(name in str(summary) for name in ("<b>", "$a$", "<i>"))
    assert not any(name in summary._repr_html_() for name in ("<b>", "$a$", "<i>"))


def test_real_tables(data):
    gasoline = pd.read_csv(data / "tables" / "gasoline.csv")
    housing = pd.get_dummies(pd.read_csv(data / "tables" / "housing.csv").dropna())
    for X, y, least in (
        (*hitters(data), 0.5),
        (gasoline.drop(columns="octane"), gasoline.octane, 0.98),
        (housing.drop(columns="median_house_value"), housing.median_house_value, 0.64),
    ):
        for function in quadopt.ridge_cv, quadopt.bayesian_ridge:
            summary = function(X, y, fit_intercept=True, standardize=True).summary(X, y)
            assert summary.names == list(X)
            assert summary.r_squared > least - 0.04
