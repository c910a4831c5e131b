"""Model predictive control of a cart: limits on force and speed, and a new solve at each step."""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np

import quadopt

HORIZON, DT, TOP_SPEED, TOP_FORCE = 25, 0.1, 1.0, 1.5

# Over the horizon, speed and position are linear in the forces w.
to_speed = DT * np.tri(HORIZON)
to_position = DT * np.tri(HORIZON) @ to_speed
A = to_position.T @ to_position + 0.1 * to_speed.T @ to_speed + 0.01 * np.eye(HORIZON)
problem = quadopt.QuadraticProblem(A, np.zeros(HORIZON), lower=-TOP_FORCE, upper=TOP_FORCE)

position = speed = 0.0
record, seconds = [], []
for target in np.repeat([3.0, 1.0], 55):
    start = perf_counter()
    coasting = position + DT * speed * np.arange(1, HORIZON + 1) - target
    b = -to_position.T @ coasting - 0.1 * speed * to_speed.sum(axis=0)
    limits = to_speed, -TOP_SPEED - speed, TOP_SPEED - speed
    problem = problem.with_rhs(b).with_constraints(limits)  # the work on A and C is kept
    force = problem.solve().w[0]
    seconds.append(perf_counter() - start)
    speed += DT * force
    position += DT * speed
    record.append((position, speed, force, target))
print(f"A step takes {1e6 * np.median(seconds):.0f} microseconds.")

*curves, targets = np.transpose(record)
time = DT * np.arange(len(record))
figure, axes = plt.subplots(3, sharex=True, layout="constrained")
for ax, curve, name in zip(axes, curves, ["position", "speed", "force"]):
    ax.plot(time, curve)
    ax.set_ylabel(name)
axes[0].plot(time, targets, "k:")
for ax, limit in (axes[1], TOP_SPEED), (axes[2], TOP_FORCE):
    ax.hlines([-limit, limit], 0, time[-1], "k", ":")
axes[2].set_xlabel("seconds")
figure.savefig("controller.png")
print("Saved controller.png")
