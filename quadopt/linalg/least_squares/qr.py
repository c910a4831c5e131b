"""The stable route, for rank deficiency and conditioning beyond the normal equations."""

from math import inf, sqrt
from typing import Any

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from quadopt.linalg import memory
from quadopt.linalg.least_squares.compensated import exact_dot, gradient
from quadopt.linalg.least_squares.compress import TOO_LARGE, WELL_CONDITIONED, compress
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.vectors import norms, quotient, scaled, worst_ratio
from quadopt.types import EPS, Array


def column_noise(lengths: Array, baseline: Any, rows: int) -> Array:
    """Return each column's rounding in units of ε: that of our sums, and of the data themselves.

    `baseline` is the length that centring took off, as the data were rounded before it.
    """
    root = sqrt(len(lengths))
    return np.hypot((8 * root + 2 * sqrt(rows)) * lengths, 2 * root * baseline)


class PivotedFactor:
    """A rank-revealing factor of a matrix whose columns round by ε·`scale`.

    Attributes
    ----------
    basic : ndarray of shape (rank,)
        The independent columns.
    R : ndarray of shape (rank, rank)
        Their triangular factor, scaled.
    null : ndarray of shape (d, d − rank)
        A basis of the null space, unscaled.
    """

    def __init__(self, matrix: Array, scale: Array) -> None:
        d = matrix.shape[1]
        self.scale = scale = np.where(scale > 0, scale, 1.0)
        Q, R, order = qr(matrix / scale, mode="economic", pivoting=True, check_finite=False)
        pivots = np.abs(R.diagonal())
        rank = int(np.count_nonzero(pivots > EPS))
        self.basic, self.Q, self.R = order[:rank], Q[:, :rank], R[:rank, :rank]
        combination = self._back(R[:rank, rank:])
        # Noise on a column in small units would pass for a real dependence on it.
        if rank < d:
            uncertainty = EPS * norms(self._back(np.eye(rank)).T)
            noise = combination * (np.abs(combination) < uncertainty[:, None])
            combination -= noise * (norms(self.R @ noise) < 2 * EPS)  # if it stays a null vector
        self.null = np.zeros((d, d - rank))
        self.null[order] = np.vstack([-combination, np.eye(d - rank)])
        self.null /= scale[:, None]

    def _back(self, v: Array, trans: int = 0) -> Array:
        return lapack.dtrtrs(self.R, v, 0, trans)[0] if v.size else v

    def _spread(self, v: Array) -> Array:
        w = np.zeros((len(self.scale), *v.shape[1:]))
        w[self.basic] = self._back(v)
        return scaled(1 / self.scale, w)

    def fit(self, targets: Array) -> Array:
        """Return a least-squares solution that uses the independent columns only.

        Rows beyond the targets have a target of zero.
        """
        return self._spread(self.Q[: len(targets)].T @ targets)

    def correction(self, g: Array) -> tuple[Array, Any]:
        """Return the step for a gradient, and how far it moves the fitted values."""
        half = self._back(scaled(1 / self.scale, g)[self.basic], 1)
        return self._spread(half), norms(half) if len(half) else 0.0 * norms(g)

    def shortening(self, w: Array, metric: Array) -> Array:
        """Return the move along the null space that leaves Σ metric·w² least."""
        if not self.null.size:
            return np.zeros(w.shape)
        move = self._shortest(w, np.sqrt(np.maximum(metric, 1e-30 * (metric.max() or 1.0))))
        if not len(self.R):
            return move
        # The null vectors are inexact. A move long enough to spoil the fit follows their noise.
        fitted = norms(self.R @ scaled(self.scale, w)[self.basic])
        spoils = EPS * norms(scaled(self.scale, move)) > 1e-4 * fitted
        return np.where(spoils, self._shortest(w, self.scale), move) if np.any(spoils) else move

    def _shortest(self, w: Array, root: Array) -> Array:
        order, Q, R, columns = graded_qr(scaled(root, self.null))
        along = solve_triangular(R, Q.T @ scaled(root, w)[order], check_finite=False)
        return -self.null[:, columns] @ along


