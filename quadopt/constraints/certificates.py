"""Proofs that there is no optimum. Each comes from a problem that has one, and is checked."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from quadopt.constraints.methods import proposals
from quadopt.constraints.program import Candidate, Program
from quadopt.constraints.saddle import Saddle
from quadopt.errors import InfeasibleError, NotPositiveDefiniteError
from quadopt.inputs.sparse import as_csr
from quadopt.linalg.vectors import dots, peaks
from quadopt.types import EPS, PROMISED, Array

_MARGIN = 1e-11  # of its terms: a proof must hold by this much, and may leave this much over
_FLAT = 1e-13  # of its terms, the curvature that is only rounding
_PULLS = 1e-6, 1e-9, 1e-12, 1e-12  # against A, weights that keep a direction short
_DUSTS = 1e-6, _MARGIN, 16 * EPS  # of its largest entry, those that a direction may be rid of
_PLAUSIBLE = 1e4  # times b, the size of w in scaled units
_NAMED = 10


def refuse_if_no_optimum(program: Program, bounded_below: bool) -> None:
    """Raise the error that can be proved, if any."""
    (A, C), limits, d = program.saddle.blocks(), program.limits, len(program.b)
    if C.shape[0]:
        # The least squared slack that makes the rows consistent is also their multipliers.
        w, y = _with_slack(0 * A, C, 0 * program.b, limits)
        _check_infeasible(program, y)
        # Where w is long, y has few digits. It belongs to a cone, as z = −Cᵀy does.
        sides = np.append(np.sign(y), np.where(w <= limits[0, :d], 1, -1 * (w >= limits[1, :d])))
        cone = np.array([np.where(sides < 0, -np.inf, 0), np.where(sides > 0, np.inf, 0)])
        fixed = np.append(0 * y, limits[0, :d] == limits[1, :d]) > 0
        cone[:, fixed] = [[-np.inf], [np.inf]]
        for sharper in _projections(sparse.csr_array((len(y),) * 2), C.T, cone, y):
            _check_infeasible(program, sharper)
        if peaks(y) > _MARGIN * peaks(w):
            return
    if not bounded_below:
        for ray in _projections(A, C, np.where(np.isfinite(limits), 0.0, limits), program.b):
            _check_unbounded(program, A, ray)


def _projections(A: sparse.sparray, C: sparse.sparray, cone: Array, v: Array) -> Iterator[Array]:
    """Project v, ever more sharply, on the directions that a cone allows and A leaves flat."""
    d, start = len(v), v
    for pull in _PULLS if v.any() else ():
        v = v if dots(v, start) > 0 else start  # a rough projection may have led astray
        v = v / peaks(v)
        v = _with_slack(A + pull * sparse.eye_array(d), C, pull * v, cone, v)[0]
        if not peaks(v) > 0:
            return
        for dust in _DUSTS:
            clean = v * (np.abs(v) > dust * peaks(v)) / peaks(v)
            level, near = C @ clean, _MARGIN * (abs(C) @ np.abs(clean))
            if np.all((cone[0, d:] - near <= level) & (level <= cone[1, d:] + near)):
                yield clean


def _with_slack(
    A: sparse.sparray, C: sparse.sparray, b: Array, limits: Array, w0: Array | None = None
) -> tuple[Array, Array]:
    """Return the best w and y, where each row may break its limits at the cost of ½slack².

    Such a problem is strictly feasible, so its multipliers cannot run off.
    """
    m, d = C.shape
    A, C = sparse.block_diag([A, sparse.eye_array(m)]), sparse.hstack([C, -sparse.eye_array(m)])
    b, limits = np.append(b, np.zeros(m)), np.insert(limits, [d] * m, [[-np.inf], [np.inf]], 1)
    saddle, best = Saddle(as_csr(A, "A"), as_csr(C, "C"), b, limits), None
    start = None if w0 is None else np.append(w0, np.zeros(m)) / saddle.x_units[: d + m]
    for proposal in proposals(Program.scaled(saddle, b, limits), start, 0.0, lambda: None):
        best = Candidate.better(best, proposal.candidate)
        if best and best.settled and best.error <= PROMISED:
            break
    x = saddle.x_units * best.x if best else np.zeros(saddle.size)
    return x[:d], x[d + m :]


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
    # What A leaves of it would give a slope too, at any w of a plausible size.
    doubt = _PLAUSIBLE * peaks(program.b) * peaks(A @ direction)
    if flat and dots(program.b, direction) > _MARGIN * dots(np.abs(program.b), size) + doubt:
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
