"""Wide least squares through its dual, which has one unknown for each row.

With Λ = μP, w = P⁻¹Zᵀα where (Z P⁻¹Zᵀ + μI)α = T. The intercept and any unpenalised columns
span a subspace Q that the fit matches exactly, so α is orthogonal to it.
"""

from contextlib import nullcontext
from functools import cached_property
from math import inf, sqrt

import numpy as np
from scipy.linalg import get_blas_funcs, svd

from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.primal import LeastSquares, ProductOperator, bounded_error
from quadopt.least_squares.qr import minimum_norm
from quadopt.linalg.blas import matmul
from quadopt.linalg.factor import Factor
from quadopt.linalg.quadratic import Point, Quadratic, Sensitivity
from quadopt.linalg.threads import serial_blas
from quadopt.linalg.vectors import (
    column_norms,
    dots,
    norm_ratio,
    norms,
    quotient,
    reciprocal,
    relative_size,
    scaled,
    total,
    worst_ratio,
)
from quadopt.solvers.verdict import DIRECT_FLOOR, ITERATIVE_FLOOR, MARGIN
from quadopt.types import EPS, Array

_LIFT_ROUNDING = 12  # in ε, the rounding of Zᵀα against the size of its terms
_CLEARLY_RIGHT = DIRECT_FLOOR / MARGIN  # an error that every verdict passes
_UNDERFLOW = 1e-280
_FEW_ENTRIES = 10_000  # where rounding does not average out, and QR costs next to nothing


class DualOperator(ProductOperator):
    """Z P⁻¹Zᵀ + μI away from Q, and a typical eigenvalue along Q to keep it well conditioned."""

    def __init__(self, design: Design, penalty: Penalty) -> None:
        super().__init__(design, design.n, design.d)
        self.mu = float(np.max(penalty.diagonal)) if np.any(penalty.lam) else 0.0
        # With no penalty at all, the limit of the ridge path has the least norm in its units.
        metric = penalty.spread(penalty.diagonal / self.mu if self.mu else penalty.units)
        self.free = np.flatnonzero(metric == 0)
        self.inverse = reciprocal(metric)
        self.free_columns = design.part(columns=self.free) if len(self.free) else None
        spans = [design.weighted(np.ones((design.n, 1)))] * design.centre
        spans += [] if self.free_columns is None else [self.free_columns]
        span = np.hstack(spans) if spans else np.empty((design.n, 0))
        self.Q = span * reciprocal(column_norms(span))
        self.free_condition = 1.0  # how far the free coefficients magnify an error in the fit
        if self.free_columns is not None:
            U, s, _ = svd(self.Q, full_matrices=False)
            rank = np.count_nonzero(s > EPS * max(span.shape) * s[0])
            self.Q, self.free_condition = U[:, :rank], s[0] / s[rank - 1] if rank else 1.0
        self.typical = float(dots(design.squares, self.inverse)) / design.n

    def project(self, v: Array) -> Array:
        """Remove v's part along Q."""
        return v - matmul(self.Q, matmul(self.Q.T, v)) if self.Q.size else v

    def lift(self, alpha: Array) -> Array:
        """Return the penalised coefficients that α stands for."""
        return scaled(self.inverse, self.design.transposed(self.project(alpha)))

    def through(self, alpha: Array) -> tuple[Array, Array]:
        """Return lift(α) and A·α, from one pass."""
        away = self.project(alpha)
        coef, fitted = self.design.round_trip(away, self.inverse)
        return coef, self.project(fitted) + self.typical * (alpha - away) + self.mu * alpha

    def __matmul__(self, x: Array) -> Array:
        return self.through(x)[1]

    @cached_property
    def _diagonal(self) -> Array:
        rows = self.design.row_squares(np.sqrt(self.inverse))
        return rows + self.typical * np.einsum("ij,ij->i", self.Q, self.Q) + self.mu

    def diagonal(self) -> Array:
        """Exact unless there are unpenalised columns; it serves only as a scale."""
        return self._diagonal

    def _product(self, single: bool) -> Array:
        """Return Z P⁻¹Zᵀ as a new array. It is kept for the next penalty."""
        kept = self.design.row_grams
        for inverse, lower in kept[:]:
            if (single or lower.dtype == np.float64) and np.array_equal(inverse, self.inverse):
                return lower.copy("F")
        kept.clear()
        lower = self.design.row_gram(np.sqrt(self.inverse), single)
        kept[:] = [(self.inverse, lower)]
        return lower.copy("F")

    def single_pays(self, columns: int) -> bool:
        known = any(lower.dtype == np.float64 for _, lower in self.design.row_grams)
        return not known and super().single_pays(columns)

    def lower(self, single: bool) -> Array:
        lower, Q = self._product(single), self.Q
        if Q.size:
            symm, syr2k = get_blas_funcs(("symm", "syr2k"), (lower,))
            with nullcontext() if self.small else serial_blas():
                KQ = symm(1.0, lower, Q, lower=1)
                half = 0.5 * Q @ (Q.T @ KQ + self.typical * np.eye(Q.shape[1])) - KQ
                lower = syr2k(1.0, Q, half, 1.0, lower, lower=1, overwrite_c=1)
        lower.ravel("F")[:: len(lower) + 1] += self.mu
        return lower


