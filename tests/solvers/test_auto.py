import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import quadopt
from quadopt import ConjugateGradient
from tests.helpers import error, grid
from tests.meshes import (
    clamped,
    elasticity,
    grounded,
    neighbours,
    random_weights,
    rigid_modes,
    triangulated,
)


def solvers_in_turn(A, count):
    problem, rng = quadopt.QuadraticProblem(A, np.ones(A.shape[0])), np.random.default_rng(0)
    return [problem.with_rhs(rng.random(A.shape[0])).solve().solver for _ in range(count)]


def test_a_factor_is_made_once_repeated_solves_have_paid_for_it():
    names = solvers_in_turn(grid(24, 3), 25)
    assert names[0] == "cg" and names[-1] == "cholesky" and names == sorted(names)
    assert names == solvers_in_turn(grid(24, 3), 25)


def test_no_factor_is_made_where_substitution_is_slower_than_cg():
    assert set(solvers_in_turn(grid(24, 3) + 100 * sparse.eye_array(24**3), 150)) == {"cg"}


def test_work_on_earlier_matrices_counts_towards_the_analysis():
    A = grid(150) + 0.1 * sparse.eye_array(150**2)
    problem = quadopt.QuadraticProblem(A, np.random.default_rng(0).random(150**2))
    names = [problem.with_matrix(k * A).solve().solver for k in range(1, 8)]
    assert names[0] == "cg" and names[-1] == "cholesky"


def test_a_segmentation_with_weights_down_to_1e_minus_10_gives_probabilities():
    rng = np.random.default_rng(0)
    L = random_weights(rng, 36, 36, 36, decades=10)
    seeds = np.zeros(36**3, bool)
    seeds[rng.choice(36**3, 20, replace=False)] = True
    A, B = L[~seeds][:, ~seeds], -L[~seeds][:, seeds] @ np.tile(np.eye(2), (10, 1))
    solution = quadopt.solve(A, B)
    assert "elimination" in solution.reason and solution.iterations < 300
    assert solution.w.min() > -1e-8 and np.abs(solution.w.sum(axis=1) - 1).max() < 1e-6
    assert error(solution.w, quadopt.solve(A, B, "cholesky").w) < 1e-6


@pytest.mark.parametrize("count", [50, 30_000])
def test_elimination_by_name(count):
    rng = np.random.default_rng(0)
    A = grounded(neighbours(rng, count, 3), rng, 3)
    w = rng.standard_normal(A.shape[0])
    solution = quadopt.solve(A, A @ w, ConjugateGradient("elimination"), tol=1e-12)
    assert solution.iterations < 70 and error(solution.w, w) < 1e-6


def test_elimination_of_a_complete_graph_and_of_a_star():
    star = sparse.lil_array((5000, 5000))
    star[0, 1:] = star[1:, 0] = -1
    for W in sparse.csr_array(np.eye(400) - 1), star.tocsr():
        A, b = W + sparse.diags_array(1e-3 - W.sum(axis=0)), np.sin(np.arange(W.shape[0]))
        solution = quadopt.solve(A, b, ConjugateGradient("elimination"))
        assert solution.iterations < 60 and error(solution.w, spsolve(A, b)) < 1e-8


def test_elimination_refuses_other_matrices():
    solver = ConjugateGradient("elimination")
    for A in [[2, 1], [1, 2]], [[1, -2], [-2, 5]]:
        with pytest.raises(ValueError, match="graph Laplacian"):
            quadopt.solve(A, [1, 1], solver)
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="sum to zero"):
        quadopt.solve([[1, -1], [-1, 1]], [1, -1], solver)


def test_rigid_modes_speed_multigrid_up():
    points, cells = triangulated(2500, 2)
    A, free = clamped(elasticity(points, cells), points)
    b = np.ones(A.shape[0])
    plain, helped = (
        quadopt.solve(A, b, ConjugateGradient("amg", near_null=B), tol=1e-9)
        for B in (None, rigid_modes(points)[free])
    )
    assert helped.iterations < plain.iterations / 3 and error(helped.w, spsolve(A, b)) < 1e-8
    with pytest.raises(ValueError, match="only for"):
        ConjugateGradient(near_null=b)


@pytest.mark.parametrize("preconditioner", [None, "jacobi", "elimination"])
@pytest.mark.parametrize("columns", [1, 3, 18])
def test_cg_advances_many_columns_together(preconditioner, columns):
    A = grid(60)
    W = np.random.default_rng(0).standard_normal((3600, columns)) * 10.0 ** np.arange(columns)
    W[:, 1:2] = 0
    assert error(quadopt.solve(A, A @ W, ConjugateGradient(preconditioner)).w, W) < 1e-10
