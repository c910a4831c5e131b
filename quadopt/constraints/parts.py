"""Problems that fall into independent parts, of very different sizes.

An error counts as dust if it is tiny against the whole of x. But dust cannot travel between parts
that K does not link, so the small ones are judged again without the large.
"""

from dataclasses import replace

import numpy as np

from quadopt.constraints.program import EXACT, Program
from quadopt.linalg.kernels.parts import size_up
from quadopt.linalg.vectors import peaks
from quadopt.solution import Solution, side_by_side
from quadopt.types import Array

_SMALLER = 1e-4  # of the largest part, the size from which its dust could pass for an answer


def overshadowed(program: Program, solution: Solution, tol: float) -> Array | None:
    """Mark the entries of x in the small parts, if these need a solve of their own."""
    saddle, b, limits, _ = program
    assert solution.multipliers is not None and saddle.parts is not None
    x = np.concatenate([solution.w, solution.multipliers]) / saddle.x_units
    data, reached, driven = size_up(saddle.parts, b, limits, saddle.level_units, saddle.weight, x)
    for sizes in data, reached:  # a small part's x may have run off
        top = peaks(sizes)
        while np.count_nonzero(small := driven & (sizes < _SMALLER * top)):
            judged = Program(saddle, *only(small, b, limits)).measure(x * small)
            if not solution.converged or judged.dubious or judged.error > max(EXACT, tol):
                return small
            top = sizes[small].max()
    return None


def only(kept: Array, b: Array, limits: Array) -> tuple[Array, Array]:
    """Return b and the limits with the other parts' unknowns held at zero, and their rows free."""
    idle = np.where(np.arange(len(kept)) < len(b), 0.0, [[-np.inf], [np.inf]])
    return b * kept[: len(b)], np.where(kept, limits, idle)


def joined(first: Solution, second: Solution) -> Solution:
    """Add the solutions for two sets of parts."""
    w, y, z = (
        getattr(first, name) + getattr(second, name)
        for name in ("w", "multipliers", "bound_multipliers")
    )
    return replace(side_by_side([first, second], w), multipliers=y, bound_multipliers=z)
