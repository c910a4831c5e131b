"""Compare the solvers: a table, their paths on the contours, and their curves beside the theory."""

import matplotlib.pyplot as plt
import numpy as np

import quadopt

ITERATIVE = {
    "gradient descent": "gd",
    "with momentum": quadopt.GradientDescent(momentum=True),
    "conjugate gradient": quadopt.ConjugateGradient(None),
}
rng = np.random.default_rng(0)
Q = np.linalg.qr(rng.standard_normal((200, 200)))[0]
problem = quadopt.QuadraticProblem((Q * np.linspace(1, 100, 200)) @ Q.T, rng.standard_normal(200))

report = quadopt.compare(problem, ITERATIVE | {"cholesky": "cholesky", "NumPy": np.linalg.solve})
print(report)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.4), layout="constrained")
plane = quadopt.QuadraticProblem([[5, 3], [3, 2.6]], [2, 0.4])
quadopt.compare(plane, ITERATIVE, w0=[-1.2, 2.6], tol=1e-3).plot_path(left)
report.plot(middle, y="objective", rates=True)
report.plot(right, y="error", x="seconds")
figure.savefig("compare_solvers.png")
print("Saved compare_solvers.png")
