"""The vector work of an interior-point step. See `saddle` for K and x.

Each finite, unequal limit is a *wall*, with a slack s and a multiplier z. `target` is b and then
each equality's value, with NaN for the entries of x that stay as they are.
"""

import numpy as np

from quadopt.linalg.kernels import U, kernel
from quadopt.linalg.kernels.saddle import HELD, Rows, subtract_product
from quadopt.types import Array

WALL = np.dtype(
    [
        ("index", np.uint64),  # of its level
        ("sign", np.float64),  # 1 for an upper limit, and −1 for a lower one
        ("value", np.float64),
        ("s", np.float64),
        ("z", np.float64),
        ("error", np.float64),  # sign·(value − level) − s
        ("aim", np.float64),  # the change wanted in sz
        ("ds", np.float64),
        ("dz", np.float64),
    ]
)
GRADIENT, THETA, RIGHT, EXTRA = range(4)  # the rows of `work`; θ is Σ z/s, and see `Saddle.factor`


@kernel
def linearise(
    K: Rows, d: int, target: Array, walls: Array, x: Array, work: Array
) -> tuple[float, ...]:
    """Fill `work` for the step that aims at sz = 0.

    Return Σ sz, the size of the objective's linear terms, wᵀAw, the largest primal and dual errors,
    and the largest level and force.
    """
    g, theta, extra = work[GRADIENT], work[THETA], work[EXTRA]
    for i in range(len(x)):
        g[i], theta[i] = target[i], 0.0
    subtract_product(K, x, g)
    gap = primal = dual = linear = quadratic = length = force = 0.0
    for i in range(len(x)):
        if g[i] == g[i]:  # so wᵀAw lacks the terms of the unknowns that are fixed
            linear += abs(x[i] * target[i])
            quadratic += x[i] * (target[i] - g[i]) * (1 if i < d else -1)
            length = max(length, abs(x[i] if i < d else target[i] - g[i]))
            force = max(force, abs(target[i] if i < d else x[i]))
    for wall in walls:
        i, s, z = wall.index, wall.s, wall.z
        wall.error = wall.sign * (wall.value - (x[i] if i < U(d) else -g[i])) - s
        wall.aim = -s * z
        theta[i] += z / s
        linear += abs(wall.value) * z * (s < abs(wall.value))
        gap, force = gap + s * z, max(force, z)
        primal = max(primal, abs(wall.error) - 1e-15 * s)  # a far wall's slack has few digits left
    for wall in walls:
        i = wall.index
        g[i] = g[i] - wall.sign * wall.z if i < U(d) else 0.0
    for i in range(len(x)):
        extra[i] = theta[i] if i < d or theta[i] == 0 else 1 / theta[i]
        if target[i] != target[i]:
            g[i], extra[i] = 0.0, HELD
        elif i < d:
            dual = max(dual, abs(g[i]))
        else:
            primal = max(primal, abs(g[i]))
    right_side(d, walls, work)
    return gap, linear, quadratic, primal, dual, length, force


@kernel
def right_side(d: int, walls: Array, work: Array) -> None:
    """Fill in the right-hand side of the step that meets each wall's aim."""
    for i in range(work.shape[1]):
        work[RIGHT, i] = work[GRADIENT, i]
    for wall in walls:
        force = wall.sign * (wall.aim - wall.z * wall.error) / wall.s
        work[RIGHT, wall.index] -= force if wall.index < U(d) else force * work[EXTRA, wall.index]


@kernel
def recover(d: int, walls: Array, work: Array, dx: Array) -> tuple[float, float]:
    """Find the ds and dz that go with dx, and return how far each could go, up to twice."""
    primal = dual = 0.5
    for wall in walls:
        i = wall.index
        move = dx[i] if i < U(d) else work[RIGHT, i] + dx[i] * work[EXTRA, i]
        wall.ds = wall.error - wall.sign * move
        wall.dz = (wall.aim - wall.z * wall.ds) / wall.s
        if -wall.ds > primal * wall.s:
            primal = -wall.ds / wall.s
        if -wall.dz > dual * wall.z:
            dual = -wall.dz / wall.z
    return 1 / primal, 1 / dual


@kernel
def correct(d: int, walls: Array, work: Array, primal: float, dual: float, gap: float) -> None:
    """Aim for the central path, the further along the more a step of these lengths would gain."""
    after = 0.0
    for wall in walls:
        after += (wall.s + primal * wall.ds) * (wall.z + dual * wall.dz)
    share = min(after / gap, 1.0) ** 3
    for wall in walls:
        wall.aim += share * gap / len(walls) - wall.ds * wall.dz
    right_side(d, walls, work)


@kernel
def advance(
    d: int, target: Array, walls: Array, x: Array, dx: Array, primal: float, dual: float
) -> None:
    """Take the step, and leave in ds and dz what it was. An inequality's y is made from its z."""
    for i in range(len(x)):
        if target[i] == target[i]:
            x[i] += (primal if i < d else dual) * dx[i]
    for wall in walls:
        wall.ds, wall.dz = primal * wall.ds, dual * wall.dz
        wall.s, wall.z = wall.s + wall.ds, wall.z + wall.dz
        if wall.index >= U(d):
            x[wall.index] = 0.0
    for wall in walls:
        if wall.index >= U(d):
            x[wall.index] += wall.sign * wall.z
