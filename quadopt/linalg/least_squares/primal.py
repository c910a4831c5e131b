"""ZᵀZ + Λ as an operator, with a residual that keeps the digits its stored matrix loses."""

from abc import abstractmethod
from contextlib import nullcontext
from copy import copy
from math import inf, sqrt
from typing import Any, Self

import numpy as np
from scipy.linalg.blas import dsymm

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.linalg import memory
from quadopt.linalg.blas import symmetrised
from quadopt.linalg.dense import DenseFactor, MendedFactor, SingleFactor
from quadopt.linalg.factor import Factor
from quadopt.linalg.least_squares.design import Design
from quadopt.linalg.operators import Operator
from quadopt.linalg.system import System
from quadopt.linalg.threads import serial_blas
from quadopt.linalg.vectors import dots, norms, quotient, scaled, tilt, worst_ratio
from quadopt.types import EPS, Array


def single_pays(long: int, short: int, targets: int, scattered: bool = False) -> bool:
    """Say whether a float32 product saves more than the two extra passes over X that it needs.

    A pass costs twice as much if X is `scattered`, so that each block must be gathered.
    """
    return short >= max(480 if scattered else 240, 24 * targets) and long * short**2 >= 2e9


class ProductOperator(Operator):
    """A product of Z with its transpose, plus a diagonal: what the primal and dual share."""

    def __init__(self, design: Design, order: int, depth: int) -> None:
        Operator.__init__(self, order)
        self.design = design
        self.dense = design.dense
        self.small = design.small
        self.depth = depth  # the length of the sums in each entry

    @abstractmethod
    def lower(self, single: bool) -> Array:
        """Return the lower triangle as a new F-ordered array."""

    def toarray(self) -> Array:
        return symmetrised(self.lower(False))

    def step_cost(self, columns: int) -> float:
        return self.design.step_cost() * columns

    def factor_cost(self, effort: int) -> float:
        order = self.terms
        if order <= 500:
            return 0.0  # cheap in any case, and it makes every digit certain
        if not memory.fits(32 * order**2):
            return inf
        return self.design.product_cost(order != self.design.d) + order**3 / 150 + 10 * order**2

    def single_pays(self, columns: int) -> bool:
        known = False in self.design.grams
        return self.dense and not known and single_pays(self.depth, self.terms, columns)

    def _factorise(self, single: bool) -> Factor:
        self._require_dense(2)
        lower = self.lower(single)
        roundings = self.depth // 256  # BLAS sums a few hundred terms between roundings
        if self.small and not single:
            return DenseFactor(lower, True, roundings)
        if single and not lower.diagonal().min() > 1e-25:
            raise not_positive_definite("its float32 product underflowed")
        # BLAS threads spin for a while after use, which would slow the passes over X that follow.
        with serial_blas() if len(lower) <= 2500 else nullcontext():
            if not single:
                return DenseFactor(lower, True, roundings)
            try:
                return SingleFactor(lower, roundings)
            except NotPositiveDefiniteError:  # one more pass is cheaper than a float64 product
                return MendedFactor(lower, roundings, self.__matmul__)

    magnitudes = Operator.product_magnitudes

    def fresh(self) -> Self:
        twin = super().fresh()
        twin.design = copy(self.design)
        twin.design.grams, twin.design.row_grams = {}, []
        return twin


class GramOperator(ProductOperator):
    """ZᵀZ + diag(penalty), where the penalty is a float or has shape (d,)."""

    def __init__(self, design: Design, penalty: Any) -> None:
        ProductOperator.__init__(self, design, design.d, design.n)
        self.penalty = penalty

    def penalised(self, w: Array) -> Array:
        """Return Λw."""
        return self.penalty * w if isinstance(self.penalty, float) else scaled(self.penalty, w)

    def __matmul__(self, x: Array) -> Array:
        return self.penalised(x) - self.design.normal(x, False)

    def diagonal(self) -> Array:
        return self.design.squares() + self.penalty

    def scale(self) -> Array:
        diagonal = self.diagonal()  # zero only for an empty column, where any scale will do
        return np.sqrt(np.where(diagonal > 0, diagonal, 1e-300))

    def lower(self, single: bool) -> Array:
        lower = self.design.gram(single).copy("F")
        lower.ravel("F")[:: len(lower) + 1] += self.penalty
        return lower


class LeastSquares(System):
    """The normal equations. If `strict`, they are held to least squares' own accuracy."""

    refines = semidefinite = True
    A: GramOperator

    def __init__(self, design: Design, penalty: Any, strict: bool) -> None:
        System.__init__(self, GramOperator(design, penalty), design.cross)
        self.strict = strict

    def residual(self, w: Array) -> Array:
        A = self.A
        # With many targets a pass over X would triple the cost, and a product this well
        # conditioned has lost no digits that the promise covers.
        factor = A.exact_factor if w.ndim == 2 and w.shape[1] >= 8 else None
        if factor and factor.smallest_refined > 3e-3 * max(1, tilt(w, factor.scale) / 20):
            return self.b - dsymm(1.0, A.design.gram(), w, lower=1) - A.penalised(w)
        return A.design.normal(w, True) - A.penalised(w)

    def error_bound(self, w: Array, r: Array) -> float:
        penalty = np.broadcast_to(self.A.penalty, len(w))
        if not penalty.min() > 0:
            return inf
        # A ⪰ Λ, so ‖Λ^½ error‖ ≤ ‖Λ^-½ r‖.
        return bounded_error(norms(scaled(penalty**-0.5, r)), w, penalty, self.A.diagonal())

    def rounding(self, w: Array) -> Array:
        size = norms(scaled(self.scale, w)) + self.A.design.target_size
        return EPS * np.multiply.outer(self.scale, size)

    def unseen_error(self, coef: Array) -> float:
        """Return the error that refinement may settle on without any residual showing it."""
        factor = self.A.best_factor
        design, scale = self.A.design, factor.scale if factor else self.scale
        error = fitted_rounding(coef, scale, design.n)
        if factor is None or error < EPS:  # the promise's κε then covers what conditioning adds
            return error
        gain, size = factor.smallest**-0.5, design.target_size
        misfit = size * np.sqrt(abs(1 - quotient(quotient(dots(coef, self.b), size), size)))
        condition = gain * (1 + gain * worst_ratio(misfit, norms(scaled(scale, coef))))
        return error * max(1, condition / 2)

    def column(self, j: int) -> System:
        return LeastSquares(self.A.design.select(j), self.A.penalty, self.strict)


def fitted_rounding(w: Array, scale: Array, rows: int) -> float:
    """Return the plain error that rounding the fitted values leaves in the shortest column."""
    return 4 * EPS / sqrt(rows) * tilt(w, scale)


def bounded_error(reach: Any, w: Array, weights: Array, diagonal: Array) -> float:
    """Bound the relative error in both norms, given that ‖weights^½ error‖ ≤ reach."""
    plain = worst_ratio(reach / sqrt(weights.min()), norms(w))
    stretch = sqrt((diagonal / weights).max())
    return max(plain, worst_ratio(reach * stretch, norms(scaled(np.sqrt(diagonal), w))))
