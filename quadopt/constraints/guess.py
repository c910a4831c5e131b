"""A guess at which bounds are active, by stiffening springs that stand in for them.

On a mesh, an exchange moves the edge of a contact by just one cell. A soft spring moves it by many.
"""

from math import sqrt

import numpy as np

from quadopt.constraints.faces import like_the_whole
from quadopt.errors import NotPositiveDefiniteError
from quadopt.inputs.bounds import Bounds
from quadopt.inputs.controls import Controls, Scrutiny
from quadopt.linalg.quadratic import Quadratic
from quadopt.linalg.vectors import dots, worst_ratio
from quadopt.solvers.driver import minimise
from quadopt.types import Array

_SMOOTH = 0.01  # the curvature, against the diagonal's, below which exchanges would creep
_STIFFEN = 10.0


def guess(quadratic: Quadratic, bounds: Bounds, w: Array) -> Array:
    """Given the unbounded minimum, return a point that violates the likely active bounds."""
    A, diagonal = quadratic.A, quadratic.A.diagonal()
    diagonal = quadratic.scale if diagonal is None else diagonal
    shapes = [v for v in (w, w - np.clip(w, *bounds)) if v.any()]
    curvature = min((worst_ratio(dots(v, A @ v), dots(v, diagonal * v)) for v in shapes), default=1)
    if A.dense or not 0 < curvature < _SMOOTH:
        return w
    fixed = bounds.lower == bounds.upper
    stiffness, touching = max(curvature, 1e-14), fixed | (w != np.clip(w, *bounds))
    for _ in range(100):
        springs = stiffness * diagonal * touching
        softened = Quadratic(
            A.derived(np.arange(len(w)), springs), quadratic.b + springs * np.clip(w, *bounds)
        )
        try:
            w = minimise(
                softened, like_the_whole(quadratic), Controls(w0=w, scrutiny=Scrutiny.NEVER)
            ).point.w
        except NotPositiveDefiniteError:  # least squares may be singular; the faces cope with that
            break
        before, touching = touching, fixed | (w != np.clip(w, *bounds))
        # Stiffen once the contact moves by well under the springs' reach, 1/√stiffness cells.
        edge = np.count_nonzero(touching & (np.abs(A @ (touching / 1.0)) > 0.1 * diagonal))
        if np.count_nonzero(before != touching) <= 0.5 * max(int(edge), 1) / sqrt(stiffness):
            stiffness *= _STIFFEN
        if stiffness > 1:
            break
    return w
