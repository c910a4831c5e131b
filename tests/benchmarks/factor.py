"""The sparse factor. CHOLMOD joins in where scikit-sparse 0.4 is installed."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.sparse.linalg import spsolve

import quadopt
from tests.benchmarks.harness import race
from tests.benchmarks.sparse import meshes, public, summarise, systems
from tests.helpers import error

HAS_CHOLMOD = find_spec("sksparse")
if HAS_CHOLMOD:
    from sksparse import cholmod


def _raced(title, ours, theirs, wrong, **others):
    return race(
        title, {"quadopt": ours} | ({"CHOLMOD": theirs} if HAS_CHOLMOD else {}) | others, wrong
    )


def first(title, A, b, w):
    superlu = {"spsolve": lambda: spsolve(A, b)} if len(b) < 20_000 else {}
    return _raced(
        f"factor and solve, {title}",
        lambda: quadopt.factorize(A).solve(b),
        lambda: cholmod.cholesky(A)(b),
        partial(error, w),
        **superlu,
    )


def again(title, A, b, w):
    count = int(np.clip(3e6 / A.nnz, 2, 50))
    steps = [A * (1 + i / count) for i in range(count)][::-1]
    factor, known = quadopt.factorize(A), HAS_CHOLMOD and cholmod.analyze(A)

    def ours():
        return [factor.with_matrix(step).solve(b) for step in steps][-1]

    def theirs():
        return [known.cholesky_inplace(step) or known(b) for step in steps][-1]

    return _raced(f"{count} refactorisations and solves, {title}", ours, theirs, partial(error, w))


def many(title, A, b, w):
    W = w[:, None] * np.random.default_rng(0).standard_normal((len(w), 64))
    B, factor, known = A @ W, quadopt.factorize(A), HAS_CHOLMOD and cholmod.cholesky(A)
    by_column = np.asfortranarray(B)  # as CHOLMOD prefers
    return _raced(
        f"64 right-hand sides, {title}",
        lambda: factor.solve(B),
        lambda: known(by_column),
        partial(error, W),
    )


def inverse(title, A, b, w):
    factor, unit = quadopt.factorize(A), np.eye(1, len(b))[0]
    corner = factor.solve(unit)[0]
    return _raced(
        f"inverse_diagonal against a factorisation, {title}",
        lambda: factor.inverse_diagonal()[0],
        lambda: cholmod.cholesky(A)(unit)[0],
        lambda found: abs(found / corner - 1),
    )


def on_meshes():
    cases = list(systems(meshes()))
    for work in first, again, many, inverse:
        summarise([work(*case) for case in cases])


def on_public():
    for work in (first, again) if public() else ():
        summarise([work(*case) for case in systems(public())])


def run():
    on_meshes()
    on_public()
