"""The one stopping rule."""

from math import inf, sqrt

import numpy as np

from quadopt.linalg.factor import Factor
from quadopt.linalg.system import System
from quadopt.linalg.vectors import norms, worst_ratio
from quadopt.types import EPS, Array

DIRECT_FLOOR, ITERATIVE_FLOOR = 1e-11, 1e-8  # as promised
# An estimate keeps a margin; a proven bound needs none.
DIRECT_ESTIMATE, ITERATIVE_ESTIMATE = DIRECT_FLOOR / 5, ITERATIVE_FLOOR / 5
# Up to this order, a factor to judge an iterative answer costs no more than the iteration did.
JUDGE_UP_TO = 2000


def direct_limit(system: System, factor: Factor) -> float:
    """Return the estimated error that passes: the floor or, for LAPACK's own answer, part of κε."""
    if system.refines or not factor.exact or len(factor.scale) <= 12:
        return DIRECT_ESTIMATE
    return max(DIRECT_ESTIMATE, EPS / factor.smallest / 2)


class Rule:
    """Measures a candidate's excess: how many times too wrong it is. At most 1 passes."""

    def __init__(self, system: System, tol: float | None, factor: Factor | None) -> None:
        self.system = system
        self.tol = tol
        self.factor = factor
        self.floor = DIRECT_ESTIMATE if factor is None else direct_limit(system, factor)
        self.slack = 4 + sqrt(system.A.terms)  # the rounding of the residual itself

    def excess(self, w: Array, r: Array, final: bool = False) -> float:
        """Judge a recomputed residual. `final` says that refinement has reached its noise."""
        system, factor = self.system, self.factor
        if self.tol is not None:
            return worst_ratio(system.reported(w, r)[0], self.tol)
        tiny = norms(w) < 1e-300  # zero, or with too few digits to judge
        if np.any(tiny & (norms(r) > 0)):
            return inf
        if np.all(tiny):
            return 0.0
        if factor is None:
            bound = system.error_bound(w, r) / ITERATIVE_FLOOR
            if bound <= 1:
                return bound
            backward = self._backward(w, r)
            if backward > 1 or not system.strict or len(w) > JUDGE_UP_TO:
                return min(bound, backward)
            self.factor, self.floor = system.A.factor(), ITERATIVE_ESTIMATE
            return self.excess(w, r)
        # An exact factor's first answer is LAPACK's own, and needs only a small backward error.
        backward_serves = not system.strict and (final or (factor.exact and not system.refines))
        if backward_serves and not system.A.dense and (backward := self._backward(w, r)) <= 1:
            return backward  # for sparse A, the cheaper test
        estimate = system.estimated_error(w, r, factor) / self.floor
        return min(estimate, self._backward(w, r)) if backward_serves and estimate > 1 else estimate

    def running_excess(self, w: Array, r: Array) -> float:
        """Judge a running residual, which has no rounding of its own to allow for."""
        if self.tol is not None:
            return self.excess(w, r)
        if self.factor is not None:
            return 2 * self.system.estimated_error(w, r, self.factor) / self.floor
        bound = 2 * self.system.error_bound(w, r) / ITERATIVE_FLOOR
        return bound if bound <= 1 else min(bound, 16 * self.system.backward_error(w, r))

    def _backward(self, w: Array, r: Array) -> float:
        return self.system.backward_error(w, r) / self.slack
