"""Elimination and Householder QR in extended precision, as answers to judge by."""

import numpy as np

LONG = np.longdouble


def back_substitute(R, c):
    w = c.copy()
    for j in reversed(range(len(w))):
        w[j] = (w[j] - R[j, j + 1 :] @ w[j + 1 :]) / R[j, j]
    return w


def long_solve(A, b):
    """Return the answer, or None if a pivot shows that A is not positive definite."""
    M = np.column_stack([A, b]).astype(LONG)
    for j in range(len(A)):
        if not M[j, j] > 0:
            return None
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
