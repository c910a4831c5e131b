"""The one place where an answer is judged against the promise."""

from enum import Enum, auto
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from quadopt.linalg.factor import Factor
from quadopt.linalg.quadratic import Point, Quadratic, Sensitivity
from quadopt.linalg.vectors import largest, least, norms, quotient, worst_ratio
from quadopt.types import EPS, Array

DIRECT_FLOOR, ITERATIVE_FLOOR = 1e-11, 1e-8  # as promised
MARGIN = 5  # an estimate must be so many times below the floor; a proven bound needs no margin
_TINY = 1e-300  # a w that is any shorter has too few digits to judge
_SAMPLE = 8  # columns, with the worst residuals, that speak for all those behind one exact factor


class Status(Enum):
    """Where an answer stands. `certify` gives the first three, and the loop the rest."""

    CERTIFIED = auto()
    INACCURATE = auto()  # the evidence shows an error
    DOUBTFUL = auto()  # the evidence shows none, but could not have: look more closely
    STALLED = auto()
    OUT_OF_STEPS = auto()
    DIVERGED = auto()  # the solver said so
    OVERFLOWED = auto()
    OVERTAKEN = auto()  # another method would be faster


class Evidence(Enum):
    """What a verdict rests on."""

    RESIDUAL = auto()  # the caller's tol, or a w of zero
    BOUND = auto()  # a proof, from a penalty
    CORRECTION = auto()  # the size of the next step of refinement
    BACKWARD_ERROR = auto()  # every row's residual is at the level of its own rounding
    REFERENCE = auto()  # the reference method's own answer, refined as far as that helps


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
        if np.any(tiny & (norms(point.r) > 0)):
            return _by(Evidence.RESIDUAL, inf)
        if np.all(tiny):
            return _by(Evidence.RESIDUAL, 0.0)
    if final:
        return _at_the_limit(quadratic, point, standard)
    if standard.factor is not None:
        return _with_factor(quadratic, point, standard, standard.factor)
    if correction is not None:
        error = quadratic.error(correction, point, quadratic.scale)
        return _by(Evidence.CORRECTION, MARGIN * error / standard.floor, False, correction)
    return _without_factor(quadratic, point, standard)


def running_excess(quadratic: Quadratic, point: Point, standard: Standard) -> float:
    """Forecast the excess from a solver's running residual, which tells it when to stop.

    It aims lower than `certify` asks, to leave room for the recomputed residual's rounding.
    """
    if standard.tol is not None or standard.factor is not None:
        return (2 if standard.tol is None else 1) * certify(quadratic, point, standard).excess
    bound = 2 * quadratic.error_bound(point) / standard.floor
    if bound <= 1:
        return bound
    if quadratic.strict:  # a closer look follows, and a singular A would soon drift from its noise
        return min(bound, 4 * _backward_excess(quadratic, point))
    return min(bound, 16 * quadratic.backward_error(point))


def _by(
    evidence: Evidence, excess: float, doubt: bool = False, correction: Array | None = None
) -> Verdict:
    passed = Status.DOUBTFUL if doubt else Status.CERTIFIED
    return Verdict(passed if excess <= 1 else Status.INACCURATE, evidence, excess, correction)


def _backward_excess(quadratic: Quadratic, point: Point) -> float:
    return quadratic.backward_error(point) / (4 + sqrt(quadratic.A.terms))  # r's own rounding


def _may_hide_error(sensitivity: Sensitivity, floor: float) -> bool:
    """The promise allows κε, and so any rounding at an exposure of at most 1."""
    condition, exposure = sensitivity
    may = (exposure > 1) & (EPS * condition * exposure > floor / 2)
    return bool(may.any() if isinstance(may, np.ndarray) else may)


def _with_factor(quadratic: Quadratic, point: Point, standard: Standard, factor: Factor) -> Verdict:
    """Measure the next correction, and ask whether rounding could be hiding a larger one."""
    sensitivity = condition, exposure = quadratic.sensitivity(point, factor)
    doubt = not standard.precise and _may_hide_error(sensitivity, standard.floor)
    limit = standard.floor / MARGIN
    if not quadratic.refines:  # the promise allows κε, and float64 does little better
        limit = max(limit, EPS * float(condition) / (MARGIN if standard.precise else 2))
    elif isinstance(condition, float):  # refinement does, so κε only stands in for the margin
        limit = max(limit, min(standard.floor, EPS * condition / MARGIN))
    # An exact factor's answer is LAPACK's own, and a backward error is evidence for it as well.
    own = factor.exact and not (quadratic.refines or standard.precise)
    if own and not quadratic.A.dense and (excess := _backward_excess(quadratic, point)) <= 1:
        return _by(Evidence.BACKWARD_ERROR, excess, doubt)  # for sparse A, the cheaper test
    w, r, _ = point
    if own and w.ndim == 2 and w.shape[1] > 2 * _SAMPLE:
        worst = np.argsort(quotient(norms(r), norms(w)))[-_SAMPLE:]
        correction, sample = None, Point(w[:, worst], r[:, worst])
        error = quadratic.error(factor.solve(sample.r), sample, factor.scale)
    else:
        correction = factor.solve(r)
        error = quadratic.error(correction, point, factor.scale)
    if doubt and error <= max(
        limit, EPS * largest(condition * exposure)
    ):  # a float64 step would only add noise
        return Verdict(Status.DOUBTFUL, Evidence.CORRECTION, error / limit, correction)
    if error > limit and own and (excess := _backward_excess(quadratic, point)) <= 1:
        return _by(Evidence.BACKWARD_ERROR, excess, doubt)
    if standard.precise:  # such a residual rounds too: within, and at last to float64
        finer = exposure * np.maximum(quadratic.precise_gain, EPS * condition)
        doubt = _may_hide_error(Sensitivity(condition, finer), standard.floor)
    return _by(Evidence.CORRECTION, error / limit, doubt, correction)


def _without_factor(quadratic: Quadratic, point: Point, standard: Standard) -> Verdict:
    """Use a proven bound if there is one, and otherwise the backward error."""
    bound = quadratic.error_bound(point) / standard.floor
    if bound > 1 and (backward := _backward_excess(quadratic, point)) > 1:
        return _by(Evidence.BACKWARD_ERROR, min(bound, backward))
    exposure = largest(quadratic.sensitivity(point, None).exposure)
    if bound <= 1:
        return _by(Evidence.BOUND, bound, doubt=EPS * exposure > standard.floor)
    # It shows an error of κ(A)·ε at best, which is too much for a strict quadratic.
    exposed = exposure > 1 and quadratic.precise_gain < 1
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
    doubt = not standard.precise and _may_hide_error(sensitivity, standard.floor)
    return _by(Evidence.BACKWARD_ERROR, _backward_excess(quadratic, point), doubt)
