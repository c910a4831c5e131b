"""Dense ridge with an intercept, on correlated and unevenly scaled columns."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import scipy.linalg
from sklearn.linear_model import Ridge

import quadopt
from tests.benchmarks.harness import measure, race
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


def limits():
    """Shapes and tables beside the least that a fit needs: a float32 product, and a pass over X."""

    def one(X, y, table=None):
        given, single, v = X if table is None else table, X.astype("f4"), np.ones(X.shape[1])
        single = single if len(X) > X.shape[1] else single.T
        fit, peer = quadopt.ridge(given, y, 1.0, fit_intercept=True), Ridge(1.0).fit(given, y)
        ours, theirs, product, read, predict, predicted = (
            measure(function, 5)[1]
            for function in (
                lambda: quadopt.ridge(given, y, 1.0, fit_intercept=True),
                lambda: Ridge(1.0).fit(given, y),
                lambda: single.T @ single,
                lambda: X @ v,
                lambda: fit.predict(given),
                lambda: peer.predict(given),
            )
        )
        print(
            f"{X.shape!s:<15}{type(given).__module__.split('.')[0]:<8}{1000 * ours:>8.1f} ms"
            f"{theirs / ours:>6.2f}× scikit-learn,{ours / (product + read):>5.2f} times the limit;"
            f" predict{predicted / predict:>5.2f}×,{predict / read:>5.2f} passes"
        )

    rng = np.random.default_rng(0)
    large = (1500, 24_000), (120_000, 640), (400_000, 150), (600, 60_000), (30_000, 1200)
    for shape in *large, (5000, 60), (12_000, 40), (30_000, 40), (20_000, 120), (60_000, 25):
        one(*regression(rng, *shape))
    for shape in (20_000, 50), (300_000, 40), (60_000, 300):
        X, y = regression(rng, *shape)
        columns = {f"x{j}": X[:, j].copy() for j in range(X.shape[1])}
        one(X, y, pd.DataFrame(columns))
        one(X, y, pl.DataFrame(columns))


def run():
    for shape in SHAPES:
        case(*shape)
    limits()
