"""Ridge as a quadratic: A = ZᵀZ + Λ, with a residual that keeps the digits which A loses."""

from abc import abstractmethod
from contextlib import nullcontext
from copy import copy
from functools import cached_property
from math import inf, sqrt
from typing import Self

import numpy as np
from scipy.linalg.blas import dsymm

from quadopt.errors import NotPositiveDefiniteError, not_positive_definite
from quadopt.least_squares.design import Design
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.plan import CHEAP_FACTOR_UP_TO, single_pays
from quadopt.linalg import memory
from quadopt.linalg.abilities import Costed, Effort, Factorable
from quadopt.linalg.blas import symmetrised
from quadopt.linalg.compensated import GAIN_PER_SLICE
from quadopt.linalg.dense import DenseFactor, MendedFactor, SingleFactor
from quadopt.linalg.factor import DOUBLE, Factor
from quadopt.linalg.operators import Operator, gram_magnitudes, require_dense
from quadopt.linalg.quadratic import Point, Quadratic, Sensitivity
from quadopt.linalg.threads import serial_blas
from quadopt.linalg.vectors import (
    dots,
    norm_ratio,
    norms,
    probe,
    quotient,
    reciprocal,
    relative_size,
    scaled,
    worst_ratio,
)
from quadopt.types import EPS, Array, PerColumn

_SUMMED_AT_ONCE = 256  # BLAS sums a few hundred terms between roundings
_SERIAL_UP_TO = 2500  # the order; BLAS threads spin after use, which slows the next pass over X
_BY_GRAM_FROM = 8  # targets, from which a pass over X would triple the cost of a fit
_SOUND_GRAM = 3e-3  # the least scaled eigenvalue at which ZᵀZ has lost no digit that is promised


class ProductOperator(Operator, Factorable, Costed):
    """A product of Z with its transpose, plus a penalty: what the primal and dual share."""

    def __init__(self, design: Design, order: int, depth: int) -> None:
        Operator.__init__(self, order)
        self.design, self.dense, self.small = design, design.dense, design.small
        self.has_entries, self.opaque = order <= CHEAP_FACTOR_UP_TO, design.opaque
        self.depth = depth  # the length of the sums in each entry

    @abstractmethod
    def lower(self, single: bool) -> Array:
        """Return the lower triangle as a new F-ordered array."""

    def toarray(self) -> Array:
        return symmetrised(self.lower(False))

    magnitudes = gram_magnitudes

    def step_cost(self, columns: int) -> float:
        return self.design.step_cost() * columns

    def factor_cost(self, effort: Effort) -> float:
        order = self.terms
        if order <= CHEAP_FACTOR_UP_TO:
            return 0.0
        if not self._fits:
            return inf
        return self.design.product_cost(order != self.design.d) + order**3 / 150 + 10 * order**2

    @cached_property
    def _fits(self) -> bool:
        """Asked once, since asking the system takes as long as a few steps of CG."""
        return memory.fits(32 * self.terms**2)

    def substitution_cost(self, effort: Effort) -> float:
        return self.terms**2 / 2 if self.terms > CHEAP_FACTOR_UP_TO else 0.0

    def single_pays(self, columns: int) -> bool:
        known = DOUBLE in self.design.grams
        return self.dense and not known and single_pays(self.depth, self.terms, columns)

    def factorise(self, single: bool) -> Factor:
        require_dense(self, 2)
        lower, roundings = self.lower(single), self.depth // _SUMMED_AT_ONCE
        if self.small and not single:
            return DenseFactor(lower, True, roundings)
        if single and not lower.diagonal().min() > 1e-25:
            raise not_positive_definite("its float32 product underflowed")
        with serial_blas() if len(lower) <= _SERIAL_UP_TO else nullcontext():
            if not single:
                return DenseFactor(lower, True, roundings)
            try:
                return SingleFactor(lower, roundings)
            except NotPositiveDefiniteError:  # one more pass is cheaper than a float64 product
                return MendedFactor(lower, roundings, self.__matmul__)

    def fresh(self) -> Self:
        twin = super().fresh()
        twin.design = copy(self.design)
        twin.design.grams, twin.design.row_grams = {}, []
        return twin


