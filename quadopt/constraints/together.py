"""Many right-hand sides under limits, on one small dense K and on every core."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from quadopt.constraints import ACTIVE_SET
from quadopt.constraints.saddle import Saddle
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.linalg.kernels.pivoting import pivot_each
from quadopt.linalg.operators import factor_of
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.threads import over_blocks
from quadopt.solution import Solution
from quadopt.solvers.verdict import Evidence, certify_each, columns_in_doubt
from quadopt.types import EPS, Array

_EIGENVALUE = 1e-9  # A's least scaled one; above it, a correction leaves at most ε over this of it
_COLUMNS = 256  # at a time


def minimise_together(
    quadratic: Quadratic, bounds: Bounds | None, constraints: Constraints | None
) -> tuple[Solution, Array] | None:
    """Return a solution for all columns, and which of them it holds for. None if A is too weak.

    Each column is solved, and then corrected on a residual that has the digits which A has lost.
    """
    start, (d, k) = perf_counter(), quadratic.b.shape
    try:
        factor = factor_of(quadratic.A)
    except NotPositiveDefiniteError:
        return None
    if factor.least_eigenvalue_refined < _EIGENVALUE:
        return None
    C, lower, upper = constraints or Constraints.none(d)
    shared = bounds is None or not (bounds.lower.strides[1] or bounds.upper.strides[1])
    limits = np.empty((1 if shared else k, 2, d + C.shape[0]))
    for side, (rows, none) in enumerate(((lower, -np.inf), (upper, np.inf))):
        limits[:, side, :d] = none if bounds is None else bounds[side].T[: len(limits)]
        limits[:, side, d:] = rows
    saddle = Saddle(quadratic.A.toarray(), C, quadratic.b[:, 0], limits[0])
    if not saddle.dense:
        return None
    limits *= saddle.level_units
    X, sides = np.zeros((k, saddle.size)), np.empty((k, saddle.size), np.int8)
    B, Z, measured = (
        saddle.gradient_units * quadratic.b.T.copy(),
        np.empty((k, d)),
        np.zeros((k, 3)),
    )

    def sweep(R: Array) -> Array:
        def work(blocks: Iterator[slice]) -> None:
            for block in blocks:
                problem = saddle.rows, B, R, limits, saddle.level_units
                pivot_each(block.start, block.stop, *problem, X, sides, Z, measured)

        over_blocks(work, k, _COLUMNS)
        return (saddle.x_units * X).T.copy()

    X[:, :d] = factor.solve(quadratic.b).T / saddle.x_units[:d]  # a guess at the active bounds
    w = sweep(B[:0])[:d]
    r = quadratic.residual(w)
    if not quadratic.refines or columns_in_doubt(quadratic, Point(w, r), factor):
        r = quadratic.precise_residual(w)
    x = sweep(saddle.gradient_units * r.T.copy())
    errors, objectives, corrections = measured.T
    left, weakest = corrections * EPS / _EIGENVALUE, np.full(k, factor.least_eigenvalue_refined)
    good = certify_each(left, weakest, errors)
    last = (
        float(errors.max(initial=0, where=good)),
        float(objectives.sum(where=good)) / saddle.weight,
    )
    solution = Solution(
        x[:d], last[1], last[0], True, ACTIVE_SET, "the columns share one small dense problem",
        perf_counter() - start, [(1.0, 0.0), last], None, Evidence.ACTIVE_SET.value,
        x[d:], (Z / saddle.gradient_units).T,
    )  # fmt: skip
    return solution, good
