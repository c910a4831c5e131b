"""Trials of factorize, null_space and the preconditioner for graphs."""

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import ConjugateGradient
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, judge, pick
from tests.campaign.quadratics import allowance, condition_of, matrix
from tests.helpers import error


def factorization(rng):
    A = matrix(rng, d := pick(rng, 1, 2, 5, 20, 45), largest=12) * 10.0 ** pick(rng, 0, -150, 150)
    form, scale, condition = pick(rng, *LAYOUTS), np.sqrt(A.diagonal()), condition_of(A)
    factor = quadopt.factorize(form(3 * A)).with_matrix(form(A))
    allowed = max(1e-11, 10 * EPS * condition)

    inverse = exact.wide(A).inv()
    Z, found = exact.entries(inverse).astype(float), factor.inverse_on_pattern()
    sizes, stored = np.sqrt(Z.diagonal()), A != 0 if sparse.issparse(found) else True
    gap = (found.toarray() if sparse.issparse(found) else found) - stored * Z
    assert np.abs(gap / sizes / sizes[:, None]).max() <= allowed
    assert np.abs(factor.inverse_diagonal() / Z.diagonal() - 1).max() <= allowed
    logdet = float(exact.wide(A).det().log())
    assert abs(factor.logdet() - logdet) <= allowed * d + 1e-14 * abs(logdet)

    B = pick(rng, A, np.diag(scale)) @ rng.standard_normal((d, pick(rng, 1, 3, 7, 20)))
    W = exact.entries(inverse * exact.wide(B)).astype(float)
    assert error(factor.solve(B), W, scale) <= max(1e-11, allowance(A, B, W))

    p, L = factor.permutation, sparse.csr_array(factor.L).toarray()
    assert np.abs((L @ L.T - A[p][:, p]) / scale[p] / scale[p, None]).max() < 1e-13
    OUTCOMES["factorize", "right"] += 1


def _laplacian(rng, d, parts, decades):
    """Weights have few digits, so that each row sums to exactly zero."""
    part = np.arange(d) % parts
    joined = (rng.random((d, d)) < 3 / d) | np.eye(d, k=parts, dtype=bool)
    sizes = rng.integers(1, 256, (d, d)) * 2.0 ** -rng.integers(0, 1 + 3.3 * decades, (d, d))
    W = np.triu(sizes * joined * (part == part[:, None]), 1)
    return np.diag((W + W.T).sum(axis=0)) - W - W.T, np.eye(parts)[part]


def null_space(rng):
    d = pick(rng, 2, 3, 10, 30, 70)
    A, N = _laplacian(rng, d, pick(rng, 1, 1, min(3, d - 1)), pick(rng, 0, 3, 8))
    units = 2.0 ** np.round(pick(rng, 0, 0, 10) * rng.uniform(-1, 1, d))
    A, N = A * np.outer(units, units), N / units[:, None]
    b = A @ (pick(rng, rng.integers(-9, 9, d), np.eye(d)[0], np.arange(d)) / units)
    bordered = np.block([[A, N], [N.T, np.zeros((N.shape[1],) * 2)]])
    w = exact.solve(bordered, np.append(b, N[0] * 0))[:d]

    scale = np.sqrt(np.where(A.diagonal() > 0, A.diagonal(), A.max()))
    values = np.linalg.eigvalsh(A / np.outer(scale, scale))[N.shape[1] :]
    given = N @ pick(rng, np.eye(N.shape[1]), 1 + np.tri(N.shape[1], N.shape[1] + 1))
    form = pick(rng, *LAYOUTS, aslinearoperator)
    solver = pick(rng, "auto", "cholesky", "cg", ConjugateGradient(np.diag(scale**-2)))
    problem = quadopt.QuadraticProblem(form(2 * A), 0 * b, null_space=given)
    solution = problem.with_matrix(form(A)).with_rhs(b).solve(solver, check=False)
    allowed = 10 * EPS * values[-1] / values[0]
    judge("null space", solution, error(solution.w, w, scale), allowed, solution.solver == "cg")


def graph(rng):
    A, _ = _laplacian(rng, d := pick(rng, 1, 3, 10, 40, 70), 1, pick(rng, 0, 4, 10))
    A[0, 0] += 10 ** rng.uniform(-3, 3)
    A *= 10.0 ** pick(rng, 0, -120, 120)
    B = pick(rng, A, np.eye(d)) @ rng.standard_normal((d, pick(rng, 1, 1, 3, 17)))
    B = B[:, 0] if B.shape[1] == 1 else B
    if condition_of(A) > 1e13 or scipy.linalg.lapack.dpotrf(A)[1]:
        return OUTCOMES.update([("graph", "singular")])
    W = exact.entries(exact.wide(A).inv() * exact.wide(B)).astype(float).reshape(B.shape)
    solver = pick(rng, "auto", "cg", *[ConjugateGradient("elimination")] * 3)
    solution = quadopt.solve(pick(rng, *LAYOUTS)(A), B, solver, check=False)
    found = error(solution.w, W, np.sqrt(A.diagonal()))
    judge("graph", solution, found, allowance(A, B, W), solver == "cg")
