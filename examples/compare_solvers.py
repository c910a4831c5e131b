"""Compare the solvers: a table, their paths on a contour plot, and steps against conditioning."""

import matplotlib.pyplot as plt
import numpy as np

import quadopt

ITERATIVE = {
    "gradient descent": "gd",
    "with momentum": quadopt.GradientDescent(momentum=True),
    "conjugate gradient": quadopt.ConjugateGradient(None),
}
rng = np.random.default_rng(0)


def random_problem(order, condition):
    Q = np.linalg.qr(rng.standard_normal((order, order)))[0]
    A = (Q * np.linspace(1, condition, order)) @ Q.T
    return quadopt.QuadraticProblem(A, rng.standard_normal(order))


def plot_paths(ax):
    problem = quadopt.QuadraticProblem([[5, 3], [3, 2.6]], [2, 0.4])
    xs, ys = np.linspace(-2.2, 2.2, 80), np.linspace(-2, 3, 80)
    heights = [[problem.objective([x, y]) for x in xs] for y in ys]
    ax.contour(
        xs,
        ys,
        heights,
        problem.solve().objective + np.linspace(0.2, 5, 14) ** 2,
        colors="0.85",
        linestyles="solid",
    )
    for label, solver in ITERATIVE.items():
        path = [np.array([-1.2, 2.6])]
        problem.solve(solver, w0=path[0], tol=1e-3, callback=path.append)
        ax.plot(*np.transpose(path), ".-", label=f"{label}, {len(path) - 1} steps")
    ax.set(title="Iterates", xlabel="w₁", ylabel="w₂")
    ax.legend()


def plot_steps(ax):
    conditions = np.geomspace(3, 3000, 7)
    problems = [random_problem(400, condition) for condition in conditions]
    for label, solver in ITERATIVE.items():
        steps = [problem.solve(solver, tol=1e-6).iterations for problem in problems]
        ax.loglog(conditions, steps, "o-", label=label)
    ax.set(title="Steps to a residual of 1e-6", xlabel="condition number", ylabel="steps")
    ax.legend()


report = quadopt.compare(
    random_problem(100, 300), ITERATIVE | {"cholesky": "cholesky", "scipy": "scipy"}
)
print(report)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.4), layout="constrained")
plot_paths(left)
report.plot(middle).set_title("Convergence")
plot_steps(right)
figure.savefig("compare_solvers.png")
print("Saved compare_solvers.png")
