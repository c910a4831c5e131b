"""Problems, and answers that owe nothing to quadopt."""

import math
from fractions import Fraction

import numpy as np
import scipy
from scipy import sparse


def error(w, reference, scale=None):
    """The relative error in the plain norm or the scaled one, whichever is worse."""
    w, reference = (np.reshape(v, (len(v), -1)) for v in (w, reference))
    assert w.shape == reference.shape
    worst = 0.0
    for s in (1.0, 1.0 if scale is None else scale[:, None]):
        size = np.abs(s * reference).max(axis=0)
        size[size == 0] = 1
        gap = np.linalg.norm(s * (w - reference) / size, axis=0)
        worst = max(
            worst, (gap / np.maximum(np.linalg.norm(s * reference / size, axis=0), 1)).max()
        )
    return worst if np.isfinite(w).all() else np.inf


def spd(rng, order, condition=100.0):
    Q = np.linalg.qr(rng.standard_normal((order, order)))[0]
    A = (Q * np.geomspace(1, condition, order)) @ Q.T
    return (A + A.T) / 2


def grid(side, dimensions=2):
    """The Laplacian of a regular mesh with zero boundary values."""
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    A = line
    for _ in range(dimensions - 1):
        A = sparse.kronsum(A, line)
    return sparse.csr_array(A)


def regression(rng, n, d, k=None, spread=1.0):
    """Correlated columns with non-zero means, on scales from 10^-spread to 10^spread."""
    X = rng.standard_normal((n, d))
    X[:, 1:] += 0.7 * X[:, :-1]
    X += rng.standard_normal((n, 1))
    X += rng.uniform(-3, 3, d)
    scales = 10 ** rng.uniform(-spread, spread, d)
    w = rng.standard_normal(d if k is None else (d, k))
    y = X @ w
    X *= scales
    return X, y + 5 + rng.standard_normal(y.shape)


def qr_ridge(X, y, lam, intercept=False, weights=None):
    """Householder QR of the stacked system. Returns the coefficients and the intercept."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    n, d = X.shape
    s = np.ones(n) if weights is None else np.asarray(weights, float)
    x0, y0 = X[s.argmax()] * intercept, y[s.argmax()] * intercept
    X, y = X - x0, y - y0
    x1, y1 = (np.average(v, axis=0, weights=s) * intercept for v in (X, y))
    Z = np.vstack([np.sqrt(s)[:, None] * (X - x1), np.diag(np.sqrt(np.broadcast_to(lam, d)))])
    T = np.concatenate([(np.sqrt(s) * (y - y1).T).T, np.zeros((d, *y.shape[1:]))])
    Q, R = scipy.linalg.qr(Z, mode="economic")
    w = scipy.linalg.solve_triangular(R, Q.T @ T)
    return w, (y0 - x0 @ w) + (y1 - x1 @ w)


def stacked_ridge(X, y, lam, D, prior=0, intercept=False, weights=None):
    """As `qr_ridge`, for the penalty λ‖D(w − prior)‖², by an SVD that gives the shortest fit."""
    X, D = (M.toarray() if sparse.issparse(M) else np.asarray(M, float) for M in (X, D))
    D, s = np.diag(D) if D.ndim == 1 else D, np.ones(len(X)) if weights is None else weights
    x0, y0 = (np.average(v, axis=0, weights=s) * intercept for v in (X, y))
    Z = np.vstack([np.sqrt(s)[:, None] * (X - x0), np.sqrt(lam) * D])
    prior = prior + np.zeros((X.shape[1], *y.shape[1:]))
    T = (np.sqrt(s) * (y - y0 - (X - x0) @ prior).T).T
    w = prior + np.linalg.lstsq(Z, np.concatenate([T, np.zeros((len(D), *y.shape[1:]))]), 1e-13)[0]
    return w, y0 - x0 @ w


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_residual(A, b, w):
    """b − Aw for a sparse A: halves of floats multiply exactly, and fsum rounds once."""

    def halves(values):
        upper = (scaled := (2**27 + 1) * values) - (scaled - values)
        return upper, values - upper

    A = sparse.csr_array(A, dtype=float)
    terms = np.column_stack([-a * x for a in halves(A.data) for x in halves(w[A.indices])])
    rows = np.split(terms, A.indptr[1:-1])
    return np.array([math.fsum([value, *row.ravel().tolist()]) for value, row in zip(b, rows)])


def exact_solve(A, b):
    """Gauss-Jordan elimination on arrays of fractions."""
    M = np.column_stack([A, b])
    for j in range(len(M)):
        M[j] = M[j] / M[j, j]
        for i in range(len(M)):
            if i != j and M[i, j]:
                M[i] = M[i] - M[i, j] * M[j]
    return M[:, -1].astype(float)


def exact_ridge(X, y, lam, intercept=False):
    X, y = fractions(X), fractions(y)
    if intercept:
        X, y = X - X.sum(axis=0) / len(X), y - y.sum() / len(y)
    return exact_solve(X.T @ X + np.diag(fractions(np.broadcast_to(lam, X.shape[1]))), X.T @ y)


def cvxpy_minimum(A, b, lower=None, upper=None):
    import cvxpy as cp

    w = cp.Variable(len(b))
    limits = []
    for bound, sign in ((lower, 1), (upper, -1)):
        if bound is not None and (held := np.flatnonzero(np.isfinite(bound))).size:
            limits.append(sign * w[held] >= sign * bound[held])
    objective = cp.Minimize(0.5 * cp.quad_form(w, cp.psd_wrap(A)) - b @ w)
    cp.Problem(objective, limits).solve(
        solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
    )
    return w.value


def zipf(rng, n, d, per_row=40):
    """Word counts: each row draws its columns with probability 1/rank."""
    chances = 1 / np.arange(1, d + 1)
    columns = rng.choice(d, n * per_row, p=chances / chances.sum()).astype(np.int32)
    pointers = per_row * np.arange(n + 1, dtype=np.int32)
    X = sparse.csr_array((np.ones(len(columns)), columns, pointers), shape=(n, d))
    X.sum_duplicates()
    return X, X @ rng.standard_normal(d) + rng.standard_normal(n)


def logistic(X, y, lam):
    """Penalised logistic loss and its derivatives, for labels 0 and 1."""
    last = {}

    def curvatures(w):
        if last.get("w") != w.tobytes():
            p = scipy.special.expit(X @ w)
            last.update(w=w.tobytes(), value=p * (1 - p))
        return last["value"]

    def fun(w):
        z = X @ w
        return np.logaddexp(0, z).sum() - y @ z + 0.5 * w @ (lam * w)

    def hess(w):
        rows = X * np.sqrt(curvatures(w))[:, None]
        return rows.T @ rows + lam * np.eye(len(w))

    return {
        "fun": fun,
        "grad": lambda w: X.T @ (scipy.special.expit(X @ w) - y) + lam * w,
        "hess": hess,
        "hessp": lambda w, v: X.T @ (curvatures(w) * (X @ v)) + lam * v,
    }
