"""Cross-validation and Bayesian ridge. himalaya joins in where it is installed."""

from importlib.util import find_spec

import numpy as np
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.model_selection import KFold

import quadopt
from tests.benchmarks.harness import race
from tests.benchmarks.ridge import reference
from tests.helpers import error, regression

LAMS = np.geomspace(1e-3, 1e5, 100)


def cross_validation(n, d, cv):
    X, y = regression(np.random.default_rng(0), n, d)

    def ours():
        fit = quadopt.ridge_cv(X, y, LAMS, cv=cv, fit_intercept=True)
        return fit.coef, fit.lam

    def theirs():
        fit = RidgeCV(LAMS, cv=cv).fit(X, y)
        return fit.coef_, fit.alpha_

    title = f"{cv or 'leave-one-out'}{' folds' if cv else ''}, {n:,} × {d:,}, 100 penalties"
    race(title, {"quadopt": ours, "RidgeCV": theirs}, lambda r: error(r[0], reference(X, y, r[1])))


def leave_one_out():
    cross_validation(20_000, 300, None)
    cross_validation(500, 10_000, None)


def folds():
    cross_validation(20_000, 300, 5)


def many_targets():
    rng = np.random.default_rng(0)
    X, y = regression(rng, 3000, 1000, k=5000)
    y += rng.standard_normal(y.shape) * np.geomspace(1, 300, 5000)
    lams = np.geomspace(1e-2, 1e6, 20)

    def ours():
        fit = quadopt.ridge_cv(X, y, lams, cv=5, per_target=True, fit_intercept=True)
        return fit.coef, fit.lam[0]

    def theirs():
        from himalaya.ridge import RidgeCV

        fit = RidgeCV(lams, fit_intercept=True, cv=KFold(5)).fit(X, y)
        return fit.coef_, fit.best_alphas_

    contenders = {"quadopt": ours} | ({"himalaya": theirs} if find_spec("himalaya") else {})
    title = "5 folds, 3,000 × 1,000, 5,000 targets, 20 penalties"
    race(title, contenders, lambda r: error(r[0][:, 9], reference(X, y[:, 9], r[1][9])))


def bayesian():
    X, y = regression(np.random.default_rng(0), 20_000, 300)

    def ours():
        fit = quadopt.bayesian_ridge(X, y, fit_intercept=True)
        return fit.coef, fit.lam

    def theirs():
        fit = BayesianRidge().fit(X, y)
        return fit.coef_, fit.lambda_ / fit.alpha_

    contenders = {"quadopt": ours, "BayesianRidge": theirs}
    race("Bayesian, 20,000 × 300", contenders, lambda r: error(r[0], reference(X, y, r[1])))


def run():
    for part in leave_one_out, folds, many_targets, bayesian:
        part()