class GramOperator(ProductOperator):
    """ZᵀZ + Λ. With a penalty for each target, each column of w meets its own Λ."""

    def __init__(self, design: Design, penalty: Penalty) -> None:
        ProductOperator.__init__(self, design, design.d, design.n)
        self.penalty = penalty

    def __matmul__(self, x: Array) -> Array:
        return self.penalty.times(x) - self.design.normal(x, False)

    def diagonal(self) -> Array:
        return self.design.squares + self.penalty.diagonal

    def scale(self) -> Array:
        diagonal = self.diagonal()  # zero only for an empty column, where any scale will do
        return np.sqrt(np.where(diagonal > 0, diagonal, diagonal.max() or 1.0))

    def lower(self, single: bool) -> Array:
        self.penalty.add_to(lower := self.design.gram(single).copy("F"))
        return lower

    def factorise(self, single: bool) -> Factor:
        return self.resolved(super().factorise(single))

    def resolved(self, factor: Factor) -> Factor:
        """Refuse a factor that tells unpenalised columns apart by the rounding of their means."""
        if self.penalty.unpenalised and (self.design.centre or self.design.behind):
            baseline = self.design.baseline() * (self.penalty.diagonal == 0)
            noise = 100 * EPS * column_noise(0 * factor.scale, baseline, 0)
            if np.any(noise > factor.scale * factor.least_eigenvalue**0.5):
                raise not_positive_definite("it is singular to within the rounding of the data")
        return factor


class LeastSquares(Quadratic):
    """The normal equations, judged by least squares' own condition number and not by A's."""

    refines = semidefinite = strict = True
    judged_up_to = 2000  # where a factor costs no more than the iteration did
    A: GramOperator

    def __init__(self, A: GramOperator, strict: bool = True) -> None:
        Quadratic.__init__(self, A, A.design.cross)
        self.strict = strict

    def column(self, j: int) -> Quadratic:
        return LeastSquares(type(self.A)(self.A.design.select(j), self.A.penalty), self.strict)

    def residual(self, w: Array) -> Array:
        design, penalty = self.A.design, self.A.penalty
        if w.ndim == 2 and w.shape[1] >= _BY_GRAM_FROM and DOUBLE in design.grams:
            factor = self.A.factors.get(DOUBLE)
            if factor and is_sound(factor, w, _SOUND_GRAM):
                return self.b - dsymm(1.0, design.gram(), w, lower=1) - penalty.times(w)
        return design.normal(w, True) - penalty.times(w)

    @property
    def precise_gain(self) -> float:
        return GAIN_PER_SLICE**2 if self.A.design.original() else 1.0

    def precise_residual(self, w: Array) -> Array:
        if (original := self.A.design.original()) is None:
            return self.residual(w)
        return (original.precise_normal(w) - self.A.penalty.precise_times(w)).rounded()

    def error_bound(self, point: Point) -> float:
        if (least := self.A.penalty.bound()) is None:
            return inf
        # A ⪰ Λ, so ‖Λ^½ error‖ ≤ ‖Λ^-½ r‖.
        return bounded_error(norms(scaled(least**-0.5, point.r)), point.w, least, self.A.diagonal())

    def rounding(self, w: Array) -> Array:
        size = norms(scaled(self.scale, w)) + self.A.design.target_sizes[0]
        return EPS * np.multiply.outer(self.scale, size)

    def misfit(self, point: Point) -> PerColumn:
        """Return the length of the stacked residual, from below, at no pass over X."""
        design, (w, r, _) = self.A.design, point
        size = design.target_sizes[0]
        left = 1 - quotient(quotient(dots(w, self.b + r), size), size) - 100 * EPS
        rest = design.behind.rest if design.behind else 0.0
        return (size * size * left * (left > 0) + rest) ** 0.5

    def indifference(self, point: Point) -> PerColumn:
        # A column that depends on the free ones but for its rounding still meets the misfit.
        design, lams, w = self.A.design, self.A.penalty.diagonal, point.w
        noise = EPS * column_noise(self.scale, design.baseline(), design.n) * self.misfit(point)
        # A penalised one moves by at most its gradient over λ, which counts if that shows in w.
        shows = 16 * EPS * np.minimum(norms(w), norms(scaled(self.scale, w)) / self.scale)
        return np.where(lams == 0, noise + super().indifference(point), lams * shows)

    def reach(self, point: Point) -> float:
        lams = self.A.penalty.spread(self.A.penalty.diagonal)
        return relative_size(point.r * reciprocal(lams), point.w, self.scale)

    def sensitivity(self, point: Point, factor: Factor | None) -> Sensitivity:
        """Each row's fitted value rounds, so the exposure is small where many rows share T."""
        design, w = self.A.design, point.w
        scale = factor.scale if factor else self.scale
        gain = factor.least_eigenvalue**-0.5 if factor else 0.0  # from fitted values to w
        condition = 1 + gain * (1 + gain * quotient(self.misfit(point), norms(scaled(scale, w))))
        # Rows that stand for others may have been rounded as their product, which gains again.
        share = 1 + gain if design.behind else design.target_sizes[1]
        return Sensitivity(condition, 2 * share * norm_ratio(w, scale))


