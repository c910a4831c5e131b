"""Hunt for successes that break the accuracy promise: python -m tests.stress COUNT [SEED].

Answers come from Householder QR and Cholesky in extended precision. The test suite runs a short
campaign; set NUMBA_BOUNDSCHECK=1 and a scratch NUMBA_CACHE_DIR to check the kernels' indices too.
"""

import sys
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.linalg
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import Cholesky, ConjugateGradient, GradientDescent
from tests.helpers import error, qr_ridge, spd

EPS, LONG = 2.0**-52, np.longdouble
OUTCOMES = Counter()
LAYOUTS = [
    np.array,
    np.asfortranarray,
    lambda M: np.repeat(M, 2, axis=1)[:, ::2],
    sparse.csr_array,
    sparse.coo_array,
]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def back_substitute(R, c):
    w = c.copy()
    for j in reversed(range(len(w))):
        w[j] = (w[j] - R[j, j + 1 :] @ w[j + 1 :]) / R[j, j]
    return w


def long_solve(A, b):
    M = np.column_stack([A, b]).astype(LONG)
    for j in range(len(A) - 1):
        M[j + 1 :] -= np.outer(M[j + 1 :, j] / M[j, j], M[j])
    return back_substitute(M[:, :-1], M[:, -1]).astype(float)


def long_ridge(X, y, lam, intercept, s):
    """Return the fit, the columns' lengths and the least-squares condition number."""
    d, M, s = X.shape[1], np.column_stack([X, y]).astype(LONG), s.astype(LONG)
    if intercept:
        M -= M[s.argmax()].copy()
        M -= s @ M / s.sum()
    M = np.vstack(
        [
            np.sqrt(s)[:, None] * M,
            np.sqrt(np.broadcast_to(lam, d).astype(LONG))[:, None] * np.eye(d, d + 1),
        ]
    )
    scale = np.sqrt((M[:, :d] ** 2).sum(axis=0))
    if not scale.all():
        return None, None, np.inf
    values = np.linalg.svd((M[:, :d] / scale).astype(float), compute_uv=False)
    as_given = np.sqrt(s @ X.astype(LONG) ** 2) * (np.broadcast_to(lam, d) == 0) + scale
    if np.linalg.svd((M[:, :d] / as_given).astype(float), compute_uv=False)[-1] < 1e-13:
        return None, None, np.inf
    for j in range(d):
        v = M[j:, j].copy()
        v[0] += np.copysign(np.sqrt(v @ v), v[0])
        M[j:] -= np.outer(v, 2 * (v @ M[j:]) / (v @ v))
    w, residual = back_substitute(M[:d, :d], M[:d, d]), np.sqrt(M[d:, d] @ M[d:, d])
    size = np.sqrt(((scale * w) ** 2).sum()) or 1
    condition = values[0] / values[-1] * (1 + float(residual / size) / values[-1])
    return w.astype(float), scale.astype(float), condition


