"""Dense ridge with an intercept, on correlated and unevenly scaled columns."""

from importlib.util import find_spec

import numpy as np
import scipy.linalg
from sklearn.linear_model import Ridge

import quadopt
from tests.benchmarks.harness import race
from tests.helpers import error, regression

SHAPES = [(100, 10), (10**6, 20), (10**6, 100), (200_000, 500), (50_000, 2000), (2000, 20_000)]


def reference(X, y, lam):
    """Float64 normal equations, refined against the centred data."""
    Z, T = X - X.mean(axis=0), y - y.mean(axis=0)
    tall = len(Z) > Z.shape[1]
    G = Z.T @ Z if tall else Z @ Z.T
    factor = scipy.linalg.cho_factor(G + lam * np.eye(len(G)))
    x = np.zeros((len(G), *y.shape[1:]))
    for _ in range(4):
        r = Z.T @ (T - Z @ x) if tall else T - Z @ (Z.T @ x)
        x += scipy.linalg.cho_solve(factor, r - lam * x)
    return x if tall else Z.T @ x


def case(n, d):
    X, y = regression(np.random.default_rng(n + d), n, d)
    contenders = {
        "quadopt": lambda: quadopt.ridge(X, y, 1.0, fit_intercept=True).coef,
        "scikit-learn": lambda: Ridge(1.0).fit(X, y).coef_,
    }
    if n > d:  # it has no intercept, so its error is that of another model
        contenders["one-liner"] = lambda: np.linalg.solve(X.T @ X + np.eye(d), X.T @ y)
    else:
        contenders["one-liner, dual"] = lambda: X.T @ np.linalg.solve(X @ X.T + np.eye(n), y)
    if find_spec("sklearnex") and n > d:
        from sklearnex.linear_model import Ridge as Intel

        contenders["scikit-learn-intelex"] = lambda: Intel(1.0).fit(X, y).coef_
    coef = reference(X, y, 1.0)
    race(f"ridge {n:,} × {d:,} ({X.nbytes / 1e6:,.0f} MB)", contenders, lambda w: error(w, coef))


def run():
    for shape in SHAPES:
        case(*shape)
