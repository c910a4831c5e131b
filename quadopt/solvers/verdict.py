"""The one place where an answer is judged against the promise.

The promise: the relative error in w, plain and scaled by √Aᵢᵢ, is at most the largest of a floor,
κε, and ten times the error of the reference (LAPACK's Cholesky, or Householder QR for ridge).
"""

from enum import Enum, auto
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from quadopt.linalg.factor import Factor
from quadopt.linalg.quadratic import Point, Quadratic, Sensitivity
from quadopt.linalg.vectors import largest, least, norms, quotient, relative_size, worst_ratio
from quadopt.types import EPS, PROMISED, Array

DIRECT_FLOOR, ITERATIVE_FLOOR = 1e-11, 1e-8  # as promised
MARGIN = 5  # an estimate must be so many times below the floor; a proven bound needs no margin
_TINY = 1e-300  # a w that is any shorter has too few digits to judge
_RUNNING_MARGIN = 2  # a running residual aims so much lower than the recomputed one must be
_RUNNING_ROUNDING = 16  # and this far below the rounding of its rows, as it has none of its own
_CLEAR = 1e-10  # a scaled eigenvalue that a poor estimate could not give a singular matrix
_SAMPLE = 8  # columns, with the worst residuals, that speak for all those behind one exact factor


class Status(Enum):
    """Where an answer stands. `certify` gives the first three, and the loop the rest."""

    CERTIFIED = auto()
    INACCURATE = auto()  # the evidence shows an error
    DOUBTFUL = auto()  # the evidence shows none, but could not have: look more closely
    STALLED = auto()
    OUT_OF_STEPS = auto()
    SPENT = auto()  # the solver has no more to give
    DIVERGED = auto()  # the solver said so
    OVERFLOWED = auto()
    OVERTAKEN = auto()  # another method would be faster


class Evidence(Enum):
    """What a verdict rests on."""

    RESIDUAL = "its residual"  # under the caller's tol, or for a w of zero
    BOUND = "a bound from the penalty"
    CORRECTION = "the size of the next correction"
    BACKWARD_ERROR = "a backward error at rounding level"
    REFERENCE = "being QR's own answer, refined as far as that helps"
    CONDITIONS = "the optimality conditions"
    ACTIVE_SET = "the optimality conditions, on an exact active set"


class Verdict(NamedTuple):
    """A judgement on one point."""

    status: Status
    evidence: Evidence
    excess: float  # how many times too wrong the evidence shows it to be
    correction: Array | None = None


class Standard(NamedTuple):
    """What an answer is held to, and the means of measuring it."""

    tol: float | None
    floor: float
    factor: Factor | None
    precise: bool = False  # whether residuals are compensated
    warm: bool = False  # whether w came from a warm start, and so is not LAPACK's own answer


def certify(
    quadratic: Quadratic,
    point: Point,
    standard: Standard,
    correction: Array | None = None,
    final: bool = False,
) -> Verdict:
    """Judge a point by its recomputed residual.

    `correction` is A⁻¹r, if a solver has found it. `final` says that refinement has stalled.
    """
    if standard.tol is not None:
        return _by(Evidence.RESIDUAL, worst_ratio(quadratic.reported(point)[0], standard.tol))
    if least(size := norms(point.w)) < _TINY:
        tiny = size < _TINY
        # Where b has cancelled to zero, QR's own zero stands, as any other answer of its would.
        own = final and standard.factor is not None and standard.factor.reference
        if np.any(tiny & (norms(point.r) > 0) & (quadratic.size > 0 if own else True)):
            return _by(Evidence.RESIDUAL, inf)
        if np.all(tiny):
            return _by(Evidence.RESIDUAL, 0.0)
    if final:
        return _at_the_limit(quadratic, point, standard)
    if standard.factor is not None:
        return _with_factor(quadratic, point, standard, standard.factor)
    if correction is not None:
        if quadratic.backward_error(point) == inf:  # w has drifted so far that any step is small
            return _by(Evidence.BACKWARD_ERROR, inf)
        error = quadratic.error(correction, point, quadratic.scale)
        return _by(Evidence.CORRECTION, MARGIN * error / standard.floor, False, correction)
    return _without_factor(quadratic, point, standard)


