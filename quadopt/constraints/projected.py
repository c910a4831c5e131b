"""Projected conjugate gradient: a search for the active bounds that needs only products with A."""

from collections.abc import Iterator

import numpy as np

from quadopt.errors import not_positive_definite
from quadopt.inputs.bounds import Bounds
from quadopt.linalg.quadratic import Point, Quadratic
from quadopt.linalg.vectors import dots
from quadopt.types import EPS


def projected(quadratic: Quadratic, bounds: Bounds, point: Point) -> Iterator[Point]:
    """Yield ever lower points within the bounds. It is plain CG while the active set stays.

    A step that leaves the bounds is clipped, which costs a second product and may hold many
    unknowns at once. Polak and Ribière's rule carries the direction over such a change.
    """
    A, diagonal, (w, r, _) = quadratic.A, quadratic.A.diagonal(), point
    inverse = 1.0 if diagonal is None else 1 / np.where(diagonal > 0, diagonal, 1.0)
    p, last, rz, steepest = np.zeros(len(w)), np.zeros(len(w)), 1.0, 0.0
    while (free := bounds.unexplained(w, r)).any():
        z = inverse * free
        p = z + max(dots(z, free - last) / rz, 0) * p * (free != 0)
        p = bounds.unexplained(w, p)
        if not (slope := dots(p, r)) > 0:
            p, slope = z, dots(z, r)
        q, last, rz = A @ p, free, float(dots(z, free))
        curvature, length = float(dots(p, q)), float(dots(p, p / inverse))
        steepest = max(steepest, curvature / length)
        if not curvature > EPS * steepest * length:
            raise not_positive_definite("the solver met a direction p with p @ A @ p <= 0")
        moved = w + slope / curvature * p
        if bounds.hold(moved):
            w, r = moved, r - slope / curvature * q
        else:  # the lowest point on the way to the clipped one
            step = (moved := np.clip(moved, *bounds)) - w
            if not dots(step, r) > 0:
                step = (moved := np.clip(w + rz / dots(z, z / inverse) / steepest * z, *bounds)) - w
            q = A @ step
            share = min(dots(step, r) / dots(step, q), 1.0) if dots(step, q) > 0 else 1.0
            whole = share > 0.55  # which still goes down, and reaches the bounds
            w, r = (moved, r - q) if whole else (w + share * step, r - share * q)
        yield Point(w, r)
