"""Proofs that there is no optimum. Each comes from a problem that has one, and is checked."""

import numpy as np
from scipy import sparse

from quadopt.constraints.methods import proposals
from quadopt.constraints.program import Candidate, Program
from quadopt.constraints.saddle import Saddle
from quadopt.errors import InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.sparse import as_csr
from quadopt.linalg.kernels.saddle import PROMISED
from quadopt.linalg.vectors import dots, peaks
from quadopt.types import EPS, Array

_MARGIN = 1e-11  # of its terms: a proof must hold by this much, and may leave this much over
_FLAT = 1e-13  # of its terms, the curvature that is only rounding
_PULLS = 1e-6, 1e-9, 1e-12, 1e-12  # against A, weights that keep a direction short
_NAMED = 10


def refuse_if_no_optimum(program: Program, bounded_below: bool) -> None:
    """Raise the error that can be proved, if any."""
    (A, C), (m, d) = (blocks := program.saddle.blocks()), blocks[1].shape
    if m:
        # The least squared slack that makes the rows consistent is also their multipliers.
        slack, free = (
            np.append(np.zeros(d), np.ones(m)),
            np.repeat([[-np.inf], [np.inf]], m, axis=1),
        )
        limits = np.hstack([program.limits[:, :d], free, program.limits[:, d:]])
        widened = sparse.hstack([C, -sparse.eye_array(m)])
        x = _solved(sparse.diags_array(slack), widened, 0 * slack, limits)
        _check_infeasible(program, x[d + m :])
        if peaks(x[d : d + m]) > _MARGIN * peaks(x[:d]):
            return
    if bounded_below:
        return
    # Project b on the directions that the limits allow and A leaves flat, ever more sharply.
    cone, direction = np.where(np.isfinite(program.limits), 0.0, program.limits), program.b
    for pull in _PULLS:
        size = peaks(direction)
        direction = _solved(A + pull * sparse.eye_array(d), C, pull * direction, cone, direction)[
            :d
        ]
        if not peaks(direction) > _MARGIN * size:
            return
        direction = direction / peaks(direction)
        level, near = C @ direction, _MARGIN * (abs(C) @ np.abs(direction)) + 16 * EPS
        if np.all((cone[0, d:] - near <= level) & (level <= cone[1, d:] + near)):
            _check_unbounded(program, A, direction)


def _solved(
    A: sparse.sparray, C: sparse.sparray, b: Array, limits: Array, w0: Array | None = None
) -> Array:
    """Return the best x that the methods find."""
    saddle, best = Saddle(as_csr(A, "A"), as_csr(C, "C"), b, limits), None
    start = None if w0 is None else w0 / saddle.x_units[: len(b)]
    for proposal in proposals(Program.scaled(saddle, b, limits), start, 0.0, lambda: None):
        best = Candidate.better(best, proposal.candidate)
        if best and best.settled and best.error <= PROMISED:
            break
    return saddle.x_units * best.x if best else np.zeros(saddle.size)


def _check_infeasible(program: Program, y: Array) -> None:
    """Farkas: if Cᵀy + z = 0, no w has zᵀw + yᵀCw < 0. But the limits would make it so."""
    d, saddle = len(program.b), program.saddle
    y = y * (np.abs(y) > 16 * EPS * peaks(y))
    high, low, terms = Program(saddle, 0 * program.b, program.limits).pull(
        np.append(np.zeros(d), y)
    )
    z = (high + low)[:d] * (np.abs(high) > _MARGIN * terms)[:d]
    both = np.append(z, y)
    parts = np.where(both == 0, 0.0, both * np.where(both > 0, *program.limits[::-1]))
    if not parts.sum() < -_MARGIN * np.abs(parts).sum():
        return
    rows, bounds = (_listed(np.flatnonzero(part)) for part in (y, z))
    error = InfeasibleError(
        f"No w satisfies the constraints. These rows are in conflict: {rows}"
        + (f", with the bounds on these unknowns: {bounds}" if z.any() else "")
        + ". Loosen or remove one of them. This error's .certificate proves it."
    )
    y, z = y * saddle.x_units[d:], z / saddle.gradient_units
    error.certificate, error.bound_certificate = y / peaks(y), z / peaks(y)
    raise error


def _check_unbounded(program: Program, A: sparse.sparray, direction: Array) -> None:
    size = np.abs(direction)
    flat = dots(direction, A @ direction) <= _FLAT * dots(size, abs(A) @ size) + _FLAT**2
    if flat and dots(program.b, direction) > _MARGIN * dots(np.abs(program.b), size):
        moving = _listed(np.flatnonzero(size > _MARGIN))
        error = NotPositiveDefiniteError(
            "There is no minimum: the objective is unbounded below. A is semidefinite, and flat "
            f"along a direction that no limit stops, in which these unknowns move: {moving}. Bound "
            "them, or add a penalty. This error's .certificate is that direction."
        )
        direction = direction * program.saddle.x_units[: len(size)]
        error.certificate = direction / peaks(direction)
        raise error


def _listed(places: Array) -> str:
    more = f" and {len(places) - _NAMED:,} more" if len(places) > _NAMED else ""
    return ", ".join(map(str, places[:_NAMED])) + more