def certify_optimum(evidence: Evidence, error: float, tol: float | None, final: bool) -> Verdict:
    """Judge a point under bounds or constraints, by its recomputed optimality conditions.

    They bound the error in w only on the active set, so without it they pass only if `final`.
    """
    if tol is not None:
        return _by(evidence, worst_ratio(error, tol))
    if evidence is Evidence.CONDITIONS:
        return _by(evidence, error / PROMISED, doubt=not final)
    return _by(evidence, 0.0 if evidence is Evidence.ACTIVE_SET else inf)


def certify_each(correction: Array, least_eigenvalue: Array, hidden: Array) -> Array:
    """Say which members of a batch pass, by the rule for a compensated correction.

    `hidden` is the relative error that the rounding of that residual could hide. A member that is
    nearly singular is left for the ordinary route, which alone may refuse it.
    """
    return (np.maximum(correction, hidden) <= DIRECT_FLOOR / MARGIN) & (least_eigenvalue > _CLEAR)


def speaks_for_all(proposed: Array, certified: Array, scale: Array) -> bool:
    """Say whether the most sensitive columns are so near their true values that all will pass."""
    return MARGIN * relative_size(proposed - certified, certified, scale) <= DIRECT_FLOOR


def running_excess(quadratic: Quadratic, point: Point, standard: Standard) -> float:
    """Forecast the excess from a solver's running residual, which tells it when to stop.

    It aims lower than `certify` asks, to leave room for the recomputed residual's rounding.
    """
    if standard.tol is not None or standard.factor is not None:
        margin = _RUNNING_MARGIN if standard.tol is None else 1
        return margin * certify(quadratic, point, standard).excess
    bound = _RUNNING_MARGIN * quadratic.error_bound(point) / standard.floor
    if bound <= 1:
        return bound
    if quadratic.strict:  # a closer look follows, and a singular A would soon drift from its noise
        return min(bound, _RUNNING_MARGIN**2 * _backward_excess(quadratic, point))
    return min(bound, _RUNNING_ROUNDING * quadratic.backward_error(point))


def _by(
    evidence: Evidence, excess: float, doubt: bool = False, correction: Array | None = None
) -> Verdict:
    passed = Status.DOUBTFUL if doubt else Status.CERTIFIED
    return Verdict(passed if excess <= 1 else Status.INACCURATE, evidence, excess, correction)


def _residual_rounding(quadratic: Quadratic) -> float:
    """A recomputed residual rounds by a few ε, and more in a sum of many terms."""
    return 4 + sqrt(quadratic.A.terms)


def _backward_excess(quadratic: Quadratic, point: Point) -> float:
    return quadratic.backward_error(point) / _residual_rounding(quadratic)


def _in_doubt(quadratic: Quadratic, sensitivity: Sensitivity, standard: Standard) -> bool:
    """Say whether the residual's own rounding could hide an error beyond the promise."""
    condition, exposure = sensitivity
    if standard.precise:  # a compensated one rounds too: within, and at last to float64
        exposure = exposure * np.maximum(quadratic.precise_gain, EPS * condition)
    # The promise allows κε, and so any rounding at an exposure of at most 1.
    may = (exposure > 1) & (2 * EPS * condition * exposure > standard.floor)
    return bool(may.any() if isinstance(may, np.ndarray) else may)


def columns_in_doubt(quadratic: Quadratic, point: Point, factor: Factor) -> bool:
    """Say whether a float64 residual at this point is too rough for any of its columns."""
    return _in_doubt(
        quadratic, quadratic.sensitivity(point, factor), Standard(None, DIRECT_FLOOR, factor)
    )


