"""The vector work of an interior-point step. See `saddle` for K and x.

Each finite, unequal limit is a *wall*: the index of its level, its sign (1 for an upper limit) and
its value. `state` holds each wall's slack s, its multiplier z, and sign·(value − level) − s.
"""

from typing import TypeAlias

from quadopt.linalg.kernels import U, kernel
from quadopt.linalg.kernels.saddle import Rows, subtract_product
from quadopt.types import Array

Walls: TypeAlias = tuple[Array, Array, Array]


@kernel
def linearise(
    K: Rows, d: int, target: Array, walls: Walls, x: Array, state: Array, g: Array, theta: Array
) -> tuple[float, float, float, float, float]:
    """Set g to Newton's residual and theta to Σ z/s.

    Return Σ sz, the size of the objective's linear terms, wᵀAw, and the largest primal and dual errors.
    `target` is b, and then each equality's value. It is NaN for an entry of x that stays as it is.
    """
    index, sign, value = walls
    for i in range(len(x)):
        g[i], theta[i] = target[i], 0.0
    subtract_product(K, x, g)
    gap = primal = dual = linear = quadratic = 0.0
    for i in range(len(x)):
        if g[i] == g[i]:  # wᵀAw lacks the terms of the unknowns that are fixed
            linear += abs(x[i] * target[i])
            quadratic += x[i] * (target[i] - g[i]) * (1 if i < d else -1)
    for k in range(len(index)):
        i, s, z = index[k], state[0, k], state[1, k]
        state[2, k] = error = sign[k] * (value[k] - (x[i] if i < d else -g[i])) - s
        theta[i] += z / s
        linear += abs(value[k]) * z * (s < abs(value[k]))
        gap, primal = gap + s * z, max(primal, abs(error))
    for k in range(len(index)):
        i = index[k]
        g[i] = g[i] - sign[k] * state[1, k] if i < d else 0.0
    for i in range(len(x)):
        if g[i] != g[i]:
            g[i] = 0.0
        elif i < d:
            dual = max(dual, abs(g[i]))
        else:
            primal = max(primal, abs(g[i]))
    return gap, linear, quadratic, primal, dual


@kernel
def right_side(
    d: int, walls: Walls, state: Array, aim: Array, theta: Array, g: Array, out: Array
) -> None:
    """Set out to the right-hand side of the step that changes each sz by `aim`."""
    index, sign, _ = walls
    for i in range(len(g)):
        out[i] = g[i]
    for k in range(len(index)):
        i = index[k]
        force = sign[k] * (aim[k] - state[1, k] * state[2, k]) / state[0, k]
        out[i] -= force if i < d else force / theta[i]


@kernel
def recover(
    d: int,
    walls: Walls,
    state: Array,
    aim: Array,
    theta: Array,
    right: Array,
    dx: Array,
    step: Array,
) -> tuple[float, float]:
    """Set step to the changes in s and z that go with dx, and return how far each could go."""
    index, sign, _ = walls
    primal = dual = 1e-300
    for k in range(len(index)):
        i, s, z = index[k], state[0, k], state[1, k]
        step[0, k] = ds = state[2, k] - sign[k] * (dx[i] if i < d else right[i] + dx[i] / theta[i])
        step[1, k] = dz = (aim[k] - z * ds) / s
        primal, dual = max(primal, -ds / s), max(dual, -dz / z)
    return 1 / primal, 1 / dual


@kernel
def gap_after(state: Array, step: Array, primal: float, dual: float) -> float:
    """Return Σ sz after steps of these lengths."""
    total = 0.0
    for k in range(U(state.shape[1])):
        total += (state[0, k] + primal * step[0, k]) * (state[1, k] + dual * step[1, k])
    return total


@kernel
def advance(
    d: int, walls: Walls, state: Array, step: Array, x: Array, dx: Array, primal: float, dual: float
) -> None:
    """Take the step. An inequality's y is made from its walls' z."""
    index, sign, _ = walls
    for i in range(len(x)):
        x[i] += (primal if i < d else dual) * dx[i]
    for k in range(len(index)):
        state[0, k] += primal * step[0, k]
        state[1, k] += dual * step[1, k]
        if index[k] >= d:
            x[index[k]] = 0.0
    for k in range(len(index)):
        if index[k] >= d:
            x[index[k]] += sign[k] * state[1, k]
