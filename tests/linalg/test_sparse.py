"""The sparse factors, fused CG and the automatic choice."""

import numpy as np
import psutil
import pytest
import scipy.io
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import splu

import quadopt
from quadopt import ConjugateGradient, GradientDescent, NotPositiveDefiniteError, QuadraticProblem
from quadopt.linalg.given import as_operator
from quadopt.linalg.operators import factor_of
from quadopt.linalg.sparse import analysis, operator, ordering, pattern
from tests.helpers import error, exact_residual, grid

MATRICES = (
    "1138_bus bcsstk01 bcsstk14 bcsstk16 bcsstk18 bcsstm25 bodyy6 fv3 gr_30_30 nos3 nos7 plat362"
)
SHAPES = ["random", "diagonal", "disconnected", "arrow", "nearly dense", "twins"]


def patterned(rng, n, shape):
    mask = rng.random((n, n)) < {"diagonal": 0, "nearly dense": 0.7}.get(
        shape, rng.uniform(0, 4) / n
    )
    if shape == "disconnected":
        group = rng.integers(0, 4, n)
        mask &= group == group[:, None]
    if shape == "arrow":
        mask[rng.integers(n, size=2)] = True
    if shape == "twins":  # several unknowns at each node, as in elasticity
        node = np.arange(n) // 3
        mask = (mask | np.eye(n, dtype=bool))[node][:, node]
    A = np.tril(mask * rng.standard_normal((n, n)), -1)
    A += A.T
    return A + np.diag(np.abs(A).sum(axis=1) + rng.uniform(0.01, 1, n))


def untidy(rng, A, form):
    """Split each entry in two, add explicit zeros, shuffle, and use 64-bit indices."""
    n = len(A)
    i, j = np.nonzero(A)
    extra = rng.integers(n, size=(2, 3))
    i, j = np.concatenate([i, i, extra[0]]), np.concatenate([j, j, extra[1]])
    values = np.concatenate([A[A != 0] / 2] * 2 + [np.zeros(3)])
    order = np.lexsort((rng.random(len(i)), i))
    if form in ("csr", "csc"):
        parts = values[order], j[order], np.searchsorted(i[order], np.arange(n + 1))
        return getattr(sparse, f"{form}_array")(parts, shape=A.shape)
    return sparse.coo_matrix((values, (i, j)), shape=A.shape).asformat(form)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("route", ["band", "minimum degree", "dissection"])
@settings(max_examples=120)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3, 10, 40, 150, 350]),
    st.sampled_from(SHAPES),
    st.sampled_from(["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]),
)
def test_the_factor_agrees_with_dense_lapack(route, seed, n, shape, form):
    rng = np.random.default_rng(seed)
    A, b = patterned(rng, n, shape), rng.standard_normal((n, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operator, "DENSE_UP_TO", 0)
        if route != "band":
            patch.setattr(pattern, "COMPILED_FROM", 0)
            patch.setattr(pattern, "_METIS", 0 if route == "dissection" else np.inf)
            patch.setattr(analysis, "_THREADED_FROM", seed % 2 * 1e9)
            patch.setattr("quadopt.linalg.sparse.substitution._THREADED_FROM", 0)
        factor = factor_of(as_operator(untidy(rng, A, form)))
        expected = scipy.linalg.solve(A, b, assume_a="pos")
        assert error(factor.solve(b), expected) < 1e-12  # with no refinement to hide a fault
        assert error(factor.solve(b[:, 0]), expected[:, 0]) < 1e-12


def test_minimum_degree_fills_no_more_than_superlu():
    A = grid(80)
    ours = ordering.by_minimum_degree(A.indptr.astype("u4"), A.indices.astype("u4"))
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    assert ours.counts.sum() < 1.1 * splu(A.tocsc(), "MMD_AT_PLUS_A", **options).L.nnz
    in_order = A[ours.order][:, ours.order].tocsc()
    assert ours.counts.sum() == splu(in_order, "NATURAL", relax=1, **options).L.nnz


def refined(A, b):
    """SuperLU, refined with a residual in extended precision."""
    lu, w = splu(sparse.csc_array(A, dtype=float)), np.zeros(len(b))
    for _ in range(3):
        w += lu.solve(exact_residual(A, b, w))
    return w, lu


@pytest.mark.parametrize("name", MATRICES.split())
def test_public_matrices_meet_the_promise(data, rng, name):
    A = scipy.io.mmread(data / "matrices" / f"{name}.mtx.gz")
    scale, b = np.sqrt(A.diagonal()), rng.standard_normal(A.shape[0])
    exact, lu = refined(A, b)
    x = b
    for _ in range(20):
        x = scale * lu.solve(scale * x / np.linalg.norm(x))
    allowed = np.linalg.norm(x) * 2.2e-16  # at most κε, as the largest eigenvalue is at least 1
    for solver in ("auto", "cholesky", "cg"):
        solution = quadopt.solve(A, b, solver, check=solver != "cg")
        floor = 1e-11 if solution.solver == "cholesky" else 1e-8
        assert not solution.converged or error(solution.w, exact, scale) < max(floor, allowed)
    shifted = A - sparse.diags_array(1.5 * scale**2 / np.linalg.norm(x))
    for solver in ("auto", "cholesky"):
        with pytest.raises(NotPositiveDefiniteError):
            quadopt.solve(shifted, b, solver)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg"])
def test_zenios_is_refused(data, solver):
    A = scipy.io.mmread(data / "matrices" / "zenios.mtx.gz")
    with pytest.raises(NotPositiveDefiniteError):
        quadopt.solve(A, np.ones(A.shape[0]), solver)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "cg", ConjugateGradient("amg")], ids=str)
