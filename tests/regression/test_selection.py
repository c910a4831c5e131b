"""Paths and cross-validation against brute-force refits."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit

import quadopt
from quadopt.linalg import memory
from quadopt.regression.selection import folds
from tests.helpers import error, qr_ridge, regression

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def brute_force(X, y, lams, splits, intercept, weights=None, units=1.0):
    s = np.ones(len(X)) if weights is None else weights
    splits, out = list(splits), []
    for lam in lams:
        total = 0.0
        for train, test in splits:
            coef, constant = qr_ridge(X[train], y[train], lam * units, intercept, s[train])
            total = total + s[test] @ (y[test] - X[test] @ coef - constant) ** 2
        out.append(total / sum(s[test].sum() for _, test in splits))
    return np.array(out)


def hard_case(name):
    """Return X, y, the weights and the penalties."""
    rng = np.random.default_rng(1)
    shape = {"wide": (20, 60), "square": (20, 19)}.get(name.split(",")[0], (40, 6))
    X, y = regression(rng, *shape)
    weights, lams = None, [10.0, 1e-6, 0.1]
    if "large" in name:
        X, y = 1e4 * rng.standard_normal(shape), rng.standard_normal(len(y))
    if "timestamp" in name:
        X[:, 2] = 1.7e12 + 1e9 * rng.standard_normal(len(y))
    if "powers" in name:
        X = rng.uniform(0, 100, (40, 1)) ** np.arange(1, 8)
    if "repeated" in name:
        X[3], X[:, 1] = X[2], X[:, 0]
        lams[1] = 1e-4  # below this, the reference itself loses the eighth digit
    if "lone" in name:
        X[:, 0] = 1e3 * (np.arange(40) == 7)
    if "zero weights" in name:
        weights = rng.uniform(1, 2, len(y)) * (np.arange(len(y)) % 3 > 0)
    if "huge weights" in name:
        weights = np.geomspace(1e5, 1e11, len(y))
    if "one weight" in name:
        weights = np.where(np.arange(len(y)) == 5, 1e11, 1.0)
    return X, y, weights, lams


CASES = ["plain", "timestamp", "powers", "repeated", "lone", "zero weights", "huge weights"]
CASES += ["one weight", "square", "wide", "wide, large", "wide, timestamp", "wide, repeated"]
CASES += ["wide, zero weights", "wide, huge weights"]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("cv", [None, 4])
def test_errors_equal_brute_force(name, intercept, cv):
    X, y, weights, lams = hard_case(name)
    fit = quadopt.ridge_cv(X, y, lams, cv=cv, fit_intercept=intercept, sample_weight=weights)
    splits = (KFold(cv) if cv else LeaveOneOut()).split(X)
    np.testing.assert_allclose(
        fit.cv_error, brute_force(X, y, lams, splits, intercept, weights), 1e-8
    )
    assert fit.lam == lams[fit.cv_error.argmin()]
    alone = quadopt.ridge(X, y, fit.lam, fit_intercept=intercept, sample_weight=weights)
    assert error(fit.coef, alone.coef) < 1e-11


@pytest.mark.parametrize("name", [name for name in CASES if "repeated" not in name])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_path_is_the_fit_at_each_penalty(name, intercept):
    X, y, weights, lams = hard_case(name)
    path = quadopt.ridge_path(X, y, lams, fit_intercept=intercept, sample_weight=weights)
    for lam, coef, constant in zip(lams, path.coefs, path.intercepts):
        fit = quadopt.ridge(X, y, lam, fit_intercept=intercept, sample_weight=weights)
        assert error(coef, fit.coef, X.std(axis=0)) < 1e-9
        assert constant == pytest.approx(fit.intercept, rel=1e-7)


def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix(rng):
    X, y = regression(rng, 30, 5, k=2)
    path, Z = quadopt.ridge_path(X, y, [0, 7.0], fit_intercept=True), X - X.mean(axis=0)
    assert path.coefs.shape == (2, 5, 2)
    hat = Z @ np.linalg.solve(Z.T @ Z + 7 * np.eye(5), Z.T)
    np.testing.assert_allclose(path.df, [6, 1 + np.trace(hat)])


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize("shape", [(36, 5), (18, 40)])
@pytest.mark.parametrize(
    "cv",
    [
        None,
        3,
        KFold(3, shuffle=True, random_state=0),
        TimeSeriesSplit(3),
        ShuffleSplit(2, random_state=0),
        GroupKFold(3),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_every_option_together(rng, form, shape, cv):
    X, y = regression(rng, *shape, k=3)
    s, lams, groups = rng.uniform(0.1, 2, len(X)), [1.0, 30.0, 0.01], np.arange(len(X)) % 5
    groups = groups if isinstance(cv, GroupKFold) else None
    fit = quadopt.ridge_cv(
        form(X), y, lams, cv=cv, groups=groups, per_target=True,
        fit_intercept=True, sample_weight=s, standardize=True,
    )  # fmt: skip
    splitter = LeaveOneOut() if cv is None else KFold(3) if cv == 3 else cv
    units = np.average((X - np.average(X, 0, s)) ** 2, 0, s)
    expected = brute_force(X, y, lams, splitter.split(X, y, groups), True, s, units)
    np.testing.assert_allclose(fit.cv_error, expected, 1e-8)
    np.testing.assert_array_equal(fit.lam, [np.take(lams, expected.argmin(axis=0))])
    assert error(fit.coef[:, 1], qr_ridge(X, y[:, 1], fit.lam[0, 1] * units, True, s)[0]) < 1e-10


def test_large_input_and_many_targets(rng):
    X, y = regression(rng, 9000, 40, k=300)
    lams = np.geomspace(1e-3, 1e3, 3)
    fit = quadopt.ridge_cv(X, y, lams, cv=3, fit_intercept=True)
    expected = brute_force(X, y, lams, KFold(3).split(X), True).mean(axis=1)
    np.testing.assert_allclose(fit.cv_error, expected, 1e-8)
    Z = np.column_stack([X, np.ones(9000)])
    solved = np.linalg.solve(Z.T @ Z + np.diag([1.0] * 40 + [0]), Z.T)
    held_out = (y - Z @ (solved @ y)) / (1 - (Z * solved.T).sum(axis=1))[:, None]
    fit = quadopt.ridge_cv(X, y, [1.0], fit_intercept=True)
    assert fit.cv_error[0] == pytest.approx(np.mean(held_out**2), rel=1e-8)
    rows = np.mean(held_out**2, axis=1)
    assert fit.cv_std_error[0] == pytest.approx(rows.std(ddof=1) / np.sqrt(9000), rel=1e-6)


def test_many_distinct_penalties_share_one_decomposition(rng):
    X, y = regression(rng, 200, 10, k=20)
    lam = np.geomspace(1e-3, 1e3, 20)
    fit = quadopt.ridge(X, y, lam[None], fit_intercept=True)
    assert fit.solution.solver == "spectral"
    assert (
        error(fit.coef, np.transpose([qr_ridge(X, t, a, True)[0] for t, a in zip(y.T, lam)]))
        < 1e-11
    )


def test_the_default_grid_comes_from_the_spectrum(rng):
    X, y = 100 * rng.standard_normal((60, 50)), rng.standard_normal(60)
    with pytest.warns(UserWarning, match="at an end of lams"):
        narrow = quadopt.ridge_cv(X, y, [0.1, 1, 10])
    assert quadopt.ridge_cv(X, y).cv_error.min() < narrow.cv_error.min() / 2


@pytest.mark.parametrize("cv", [None, 5])
def test_the_winner_is_refined_and_the_one_standard_error_rule_is_cautious(rng, cv):
    X = rng.standard_normal((60, 30))
    y = X @ rng.standard_normal(30) + 4 * rng.standard_normal(60)
    fit = quadopt.ridge_cv(X, y, cv=cv)
    fine = quadopt.ridge_cv(X, y, np.geomspace(0.1, 1000, 2000), cv=cv)
    assert fit.lam == pytest.approx(fine.lam, rel=0.03)
    cautious, best = quadopt.ridge_cv(X, y, cv=cv, one_standard_error=True), fit.cv_error.argmin()
    within = fit.lams[fit.cv_error <= fit.cv_error[best] + fit.cv_std_error[best]]
    assert cautious.lam == within.max() > fit.lam


def test_sparse_x_too_large_for_folds_to_decompose(rng, monkeypatch):
    monkeypatch.setattr(folds, "SPARSE_LIMIT", 100)
    X, y = sparse.random_array((900, 600), density=0.02, rng=rng), rng.standard_normal(900)
    fit = quadopt.ridge_cv(X, y, [1.0, 9.0], cv=2, fit_intercept=True)
    expected = brute_force(X.toarray(), y, [1, 9], KFold(2).split(y), True)
    np.testing.assert_allclose(fit.cv_error, expected, 1e-8)
    assert quadopt.ridge_cv(X, y, cv=2).cv_error.min() < 1.01 * np.mean(y**2)
    quadopt.ridge_cv(X, y, [1.0])  # leave-one-out is limited by memory alone
    monkeypatch.setattr(memory, "TRIFLE", 0)
    monkeypatch.setattr(memory, "available", lambda: 10**7)
    for function in quadopt.ridge_cv, quadopt.ridge_path, quadopt.bayesian_ridge:
        with pytest.raises(MemoryError, match="cv=5"):
            function(X, y)


def test_constant_x_predicts_the_mean():
    y = np.arange(6.0)
    for X in np.ones((6, 2)), np.ones((6, 9)):
        for cv in (None, 3):
            assert quadopt.ridge_cv(X, y, cv=cv, fit_intercept=True).intercept == pytest.approx(2.5)
        assert not quadopt.ridge_path(X, y, fit_intercept=True).coefs.any()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lams": [1, -1]}, "lams at row 1 is negative"),
        ({"cv": 1}, "at least 2"),
        ({"cv": 9}, "at least 9 rows"),
        ({"cv": "loo"}, "cv must be"),
        ({"cv": [([0, 1], [7])]}, "split 0"),
        ({"cv": 2, "sample_weight": [1, 1, 0, 0]}, "no training rows"),
        ({"groups": [0, 0, 1, 1]}, "GroupKFold"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quadopt.ridge_cv(np.eye(4, 2), np.ones(4), **keywords)


def test_plots_keep_names_as_text(rng):
    X, y = regression(rng, 30, 2)
    frame = pd.DataFrame(X, columns=[r"$\oops$", "_x"])
    ax = quadopt.ridge_path(frame, y, [0, 1, 10]).plot()
    ax.figure.canvas.draw()
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(frame)
    fit = quadopt.ridge_cv(frame, y)
    np.testing.assert_array_equal(fit.plot().lines[0].get_ydata(), fit.cv_error)


def test_one_split_has_no_standard_error(rng):
    X, y = regression(rng, 30, 3)
    split = [(np.arange(20), np.arange(20, 30))]
    assert np.isnan(quadopt.ridge_cv(X, y, cv=split).cv_std_error).all()
    with pytest.raises(ValueError, match="two or more splits"):
        quadopt.ridge_cv(X, y, cv=split, one_standard_error=True)
