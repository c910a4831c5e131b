import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import quadopt
from quadopt import ConjugateGradient, GradientDescent
from tests.helpers import error
from tests.meshes import elasticity, grid_edges, laplacian, rigid_modes, triangulated


def neumann(*shape):
    first, second = grid_edges(*shape)
    return laplacian(first, second, np.full(len(first), 0.1 * shape[0] ** 2), np.prod(shape))


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
def test_a_pure_neumann_problem_on_twenty_meshes(solver):
    for side in range(4, 104, 5):
        w = np.repeat(np.cos(np.pi * (np.arange(side) + 0.5) / side), side)  # an eigenvector
        b = 0.4 * side**2 * np.sin(np.pi / side / 2) ** 2 * w
        solution = quadopt.solve(neumann(side, side), b, solver, null_space=np.ones(side**2))
        assert error(solution.w, w) < 1e-10


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg", ConjugateGradient("amg")])
def test_a_free_elastic_body(solver):
    points, cells = triangulated(340, 3)
    A, N = elasticity(points, cells), rigid_modes(points)
    B = A @ np.random.default_rng(0).standard_normal((len(N), 2))
    expected = np.linalg.pinv(A.toarray(), 1e-12, hermitian=True) @ B
    assert error(quadopt.solve(A, B, solver, null_space=N).w, expected) < 1e-9


def test_any_solver_any_form_and_every_control():
    A, b = neumann(6, 5), np.arange(30.0) - 14.5
    inverse = np.linalg.pinv(A.toarray(), 1e-11)
    solvers = [GradientDescent(momentum=True), ConjugateGradient(inverse), "cg", "cholesky"]
    for form in A, A.toarray(), aslinearoperator(A):
        problem = quadopt.QuadraticProblem(form, b, null_space=[1] * 30)
        for solver in solvers:
            seen = []
            solution = problem.solve(solver, w0=np.full(30, 1e3), callback=seen.append)
            assert error(solution.w, inverse @ b) < 1e-8 and abs(seen[-1].sum()) < 1e-9
        loose = problem.solve("cg", tol=1e-4)
        assert np.linalg.norm(b - A @ loose.w) <= 1e-4 * np.linalg.norm(b)
        assert problem.gradient(b) == pytest.approx(A @ b - b)
    problem = quadopt.QuadraticProblem(A, b, null_space=np.ones(30))
    assert problem.solve(ConjugateGradient(inverse)).iterations <= 3
    assert all(row.converged for row in quadopt.compare(problem, ["cholesky", "scipy"]).rows)
    A.data *= 2
    assert error(problem.solve().w, inverse @ b / 2) < 1e-12 and (problem.A != A).nnz == 0


def test_float32_data_are_held_to_their_own_rounding():
    rng = np.random.default_rng(0)
    first, second = grid_edges(9, 9)
    A, b = laplacian(first, second, rng.random(len(first)), 81), rng.random(81).astype("f4")
    solution = quadopt.solve(A.astype("f4"), b - b.mean(), null_space=np.ones(81))
    assert error(solution.w, np.linalg.pinv(A.toarray(), 1e-11) @ b) < 1e-4


def test_refusals_name_their_cause():
    A, ones = neumann(50, 50), np.ones(2500)
    b = A @ np.arange(2500.0)
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="null_space"):
        quadopt.solve(A, b, "cholesky")
    with pytest.raises(quadopt.NotPositiveDefiniteError, match="whole null_space"):
        quadopt.solve(
            sparse.block_diag([A, A]), np.tile(b, 2), "cholesky", null_space=np.ones(5000)
        )
    with pytest.raises(ValueError, match="does not annihilate"):
        quadopt.solve(A, b, null_space=np.arange(2500))
    with pytest.raises(ValueError, match="no minimum"):
        quadopt.QuadraticProblem(A, b, null_space=ones).with_rhs(b + 1e-8 * abs(b).max())
    with pytest.raises(ValueError, match="does not annihilate"):
        quadopt.QuadraticProblem(A, b, null_space=ones).with_matrix(A + sparse.eye_array(2500))
