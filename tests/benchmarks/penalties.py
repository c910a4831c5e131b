"""Smoothers, bands and operators. It needs SciPy 1.18 and himalaya."""

import time

import numpy as np
from scipy import ndimage, signal, sparse
from scipy.sparse.linalg import LinearOperator, lsqr

import quadopt
from tests.benchmarks.harness import race
from tests.helpers import error


def smoothers():
    def case(n, order):
        truth = np.sin(np.linspace(0, 20, n))
        y = truth + 0.3 * np.random.default_rng(0).standard_normal(n)

        def ours(function, *lam):
            X, D = sparse.eye_array(n, format="csr"), quadopt.differences(n, order)
            return function(X, y, *lam, penalty=D).coef

        for lam in 1e4, 1e10:
            contenders = {
                "quadopt": lambda lam=lam: ours(quadopt.ridge, lam),
                "SciPy": lambda lam=lam: signal.whittaker_henderson(y, lamb=lam, order=order).x,
            }
            w = contenders["quadopt"]()
            race(
                f"{n:,} points, order {order}, lam {lam:g}", contenders, lambda v, w=w: error(v, w)
            )
        contenders = {
            "quadopt, evidence": lambda: ours(quadopt.bayesian_ridge),
            "quadopt, leave-one-out": lambda: ours(quadopt.ridge_cv),
            "SciPy, REML": lambda: signal.whittaker_henderson(y, order=order).x,
        }
        race(f"{n:,} points, order {order}, lam chosen", contenders, lambda v: error(v, truth))

    for shape in (100_000, 2), (100_000, 3), (1_000_000, 2):
        case(*shape)


def voxels(rng, n=2000, d=1500, k=2000):
    """Three bands of correlated features, of which each target uses its own mixture."""
    X = rng.standard_normal((n + 1000, d))
    X[:, 1:] += 0.7 * X[:, :-1]
    bands = np.repeat(np.arange(3), d // 3)
    W = rng.standard_normal((d, k)) * np.sqrt(rng.dirichlet(np.full(3, 0.3), k).T[bands] * 2 / d)
    Y = X @ (W * rng.uniform(0.2, 1.5, k)) + rng.standard_normal((len(X), k))
    X *= np.array([1, 5, 0.3])[bands]
    return X[:n], Y[:n], X[n:], Y[n:], bands


def banded(iterations=(10, 30)):
    """Each is run once, as it takes minutes. himalaya's default is 100 iterations."""
    from himalaya.ridge import GroupRidgeCV

    X, Y, X_new, Y_new, bands = voxels(np.random.default_rng(0))

    def timed(name, fit):
        start, model = time.perf_counter(), fit()
        seconds, wrong = time.perf_counter() - start, np.mean((model.predict(X_new) - Y_new) ** 2)
        print(f"{name:<28}{seconds:8.1f} s, held-out error {wrong:.4f}", flush=True)

    timed("quadopt", lambda: quadopt.ridge_cv(X, Y, bands=bands, per_target=True))
    for count in iterations:
        search = {"n_iter": count, "alphas": np.logspace(0, 6, 13), "progress_bar": False}
        peer = GroupRidgeCV(bands, solver_params=search, random_state=0)
        timed(f"himalaya, {count} iterations", lambda peer=peer: peer.fit(X, Y))


def deblurring():
    shape, rng = (256, 256), np.random.default_rng(0)

    def blur(v):
        return ndimage.gaussian_filter(v.reshape(shape), 2, mode="wrap").ravel()

    X = LinearOperator((256**2,) * 2, blur, blur, dtype=float)
    y = blur(1.0 * (blur(rng.standard_normal(shape)) > 0)) + 0.01 * rng.standard_normal(256**2)
    gain = np.fft.fft2(blur(np.eye(1, 256**2)).reshape(shape))
    w = np.fft.ifft2(gain * np.fft.fft2(y.reshape(shape)) / (gain**2 + 1e-3)).real.ravel()
    contenders = {
        "quadopt": lambda: quadopt.ridge(X, y, 1e-3).coef,
        "lsqr": lambda: lsqr(X, y, 1e-3**0.5, 1e-12, 1e-12)[0],
    }
    race("deblurring 256 × 256", contenders, lambda found: error(found, w))


def run():
    for part in smoothers, deblurring, banded:
        part()
