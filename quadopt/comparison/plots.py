"""Curves of convergence, and paths on the contours."""

from itertools import cycle
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from quadopt.display import Axes
from quadopt.inputs.arrays import dense
from quadopt.problem import Posed
from quadopt.types import EPS, Array

if TYPE_CHECKING:
    from matplotlib.lines import Line2D

_LABELS = {"residual": "‖b − Aw‖ / ‖b‖", "error": "‖w − w*‖ / ‖w*‖", "objective": "f(w) − f(w*)"}
_MARKERS = "osD^v<>"  # hollow, as direct solvers coincide
_STYLES = "-", "-", "--", "-", "-.", "--", ":"  # and so do equivalent iterative ones
_LINEAR_UP_TO, _MUCH_SHORTER = (
    200,
    20,
)  # steps, and a ratio of lengths, for which the axis is linear
_RUNAWAY = 1e3  # times its first distance from the minimum, an iterate that is left off the map


class Curve(NamedTuple):
    """The course of a solve, at m of its steps, from the start to the answer.

    Attributes
    ----------
    steps, seconds : ndarray of shape (m,)
        Every step up to the fiftieth is there, and then one for each 2% more.
    residual, error, objective : ndarray of shape (m,)
        As in `Row`, and |f(w) − f(w*)|. Each is recomputed from the iterate.
    iterates : ndarray of shape (m, 2), or None
        Kept only for two unknowns.
    """

    steps: Array
    seconds: Array
    residual: Array
    error: Array
    objective: Array
    iterates: Array | None


def draw_curves(ax: Axes, curves: dict[str, Curve], x: str, y: str) -> "list[Line2D]":
    """Draw one figure against another, and return a line for each curve."""
    lines, markers, styles = [], cycle(_MARKERS), cycle(_STYLES)
    for curve in curves.values():
        at, values = getattr(curve, x), getattr(curve, y)
        # An exact answer has no place on a logarithmic axis.
        values = np.maximum(values, values[0] * EPS**2 / 100 if y == "objective" else EPS / 10)
        if len(at) > 2:
            lines += ax.plot(at, values, next(styles))
        else:
            lines += ax.plot(at[-1], values[-1], next(markers), mfc="none", clip_on=False)
    ends = [getattr(curve, x)[-1] for curve in curves.values() if len(curve.steps) > 2] or [1]
    ax.set(xlabel=x, ylabel=_LABELS[y], yscale="log")
    if x == "seconds":
        ax.set_xscale("log", nonpositive="mask")
    elif max(ends) > max(_LINEAR_UP_TO, _MUCH_SHORTER * min(ends)):
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    else:
        ax.locator_params(axis="x", integer=True)
    if x == "steps":
        ax.set_xlim(left=0)
    return lines


def draw_rates(ax: Axes, curve: Curve, y: str, plain: float, scaled: float) -> "dict[str, Line2D]":
    """Draw how fast the error's A-norm must fall at these condition numbers. f has its square."""
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # which the rates must not stretch
    steps, lines = np.append(0, np.geomspace(0.1, ax.get_xlim()[1], 300)), {}
    for name, ratio, factor, style in (
        (f"gradient descent's rate, κ = {plain:,.3g}", plain, 1, ":"),
        (f"CG's rate, κ = {plain:,.3g}", plain**0.5, 2, "--"),
        (f"CG's rate with Jacobi, κ = {scaled:,.3g}", scaled**0.5, 2, "-."),
    ):
        if ratio < inf:
            bound = np.minimum(factor * max(1 - 2 / (ratio + 1), EPS) ** steps, 1)
            values = getattr(curve, y)[0] * np.maximum(bound, EPS**4) ** (1 + (y == "objective"))
            lines[name] = ax.plot(steps, values, style, color="0.45", linewidth=1, zorder=1)[0]
    return lines


class Plane(NamedTuple):
    """A problem of two unknowns, with its bounds among the rows of lower ≤ Cw ≤ upper."""

    A: Array
    b: Array
    minimiser: Array
    C: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, problem: Posed, minimiser: Array | None) -> "Plane | None":
        """Copy a problem, if it has two unknowns and one right-hand side."""
        if minimiser is None or not minimiser.size == len(minimiser) == 2:
            return None
        quadratic, bounds, _, rows = problem
        limits: list[tuple[Array, ...]] = [(np.empty((0, 2)), np.empty(0), np.empty(0))]
        limits += [] if bounds is None else [(np.eye(2), *map(np.ravel, bounds))]
        limits += [] if rows is None else [(dense(rows.C), *rows[1:])]
        rest = map(np.concatenate, zip(*limits))
        return cls(np.asarray(quadratic.given), quadratic.b.ravel(), minimiser.ravel(), *rest)


def draw_paths(ax: Axes, curves: dict[str, Curve], plane: Plane) -> "list[Line2D]":
    """Draw the iterates at equal scales, so that right angles look right."""
    A, b, centre, C, lower, upper = plane
    paths = [curve.iterates for curve in curves.values() if curve.iterates is not None]
    points = np.vstack([centre, *paths])
    first = max((np.abs(path[0] - centre).max() for path in paths), default=0) or 1.0
    points = points[np.abs(points - centre).max(axis=1) <= _RUNAWAY * first]
    middle, reach = (points.min(0) + points.max(0)) / 2, 0.62 * (np.ptp(points, axis=0).max() or 1)
    x, y = np.meshgrid(*(np.linspace(at - reach, at + reach, 300) for at in middle))
    gaps = np.stack([x, y], axis=-1) - centre
    heights = np.einsum("...i,...i", gaps, gaps @ A / 2 + (A @ centre - b))
    levels = heights.min() + np.ptp(heights) * np.linspace(0, 1, 22)[1:] ** 2
    ax.contour(x, y, heights, levels, colors="0.8", linewidths=0.8, linestyles="solid")
    for row, low, high in zip(C, lower, upper):
        for limit, sign in (low, -1), (high, 1):
            beyond = sign * ((gaps + centre) @ row - limit)
            if beyond.min() < 0 < beyond.max():
                ax.contour(x, y, beyond, [0], colors="0.3", linewidths=1)
                if low < high:
                    ax.contourf(x, y, beyond, [0, inf], colors="0.5", alpha=0.15)
    lines = [
        ax.plot(*path.T, marker=marker, linestyle=style, markersize=4, mfc="none")[0]
        for path, marker, style in zip(paths, cycle(_MARKERS), cycle(_STYLES))
    ]
    ax.plot(*centre, "k*", zorder=3)
    ax.set(xlim=x[0, [0, -1]], ylim=y[[0, -1], 0], aspect="equal", xlabel="w[0]", ylabel="w[1]")
    return lines