def graded_qr(matrix: Array) -> tuple[Array, Array, Array, Array]:
    """Return the row order, Q, R and the column order: accurate for rows of any sizes."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, columns = qr(matrix[order], True, mode="economic", pivoting=True, check_finite=False)
    return order, Q, R, columns


def minimum_norm(matrix: Array, targets: Array, metric: Array) -> Array:
    """Solve a small least-squares problem of any rank."""
    factor = PivotedFactor(matrix, column_noise(norms(matrix), 0.0, len(matrix)))
    w = factor.fit(targets)
    return w + factor.shortening(w, metric)


def _stacked_factor(design: Design, R: Array, penalty: Array) -> PivotedFactor:
    if penalty.any() or not len(R):
        R = np.vstack([R, np.diag(np.sqrt(penalty))])
    baseline = np.where(penalty > 0, 0.0, design.removed())
    return PivotedFactor(R, column_noise(norms(R), baseline, design.rows_behind or design.n))


def sensitivity(design: Design, penalty: Any, w: Array, rest: Array) -> float:
    """Return the first-order bound ε(κ + κ²‖residual‖/‖w‖) for rows that have been rounded."""
    if design.d > max(2 * design.n, 200):
        return 0.0  # so few rows are held as they came
    penalty = np.broadcast_to(penalty, design.d)
    factor = _stacked_factor(design, design.part(), penalty)
    if not len(factor.R):
        return 0.0
    lengths = np.sqrt(design.squares() + penalty)
    condition = np.abs((lengths / factor.scale)[factor.basic] / factor.R.diagonal()).max()
    residual = np.sqrt(norms(design.targets() - design.times(w)) ** 2 + rest)
    size = np.maximum(norms(scaled(lengths, w)), residual)
    return EPS * condition * (1 + condition * worst_ratio(residual, size))


def solve_tall(design: Design, penalty: Array, units: Array) -> tuple[Array, Any]:
    """Return the coefficients and the intercept, refined against the data."""
    large = not design.small and design.n > 2 * design.d
    R, U, _ = compress(design, WELL_CONDITIONED if large and design.dense else inf)
    U = U.reshape(len(U), *design.y.shape[1:])
    factor, lengths = _stacked_factor(design, R, penalty), norms(R)
    if design.d > design.n and factor.null.size:
        return solve_wide(design, penalty, units)  # which finds the shortest fit directly
    w = factor.fit(U)
    offset = np.broadcast_to(design.offset, design.d)
    level = design.y_shift + (design.y_offset - offset.dot(w))
    step, rise, last = np.zeros(w.shape), 0.0, np.inf
    # On large X, refinement is not worth its cost where QR has already kept 12 digits.
    pivots = np.abs(factor.R.diagonal()) * factor.scale[factor.basic]
    sound = not design.small and np.all(pivots > 0.03 * lengths[factor.basic])
    for _ in range(0 if sound and factor.null.size else 8):
        g, sums = gradient(design, w + step, level + rise)
        change, moved = factor.correction(
            g - np.multiply.outer(offset, sums) - scaled(penalty, w + step)
        )
        size = worst_ratio(moved, design.target_size)
        if not size < last / 2:
            break
        # The newest step stays apart, as digits that the intercept's cancellation needs.
        w, level, step, last = w + step, level + rise, change, size
        rise = design.centre * (sums / design.total - offset.dot(step))
        if worst_ratio(norms(scaled(lengths, step)), norms(scaled(lengths, w))) < 1e-14:
            break
    slide = factor.shortening(w + step, np.where(penalty > 0, penalty, units))
    step, rise = step + slide, rise - offset.dot(slide)
    if not design.centre:
        return w + step, design.intercept(w)
    high, low = exact_dot(design.shift, w)
    intercept = (level - high) + (rise - low - design.shift.dot(step))
    return w + step, intercept


def row_space(
    design: Design, columns: Array, metric: Array, exact_rank: bool
) -> tuple[Array, Array]:
    """Return a basis V of the coefficients that can be optimal, and Z·V, for a wide Z.

    V is orthonormal in the metric, so a penalty on its coordinates is the same penalty.
    """
    if not len(columns):
        return np.empty((0, 0)), np.empty((design.n, 0))
    need = 8 * 4 * design.n * len(columns)
    memory.require(need, "A QR factorisation of X", TOO_LARGE)
    root = np.sqrt(metric)
    Z = design.part(columns=columns)
    order, Q, R, rows = graded_qr((Z / root).T)
    rank = len(R)
    if exact_rank:  # rounding would pass for further rows; only equal scales tell them apart
        Z *= quotient(1.0, column_noise(norms(Z), design.removed()[columns], design.n))
        pivots = np.abs(qr(Z.T, True, mode="raw", pivoting=True)[1].diagonal())
        rank = int(np.sum(pivots > EPS * max(1.0, sqrt(len(columns) / design.n))))
    basis, reduced = np.empty((len(columns), rank)), np.empty((design.n, rank))
    basis[order], reduced[rows] = Q[:, :rank], R[:rank].T
    return scaled(1 / root, basis), reduced


def solve_wide(design: Design, penalty: Array, units: Array) -> tuple[Array, Any]:
    """As `solve_tall`, after shrinking the penalised and the free columns to n each."""
    held, free = np.flatnonzero(penalty), np.flatnonzero(penalty == 0)
    held_basis, held_part = row_space(design, held, penalty[held], False)
    free_basis, free_part = row_space(design, free, np.where(units > 0, units, 1.0)[free], True)
    count, width = held_part.shape[1], held_part.shape[1] + free_part.shape[1]
    w = np.zeros(design.cross.shape)
    if width:
        stacked = np.vstack([np.hstack([held_part, free_part]), np.eye(count, width)])
        coordinates = minimum_norm(stacked, design.targets(), np.ones(width))
        w[held], w[free] = held_basis @ coordinates[:count], free_basis @ coordinates[count:]
    return w, design.intercept(w)
