"""A cheap guess at which bounds are active, by projected gradient steps with momentum."""

import numpy as np

from quadopt.inputs.bounds import Bounds
from quadopt.linalg.system import System
from quadopt.linalg.vectors import dots, norms, probe
from quadopt.types import Array


def guess(system: System, bounds: Bounds, w: Array, steps: int) -> Array:
    """Return a feasible point near the minimum: an exchange moves a contact by just one cell."""
    inverse, x = 1 / system.scale, probe(len(w))
    for _ in range(12):  # power iteration, for the step length
        x = inverse * (system.A @ (inverse * (x / norms(x))))
    rate = inverse**2 / (1.15 * norms(x))
    lower, upper = (np.ascontiguousarray(bound) for bound in bounds)
    start, ahead, age = w, w, 0
    for _ in range(steps):
        r = system.residual(ahead)
        new = rate * r
        new += ahead
        np.minimum(np.maximum(new, lower, out=new), upper, out=new)
        move = new - w
        age = (age + 1) * (dots(r, move) > 0)
        move *= age / (age + 3)
        w, ahead = new, np.add(new, move, out=move)
    return w if np.isfinite(w).all() else start
