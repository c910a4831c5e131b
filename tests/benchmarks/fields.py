"""The sweep's workloads from particular fields, each beside what its users run today."""

import tempfile
from pathlib import Path

import joblib
import numpy as np
import osqp
import pandas as pd
import scipy
import statsmodels.api as sm
from scipy import linalg, ndimage, optimize, sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import LinearOperator, cg, lsqr, splu, spsolve
from sklearn import linear_model as lm
from sklearn.model_selection import GridSearchCV
from statsmodels.regression.rolling import RollingOLS

import quadopt
import quadopt.sklearn as ours
from quadopt import differences, ridge
from tests.helpers import grid, regression, spd, zipf
from tests.programs import portfolio

RNG = np.random.default_rng(11)
CENTRED, ALPHAS = {"fit_intercept": True}, np.geomspace(1e-2, 1e5, 15)


def text():
    for n, d, k in (700, 5000, 4), (11_000, 60_000, 20):
        X = zipf(RNG, n, d, 80)[0]
        X = sparse.diags_array(1 / sparse.linalg.norm(X, axis=1)) @ X
        labels, s = (X @ RNG.standard_normal((d, k))).argmax(axis=1), RNG.uniform(0.5, 2, n)
        yield (
            f"{n:,} × {d:,} documents, {k} classes, weights",
            lambda: ours.RidgeClassifier().fit(X, labels, s),
            lambda: lm.RidgeClassifier(tol=1e-10).fit(X, labels, s),
        )
    X, y = zipf(RNG, 9000, 30_000)
    yield (
        "9,000 × 30,000 counts, 3 folds",
        lambda: quadopt.ridge_cv(X, y, [1, 10, 100], cv=3, **CENTRED),
        lambda: GridSearchCV(lm.Ridge(tol=1e-10), {"alpha": [1, 10, 100]}, cv=3).fit(X, y),
    )
    frame = pd.get_dummies(pd.Series(RNG.integers(300, size=60_000)).astype(str), sparse=True)
    frame["age"], y = RNG.uniform(20, 70, 60_000), RNG.standard_normal(60_000)
    yield (
        "60,000 × 300 sparse dummies and a number",
        lambda: ours.Ridge().fit(frame, y),
        lambda: lm.Ridge(tol=1e-10).fit(frame, y),
    )


def neuroimaging():
    for n, d, k in (240, 12, 30_000), (3000, 800, 4000), (300, 20_000, 50), (400, 3000, 2000):
        X, Y = (M.astype(np.float32) for M in regression(RNG, n, d, k, spread=0.2))
        # Only its float64 fit is as accurate.
        yield (
            f"{n:,} × {d:,}, {k:,} float32 voxels",
            lambda: ridge(X, Y, 100.0, **CENTRED),
            lambda: lm.Ridge(100.0).fit(X.astype(float), Y.astype(float)),
        )
    X, Y = regression(RNG, 900, 300, 3000, spread=0.2)
    Y += RNG.standard_normal(Y.shape) * 10 ** RNG.uniform(0, 2, 3000)
    yield (
        "900 × 300, a penalty for each of 3,000 voxels",
        lambda: quadopt.ridge_cv(X, Y, ALPHAS, per_target=True, **CENTRED),
        lambda: lm.RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y),
    )
    lam = 10.0 ** RNG.integers(4, size=(3, 40)).repeat(100, axis=0)
    yield (
        "900 × 300, a penalty for each band and each of 40 voxels",
        lambda: ridge(X, Y[:, :40], lam),
        lambda: [
            linalg.solve(G + np.diag(each), X.T @ y, assume_a="pos")
            for G in [X.T @ X]
            for each, y in zip(lam.T, Y.T)
        ],
    )


