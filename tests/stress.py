"""Hunt for successes that break the accuracy promise: python -m tests.stress COUNT [SEED].

Answers come from Householder QR and Cholesky in extended precision. The test suite runs a short
campaign; set NUMBA_BOUNDSCHECK=1 and a scratch NUMBA_CACHE_DIR to check the kernels' indices too.
"""

import sys
import warnings
from collections import Counter
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
import scipy.linalg
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import Cholesky, ConjugateGradient, GradientDescent
from tests.helpers import error, qr_ridge, spd
from tests.long_double import long_ridge, long_solve

EPS = 2.0**-52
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


@contextmanager
def large_paths(rng):
    """Half the time, send small problems down the routes that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.5:
            patch.setattr("quadopt.least_squares.prepare.SMALL", 0)
            patch.setattr("quadopt.linalg.sparse.operator.DENSE_UP_TO", 0)
            patch.setattr("quadopt.inputs.tables.SMALL", 0)
            for module in pick(rng, [], ["least_squares.prepare", "least_squares.primal"]):
                patch.setattr(f"quadopt.{module}.single_pays", lambda *_: True)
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
    if rng.random() < 0.1:  # the hard part is one block of a larger matrix
        A = scipy.linalg.block_diag(A, np.eye(70) * A.diagonal().min())
        b, d = np.append(b, np.abs(b).min() * rng.random(70)), d + 70
        scale = np.sqrt(A.diagonal())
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
    if values[0] < max(1e-15, EPS * values[-1]) or (w := long_solve(A, b)) is None:
        # Only an iterative solver may miss that there is no minimum.
        assert solution.solver != "cholesky" or values[0] > 0
        OUTCOMES["quadratic", "singular, unseen"] += 1
        return
    reference = error(scipy.linalg.cho_solve(scipy.linalg.cho_factor(A), b), w, scale)
    judge(
        "quadratic",
        solution,
        error(solution.w, w, scale),
        max(10 * reference, EPS * values[-1] / values[0]),
    )


def regression(rng, rows=(*(1, 2, 5, 12, 40, 300) * 4, 3000)):
    n, d = pick(rng, *rows), pick(rng, 1, 2, 4, 9, 25, 40)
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
    held = pick(rng, *LAYOUTS, lambda M: pl.DataFrame(M, orient="row"))(X)
    solver = pick(rng, "auto", "auto", Cholesky("mixed"), "cholesky", "cg")
    targets, lams, standardize = y, lam, rng.random() < 0.15
    if (k := pick(rng, 0, 0, 0, 2, 9)) > 0:  # y is the last of k targets
        targets = np.column_stack([rng.standard_normal((len(y), k - 1)), y])
        if np.ndim(lam) == 0 and rng.random() < 0.5:
            lams = lam * np.append(10 ** rng.uniform(-1, 1, k - 1), 1)[None]
    options = {"fit_intercept": intercept, "standardize": standardize}
    options |= {"solver": solver, "check": False}
    if streamed := rng.random() < 0.2:
        stream = quadopt.RidgeAccumulator()
        for rows in np.array_split(np.arange(len(X)), pick(rng, 1, 3, 7)):
            stream.update(X[rows], targets[rows], s[rows])
        fit = stream.fit(lams, **options)
    else:
        weights = None if (s == 1).all() else s
        fit = quadopt.ridge(held, targets, lams, sample_weight=weights, **options)
    kind, coef = "stream" if streamed else "ridge", fit.coef[:, -1] if k else fit.coef
    if standardize:
        shifted = X.astype(np.longdouble) - X[s.argmax()]
        lam = lam * np.average((shifted - np.average(shifted, 0, s)) ** 2, 0, s).astype(float)
    w, scale, condition = long_ridge(X, y, lam, intercept, s)
    if condition > 1e13:  # the data do not determine w
        OUTCOMES[kind, "rank-deficient"] += 1
        baseline = s @ (y - intercept * np.average(y, weights=s)) ** 2
        misfit = s @ (y - fit.predict(X).reshape(len(y), -1)[:, -1]) ** 2
        assert not fit.solution.converged or misfit <= 1.01 * baseline + 1e-20 * s @ y**2
        return
    reference = error(qr_ridge(X, y, lam, intercept, s)[0], w, scale)
    judge(kind, fit.solution, error(coef, w, scale), max(10 * reference, EPS * condition))


def selection(rng):
    """Held-out errors against refits. They are to choose by, so a few digits serve."""
    X, y, _, intercept, s = regression(rng, rows=(5, 12))
    lam, cv, n = 10 ** rng.uniform(-6, 4), pick(rng, None, 3), len(y)
    held = pick(rng, *LAYOUTS)(X)
    fit = quadopt.ridge_cv(held, y, [lam], cv=cv, fit_intercept=intercept, sample_weight=s)
    squares, worst = np.zeros(n), 0.0
    for test in np.array_split(np.arange(n), cv or n):
        weights = np.where(np.isin(np.arange(n), test), 0, s)
        w, _, condition = long_ridge(X, y, lam, intercept, weights)
        if (worst := max(worst, condition)) > 1e8:
            OUTCOMES["selection", "ill-conditioned"] += 1
            return
        first = weights.argmax()
        errors = (y - intercept * y[first]) - (X.astype(float) - intercept * X[first]) @ w
        squares[test] = (errors - intercept * np.average(errors, weights=weights))[test] ** 2
    expected, size = np.average(squares, weights=s), np.var(y) + (not intercept) * y.mean() ** 2
    OUTCOMES["selection", "right"] += 1
    assert abs(fit.cv_error[0] ** 0.5 - expected**0.5) <= 1e-5 * expected**0.5 + 1e-9 * size**0.5


def kernel(rng):
    n, gamma, lam = pick(rng, 2, 10, 40), 10 ** rng.uniform(-3, 2), 10 ** rng.uniform(-9, 2)
    X, y = rng.standard_normal((n, pick(rng, 1, 5))) + pick(rng, 0, 1e6), rng.standard_normal(n)
    A = np.exp(-gamma * ((X[:, None].astype(np.longdouble) - X) ** 2).sum(axis=2)) + lam * np.eye(n)
    solver = pick(rng, "auto", "cg", "cholesky")
    fit = quadopt.kernel_ridge(X, y, lam, gamma=gamma, solver=solver, check=False)
    # K was rounded from the exact kernel, which moves the answer by several κε.
    allowed = 10 * EPS * np.linalg.cond(A.astype(float))
    judge("kernel", fit.solution, error(fit.dual_coef, long_solve(A, y)), allowed)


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
        pick(rng, quadratic, quadratic, ridge, ridge, ridge, pick(rng, bounded, selection, kernel))(
            rng
        )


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
