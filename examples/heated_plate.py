"""Steady heat flow in a plate with an insulating wall, by finite volumes: a sparse quadratic."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import quadopt

SIDE = 200
y, x = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE
wall = (abs(x - 0.5) < 0.02) & (y < 0.75)
heat = 100 * (np.hypot(x - 0.3, y - 0.3) < 0.08) / SIDE**2

# Differences across every cell face. The plate's edge is held at zero.
step = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(SIDE + 1, SIDE))
same = sparse.eye_array(SIDE)
D = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)]).tocsr()


def stiffness(wall_conductivity):
    resistance = abs(D) @ np.where(wall, 1 / wall_conductivity, 1.0).ravel() / 2
    return D.T @ sparse.diags_array(1 / resistance) @ D


problem = quadopt.QuadraticProblem(stiffness(1.0), heat.ravel())
figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for ax, conductivity in zip(axes, [1, 1e-1, 1e-6]):
    solution = problem.with_matrix(stiffness(conductivity)).solve()  # one analysis serves all
    print(f"wall conductivity {conductivity:g}: {solution}")
    image = ax.imshow(solution.w.reshape(SIDE, SIDE), origin="lower", extent=(0, 1, 0, 1), vmax=1)
    ax.set_title(f"wall conductivity {conductivity:g}")
figure.colorbar(image, label="temperature")
figure.savefig("heated_plate.png")
print("Saved heated_plate.png")