def spectroscopy():
    for n, d in (60, 401), (300, 1500):
        X = (
            ndimage.gaussian_filter1d(RNG.standard_normal((n, d)), 8)
            + 1e-3 * RNG.random((n, d))
            + 1
        )
        y, D = X[:, d // 3] + 0.01 * RNG.standard_normal(n), differences(d)
        yield (
            f"{n} × {d:,} spectra, leave-one-out",
            lambda: quadopt.ridge_cv(X, y, ALPHAS, **CENTRED),
            lambda: lm.RidgeCV(ALPHAS).fit(X, y),
        )
        yield (
            f"{n} × {d:,} spectra, smooth coefficients",
            lambda: ridge(X, y, 1e3, penalty=D),
            lambda: linalg.solve(X.T @ X + 1e3 * (D.T @ D), X.T @ y, assume_a="pos"),
        )
    for n in 900, 40_000:
        y, s, D = RNG.standard_normal(n).cumsum(), RNG.choice([0.01, 0.99], n), differences(n)
        X = sparse.eye_array(n, format="csr")
        yield (
            f"a baseline of {n:,} points",
            lambda: ridge(X, y, 1e5, penalty=D, sample_weight=s),
            lambda: spsolve((sparse.diags_array(s) + 1e5 * D.T @ D).tocsc(), s * y),
        )
    x = np.sort(RNG.random(3000))
    y, X, D = (
        np.sin(9 * x) + RNG.random(3000),
        BSpline.design_matrix(x, np.linspace(-0.1, 1.1, 61), 3),
        differences(57),
    )
    yield (
        "a spline through 3,000 points, its penalty chosen",
        lambda: quadopt.ridge_cv(X, y, penalty=D),
        lambda: scipy.interpolate.make_smoothing_spline(x, y),
    )


def genomics():
    for n, d in (200, 8000), (1200, 60_000):
        X = RNG.binomial(2, RNG.uniform(0.05, 0.5, d), (n, d)).astype(np.int8)
        y, free = (
            X[:, :200] @ RNG.standard_normal(200) + 5 * RNG.standard_normal(n),
            np.arange(d) >= 5,
        )
        title = f"{n:,} × {d:,} int8 genotypes"
        yield title, lambda: ridge(X, y, 1e4, **CENTRED), lambda: lm.Ridge(1e4).fit(X, y)
        yield (
            f"{title}, 5 free covariates",
            lambda: ridge(X, y, 1e4, penalty=free, **CENTRED),
            lambda: lm.Ridge(1e4).fit(X * np.where(free, 1, 1e4), y),
        )
        yield (
            f"{title}, a prior",
            lambda: ridge(X, y, 1e4, prior=0.01, **CENTRED),
            lambda: lm.Ridge(1e4).fit(X, y - X @ np.full(d, 0.01)),
        )
        yield (
            f"{title}, leave-one-out",
            lambda: quadopt.ridge_cv(X, y, ALPHAS, **CENTRED),
            lambda: lm.RidgeCV(ALPHAS).fit(X, y),
        )


def by_osqp(A, b, C, lo, hi):
    solver = osqp.OSQP()
    data = sparse.csc_matrix(np.triu(A)), -b, sparse.csc_matrix(C), lo, hi
    solver.setup(*data, eps_abs=1e-9, eps_rel=1e-9, max_iter=10**5, verbose=False)
    return solver.solve(raise_error=False)


def finance():
    for n, d in (250, 4), (300_000, 25):
        X, y = regression(RNG, n, d)
        frame, firms = pd.DataFrame(X).add_prefix("x"), RNG.integers(max(n // 100, 20), size=n)
        for title, mine, theirs in (
            ("classical", {}, {}),
            ("HC3", {"errors": "HC3"}, {"cov_type": "HC3"}),
            (
                "clustered",
                {"clusters": firms},
                {"cov_type": "cluster", "cov_kwds": {"groups": firms}},
            ),
        ):
            yield (
                f"{n:,} × {d} frame, {title} errors",
                lambda: ridge(frame, y, 0, **CENTRED).summary(frame, y, **mine).interval(),
                lambda: sm.OLS(y, sm.add_constant(frame)).fit(**theirs).conf_int(),
            )
        yield (
            f"{n:,} × {d} frame, by firm",
            lambda: quadopt.ridge_by_group(frame, y, 0, firms),
            lambda: [np.linalg.lstsq(X[i], y[i]) for i in frame.groupby(firms).indices.values()],
        )
    for n in 500, 20_000:
        X, y = regression(RNG, n, 3)
        yield (
            f"a rolling beta over {n:,} days",
            lambda: quadopt.rolling_ridge(X, y, 0, 60, **CENTRED),
            lambda: RollingOLS(y, sm.add_constant(X), 60).fit(params_only=True),
        )
    for assets in 30, 300:
        A, b, limits = portfolio(RNG, assets)
        (C, lo, hi), every = limits["constraints"], np.eye(assets)
        rows = np.vstack([C, every]), np.append(lo, 0 * b), np.append(hi, 0 * b + np.inf)
        yield (
            f"{assets} assets",
            lambda: quadopt.solve(A, b, **limits),
            lambda: by_osqp(A, b, *rows),
        )


def imaging():
    for side in 48, 200:
        d, y = side**2, RNG.random(side**2)

        def blur(v):
            return ndimage.gaussian_filter(v.reshape(side, side), 1.5, mode="wrap").ravel()

        X = LinearOperator((d, d), blur, blur, dtype=float)
        yield f"deblur {side}²", lambda: ridge(X, y, 1e-2), lambda: lsqr(X, y, 0.1, 1e-12, 1e-12)
        step, same, s = differences(side, 1), sparse.eye_array(side), 1.0 * (RNG.random(d) < 0.3)
        D = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)], "csr")
        yield (
            f"inpaint {side}²",
            lambda: ridge(sparse.eye_array(d), y, 2.0, penalty=D, sample_weight=s),
            lambda: spsolve((sparse.diags_array(s) + 2 * D.T @ D).tocsc(), s * y),
        )
    for pixels in 20, 20_000:
        X = RNG.random((100, 6)).cumsum(axis=0)
        Y = (X @ RNG.dirichlet(np.full(6, 0.3), pixels).T + 0.1 * RNG.random((100, pixels))).astype(
            "f4"
        )
        yield (
            f"unmix {pixels:,} float32 pixels",
            lambda: ridge(X, Y, 0, lower=0),
            lambda: [optimize.nnls(X, y) for y in Y.T],
        )


