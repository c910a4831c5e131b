"""The stable route, for rank deficiency and conditioning beyond the normal equations."""

from math import inf, sqrt

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from quadopt.least_squares.compress import TOO_LARGE, WELL_CONDITIONED, compress
from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import MatrixPenalty, Penalty
from quadopt.least_squares.primal import column_noise
from quadopt.linalg import memory
from quadopt.linalg.factor import Factor
from quadopt.linalg.vectors import column_norms, norms, reciprocal, scaled
from quadopt.types import EPS, Array

_NULL_ROUNDING = 1e3  # null vectors are found with fewer digits than data have
_FAINT = 1e-16  # a scaled eigenvalue below which the rounding of a wide Z swamps the penalty's rows
_UNDERFLOWED = 1e-290  # a gradient so small has lost digits, and would only spoil the fit


class QRFactor(Factor):
    """A factor of ZᵀZ + Λ, or of its independent part, that was found without forming it."""

    reference = full_rank = True

    def __init__(self, lengths: Array) -> None:
        self.scale = np.where(lengths > 0, lengths, lengths.max() or 1.0)
        self.least_eigenvalue = max(self.inverse_iteration(1), EPS**2)

    def shortening(self, w: Array, penalty: Penalty) -> Array:
        """Return the move, which leaves the fit alone, to the shortest coefficients."""
        return np.zeros(w.shape)


class PivotedFactor(QRFactor):
    """A rank-revealing factor of a matrix whose columns round by ε·`noise`.

    Attributes
    ----------
    basic : ndarray of shape (rank,)
        The independent columns.
    R : ndarray of shape (rank, rank)
        Their triangular factor, scaled.
    null : ndarray of shape (d, d − rank)
        A basis of the null space, unscaled.
    """

    def __init__(self, matrix: Array, noise: Array) -> None:
        d = matrix.shape[1]
        self.unit = np.where(noise > 0, noise, 1.0)
        Q, R, order = qr(matrix / self.unit, mode="economic", pivoting=True, check_finite=False)
        pivots = np.abs(R.diagonal())
        rank = int(np.count_nonzero(pivots > EPS))
        self.basic, self.Q, self.R = order[:rank], Q[:, :rank], R[:rank, :rank]
        combination = self._back(R[:rank, rank:])
        # Noise on a column in small units would pass for a real dependence on it.
        if rank < d:
            uncertainty = EPS * column_norms(self._back(np.eye(rank)).T)
            doubt = combination * (np.abs(combination) < uncertainty[:, None])
            combination -= doubt * (norms(self.R @ doubt) < 2 * EPS)  # if it stays a null vector
        self.null = np.zeros((d, d - rank))
        self.null[order] = np.vstack([-combination, np.eye(d - rank)])
        self.null /= self.unit[:, None]
        self.full_rank = rank == d
        super().__init__(column_norms(matrix))

    def _back(self, v: Array, trans: int = 0) -> Array:
        return lapack.dtrtrs(self.R, v, 0, trans)[0] if v.size else v

    def _spread(self, v: Array) -> Array:
        w = np.zeros((len(self.unit), *v.shape[1:]))
        w[self.basic] = self._back(v)
        return scaled(1 / self.unit, w)

    def fit(self, targets: Array) -> Array:
        """Return a least-squares solution that uses the independent columns only.

        Rows beyond the targets have a target of zero.
        """
        return self._spread(self.Q[: len(targets)].T @ targets)

    def solve(self, b: Array) -> Array:
        b = b * (np.abs(b) > _UNDERFLOWED)
        return self._spread(self._back(scaled(1 / self.unit, b)[self.basic], 1))

    def shortening(self, w: Array, penalty: Penalty) -> Array:
        if not self.null.size:
            return np.zeros(w.shape)
        if isinstance(penalty, MatrixPenalty):
            return self._smoothest(w, penalty)
        metric = penalty.spread(np.where(penalty.diagonal > 0, penalty.diagonal, penalty.units))
        metric = np.where(metric > 0, metric, 1e-30 * (metric.max() or 1.0))
        move = _shortest(self.null, w, np.sqrt(metric))
        if not len(self.R):
            return move
        # The null vectors are inexact. A move long enough to spoil the fit follows their noise.
        fitted = norms(self.R @ scaled(self.unit, w)[self.basic])
        spoils = EPS * norms(scaled(self.unit, move)) > 1e-4 * fitted
        return (
            np.where(spoils, _shortest(self.null, w, self.unit), move) if np.any(spoils) else move
        )

    def _smoothest(self, w: Array, penalty: MatrixPenalty) -> Array:
        """Return the move to the limit of small penalties, and from there to the shortest w."""
        move, null = np.zeros(w.shape), self.null
        if not penalty.lam:
            terms = column_norms(abs(penalty.D) @ np.abs(null))
            rough = PivotedFactor(
                penalty.D @ null, _NULL_ROUNDING * column_noise(terms, 0.0, len(w))
            )
            move, null = -null @ rough.fit(penalty.D @ w), null @ rough.null
        return move + _shortest(null, w + move, np.ones(len(w))) if null.size else move


