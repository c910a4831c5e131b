"""A non-linear fit to generated data, with three kernels."""

import matplotlib.pyplot as plt
import numpy as np

import quadopt

rng = np.random.default_rng(0)
x = rng.uniform(-4, 4, (300, 1))
y = 20 + np.sinc(x[:, 0]) + 0.1 * rng.standard_normal(300)
line = np.linspace(-4, 4, 400)[:, None]

figure, ax = plt.subplots(layout="constrained")
ax.plot(x, y, ".", color="0.75", label="data")
for kernel in ("rbf", "matern", "laplacian"):
    fit = quadopt.kernel_ridge(x, y, lam=0.5, kernel=kernel, gamma=1.0, fit_intercept=True)
    miss = np.abs(fit.predict(line) - 20 - np.sinc(line[:, 0])).mean()
    print(f"{kernel:<10} mean distance from the true curve {miss:.3f}")
    ax.plot(line, fit.predict(line), label=kernel)
ax.set(xlabel="x", ylabel="y")
ax.legend()
figure.savefig("kernel_fit.png")
print("Saved kernel_fit.png")
