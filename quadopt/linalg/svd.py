"""Singular value decompositions that are right for each column, whatever its scale."""

import numpy as np
from scipy.linalg import eigh, lapack, qr, svd

from quadopt.linalg.blas import gram, matmul
from quadopt.linalg.vectors import column_norms, reciprocal, scaled
from quadopt.types import EPS, Array


def accurate_svd(R: Array) -> tuple[Array, Array, Array]:
    """Return W, s and V with R = W·diag(s)·Vᵀ, right for each column whatever its scale."""
    W, s, V = _svd(R)
    if (large := s > 30 * s.min()).any():
        # A trace of a large direction in a small vector is rounding to V, but not to R·V.
        traces = scaled(1 / s[large], matmul(matmul(W[:, large].T, R), V))
        apart = s[large, None] > 30 * s
        V = V - matmul(V[:, large], traces * apart)
        W = W - matmul(W[:, large], matmul(W[:, large].T, W) * apart)
    return W, s, V


def _svd(R: Array) -> tuple[Array, Array, Array]:
    flip = R.shape[0] < R.shape[1]
    B = R.T if flip else R
    # The eigenvectors of the product are quickest. They serve if the other side is orthogonal too.
    order = np.argsort(-column_norms(B))
    product = gram(B[:, order])
    if np.isfinite(product).all():
        right = np.empty(product.shape)
        values, right[order] = eigh(product, driver="evd", overwrite_a=True, check_finite=False)
        left = matmul(B, right)
        s = column_norms(left)
        left *= reciprocal(s)
        if (
            values[0] > 1e-5 * values[-1] > 1e-280
            or np.abs(gram(left) - np.eye(len(s))).max() < 3e-11
        ):
            return (right, s, left) if flip else (left, s, right)
    lengths = column_norms(R)
    if lengths.max() <= 1e4 * lengths.min(initial=np.inf, where=lengths > 0):
        W, s, Vt = svd(R, full_matrices=False, check_finite=False)
        return W, s * (s > 2 * EPS * len(s) ** 0.5 * s[0]), Vt.T  # below that, all is rounding
    # One-sided Jacobi with row and column pivoting (Drmač and Veselić, 2008).
    s, left, right, work, _, failed = lapack.dgejsv(B, joba=2, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition of X did not converge.")
    s *= work[0] / work[1]
    return (right, s, left) if flip else (left, s, right)


def principal(R: Array, root: Array) -> tuple[Array, Array, Array]:
    """Return W, s and V with RV = W·diag(s) and root·V orthonormal, for the columns in use."""
    used = R.any(axis=0) & np.isfinite(root)
    if not used.any():
        return np.empty((len(R), 0)), np.empty(0), np.zeros((len(root), 0))
    W, s, part = accurate_svd(R[:, used] / root[used])
    V = np.zeros((len(root), len(s)))
    V[used] = scaled(1 / root[used], part)
    return W, s, V


def complement(V: Array) -> Array:
    """Return an orthonormal basis of what is orthogonal to V's columns."""
    return qr(V, check_finite=False)[0][:, V.shape[1] :] if V.size else np.eye(len(V))
