"""Problems that fall into independent parts, of very different sizes.

An error counts as dust if it is tiny against the whole of x. But dust cannot travel between parts
that K does not link, so the small ones are judged again without the large.
"""

from dataclasses import replace

import numpy as np

from quadopt.constraints.program import EXACT, Program
from quadopt.solution import Solution, side_by_side
from quadopt.types import Array

_SMALLER = 1e-4  # of the largest part, the size from which its dust could pass for an answer


def overshadowed(program: Program, solution: Solution, tol: float) -> Array | None:
    """Mark the entries of x in the small parts, if these need a solve of their own."""
    saddle, b, limits, _ = program
    assert solution.multipliers is not None and saddle.parts is not None
    x = np.append(solution.w, solution.multipliers) / saddle.x_units
    data = np.maximum(limits[0], -limits[1]).clip(0)  # what keeps a part from staying at zero
    data[: len(b)] += np.abs(b)
    peaks = np.zeros((2, len(x)))
    for peak, values in zip(peaks, (data, np.abs(x))):  # a small part's x may have run off
        np.maximum.at(peak, saddle.parts, values)
    driven = peaks[0, saddle.parts] > 0
    for sizes in peaks[:, saddle.parts]:
        top = sizes.max()
        while (small := driven & (sizes < _SMALLER * top)).any():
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
