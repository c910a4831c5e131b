"""An elastic string pulled down over two bumps: a quadratic with a lower bound."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import quadopt

x = np.linspace(0, 1, 402)[1:-1]
A = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(400, 400))
load = np.full(400, -3 / 401**2)
bumps = np.maximum(0.3 - 12 * (x - 0.3) ** 2, 0.15 - 10 * (x - 0.72) ** 2)

solution = quadopt.solve(A, load, lower=bumps)
touching = solution.active == -1
print(f"The string touches at {touching.sum()} of 400 points. {solution}")

figure, ax = plt.subplots(layout="constrained")
ax.fill_between(x, bumps, -0.1, where=bumps > -0.1, color="0.85", label="obstacle")
ax.plot(x, solution.w, label="string")
ax.plot(x[touching], solution.w[touching], ".", label="in contact")
ax.set(xlabel="position", ylabel="height")
ax.legend()
figure.savefig("obstacle.png")
print("Saved obstacle.png")