def test_a_large_singular_laplacian_is_refused(solver):
    A = 0.3 * grid(70)
    with pytest.raises(NotPositiveDefiniteError):
        quadopt.solve(A - sparse.diags_array(A.sum(axis=1)), np.ones(4900), solver)


@pytest.mark.parametrize(
    "solver",
    ["cholesky", "cg", "gd", ConjugateGradient("amg"), GradientDescent(momentum=True)],
    ids=str,
)
def test_threaded_paths(rng, solver):
    A = grid(400) + sparse.diags_array(rng.uniform(1, 2, 160_000))
    w = rng.standard_normal(160_000)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert error(quadopt.solve(A, A @ w, solver).w, w) < 1e-11
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("A", "expected"),
    [
        (grid(30, 3), "cg"),
        (grid(200), "cholesky"),
        (grid(200) + sparse.eye_array(40_000), "cg"),
        (grid(50_000, 1), "cholesky"),
    ],
    ids=["3-D", "2-D", "well conditioned", "tridiagonal"],
)
def test_auto_picks_the_cheaper_method(A, expected, monkeypatch):
    if expected == "cg":
        monkeypatch.delattr(ordering, "by_minimum_degree")
    assert quadopt.solve(A, np.ones(A.shape[0])).solver == expected


def test_the_analysis_is_reused_only_for_the_same_pattern(rng, monkeypatch):
    A, w = grid(60), rng.standard_normal(3600)
    problem = QuadraticProblem(A, A @ w)
    problem.solve("cholesky")
    with monkeypatch.context() as patch:
        patch.delattr(ordering, "by_minimum_degree")
        assert error(problem.with_matrix(2 * A).solve("cholesky").w, w / 2) < 1e-11
        patch.delattr(pattern.Pattern, "factor")
        assert error(problem.with_rhs(3 * A @ w).solve().w, 3 * w) < 1e-11
    other = A @ A + sparse.eye_array(3600)
    assert error(other @ problem.with_matrix(other).solve("cholesky").w, problem.b) < 1e-11


def test_a_factor_too_large_is_refused_and_auto_avoids_it(monkeypatch):
    A, b = grid(450), np.ones(450**2)
    scarce = psutil.virtual_memory()._replace(available=10**7)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    with pytest.raises(MemoryError, match=r"factor needs 0\.\d+ GB"):
        quadopt.solve(A, b, "cholesky")
    assert quadopt.solve(A, b).solver == "cg"


@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_malformed_indices_are_refused(form, value):
    for part in ("row", "col") if form == "coo" else ("indices", "indptr"):
        A = grid(60).asformat(form)
        getattr(A, part)[5] = value
        with pytest.raises(ValueError, match="malformed index"):
            quadopt.solve(A, np.ones(3600))
        with pytest.raises(ValueError, match="malformed index"):
            quadopt.ridge(A, np.ones(3600), 1.0)


def test_cg_out_of_steps_at_the_answer_is_no_failure(data):
    A = sparse.csr_array(scipy.io.mmread(data / "matrices" / "bcsstk14.mtx.gz"))
    w = np.arange(1.0, A.shape[0] + 1)
    assert error(quadopt.solve(sparse.linalg.aslinearoperator(A), A @ w, "cg").w, w) < 1e-9
