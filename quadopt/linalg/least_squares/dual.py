"""Wide least squares through its dual, which has one unknown for each row.

With Λ = μP, w = P⁻¹Zᵀα where (Z P⁻¹Zᵀ + μI)α = T. The intercept and any unpenalised columns
span a subspace Q that the fit matches exactly, so α is orthogonal to it.
"""

from contextlib import nullcontext
from functools import cached_property
from math import inf, sqrt
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, orth

from quadopt.linalg.blas import matmul
from quadopt.linalg.factor import Factor
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.least_squares.primal import ProductOperator, bounded_error, fitted_rounding
from quadopt.linalg.least_squares.qr import minimum_norm
from quadopt.linalg.system import System, relative_size
from quadopt.linalg.threads import serial_blas
from quadopt.linalg.vectors import dots, norms, quotient, scaled, total, worst_ratio
from quadopt.types import EPS, Array


class DualOperator(ProductOperator):
    """Z P⁻¹Zᵀ + μI away from Q, and a typical eigenvalue along Q to keep it well conditioned."""

    def __init__(self, design: Design, penalty: Array, units: Any) -> None:
        super().__init__(design, design.n, design.d)
        self.penalty = penalty
        self.mu = float(penalty.max())
        # With no penalty at all, the limit of the ridge path has the least norm in `units`.
        metric = penalty / self.mu if self.mu else np.broadcast_to(units, design.d)
        self.free = np.flatnonzero(metric == 0)
        self.inverse = quotient(1.0, metric)
        self.free_columns = design.part(columns=self.free) if len(self.free) else None
        spans = [design.weighted(np.ones((design.n, 1)))] * design.centre
        spans += [] if self.free_columns is None else [self.free_columns]
        span = np.hstack(spans) if spans else np.empty((design.n, 0))
        self.Q = span * quotient(1.0, norms(span))
        if self.free_columns is not None:
            self.Q = orth(self.Q)
        self.typical = float(dots(design.squares(), self.inverse)) / design.n

    def project(self, v: Array) -> Array:
        """Remove v's part along Q."""
        return v - matmul(self.Q, matmul(self.Q.T, v)) if self.Q.size else v

    def lift(self, alpha: Array) -> Array:
        """Return the penalised coefficients that α stands for."""
        return scaled(self.inverse, self.design.transposed(self.project(alpha)))

    def through(self, alpha: Array) -> tuple[Array, Array, Array]:
        """Return lift(α), Z·lift(α) and A·α, from one pass."""
        away = self.project(alpha)
        coef, fitted = self.design.round_trip(away, self.inverse)
        return coef, fitted, self.project(fitted) + self.typical * (alpha - away) + self.mu * alpha

    def __matmul__(self, x: Array) -> Array:
        return self.through(x)[2]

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


class DualLeastSquares(System):
    """The dual system, judged by the error in the coefficients that it stands for."""

    refines = strict = semidefinite = True
    A: DualOperator

    def __init__(self, design: Design, penalty: Any, units: Any) -> None:
        A = DualOperator(design, np.broadcast_to(penalty, design.d), units)
        self.targets = design.targets()
        super().__init__(A, A.project(self.targets))
        self.units = units
        self.primal_diagonal = design.squares() + penalty
        self._lifted: tuple[Array, Array, Array | None] | None = None  # α, w and perhaps Zw

    def _lift(self, alpha: Array) -> Array:
        if self._lifted is None or self._lifted[0] is not alpha:
            self._lifted = alpha, self.A.lift(alpha), None
        return self._lifted[1]

    def residual(self, w: Array) -> Array:
        coef, fitted, product = self.A.through(w)
        self._lifted = w, coef, fitted
        return self.b - product

    def start(self, coef: Array) -> Array:
        """Turn primal coefficients into a warm start that is no worse than zero."""
        alpha = self.A.project(self.targets - self.A.design.times(coef))
        return alpha * quotient(dots(alpha, self.b), dots(alpha, self.A @ alpha))

    def answer(self, w: Array) -> Array:
        A, coef = self.A, self._lift(w).copy()
        if A.free_columns is not None:
            rest = self.targets - A.design.times(coef)
            units = np.broadcast_to(self.units, len(coef))[A.free]
            coef[A.free] = minimum_norm(A.free_columns, rest, units)
        return coef

    def reported(self, w: Array, r: Array) -> tuple[float, float]:
        design, coef = self.A.design, self.answer(w)
        fitted = self._lifted[2] if self._lifted and not len(self.A.free) else None
        fitted = design.times(coef) if fitted is None else fitted
        r = design.transposed(self.targets - fitted) - scaled(self.A.penalty, coef)
        objective = -0.5 * total(dots(coef, design.cross + r))
        return worst_ratio(norms(r), norms(design.cross)), objective

    def estimated_error(self, w: Array, r: Array, factor: Factor) -> float:
        step = factor.correction(r)
        # The error in the fit's own energy costs no pass over X, and settles the early steps.
        squared = abs(dots(step, r))
        energy = sqrt(worst_ratio(squared, abs(dots(w, self.b))))
        if (3e-9 if factor.exact else 3e-12) < energy < inf:  # above any floor it may have
            return energy
        if (bound := self._within(np.sqrt(squared), w)) < 2e-12:  # below every floor
            return bound
        change = self.A.lift(step)
        return relative_size(change, self._lift(w), np.sqrt(self.primal_diagonal))

    def unseen_error(self, coef: Array) -> float:
        """As the primal's, for the last answer, with the rounding of its Zᵀα."""
        assert self._lifted is not None
        alpha, scale = self._lifted[0], np.sqrt(self.primal_diagonal)
        entries = self.A.inverse * np.sqrt(self.A.design.squares() / len(alpha))
        rounding = 24 * EPS * np.multiply.outer(entries, norms(alpha))
        return relative_size(rounding, coef, scale) + fitted_rounding(coef, scale, len(alpha))

    def error_bound(self, w: Array, r: Array) -> float:
        mu = self.A.mu  # σ / (σ² + μ) ≤ 1 / (2√μ)
        return self._within(norms(r) / (2 * sqrt(mu)), w) if mu else inf

    def _within(self, reach: Any, w: Array) -> float:
        """Bound the coefficients' relative error, given that ‖P^½ error‖ ≤ reach."""
        kept: Any = self.A.inverse > 0 if len(self.A.free) else slice(None)
        metric = 1 / self.A.inverse[kept]
        return bounded_error(reach, self._lift(w)[kept], metric, self.primal_diagonal[kept])

    def rounding(self, w: Array) -> Array:
        return EPS * (self.A.magnitudes(w) + np.abs(self.b))