def meshes():
    for side, dimensions in (30, 2), (260, 2), (24, 3):
        A = sparse.csc_array(grid(side, dimensions))
        b = RNG.standard_normal(A.shape[0])
        yield (
            f"log-determinant, {side}^{dimensions}",
            lambda: quadopt.factorize(A).logdet(),
            lambda: np.log(abs(splu(A, "MMD_AT_PLUS_A", 0).U.diagonal())).sum(),
        )
        free = sparse.csc_array(A - sparse.diags_array(A.sum(axis=1)))
        yield (
            f"Neumann, {side}^{dimensions}",
            lambda: quadopt.solve(free, b - b.mean(), null_space=np.ones(len(b))),
            lambda: spsolve(free[1:, 1:], (b - b.mean())[1:]),
        )
        edge = np.arange(len(b)) < side
        lower, upper = np.where(edge, 1, -np.inf), np.where(edge, 1, np.inf)
        yield (
            f"fixed values, {side}^{dimensions}",
            lambda: quadopt.solve(A, b, lower=lower, upper=upper),
            lambda: spsolve(A[side:, side:], (b - A @ edge)[side:]),
        )


def graphs():
    for n in 1500, 80_000:
        points = RNG.random((n, 3))
        distances, near = scipy.spatial.KDTree(points).query(points, 8)
        links = sparse.csr_array(
            (
                np.exp(-((distances / distances.mean()) ** 2)).ravel(),
                near.ravel(),
                8 * np.arange(n + 1),
            )
        )
        seeds = 1.0 * (RNG.random(n) < 0.01)
        A = sparse.csr_array(sparse.csgraph.laplacian(links + links.T) + sparse.diags_array(seeds))
        b, M = seeds * points[:, 0], sparse.diags_array(1 / A.diagonal())
        yield (
            f"spread labels over {n:,} neighbours",
            lambda: quadopt.solve(A, b, tol=1e-10),
            lambda: cg(A, b, rtol=1e-10, M=M),
        )


def control():
    for d in 12, 120:
        A, b, C = spd(RNG, d, 1e3), 100 * RNG.standard_normal(d), np.tril(np.ones((d, d)))
        limits = C, np.full(d, -1.0), np.ones(d)
        yield (
            f"{d} moves with limits on their sums",
            lambda: quadopt.solve(A, b, constraints=limits),
            lambda: by_osqp(A, b, *limits),
        )
    n = 4000
    C = sparse.hstack([differences(n + 1, 1)[:, 1:], -0.1 * sparse.eye_array(n)], "csr")
    A, b, target = sparse.eye_array(2 * n, format="csr"), RNG.random(2 * n), np.zeros(n)
    yield (
        "tracking over 4,000 steps, with equalities",
        lambda: quadopt.solve(A, b, constraints=(C, target, target)),
        lambda: spsolve(
            sparse.block_array([[A, C.T], [C, None]], format="csc"), np.append(b, target)
        ),
    )
    for m in 50, 30_000:
        S, B = RNG.standard_normal((m, 9, 6)), RNG.standard_normal((m, 6, 3))
        A = S.transpose(0, 2, 1) @ S
        yield f"{m:,} Kalman gains", lambda: quadopt.solve(A, B), lambda: np.linalg.solve(A, B)


def storage():
    X, Y = regression(RNG, 400, 300, 2000)
    fit, model = ridge(X, Y, 1.0), lm.Ridge().fit(X, Y)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        yield (
            "save and load 300 × 2,000 coefficients",
            lambda: fit.save(path) or quadopt.load(path),
            lambda: joblib.dump(model, path) and joblib.load(path),
        )


FIELDS = (
    text,
    neuroimaging,
    spectroscopy,
    genomics,
    finance,
    imaging,
    meshes,
    graphs,
    control,
    storage,
)
