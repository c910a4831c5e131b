"""Fit a ridge regression, and solve a quadratic of your own."""

import numpy as np

import quadopt

rng = np.random.default_rng(0)
X = rng.standard_normal((10_000, 3))
y = X @ [1.0, -2.0, 0.5] + 4 + 0.1 * rng.standard_normal(10_000)

fit = quadopt.ridge(X, y, lam=1.0, fit_intercept=True)
print(f"ridge: coef {fit.coef.round(3)}, intercept {fit.intercept:.3f}")

solution = quadopt.solve([[4, 1], [1, 3]], [1, 2])
print(f"quadratic: w {solution.w.round(4)}, by {solution.solver} ({solution.reason})")
