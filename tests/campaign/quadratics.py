"""Trials of solve, QuadraticProblem, compare, kernel_ridge and newton."""

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import Cholesky, ConjugateGradient, GradientDescent
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, judge, pick
from tests.helpers import error, logistic, spd


def matrix(rng, d, largest=17):
    A = spd(rng, d, 10 ** rng.uniform(0, pick(rng, 3, 8, largest)))
    if rng.random() < 0.4:  # a weighted graph, barely grounded
        W = np.triu(10 ** rng.uniform(-3, 3, (d, d)) * (rng.random((d, d)) < 3 / d), 1)
        A = np.diag((W + W.T).sum(axis=0) + 10 ** rng.uniform(7 - largest, 0, d)) - W - W.T
    units = 10 ** (pick(rng, 0, 0, 1, 8) * rng.uniform(-1, 1, d))
    return A * np.outer(units, units)


def condition_of(A):
    scale = np.sqrt(A.diagonal())
    values = np.linalg.eigvalsh(A / np.outer(scale, scale))
    return values[-1] / values[0] if values[0] > 0 else np.inf


def allowance(A, b, w):
    """The promise, but for its floor."""
    theirs = scipy.linalg.cho_solve(scipy.linalg.cho_factor(A), b)
    return max(10 * error(theirs, w, np.sqrt(A.diagonal())), EPS * condition_of(A))


def unbounded(rng):
    A = matrix(rng, d := pick(rng, *(1, 2, 2, 3, 8, 20, 40) * 4, 64, 65, 101))
    A = A.astype(pick(rng, float, float, np.float32)).astype(float) * 10.0 ** pick(
        rng, 0, 0, -120, 120
    )
    options = (
        rng.standard_normal(d),
        A @ rng.standard_normal(d),
        A @ A.diagonal() ** -0.5,
        np.eye(d)[0],
    )
    b, condition = pick(rng, *options), condition_of(A)
    padding = pick(rng, *[0] * 27, 70, 70, 200)  # the hard part is one block of a larger matrix
    least, extra = A.diagonal().min(), np.abs(b).min() * rng.random(padding)
    whole, rhs = scipy.linalg.block_diag(A, least * np.eye(padding)), np.append(b, extra)
    scale = np.sqrt(whole.diagonal())
    slow = [ConjugateGradient(None), GradientDescent(momentum=True, preconditioner="jacobi")]
    solver = pick(rng, "auto", "auto", "cholesky", Cholesky("mixed"), "cg", "cg", *slow)
    form = pick(rng, *LAYOUTS, *[aslinearoperator] * (len(rhs) <= 200))
    keywords = {"w0": pick(rng, None, None, rng.standard_normal(len(rhs)) / scale), "check": False}
    keywords["max_iter"] = 400 if solver in slow else None
    problem = quadopt.QuadraticProblem(form(whole), rhs)
    if rng.random() < 0.2:
        problem = (
            quadopt.QuadraticProblem(form(2 * whole), -rhs).with_matrix(form(whole)).with_rhs(rhs)
        )
    try:
        solution = problem.solve(solver, **keywords)
    except quadopt.NotPositiveDefiniteError:
        OUTCOMES["quadratic", "singular"] += 1
        assert condition > 1e13
        return
    if (
        condition > 1e15 or scipy.linalg.lapack.dpotrf(whole)[1]
    ):  # only an iterative solver may miss that there is no minimum
        assert solution.solver != "cholesky" or condition < np.inf
        OUTCOMES["quadratic", "singular, unseen"] += 1
        return
    w = np.append(exact.solve(A, b), extra / least)
    found, allowed = error(solution.w, w, scale), allowance(whole, rhs, w)
    judge("quadratic", solution, found, allowed, may_run_out=solver == "cg" or solver in slow)
    if rng.random() < 0.01 and condition < 1e12 and form is not aslinearoperator:
        (row,) = quadopt.compare(problem, ["cholesky"]).rows
        true = error(row.solution.w, w, scale)
        unseen = 1e-12 + 1e-22 * condition  # the reference's own error: six digits below κε
        assert abs(row.error - true) <= 0.1 * true + unseen, f"compare: {row.error} for {true}"
        OUTCOMES["compare", "right"] += 1


