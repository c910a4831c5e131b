"""Penalised logistic regression by Newton's method, on generated data."""

import numpy as np
from scipy.special import expit

import quadopt

rng = np.random.default_rng(0)
X = rng.standard_normal((20_000, 3)) * [1, 100, 0.1]
y = rng.random(20_000) < expit(X @ [1.0, -0.02, 5.0])
lam = 0.1


def loss(w):
    return np.logaddexp(0, X @ w).sum() - y @ (X @ w) + lam * (w @ w) / 2


def gradient(w):
    return X.T @ (expit(X @ w) - y) + lam * w


def hessian(w):
    p = expit(X @ w)
    return X.T * (p * (1 - p)) @ X + lam * np.eye(3)


solution = quadopt.newton(loss, np.zeros(3), grad=gradient, hess=hessian)
print(f"w = {solution.w.round(3)} after {solution.iterations} steps")
print("relative gradient:", *(f"{value:.0e}" for value in solution.history.residual))
