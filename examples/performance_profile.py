"""A performance profile of Cholesky, CG with three preconditioners and SciPy, on a dozen matrices.

Give it Matrix Market files of your own, or none for diffusion on grids of uneven conductance.
"""

import sys
from functools import reduce

import numpy as np
import scipy.io
from scipy import sparse

import quadopt

rng = np.random.default_rng(0)


def diffusion(side, dimensions, contrast):
    step, same = quadopt.differences(side + 2, 1)[:, 1:-1], sparse.eye_array(side)
    axes = [[step if i == j else same for j in range(dimensions)] for i in range(dimensions)]
    gradient = sparse.vstack([reduce(sparse.kron, factors) for factors in axes])
    return gradient.T @ sparse.diags_array(contrast ** rng.random(gradient.shape[0])) @ gradient


matrices = {name: scipy.io.mmread(name) for name in sys.argv[1:]} or {
    f"{side}^{dimensions}, contrast {contrast:g}": diffusion(side, dimensions, contrast)
    for side, dimensions in [(20, 2), (70, 2), (10, 3), (17, 3)]
    for contrast in (1, 1e2, 1e5)
}
problems = {
    name: quadopt.QuadraticProblem(A, rng.random(A.shape[0])) for name, A in matrices.items()
}
cg = {f"CG, {name}": quadopt.ConjugateGradient(name) for name in ("jacobi", "elimination", "amg")}

suite = quadopt.compare(
    problems, {"Cholesky": "cholesky", **cg, "SciPy": "scipy"}, tol=1e-8, time_limit=5
)
print(suite)
suite.plot().figure.savefig("performance_profile.png")
print("Saved performance_profile.png")