def bounded(rng):
    A = matrix(rng, d := pick(rng, 1, 3, 10, 30), largest=11)
    scale = np.sqrt(A.diagonal())
    w, side = rng.standard_normal(d) / scale, rng.integers(-1, 2, d)
    w[(side != 0) & (rng.random() < 0.4)] = 0
    force = (
        side
        * scale
        * 10 ** (pick(rng, 0, -14) * rng.random(d))
        * (rng.random(d) < pick(rng, 1, 0.5))
    )
    b = A @ w + force * pick(rng, 1, 1, -1e-9)
    lower = np.where(side < 0, w, w - pick(rng, 1, np.inf) / scale)
    upper = np.where(side > 0, w, np.inf)
    form, solver = pick(rng, *LAYOUTS, aslinearoperator), pick(rng, "auto", "cholesky", "cg")
    solution = quadopt.solve(form(A), b, solver, lower=lower, upper=upper, check=False)
    assert np.all((lower <= solution.w) & (solution.w <= upper))
    if solver == "cg" and "reached max_iter" in solution.reason:
        return OUTCOMES.update([("bounded", "did not converge")])
    parts = exact.entries(exact.wide(A)), exact.entries(exact.wide(b))[:, 0]
    w, free = exact.minimum_within(*parts, lower, upper, solution.w)
    allowed, free = 0, free | (solution.active == 0)
    if free.any():
        face, theirs = A[np.ix_(free, free)], w.copy()
        theirs[free] = scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(face), (b - A @ (w * ~free))[free]
        )
        allowed = max(10 * error(theirs, w, scale), EPS * condition_of(face))
    judge("bounded", solution, error(solution.w, w, scale), allowed)


def kernel(rng):
    n, gamma, lam = pick(rng, 2, 10, 40), 10 ** rng.uniform(-3, 2), 10 ** rng.uniform(-9, 2)
    X = rng.standard_normal((n, pick(rng, 1, 5))) + pick(rng, 0, 1e6)
    y = pick(rng, rng.standard_normal(n), np.sin(X[:, 0]))
    s = pick(rng, np.ones(n), 10 ** rng.uniform(-3, 3, n), 1.0 * (np.arange(n) % 3 != 1))
    K = np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    name, centre, kept = pick(rng, "rbf", "precomputed"), rng.random() < 0.3, s > 0
    held = np.where(kept[:, None], X if name == "rbf" else K, pick(rng, np.nan, 1e20))
    fit = quadopt.kernel_ridge(
        held, y, lam, kernel=name, gamma=gamma, sample_weight=s, fit_intercept=centre,
        solver=pick(rng, "auto", "cg", "cholesky"), check=False,
    )  # fmt: skip
    assert not fit.dual_coef[~kept].any()
    A, ones = K[np.ix_(kept, kept)] + np.diag(lam / s[kept]), np.ones((kept.sum(), int(centre)))
    bordered = np.block([[A, ones], [ones.T, np.zeros((1, 1))]] if centre else A)
    alpha = exact.solve(bordered, np.append(y[kept], [0] * centre))[: len(A)]
    # Ours and theirs round K differently, which moves the answer by several κε.
    found = (
        error(fit.dual_coef[kept] / s[kept] ** 0.5, alpha / s[kept] ** 0.5)
        if len(A) > centre
        else 0
    )
    judge(
        "kernel",
        fit.solution,
        found,
        10 * EPS * condition_of(A),
        may_run_out=fit.solution.solver == "cg",
    )


def newton(rng):
    """A logistic fit in raw units, against Newton's method run to the end in natural ones."""
    n, d = 200, pick(rng, 2, 3, 10, 80)
    X = rng.standard_normal((n, d)) + pick(rng, 0, 300) * (rng.random(d) < 0.3)
    X[:, 0] = 1
    y = 1.0 * (X[:, 1] - X[:, 1].mean() > 2 * rng.logistic(size=n))
    lam, units = (
        np.append(0, np.ones(d - 1)),
        2.0 ** np.round(pick(rng, 0, 20) * rng.uniform(-1, 1, d)),
    )
    natural, w = logistic(X, y, lam), np.zeros(d)
    for _ in range(25):
        w -= np.linalg.solve(natural["hess"](w), natural["grad"](w))
    model, second = logistic(X * units, y, lam * units**2), pick(rng, "hess", "hessp")
    solution = quadopt.newton(
        model["fun"], np.zeros(d), grad=model["grad"], check=False, **{second: model[second]}
    )
    scale = np.sqrt(model["hess"](w / units).diagonal())
    judge("newton", solution, error(solution.w, w / units, scale), 1e-8)