class DualLeastSquares(Quadratic):
    """The dual, judged by the error in the coefficients that it stands for."""

    refines = strict = semidefinite = True
    judged_up_to = LeastSquares.judged_up_to
    precise_gain = 1.0  # w = Zᵀα rounds too, so a doubt about it is for QR to settle
    A: DualOperator

    def __init__(self, design: Design, penalty: Penalty) -> None:
        A = DualOperator(design, penalty)
        self.design, self.penalty, self.targets = design, penalty, design.targets()
        super().__init__(A, A.project(self.targets))
        self.primal_diagonal = design.squares + penalty.diagonal

    def point(self, w: Array, r: Array | None = None) -> Point:
        if r is not None:
            return Point(w, r, self.A.lift(w))
        coef, product = self.A.through(w)
        return Point(w, self.b - product, coef)

    def _coef(self, point: Point) -> Array:
        return np.zeros(self.design.shape) if point.lifted is None else point.lifted

    def start(self, coef: Array) -> Array:
        """Turn primal coefficients into a warm start that is no worse than zero."""
        alpha = self.A.project(self.targets - self.design.times(coef))
        return alpha * quotient(dots(alpha, self.b), dots(alpha, self.A @ alpha))

    def answer(self, point: Point) -> Array:
        A, coef = self.A, self._coef(point).copy()
        if A.free_columns is not None:
            rest = self.targets - self.design.times(coef)
            coef[A.free] = minimum_norm(A.free_columns, rest, self.penalty.restricted(A.free))
        return coef

    def reported(self, point: Point) -> tuple[float, float]:
        design, coef = self.design, self.answer(point)
        misfit = self.A.project(point.r + self.A.mu * point.w)  # T − Zw, with no pass over X
        r = design.transposed(misfit) - self.penalty.times(coef)
        return worst_ratio(norms(r), norms(design.cross)), -0.5 * total(
            dots(coef, design.cross + r)
        )

    def error(self, correction: Array, point: Point, scale: Array) -> float:
        # With Aδ = r, ‖P^½ lift(δ)‖² = δᵀr − μδᵀδ. Where that is clear, it saves a pass over X.
        A, coef = self.A, self._coef(point)
        if A.free_columns is None and not self.design.small:
            step, metric = A.project(correction), 1 / A.inverse
            energy = np.abs(dots(step, point.r))
            most = bounded_error(energy**0.5, coef, metric, self.primal_diagonal)
            if most <= _CLEARLY_RIGHT and np.all(energy > _UNDERFLOW):
                return most
            reach = np.maximum(energy - 2 * A.mu * dots(step, step), 0) ** 0.5
            if (at_least := worst_ratio(reach / sqrt(metric.max()), norms(coef))) > ITERATIVE_FLOOR:
                return at_least
        return relative_size(A.lift(correction), coef, np.sqrt(self.primal_diagonal))

    def error_bound(self, point: Point) -> float:
        if not self.A.mu:
            return inf
        reach = norms(point.r) / (2 * sqrt(self.A.mu))  # as σ / (σ² + μ) ≤ 1 / (2√μ)
        held = self.A.inverse > 0
        coef, diagonal = self._coef(point)[held], self.primal_diagonal[held]
        return bounded_error(reach, coef, 1 / self.A.inverse[held], diagonal)

    def rounding(self, w: Array) -> Array:
        return EPS * (self.A.magnitudes(w) + np.abs(self.b))

    def sensitivity(self, point: Point, factor: Factor | None) -> Sensitivity:
        """No residual shows the rounding of Zᵀα, nor that of the fitted values."""
        design, coef, scale = self.design, self.answer(point), np.sqrt(self.primal_diagonal)
        entries = self.A.inverse * np.sqrt(design.squares / design.n)
        rounding = _LIFT_ROUNDING * np.multiply.outer(entries, norms(point.w))
        scale[scale == 0] = scale.max()  # any scale will do for an empty column
        fitted = 2 / sqrt(design.n) * np.max(norm_ratio(coef, scale))
        if len(free := self.A.free):  # their coefficients are fitted to what the others leave of T
            left = norms(scaled(scale, rounding)) + design.target_sizes[0]
            rounding[free] = np.multiply.outer(1 / scale[free], left)
        exposure = (relative_size(rounding, coef, scale) + fitted) * self.A.free_condition
        return Sensitivity(1.0, exposure * (10 if design.n * design.d <= _FEW_ENTRIES else 1))
