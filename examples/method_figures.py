"""Draw the figures of docs/methods.md: python examples/method_figures.py docs/figures"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import linalg, sparse

import quadopt
from quadopt import Cholesky, ConjugateGradient, GradientDescent, QuadraticProblem, compare

rng = np.random.default_rng(0)
PLANE, START = QuadraticProblem([[5, 3], [3, 2.3]], [2, 0.7]), [-0.6, 2.6]
GD, CG = {"gradient descent": "gd"}, {"conjugate gradient": ConjugateGradient(None)}


def with_spectrum(values):
    Q = np.linalg.qr(rng.standard_normal((len(values),) * 2))[0]
    return QuadraticProblem((Q * values) @ Q.T, rng.standard_normal(len(values)))


def diffusion(side, contrast):
    step, same = quadopt.differences(side + 2, 1)[:, 1:-1], sparse.eye_array(side)
    gradient = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)])
    return gradient.T @ sparse.diags_array(contrast ** rng.random(gradient.shape[0])) @ gradient


def cholesky(left, right):
    A = diffusion(46, 1)
    given, reordered = linalg.cholesky(A.toarray(), lower=True), quadopt.factorize(A).L
    for ax, L, order in (
        (left, sparse.coo_array(given), "row by row"),
        (right, reordered, "reordered"),
    ):
        ax.spy(L, markersize=0.2, rasterized=True)
        ax.set(title=f"L for a grid, {order}: {L.nnz:,} entries", xticks=[], yticks=[])


def gradient(left, right):
    compare(PLANE, GD, w0=START, tol=1e-3).plot_path(left)
    compare(with_spectrum(np.linspace(1, 30, 200)), GD, tol=1e-6).plot(
        right, y="objective", rates=True
    )


def momentum(left, right):
    solvers = GD | {"with momentum": GradientDescent(momentum=True)}
    compare(PLANE, solvers, w0=START, tol=1e-3).plot_path(left)
    report = compare(with_spectrum(np.linspace(1, 400, 200)), solvers, tol=1e-6, max_iter=600)
    report.plot(right, y="objective", rates=True)


def conjugate(left, right):
    """The second panel has the same iterates, in coordinates that make the contours circles."""
    report, R = compare(PLANE, GD | CG, w0=START, tol=1e-3), linalg.cholesky(PLANE.A)
    report.plot_path(left).set_title("As given")
    for row in report.rows:
        path = (row.curve.iterates - PLANE.solve().w) @ R.T
        right.plot(*path.T, "o-", markersize=4, mfc="none")
    for radius in np.linalg.norm(path[0]) * np.linspace(0.2, 1, 5):
        right.add_patch(plt.Circle((0, 0), radius, fill=False, color="0.8"))
    right.set(title="Stretched until A = I", aspect="equal", xticks=[], yticks=[])


def preconditioning(left, right):
    names = None, "jacobi", "elimination", "amg"
    solvers = {name or "none": ConjugateGradient(name) for name in names}
    report = compare(QuadraticProblem(diffusion(60, 1e3), np.ones(3600)), solvers, tol=1e-8)
    report.plot(left, y="error")
    report.plot(right, y="error", x="seconds")


def refinement(left, right):
    for ax, condition in (left, 1e2), (right, 1e5):
        problem = with_spectrum(np.geomspace(1, condition, 300))
        solvers = {"float32 factor": Cholesky("mixed"), "float64 factor": Cholesky("double")}
        compare(problem, solvers).plot(ax, y="error").set_title(f"κ = {condition:.0e}")


def constrained(left, right):
    """The right panel solves the barrier problem for ever smaller μ, each by Newton's method."""
    C, hi = np.array([[1, -1], [1, 0.4], [-1, 0], [0, 1]]), np.array([0.4, 0.7, 1, 3])
    problem, A, b = PLANE.with_constraints((C, -np.inf, hi)), PLANE.A, PLANE.b
    report = compare(problem, {"to the active set": "auto"}, w0=START)
    report.plot_path(left)
    report.plot_path(right).lines[0].remove()
    path = [np.array(START)]
    for mu in np.geomspace(10, 1e-3, 12):
        with np.errstate(invalid="ignore"):  # outside the limits, where Newton steps back
            solution = quadopt.newton(
                lambda w, mu=mu: problem.objective(w) - mu * np.log(hi - C @ w).sum(),
                path[-1],
                grad=lambda w, mu=mu: A @ w - b + mu * C.T @ (1 / (hi - C @ w)),
                hess=lambda w, mu=mu: A + mu * C.T / (hi - C @ w) ** 2 @ C,
            )
        path.append(solution.w)
    right.legend(right.plot(*np.transpose(path[1:]), "C1o-", markersize=4), ["the central path"])


folder = Path(*sys.argv[1:])
folder.mkdir(exist_ok=True)
for draw in cholesky, gradient, momentum, conjugate, preconditioning, refinement, constrained:
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.9), layout="constrained")
    draw(*panels)
    figure.savefig(path := folder / f"{draw.__name__}.png", dpi=90)
    print("Saved", path)