@contextmanager
def large_paths(rng):
    """Half the time, send small problems down the routes that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.5:
            patch.setattr("quadopt.regression.prepare.SMALL", 0)
            patch.setattr("quadopt.linalg.sparse.operator.DENSE_UP_TO", 0)
            for module in pick(
                rng, [], ["linalg.sparse.pattern", "linalg.sparse.operator", "solvers.cg"]
            ):
                patch.setattr(f"quadopt.{module}.COMPILED_FROM", 0)
        yield


def judge(kind, solution, found, allowed):
    floor = 1e-8 if solution.solver in ("cg", "gd") else 1e-11
    OUTCOMES[kind, "right" if solution.converged else "did not converge"] += 1
    assert not solution.converged or found <= max(floor, allowed), (found, allowed, solution)


def quadratic(rng):
    d = pick(rng, 1, 2, 3, 8, 20, 40)
    A = spd(rng, d, 10 ** rng.uniform(0, pick(rng, 3, 8, 17)))
    if rng.random() < 0.4:  # a weighted graph, barely grounded
        W = np.triu(10 ** rng.uniform(-3, 3, (d, d)) * (rng.random((d, d)) < 3 / d), 1)
        A = np.diag((W + W.T).sum(axis=0) + 10 ** rng.uniform(-10, 0, d)) - W - W.T
    units = 10 ** (pick(rng, 0, 0, 1, 8) * rng.uniform(-1, 1, d))
    A = (A * np.outer(units, units)).astype(pick(rng, float, float, np.float32)).astype(float)
    A *= 10.0 ** pick(rng, 0, 0, -120, 120)
    scale = np.sqrt(A.diagonal())
    b = pick(
        rng,
        rng.standard_normal(d),
        A @ rng.standard_normal(d),
        A @ (np.ones(d) / scale),
        np.eye(d)[0],
    )
    values = np.linalg.eigvalsh(A / np.outer(scale, scale))
    iterative = [
        "cg",
        "cg",
        ConjugateGradient(None),
        GradientDescent(momentum=True, preconditioner="jacobi"),
    ]
    solver = pick(rng, "auto", "cholesky", Cholesky("mixed"), *iterative)
    held, w0 = (
        pick(rng, *LAYOUTS, aslinearoperator)(A),
        pick(rng, None, None, rng.standard_normal(d) / scale),
    )
    try:
        solution = quadopt.solve(held, b, solver, w0=w0, max_iter=400, check=False)
    except quadopt.NotPositiveDefiniteError:
        OUTCOMES["quadratic", "refused"] += 1
        assert values[0] < 1e-13 * values[-1]
        return
    if values[0] < max(
        1e-15, EPS * values[-1]
    ):  # only an iterative solver may miss that there is no minimum
        assert solution.solver != "cholesky" or values[0] > 0
        OUTCOMES["quadratic", "singular, unseen"] += 1
        return
    w = long_solve(A, b)
    reference = error(scipy.linalg.cho_solve(scipy.linalg.cho_factor(A), b), w, scale)
    judge(
        "quadratic",
        solution,
        error(solution.w, w, scale),
        max(10 * reference, EPS * values[-1] / values[0]),
    )


def regression(rng):
    n, d = pick(rng, 1, 2, 5, 12, 40, 300), pick(rng, 1, 2, 4, 9, 25)
    X = rng.standard_normal((n, d))
    if rng.random() < 0.5:
        X = X @ spd(rng, d, 10 ** rng.uniform(0, 9))
        X /= np.abs(X).max()
    X = X * (rng.random((n, d)) < pick(rng, 1, 1, 0.4))
    y = (
        X @ rng.standard_normal(d)
        + pick(rng, 0, 1e-6, 1) * rng.standard_normal(n)
        + pick(rng, 0, 1e4)
    )
    X = (X + pick(rng, 0, 0, 3, 1e6) * rng.integers(2, size=d)) * 10 ** (
        pick(rng, 0, 1, 6) * rng.uniform(-1, 1, d)
    )
    if d > 1 and rng.random() < 0.15:
        X[:, 1] = pick(rng, X[:, 0], 0.1, 0.0)
    X = X.astype(pick(rng, float, float, np.float32))
    s = pick(
        rng,
        np.ones(n),
        np.ones(n),
        rng.uniform(0.1, 2, n),
        10 ** rng.uniform(-3, 3, n),
        1.0 * (np.arange(n) % 3 != 1),
    )
    lam = pick(
        rng, 0.0, 1.0, 10 ** rng.uniform(-10, 6), rng.uniform(0, 2, d) * (rng.random(d) < 0.8)
    )
    return X, y, lam, bool(rng.integers(2)), s


def ridge(rng):
    X, y, lam, intercept, s = regression(rng)
    held, solver = (
        pick(rng, *LAYOUTS)(X),
        pick(rng, "auto", "auto", Cholesky("mixed"), "cholesky", "cg"),
    )
    options = {"fit_intercept": intercept, "solver": solver, "check": False}
    if streamed := rng.random() < 0.2:
        stream = quadopt.RidgeAccumulator()
        for rows in np.array_split(np.arange(len(X)), pick(rng, 1, 3, 7)):
            stream.update(X[rows], y[rows], s[rows])
        fit = stream.fit(lam, **options)
    else:
        fit = quadopt.ridge(held, y, lam, sample_weight=None if (s == 1).all() else s, **options)
    kind = "stream" if streamed else "ridge"
    w, scale, condition = long_ridge(X, y, lam, intercept, s)
    if condition > 1e13:  # the data do not determine w
        OUTCOMES[kind, "rank-deficient"] += 1
        baseline = s @ (y - intercept * np.average(y, weights=s)) ** 2
        assert (
            not fit.solution.converged
            or s @ (y - fit.predict(X)) ** 2 <= 1.01 * baseline + 1e-20 * s @ y**2
        )
        return
    reference = error(qr_ridge(X, y, lam, intercept, s)[0], w, scale)
    judge(kind, fit.solution, error(fit.coef, w, scale), max(10 * reference, EPS * condition))


def bounded(rng):
    d, condition = pick(rng, 1, 3, 10, 30), 10 ** rng.uniform(0, 10)
    units = 10 ** (pick(rng, 0, 4) * rng.uniform(-1, 1, d))
    A, w, side = spd(rng, d, condition) / condition, rng.standard_normal(d), rng.integers(-1, 2, d)
    b = A @ w + side * rng.random(d) * (rng.random(d) < pick(rng, 1, 0.5))
    lower, upper = np.where(side < 0, w, w - pick(rng, 1, np.inf)), np.where(side > 0, w, np.inf)
    solution = quadopt.solve(
        pick(rng, *LAYOUTS)(A * np.outer(units, units)), b * units,
        pick(rng, "auto", "cholesky", "cg"),
        lower=lower / units, upper=upper / units, check=False,
    )  # fmt: skip
    assert np.all((lower / units <= solution.w) & (solution.w <= upper / units))
    # b was rounded from the planted answer, which moves the true one by several κε.
    judge("bounded", solution, error(solution.w * units, w), 30 * EPS * condition)


def one_problem(number):
    rng = np.random.default_rng(number)
    with large_paths(rng), warnings.catch_warnings():
        warnings.simplefilter("error")
        pick(rng, quadratic, quadratic, ridge, ridge, ridge, bounded)(rng)


def campaign(count, start=0):
    rules = settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=HealthCheck,
    )
    rules(seed(start)(given(st.integers(0, 2**63))(one_problem)))()


if __name__ == "__main__":
    campaign(*map(int, sys.argv[1:]))
    for (kind, outcome), count in sorted(OUTCOMES.items()):
        print(f"{kind:<10} {outcome:<17} {count:>8,}")
