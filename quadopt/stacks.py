"""`solve` for a stack of matrices."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from quadopt.inputs.arrays import as_real
from quadopt.inputs.controls import as_flag
from quadopt.inputs.stacks import for_member
from quadopt.solution import Solution
from quadopt.solvers.stack import BATCHED_UP_TO, Members, solve_together
from quadopt.types import Array, Unchecked


def solve_stacked(
    A: Array, b: Unchecked, solve: Callable[..., Solution], keywords: dict[str, Unchecked]
) -> Solution:
    """Solve each member. `solve` is the single call, and `keywords` are those given for it."""
    started, (m, d, columns), b = perf_counter(), A.shape, as_real(b, "b")
    if not 1 < b.ndim < 4 or b.shape[:2] != (m, d) or d != columns or 0 in b.shape[1:]:
        raise ValueError(
            f"A stack needs A of shape (m, d, d), and b of shape (m, d) or (m, d, k), but they "
            f"have shapes {A.shape} and {b.shape}. To share one b, use numpy.broadcast_to."
        )
    check, B = (
        as_flag(keywords.pop("check", True), "check"),
        b.reshape(m, d, (b.shape[2:] and b.shape[2]) or 1),
    )
    plain = keywords.get("solver") in ("auto", "cholesky") and len(keywords) == 1
    if plain and d <= BATCHED_UP_TO:
        members = Members(
            *solve_together(*(np.ascontiguousarray(M, float) for M in (A, B))), started
        )
    else:
        members = Members(np.empty(B.shape), None, started)

    def one(i: int) -> Solution:
        return solve(A[i], b[i], **for_member(keywords, i, b.shape))

    members.solve_alone(np.flatnonzero(~members.converged), one, "member {}".format, check)
    return members.solution(members.W.reshape(b.shape))