class EveryDigit(LeastSquares):
    """Asks for 12 digits in each coefficient and the intercept, however small they are."""

    def sensitivity(self, point: Point, factor: Factor | None) -> Sensitivity:
        design, w, condition = self.A.design, point.w, super().sensitivity(point, factor).condition
        scale = factor.scale if factor else self.scale
        errors = np.multiply.outer(1 / scale, norms(scaled(scale, w)))
        level = abs(design.shift + design.offset).dot(errors)
        worst = max(worst_ratio(errors, abs(w)), worst_ratio(level, np.abs(design.intercept(w))))
        return Sensitivity(condition, 10 * worst * (factor.least_eigenvalue**-0.5 if factor else 1))


class RowWatch:
    """Knows a regression's rows by their gradient at a fixed point."""

    def __init__(self, operator: GramOperator) -> None:
        self.watched, self.inverse = operator, reciprocal(np.sqrt(operator.design.squares))
        self.known = self._fingerprint()

    @np.errstate(all="ignore")
    def _fingerprint(self) -> Array:
        design = self.watched.design
        point = np.multiply.outer(self.inverse * probe(design.d), design.target_sizes[0] + 1e-100)
        return np.nan_to_num(scaled(self.inverse, design.normal(point, True)), posinf=0, neginf=0)

    def replacement(self) -> None:
        """Refuse changed rows, for which the means and b would be stale."""
        # The rounding depends on the number of threads, which may change.
        if worst_ratio(norms(self._fingerprint() - self.known), norms(self.known)) > 1e-11:
            raise ValueError("X, y or sample_weight has been changed in place. Pose a new problem.")


def is_sound(factor: Factor, w: Array, limit: float) -> bool:
    """Say whether the product that was factored keeps the digits of fits like w.

    Where scales differ by more than a few tens, the plain norm shows more of the error.
    """
    return factor.least_eigenvalue_refined > limit * max(
        1, np.max(norm_ratio(w, factor.scale)) / 20
    )


def column_noise(lengths: Array, baseline: Array | float, rows: int) -> Array:
    """Return each column's rounding in units of ε: that of our sums, and of the data themselves.

    `baseline` is the length that centring took off, as the data were rounded before it.
    """
    root = sqrt(len(lengths))
    return np.hypot((8 * root + 2 * sqrt(rows)) * lengths, 2 * root * baseline)


def bounded_error(reach: PerColumn, w: Array, weights: Array, diagonal: Array) -> float:
    """Bound the relative error in both norms, given that ‖weights^½ error‖ ≤ reach."""
    plain = worst_ratio(reach / sqrt(weights.min()), norms(w))
    stretch = sqrt((diagonal / weights).max())
    return max(plain, worst_ratio(reach * stretch, norms(scaled(np.sqrt(diagonal), w))))
