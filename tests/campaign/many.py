"""Trials of stacks, groups, rolling windows and many targets, a member at a time."""

import numpy as np

import quadopt
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, pick
from tests.campaign.quadratics import allowance, condition_of, matrix
from tests.helpers import error, qr_ridge


def stack(rng):
    m, d, k = pick(rng, 1, 5, 11), pick(rng, 1, 2, 5, 13), pick(rng, 1, 3)
    A = np.array([matrix(rng, d) * 10.0 ** pick(rng, 0, 0, -140, 140) for _ in range(m)])
    B = pick(rng, A, np.eye(d)) @ rng.standard_normal((m, d, k))
    solution = quadopt.solve(A, B, check=False)
    for one, b, w, converged in zip(A, B, solution.w, solution.converged):
        if not converged:
            assert condition_of(one) > 1e13 and np.isnan(w).all()
        elif condition_of(one) < 1e15:
            true = np.column_stack([exact.solve(one, column) for column in b.T])
            assert error(w, true, np.sqrt(one.diagonal())) <= max(1e-11, allowance(one, b, true))
    OUTCOMES["stack", "right"] += 1


def _rows(rng, n):
    d = pick(rng, 1, 2, 4, 9)
    X = pick(rng, np.array, lambda M: M.cumsum(axis=0))(rng.standard_normal((n, d)))
    X[:, -1] = pick(
        rng, X[:, -1], X[:, -1], X[:, 0] + 1e-5 * X[:, -1], np.arange(n) // 9 % 2, X[:, 0]
    )
    y = X @ rng.standard_normal(d) + pick(rng, 0, 1) * rng.standard_normal(n) + pick(rng, 0, 1e5)
    X = (X + pick(rng, 0, 0, 1e6) * (rng.random(d) < 0.5)) * 10 ** (
        pick(rng, 0, 6) * rng.uniform(-1, 1, d)
    )
    X[rng.integers(n), 0] *= pick(rng, 1, 1e8)
    s = pick(rng, np.ones(n), 10 ** rng.uniform(-3, 3, n), 1.0 * (np.arange(n) % 3 != 1))
    options = {"fit_intercept": rng.random() < 0.7, "standardize": rng.random() < 0.3}
    return X, y, s, pick(rng, 0.0, 1e-6, 1.0), options


def _check(coef, intercept, X, y, s, lam, options):
    """Hold a member to the exact fit or, where that is not well defined, to the single call."""
    single = quadopt.ridge(X, y, lam, sample_weight=s, **options)
    if np.allclose(coef, single.coef, 1e-12, 0) and np.allclose(
        intercept, single.intercept, 1e-12, 0
    ):
        return
    truth = exact.Regression(X, y, s, options["fit_intercept"])
    lams = lam * (truth.variances if options["standardize"] else np.ones(len(coef)))
    wide = truth.fit(lams)
    if wide is None or truth.condition(wide.astype(float), lams) == np.inf:
        assert error(coef, single.coef) < 1e-6, "a singular member differs from the single call"
        return
    w, scale = wide.astype(float), truth.scale(lams)
    theirs = error(qr_ridge(truth.X, truth.y, lams, truth.intercept, truth.s)[0], w, scale)
    allowed = max(1e-11, 10 * theirs, EPS * truth.condition(w, lams))
    assert error(coef, w, scale) <= allowed, f"wrong: {error(coef, w, scale):.1e} > {allowed:.1e}"
    level = float(truth.mean[-1] - truth.mean[:-1] @ wide) * truth.intercept
    assert abs(intercept - level) <= 10 * allowed * (abs(X).max(axis=0) @ abs(w) + abs(y).max())


def groups(rng):
    X, y, s, lam, options = _rows(rng, 60)
    labels = rng.integers(pick(rng, 1, 4, 20), size=60)
    held = pick(rng, *LAYOUTS)(np.where(s[:, None] > 0, X, np.nan))
    fit = quadopt.ridge_by_group(held, y, lam, labels, sample_weight=s, **options)
    assert np.array_equal(fit.groups, np.unique(labels[s > 0]))
    for label, coef, intercept in list(zip(fit.groups, fit.coefs, fit.intercepts))[:5]:
        _check(coef, intercept, *(part[labels == label] for part in (X, y, s)), lam, options)
    shaped = (part.reshape(3, 20, *part.shape[1:]) for part in (X, y))
    stacked = quadopt.ridge(*shaped, lam, sample_weight=s.reshape(3, 20), **options)
    _check(stacked.coef[1], stacked.intercept[1], X[20:40], y[20:40], s[20:40], lam, options)
    OUTCOMES["groups", "right"] += 1


def rolling(rng):
    X, y, s, lam, options = _rows(rng, n := 70)
    window, halflife = pick(rng, None, 3, 16, 33, n), pick(rng, None, None, 1.1, 20)
    labels = rng.integers(pick(rng, 1, 2), size=n)
    fit = quadopt.rolling_ridge(
        X, y, lam, window, halflife=halflife, min_rows=2, groups=labels, sample_weight=s, **options
    )
    for i in rng.integers(n, size=4):
        rows = np.flatnonzero(labels[: i + 1] == labels[i])[-(window or n) :]
        weights = s[rows] * 0.5 ** (np.arange(len(rows))[::-1] / (halflife or np.inf))
        if len(rows) < 2 or not weights.any():
            assert np.isnan(fit.coefs[i]).all()
        else:
            _check(fit.coefs[i], fit.intercepts[i], X[rows], y[rows], weights, lam, options)
    OUTCOMES["rolling", "right"] += 1


def targets(rng):
    """Many targets under limits, and on a wide X, against the single call for each."""
    wide = rng.random() < 0.4
    n, d = (12, 40) if wide else (pick(rng, 10, 60), pick(rng, 2, 8))
    X = (rng.standard_normal((n, d)).cumsum(axis=1) + pick(rng, 0, 30)) * 10 ** (
        pick(rng, 0, 3) * rng.uniform(-1, 1, d)
    )
    W = rng.random((d, 100)) * (rng.random((d, 100)) < 0.5) / np.linalg.norm(X, axis=0)[:, None]
    Y, lam = X @ W + pick(rng, 0, 0.01) * rng.standard_normal((n, 100)), pick(rng, 1e-6, 1.0)
    limits = (
        {} if wide else pick(rng, {"lower": 0}, {"lower": 0, "constraints": (np.ones(d), 1, 1)})
    )
    coef, scale = quadopt.ridge(X, Y, lam, **limits).coef, np.sqrt((X**2).sum(axis=0) + lam)
    for j in rng.integers(100, size=3):
        single, truth = (
            quadopt.ridge(X, Y[:, j], lam, **limits).coef,
            exact.Regression(X, Y[:, j], np.ones(n), False),
        )
        allowed = max(2e-11, 2 * EPS * truth.condition(single, lam))
        assert error(coef[:, j], single, scale) <= allowed, f"{error(coef[:, j], single, scale)}"
    OUTCOMES["many targets", "right"] += 1
