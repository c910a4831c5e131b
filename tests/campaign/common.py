"""What the trials share."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

EPS = 2.0**-52
OUTCOMES = Counter()
LAYOUTS = [
    np.array,
    np.asfortranarray,
    lambda M: np.repeat(M, 2, axis=1)[:, ::2],
    sparse.csr_array,
    sparse.coo_array,
]


def pick(rng, *options):
    return options[rng.integers(len(options))]


@contextmanager
def lowered_thresholds(rng):
    """Half the time, send small problems down the routes that large ones take."""
    groups = [
        {"least_squares.prepare.SMALL": 0, "inputs.tables.SMALL": 0},
        {"linalg.sparse.operator.DENSE_UP_TO": 0, "solvers.auto.DENSE_UP_TO": 0},
        {"least_squares.plan.SINGLE_FROM": 0, "least_squares.plan.SINGLE_FROM_WORK": 0},
        {"least_squares.plan.SIDE_PER_TARGET": 0, "linalg.operators.SINGLE_FROM_ORDER": 0}
        | {"least_squares.prepare.HELD_BY_COLUMN": 0, "linalg.dense._INVERTED_FROM": 0},
        {f"{module}.COMPILED_FROM": 0 for module in _COMPILING},
        {"least_squares.plan.STACKED_QR_UP_TO": 0, "least_squares.plan.SPARSE_DUAL_UP_TO": 0}
        | {"least_squares.sparse_gram.PENCIL_FROM": 0},
        {"least_squares.summary._FEW_ROWS": 0, "regression.selection.folds.SPARSE_LIMIT": 0},
        {"least_squares.primal.LeastSquares.judged_up_to": 0},
        {"least_squares.primal.CHEAP_FACTOR_UP_TO": 0, "least_squares.plan.DENSE_FACTOR_UP_TO": 0},
        {"regression.many.runs.LONG": 0, "regression.many.runs.BLOCK": 4}
        | {"linalg.tiled.DIRECT_UP_TO": 0, "linalg.tiled.TILE": 16},
    ]
    chances = np.array([1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0.3, 0.3, 0.5]) * (rng.random() < 0.5)
    with pytest.MonkeyPatch.context() as patch:
        for group, lowered in zip(groups, rng.random(len(groups)) < chances):
            for name, value in group.items() if lowered else ():
                patch.setattr(f"quadopt.{name}", value)
        yield


_COMPILING = (
    "linalg.sparse.pattern",
    "linalg.sparse.operator",
    "solvers.cg",
    "linalg.compensated",
    "least_squares.sparse_gram",
)


def floor_of(solution):
    return 1e-8 if solution.solver in ("cg", "gd") else 1e-11


def judge(kind, solution, found, allowed, may_run_out=False):
    """Hold a solution to the promise. A refusal is true only of a problem that is truly hard."""
    if solution.converged:
        assert found <= max(floor_of(solution), allowed), (
            f"wrong: {found:.1e} > {allowed:.1e} {solution}"
        )
    else:
        ran_out = may_run_out and "reached max_iter" in solution.reason
        assert ran_out or allowed > 1e-4, f"refused: {found:.1e}, allowed {allowed:.1e} {solution}"
    OUTCOMES[kind, "right" if solution.converged else "did not converge"] += 1
