"""Stacks, groups, rolling windows and many targets. It needs polars-ds and polars-ols."""

import numpy as np
import polars as pl
import polars_ds
import polars_ols  # noqa: F401  (it registers an expression namespace)
from scipy import optimize, sparse
from sklearn.linear_model import Ridge

import quadopt
from tests.benchmarks.harness import measure, race
from tests.helpers import error, qr_ridge, regression, zipf

rng = np.random.default_rng(0)


def stacks():
    def case(m, d):
        S, w = rng.standard_normal((m, d + 3, d)) + 0.5, rng.standard_normal((m, d, 1))
        A = S.transpose(0, 2, 1) @ S + np.eye(d)
        b = A @ w
        contenders = {
            "quadopt": lambda: quadopt.solve(A, b).w,
            "numpy": lambda: np.linalg.solve(A, b),
        }
        race(f"{m:,} of order {d}", contenders, lambda found: error(found[..., 0].T, w[..., 0].T))

    for m, d in (300_000, 3), (100_000, 6), (50_000, 13), (20_000, 32), (5000, 64), (2000, 128):
        case(m, d)


def _table(n, d):
    X, y = regression(rng, n, d)
    names = [f"x{j}" for j in range(d)]
    return X, y, names, pl.DataFrame(X, names).with_columns(y=y)


def groups():
    def case(n, title, labels):
        X, y, names, frame = _table(n, 8)
        frame, first = frame.with_columns(g=labels), labels == labels.min()
        theirs = polars_ds.lin_reg(*names, target="y", l2_reg=1.0)
        contenders = {
            "quadopt": lambda: quadopt.ridge_by_group(
                frame[names], frame["y"], 1.0, frame["g"]
            ).coefs[0],
            "polars-ds": lambda: frame.group_by("g").agg(theirs).sort("g")[0, 1].to_numpy(),
        }
        w = qr_ridge(X[first], y[first], 1.0)[0]
        race(f"{n:,} × 8 in {n // 50:,} groups, {title}", contenders, lambda found: error(found, w))

    for n in 500_000, 5_000_000:
        case(n, "sorted", np.arange(n) // 50)
        case(n, "shuffled", rng.permutation(n) // 50)


def rolling():
    def case(n, d, window):
        X, y, names, frame = _table(n, d)
        ds = polars_ds.rolling_lin_reg(*names, target="y", window_size=window, l2_reg=1.0).alias(
            "f"
        )
        ols = pl.col("y").least_squares.rolling_ols(
            *names, window_size=window, alpha=1.0, mode="coefficients"
        )
        contenders = {
            "quadopt": lambda: quadopt.rolling_ridge(frame[names], frame["y"], 1.0, window).coefs[
                -1
            ],
            "polars-ds": lambda: frame.select(ds)[-1, 0]["coeffs"],
            "polars-ols": lambda: list(frame.select(ols)[-1, 0].values()),
        }
        w = qr_ridge(X[-window:], y[-window:], 1.0)[0]
        race(f"{n:,} × {d}, window {window:,}", contenders, lambda found: error(np.array(found), w))

    for shape in (500_000, 2, 250), (500_000, 8, 250), (500_000, 20, 250), (500_000, 8, 50_000):
        case(*shape)
    case(5_000_000, 8, 250)


def unmixing():
    X = np.exp(-((np.linspace(0, 1, 200)[:, None] - np.linspace(0, 1, 12)) ** 2) / 0.02) + 0.1
    Y = X @ rng.dirichlet(np.full(12, 0.3), 5000).T + 0.01 * rng.standard_normal((200, 5000))
    contenders = {
        "quadopt": lambda: quadopt.ridge(X, Y, 0, lower=0).coef,
        "a loop of nnls": lambda: np.transpose([optimize.nnls(X, y)[0] for y in Y.T]),
    }
    W = contenders["a loop of nnls"]()
    race("w >= 0, 200 × 12, 5,000 targets", contenders, lambda found: error(found, W))


def wide():
    X, Y = regression(rng, 600, 2000, 3000)
    for kind in np.float64, np.float32:
        X, Y = X.astype(kind), Y.astype(kind)
        X64, Y64 = X.astype(float), Y.astype(float)
        contenders = {
            "quadopt": lambda X=X, Y=Y: quadopt.ridge(X, Y, 10.0, fit_intercept=True).coef,
            "scikit-learn, float64": lambda X=X64, Y=Y64: Ridge(10.0).fit(X, Y).coef_.T,
        }
        W = qr_ridge(X, Y[:, :3], 10.0, True)[0]
        race(
            f"600 × 2,000, 3,000 targets, {kind.__name__}",
            contenders,
            lambda w, W=W: error(w[:, :3], W),
        )


def hashed_text():
    X, y = zipf(rng, 8000, 50_000)
    X = sparse.csr_array(
        (X.data, rng.choice(2**20, 50_000)[X.indices].astype("i4"), X.indptr), (8000, 2**20)
    )
    X.sum_duplicates()
    contenders = {
        "quadopt": lambda: quadopt.ridge(X, y, 1.0, fit_intercept=True).coef,
        "scikit-learn": lambda: Ridge(1.0, tol=1e-10).fit(X, y).coef_,
    }
    w = Ridge(1.0, tol=1e-14).fit(X, y).coef_
    race("8,000 × 2^20 hashed columns", contenders, lambda found: error(found, w))


def leverage():
    X, y = regression(rng, 2000, 400)
    for entry in 1.0, 1e4:
        X[:, 5:] = entry * np.eye(2000, 395)
        lams = np.geomspace(1e-2, 1e2, 20)
        seconds = measure(lambda lams=lams: quadopt.ridge_cv(X, y, lams, fit_intercept=True))[1]
        print(f"leave-one-out, 395 columns with one entry of {entry:g}: {seconds:.2f} s")


def run():
    for part in stacks, groups, rolling, unmixing, wide, hashed_text, leverage:
        part()
