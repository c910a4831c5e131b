"""What every operator and every factor must do. A new one joins the lists here."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, cg

from quadopt.inputs.regression import as_data
from quadopt.least_squares.dual import DualOperator
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import make_design
from quadopt.least_squares.primal import GramOperator
from quadopt.least_squares.qr import row_space_qr, stacked_qr
from quadopt.least_squares.sparse_gram import SparseGramOperator
from quadopt.linalg.dense import MendedFactor
from quadopt.linalg.given import as_operator
from quadopt.linalg.operators import factor_of
from quadopt.linalg.tiled import TiledOperator
from quadopt.types import EPS
from tests.helpers import error, fractions, grid, spd

RNG = np.random.default_rng(0)
A, MESH = spd(RNG, 30), grid(12)
X = RNG.standard_normal((40, 30)) * (RNG.random((40, 30)) < 0.3)
GRAM = (X - X.mean(axis=0)).T @ (X - X.mean(axis=0)) + np.eye(30)


def design(rows, centre=True):
    return make_design(as_data(rows, np.ones(rows.shape[0]), None), centre)


OPERATORS = {
    "dense": (lambda: as_operator(A), A),
    "sparse": (lambda: as_operator(MESH), MESH.toarray()),
    "matrix-free": (lambda: as_operator(aslinearoperator(A)), A),
    "tiled": (
        lambda: TiledOperator(lambda i, j: A[i, j].copy(), 30, 1.0, True, False),
        A + np.eye(30),
    ),
    "primal": (lambda: GramOperator(design(X), Penalty(30, 1.0)), GRAM),
    "sparse primal": (
        lambda: SparseGramOperator(design(sparse.csr_array(X)), Penalty(30, 1.0)),
        GRAM,
    ),
    "dual": (lambda: DualOperator(design(X.T, False), Penalty(40, 1.0)), X.T @ X + np.eye(30)),
}


@pytest.fixture(params=OPERATORS)
def operator(request):
    make, matrix = OPERATORS[request.param]
    return make(), matrix


@pytest.mark.parametrize("shape", [(), (3,)])
def test_products(rng, operator, shape):
    ours, matrix = operator
    x = rng.standard_normal((len(matrix), *shape))
    x.flags.writeable = False
    assert error(ours @ x, matrix @ x) < 1e-14
    # An estimate, but neither far below the truth nor without limit above it.
    ratio = ours.magnitudes(abs(x)) / (abs(matrix) @ abs(x))
    assert 0.5 < ratio.min() <= ratio.max() < 10


def test_entries(operator):
    ours, matrix = operator
    assert ours.shape == matrix.shape
    for entries in np.asarray(ours), ours.tosparse().toarray(), np.asarray(ours.fresh()):
        np.testing.assert_allclose(entries, matrix, atol=1e-12)
    np.testing.assert_allclose(ours.scale() ** 2, matrix.diagonal())
    assert ours.diagonal() is None or np.allclose(ours.diagonal(), matrix.diagonal())


def test_a_precise_residual_shows_what_float64_cancels(rng, operator):
    ours, matrix = operator
    w = rng.standard_normal(len(matrix))
    entries = (
        np.asarray(ours)
        if not isinstance(ours, TiledOperator)
        else fractions(A) + np.eye(30, dtype=int)
    )
    b = matrix @ w
    exact = fractions(b) - (entries if entries.dtype == object else fractions(entries)) @ fractions(
        w
    )
    assert abs(ours.precise_residual(b, w) - exact.astype(float)).max() < 1e-4 * EPS * abs(b).max()


def test_derived_operators(rng, operator):
    ours, matrix = operator
    for free in np.arange(len(matrix)), np.array([1, 4, 9]):
        extra, x = rng.random((2, len(free)))
        part = matrix[np.ix_(free, free)]
        assert error(ours.derived(free) @ x, part @ x) < 1e-13
        np.testing.assert_allclose(
            np.asarray(ours.derived(free, extra)), part + np.diag(extra), atol=1e-12
        )
    np.testing.assert_allclose(np.asarray(ours), matrix, atol=1e-12)


def test_scipy_takes_an_operator(operator):
    ours, matrix = operator
    assert error(cg(ours, matrix[0], rtol=1e-12)[0], np.eye(len(matrix))[0]) < 1e-9


def test_a_pickle_leaves_the_factor_behind():
    factor_of(ours := as_operator(A))
    assert ours.factors and not pickle.loads(pickle.dumps(ours)).factors


def mended():
    rows = RNG.standard_normal((200, 40))
    rows[:, 1] = rows[:, 0] + 1e-4 * rows[:, 1]
    matrix = rows.T @ rows
    return MendedFactor(np.asfortranarray(matrix), 0, matrix.__matmul__), matrix


FACTORS = {
    name: lambda m=make, A=matrix: (factor_of(m()), A) for name, (make, matrix) in OPERATORS.items()
}
FACTORS |= {
    "float32": lambda: (factor_of(as_operator(A), single=True), A),
    "mended": mended,
    "supernodal": lambda: (factor_of(as_operator(grid(46))), grid(46).toarray()),
    "stacked QR": lambda: (stacked_qr(design(X), Penalty(30, 1.0))[0], GRAM),
    "row-space QR": lambda: (row_space_qr(design(X), Penalty(30, 1.0))[0], GRAM),
}


@pytest.mark.parametrize("name", FACTORS)
def test_a_factor(rng, name):
    factor, matrix = FACTORS[name]()
    b = matrix @ (w := rng.standard_normal((len(matrix), 2)))
    b.flags.writeable = False
    allowed = 1e-12 if factor.exact else 0.05
    assert error(factor.solve(b), w) < allowed and error(factor.solve(b[:, 0]), w[:, 0]) < allowed
    np.testing.assert_allclose(factor.scale**2, matrix.diagonal(), 1e-6)
    least = np.linalg.eigvalsh(matrix / np.outer(factor.scale, factor.scale))[0]
    assert 0.9 * least < factor.least_eigenvalue_refined <= factor.least_eigenvalue < 30 * least
