import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, eigsh

import quadopt
from tests.helpers import error, grid, spd
from tests.meshes import clamped, elasticity, triangulated


def shuffled(A):
    p = np.random.default_rng(0).permutation(A.shape[0])
    return A[p][:, p]


def body():
    points, cells = triangulated(1000, 3)
    return clamped(elasticity(points, cells), points)[0]


KINDS = {
    "dense": lambda: spd(np.random.default_rng(0), 30),
    "tiny sparse": lambda: grid(5),
    "band": lambda: shuffled(grid(20)),
    "long band": lambda: grid(2500, 1),
    "flat mesh": lambda: shuffled(grid(50)),
    "solid": body,
    "forest": lambda: shuffled(sparse.block_diag([grid(4)] * 150, "csr")),
}


def dense(A):
    return A.toarray() if sparse.issparse(A) else A


def check_against_dense_algebra(A, allowed):
    factor, M = quadopt.factorize(A), dense(A)
    Z, p, L = np.linalg.inv(M), factor.permutation, factor.L
    sizes = np.sqrt(Z.diagonal())
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(M)[1], rel=allowed)
    assert factor.inverse_diagonal() == pytest.approx(Z.diagonal(), rel=allowed)
    found = sparse.coo_array(factor.inverse_on_pattern())
    assert found.nnz == sparse.coo_array(A).nnz
    assert (
        np.abs((found.data - Z[found.coords]) / sizes[found.row] / sizes[found.col]).max() < allowed
    )
    assert sparse.issparse(L) == sparse.issparse(A) and not sparse.triu(L, 1).nnz
    assert np.abs(dense(L @ L.T) - M[p][:, p]).max() < 1e-13 * M.max()
    return factor, Z


@pytest.mark.parametrize("kind", KINDS)
def test_every_member_agrees_with_dense_algebra(kind):
    factor, Z = check_against_dense_algebra(KINDS[kind](), 1e-9)
    B = np.random.default_rng(1).standard_normal((len(Z), 300))
    for b in B[:, 0], B[:, :1], B[:, :3], B[:, :17], np.asfortranarray(B):
        assert factor.solve(b).shape == b.shape
        assert max(error(factor.solve(b), Z @ b), error(factor.inverse @ b, Z @ b)) < 1e-9


def test_the_public_matrices(data):
    import scipy.io

    for path in sorted(data.glob("matrices/*.mtx.gz")):
        A = sparse.csr_array(scipy.io.mmread(path), dtype=float)
        if A.shape[0] < 4000 and "zenios" not in path.name:
            unit = A.toarray() / np.sqrt(np.outer(A.diagonal(), A.diagonal()))
            check_against_dense_algebra(A, max(1e-11, 1e-15 * np.linalg.cond(unit, 1)))


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_the_inverse_as_covariance_in_the_callers_order(kind):
    A = KINDS[kind]()
    draws = quadopt.factorize(A).sample(400, rng=0)
    assert draws.shape == (400, A.shape[0])
    # xᵀAx is χ² with d degrees of freedom, and is far from that under any other order.
    assert np.mean(draws.T * (A @ draws.T)) == pytest.approx(1, abs=5 / draws.size**0.5)
    ratios = np.mean(draws**2, axis=0) / np.linalg.inv(dense(A)).diagonal()
    assert ratios.min() > 0.65 and ratios.max() < 1.4
    assert np.array_equal(draws, quadopt.factorize(A).sample(400, np.random.default_rng(0)))
    assert quadopt.factorize(A).sample(0).shape == (0, A.shape[0])


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_the_log_determinant_of_a_large_matrix_in_any_units(unit):
    line = 2 - 2 * np.cos(np.pi * np.arange(1, 321) / 321)
    expected = np.log(np.add.outer(line, line)).sum() + 320**2 * np.log(unit)
    assert quadopt.factorize(unit * grid(320)).logdet() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("kind", ["dense", "band", "flat mesh"])
def test_a_factor_is_of_the_matrix_as_it_was(kind):
    A = KINDS[kind]()
    factor, b = quadopt.factorize(A), np.ones(A.shape[0])
    w = np.linalg.solve(dense(A), b)
    A *= 2
    other = factor.with_matrix(A)
    A *= 2
    factor.L[0, 0] = 7
    assert error(factor.solve(b), w) < 1e-11 and error(other.solve(b), w / 2) < 1e-11
    assert error(pickle.loads(pickle.dumps(factor)).solve(b), w) < 1e-11


def test_a_stored_zero_asks_for_an_entry_of_the_inverse():
    A = grid(50).tocoo()
    data = np.append(A.data * (1 + 1e-15 * (A.row > A.col)), [0, 0])
    A = sparse.coo_array((data, (np.append(A.row, [3, 2000]), np.append(A.col, [2000, 3]))))
    found = quadopt.factorize(A).inverse_on_pattern()[3, 2000]
    assert found == pytest.approx(np.linalg.inv(A.toarray())[3, 2000], rel=1e-9)


def test_the_inverse_serves_eigsh():
    A = grid(60)
    least = eigsh(A, 1, sigma=0, OPinv=quadopt.factorize(A).inverse)[0][0]
    assert least == pytest.approx(4 - 4 * np.cos(np.pi / 61))


def test_refusals():
    with pytest.raises(TypeError, match="entries"):
        quadopt.factorize(aslinearoperator(np.eye(2)))
    with pytest.raises(quadopt.NotPositiveDefiniteError):
        quadopt.factorize(grid(50) - 0.1 * sparse.eye_array(2500))
    factor = quadopt.factorize(np.eye(2))
    with pytest.raises(ValueError, match="keep its shape"):
        factor.with_matrix(np.eye(3))
    with pytest.raises(ValueError, match="b at row 1 is NaN"):
        factor.solve([1, np.nan])
    with pytest.raises(MemoryError, match="fewer"):
        factor.sample(10**13)