def _largest_correction(quadratic: Quadratic, condition: float, standard: Standard) -> float:
    """Return the size of correction that passes."""
    if quadratic.refines:  # refinement beats κε, which so only stands in for the margin
        return min(standard.floor, max(standard.floor, EPS * condition) / MARGIN)
    return max(standard.floor / MARGIN, EPS * condition / (MARGIN if standard.precise else 2))


def _with_factor(quadratic: Quadratic, point: Point, standard: Standard, factor: Factor) -> Verdict:
    """Measure the next correction or, for LAPACK's own answer, perhaps the backward error."""
    sensitivity = condition, exposure = quadratic.sensitivity(point, factor)
    doubt = _in_doubt(quadratic, sensitivity, standard)
    limit = _largest_correction(quadratic, least(condition), standard)
    as_lapack = factor.exact and not (quadratic.refines or standard.precise)
    large_sparse = not (quadratic.A.dense or quadratic.A.small)  # where this test is the cheaper
    w, r, _ = point
    sampled = as_lapack and w.ndim == 2 and w.shape[1] > 2 * _SAMPLE
    worst = np.argsort(quotient(norms(r), norms(w)))[-_SAMPLE:] if sampled else None
    sample = point if worst is None else Point(w.take(worst, axis=1), r.take(worst, axis=1))
    if as_lapack and large_sparse:
        own = (
            quadratic if worst is None else Quadratic(quadratic.A, quadratic.b.take(worst, axis=1))
        )
        if (excess := _backward_excess(own, sample)) <= 1:
            return _by(Evidence.BACKWARD_ERROR, excess, doubt)
    step = factor.solve(sample.r)
    error, correction = quadratic.error(step, sample, factor.scale), None if sampled else step
    if error > limit:
        if doubt and not standard.precise and error <= EPS * largest(condition * exposure):
            # It may be only noise, which a float64 step would add to.
            return Verdict(Status.DOUBTFUL, Evidence.CORRECTION, error / limit, correction)
        if as_lapack and (excess := _backward_excess(quadratic, point)) <= 1:
            doubt |= standard.warm and error > max(standard.floor / 2, 2 * limit)
            return _by(Evidence.BACKWARD_ERROR, excess, doubt)
    return _by(Evidence.CORRECTION, error / limit, doubt, correction)


def _without_factor(quadratic: Quadratic, point: Point, standard: Standard) -> Verdict:
    """Use a proven bound if there is one, and otherwise the backward error."""
    bound = quadratic.error_bound(point) / standard.floor
    if bound > 1 and (backward := _backward_excess(quadratic, point)) > 1:
        return _by(Evidence.BACKWARD_ERROR, min(bound, backward))
    exposure = largest(quadratic.sensitivity(point, None).exposure)
    if bound <= 1:
        return _by(Evidence.BOUND, bound, doubt=EPS * exposure > standard.floor)
    # A residual near its limit is several roundings, each of which is exposed.
    # And it shows an error of κ(A)·ε at best, which is too much for a strict quadratic.
    roundings = max(1, backward * _residual_rounding(quadratic))
    exposed = exposure * roundings > 1 and quadratic.precise_gain < 1
    doubt = exposed or quadratic.strict or len(point.w) <= quadratic.judged_up_to
    return _by(Evidence.BACKWARD_ERROR, backward, doubt)


def _at_the_limit(quadratic: Quadratic, point: Point, standard: Standard) -> Verdict:
    """Refinement gains nothing more. Pass an answer that is as good as the reference's."""
    factor = standard.factor
    if factor is not None and factor.reference:
        return _by(Evidence.REFERENCE, 0.0 if np.isfinite(point.w).all() else inf)
    if quadratic.strict:
        return _by(Evidence.CORRECTION, inf)  # a better factor or route can still be tried
    sensitivity = quadratic.sensitivity(point, factor)
    doubt = not standard.precise and _in_doubt(quadratic, sensitivity, standard)
    return _by(Evidence.BACKWARD_ERROR, _backward_excess(quadratic, point), doubt)
