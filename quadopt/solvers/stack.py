"""Many small systems at once. The kernel proposes, and what is not certified is solved alone."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import cast

import numpy as np

from quadopt.errors import ConvergenceError, InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.matrices import ASYMMETRY
from quadopt.solution import Solution
from quadopt.solvers.verdict import DIRECT_FLOOR, MARGIN, Evidence, certify_each
from quadopt.types import Array

ENOUGH = DIRECT_FLOOR / MARGIN  # the correction at which the kernel stops refining
BATCHED_UP_TO = 200  # the order; beyond, eight matrices leave the cache and LAPACK is quicker


class Members:
    """The answers so far, of shape (m, ...), and which of them still need the ordinary route."""

    def __init__(self, W: Array, measured: Array | None, started: float) -> None:
        self.W, self.started, self.alone = W, started, 0
        if measured is None:
            measured = np.full((5, len(W)), np.nan)
        *evidence, self.residuals, self.objectives = measured
        self.converged = certify_each(*evidence)

    def solve_alone(
        self,
        members: Iterable[int],
        solve: Callable[[int], Solution],
        name: Callable[[int], str],
        check: bool,
    ) -> None:
        """Solve these members by `solve`. An error names its member or, unchecked, leaves NaN."""
        for i in members:
            self.W[i], self.alone = np.nan, self.alone + 1
            try:
                solution = solve(i)
            except (ValueError, TypeError, ConvergenceError) as error:
                if check or not isinstance(
                    error, NotPositiveDefiniteError | InfeasibleError | ConvergenceError
                ):
                    error.args = (f"In {name(i)}: {error}",)
                    raise
                continue
            self.W[i], self.converged[i] = solution.w.reshape(self.W[i].shape), True
            self.residuals[i], self.objectives[i] = solution.residual, solution.objective

    def solution(self, w: Array) -> Solution:
        """Return one solution for all, whose `converged` has an entry for each member."""
        good, m = self.converged, len(w)
        last = (
            float(self.residuals.max(initial=0, where=good)),
            float(self.objectives.sum(where=good)),
        )
        reason = f"{m - self.alone:,} members were solved together, and {self.alone:,} one by one"
        evidence = Evidence.CORRECTION.value + ", or a lone member's own" * bool(self.alone)
        seconds = perf_counter() - self.started
        return Solution(
            w,
            last[1],
            last[0],
            cast(bool, good),
            "stack",
            reason,
            seconds,
            [(1.0, 0.0), last],
            None,
            evidence,
        )


def solve_together(A: Array, B: Array) -> tuple[Array, Array]:
    """Return the kernel's answers and measures, for A of shape (m, d, d) and B of (m, d, k)."""
    from quadopt.linalg.batch import in_batches  # loads Numba
    from quadopt.linalg.kernels.batch import Batch, solve_stack

    def work(low: int, high: int, batch: Batch, probe: Array, W: Array, measured: Array) -> None:
        solve_stack(low, high, A, B, ASYMMETRY, batch, probe, ENOUGH, W, measured)

    m, d, k = B.shape
    return in_batches(work, m, (m, d, k), m * d * d * (d / 6 + 20 * k + 10))