def _shortest(null: Array, w: Array, root: Array) -> Array:
    """Return the move along the null vectors that makes root·w shortest."""
    order, Q, R, columns = graded_qr(scaled(root, null))
    along = solve_triangular(R, Q.T @ scaled(root, w)[order], check_finite=False)
    return -null[:, columns] @ along


def graded_qr(matrix: Array) -> tuple[Array, Array, Array, Array]:
    """Return the row order, Q, R and the column order: accurate for rows of any sizes."""
    order = np.argsort(-np.abs(matrix).max(axis=1), kind="stable")
    Q, R, columns = qr(matrix[order], True, mode="economic", pivoting=True, check_finite=False)
    return order, Q, R, columns


def minimum_norm(matrix: Array, targets: Array, penalty: Penalty) -> Array:
    """Solve a small least-squares problem of any rank. `penalty` says what is shortest."""
    factor = PivotedFactor(matrix, column_noise(column_norms(matrix), 0.0, len(matrix)))
    w = factor.fit(targets)
    return w + factor.shortening(w, penalty)


def stacked_qr(design: Design, penalty: Penalty) -> tuple[QRFactor, Array]:
    """Factor Z over the penalty's rows, and return the factor with its fit."""
    large = design.dense and not design.small and design.n > 2 * design.d
    R, U, *_ = compress(design, WELL_CONDITIONED if large else inf)
    R = np.vstack([R, penalty.rows(), np.zeros((int(not len(R)), design.d))])
    baseline = np.where(penalty.diagonal > 0, 0.0, design.baseline())
    factor = PivotedFactor(R, column_noise(column_norms(R), baseline, design.given_rows))
    unresolved = factor.null.size or factor.least_eigenvalue < _FAINT
    if design.d > design.n - design.centre and unresolved and penalty.is_diagonal:
        return row_space_qr(design, penalty)  # which finds the shortest fit directly
    return factor, factor.fit(U.reshape(len(U), *design.y.shape[1:]))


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
    rank = min(len(R), design.n - design.centre)  # centring leaves one row that is only rounding
    if exact_rank:  # rounding would pass for further rows; only equal scales tell them apart
        Z *= reciprocal(column_noise(column_norms(Z), design.baseline()[columns], design.n))
        pivots = np.abs(qr(Z.T, True, mode="raw", pivoting=True)[1].diagonal())
        rank = int(np.sum(pivots[:rank] > EPS * max(1.0, sqrt(len(columns) / design.n))))
    basis, reduced = np.empty((len(columns), rank)), np.empty((design.n, rank))
    basis[order], reduced[rows] = Q[:, :rank], R[:rank].T
    return scaled(1 / root, basis), reduced


class RowSpaceFactor(QRFactor):
    """A factor for a wide Z, after shrinking the penalised and the free columns to n each."""

    def __init__(self, design: Design, penalty: Penalty) -> None:
        diagonal, units = penalty.spread(penalty.diagonal), penalty.spread(penalty.units)
        self.held, self.free = np.flatnonzero(diagonal), np.flatnonzero(diagonal == 0)
        lams, shortest = diagonal[self.held], np.where(units > 0, units, 1.0)[self.free]
        self.held_basis, held_part = row_space(design, self.held, lams, False)
        self.free_basis, free_part = row_space(design, self.free, shortest, True)
        # A last column of zeros keeps the matrix from being empty.
        reduced = np.hstack([held_part, free_part, np.zeros((design.n, 1))])
        stacked = np.vstack([reduced, np.eye(held_part.shape[1], reduced.shape[1])])
        self.inner = PivotedFactor(stacked, column_noise(column_norms(stacked), 0.0, len(stacked)))
        super().__init__(np.sqrt(design.squares + diagonal))

    def expand(self, coordinates: Array) -> Array:
        """Return the coefficients at these coordinates in the two bases."""
        count, w = self.held_basis.shape[1], np.empty((len(self.scale), *coordinates.shape[1:]))
        w[self.held] = self.held_basis @ coordinates[:count]
        w[self.free] = self.free_basis @ coordinates[count:-1]
        return w

    def solve(self, b: Array) -> Array:
        """Solve within the span of the bases, where the fit lies."""
        parts = self.held_basis.T @ b[self.held], self.free_basis.T @ b[self.free], 0 * b[:1]
        return self.expand(self.inner.solve(np.concatenate(parts)))


def row_space_qr(design: Design, penalty: Penalty) -> tuple[QRFactor, Array]:
    """As `stacked_qr`, for a wide Z."""
    factor = RowSpaceFactor(design, penalty)
    coordinates = factor.inner.fit(design.targets())
    coordinates += factor.inner.shortening(coordinates, Penalty(len(coordinates), 0.0))
    return factor, factor.expand(coordinates)
