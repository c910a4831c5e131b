"""Trials of linear constraints. The data are small integers, so that planted answers are exact."""

import numpy as np
import pytest
from scipy import sparse

import quadopt
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, pick
from tests.helpers import error
from tests.programs import optimality


def planted(rng):
    """Return A, C, the answer, b, and the limits on w and then on Cw."""
    d, m = pick(rng, 1, 2, 4, 10, 30), pick(rng, 0, 1, 1, 3, 10, 40)
    full = pick(rng, 1, 0.3)
    S = rng.integers(-4, 5, (pick(rng, 0, d // 2, d, 2 * d), d)) * (
        rng.random(d) < pick(rng, 1, 1, 0.7)
    )
    A = 1.0 * (S.T @ S) + pick(rng, 0, 0, 1, 2.0**-20) * np.eye(d)
    C = 1.0 * rng.integers(-5, 6, (m, d)) * (rng.random((m, d)) < full)
    for i in range(1, m):
        if rng.random() < 0.2:  # redundant
            C[i] = rng.integers(-2, 3, 2) @ C[rng.integers(i, size=2)]
    w = 1.0 * rng.integers(-9, 10, d) * (rng.random(d) < pick(rng, 1, 0.4))
    level, side = np.append(w, C @ w), rng.integers(-1, 2, d + m)
    side *= np.append(rng.random(d) < pick(rng, 0, 0.5, 1), rng.random(m) < pick(rng, 0.3, 1))
    gaps = rng.choice([1, 7, np.inf, pick(rng, np.inf, np.inf, 1e8, 1e20)], (2, d + m))
    limits = np.array([level - gaps[0], level + gaps[1]])
    limits[0, side < 0], limits[1, side > 0] = level[side < 0], level[side > 0]
    equal = (side != 0) & (rng.random(d + m) < pick(rng, 0, 0.3, 1) * np.repeat([0.2, 1], [d, m]))
    limits[:, equal] = level[equal]
    force = side * rng.integers(1, 9, d + m) * (rng.random(d + m) < pick(rng, 1, 0.5, 0))
    return A, C, w, A @ w + force[:d] + C.T @ force[d:], limits


class Units:
    """Other units for w, the rows and the objective, and the solve in them."""

    def __init__(self, rng, d, m):
        spread, self.rng = pick(rng, 0, 0, 3, 20), rng
        self.w, self.rows = (2.0 ** np.round(spread * rng.uniform(-1, 1, n)) for n in (d, m))
        self.w *= 2.0 ** pick(rng, 0, 0, -20, 20)
        self.objective = 2.0 ** pick(rng, 0, 0, -40, 40)

    def solve(self, A, b, C, limits, w0=None, tol=None):
        rng, d, u = self.rng, len(b), self.w
        rows = pick(rng, np.array, sparse.csr_array)(self.rows[:, None] * C / u)
        problem = quadopt.QuadraticProblem(
            pick(rng, *LAYOUTS)(self.objective * A / u / u[:, None]),
            self.objective * b / u,
            lower=limits[0, :d] * u,
            upper=limits[1, :d] * u,
            constraints=(rows, *limits[:, d:] * self.rows),
        )
        with pytest.MonkeyPatch.context() as patch:
            if rng.random() < 0.5:
                patch.setattr("quadopt.constraints.methods.MOST_UPDATED", 0)
            if rng.random() < 0.4:
                patch.setattr("quadopt.constraints.saddle._SMALL", 0)
                patch.setattr("quadopt.constraints.saddle._FULL", 1e9)
            return problem.solve(w0=None if w0 is None else w0 * u, tol=tol, check=False)


def solvable(rng):
    A, C, w, b, limits = planted(rng)
    (m, d), units = C.shape, Units(rng, *C.shape[::-1])
    solution = units.solve(A, b, C, limits, pick(rng, None, None, w, w + rng.standard_normal(d)))
    assert solution.converged, f"refused: {solution}"
    found = solution.w / units.w
    assert np.all((limits[0, :d] <= found) & (found <= limits[1, :d]))
    y, z = solution.multipliers * units.rows, solution.bound_multipliers * units.w
    y, z, size = y / units.objective, z / units.objective, max(abs(w).max(), abs(found).max(), 1)
    values, identified = (
        np.linalg.eigvalsh(A),
        solution.evidence != "the optimality conditions" or not m,
    )
    if values[0] > 1e-7 and identified:
        allowed = max(1e-11, 10 * EPS * values[-1] / values[0])
        assert abs(found - w).max() <= allowed * size, f"wrong: {abs(found - w).max()} {solution}"
    # All minimisers share Aw and bᵀw.
    close = 1e-8 if identified else 1e-4
    assert abs(A @ (found - w)).max() <= close * max(A.max(), 1) * size, f"wrong: {solution}"
    assert abs(b @ (found - w)) <= close * max(abs(b).sum(), 1) * size, f"wrong: {solution}"
    if abs(found).max() > 1e-3 and b.any():
        rows = (C, *limits[:, d:]) if m else None
        wrong = optimality(A, b, found, y, z, *limits[:, :d], rows)
        assert wrong <= 1e-9, f"conditions: {wrong} {solution}"
    OUTCOMES["constrained", "right" if identified else "right to 1e-9"] += 1


def _proof(kind, units, *problem):
    try:
        solution = units.solve(*problem, tol=None if len(problem[1]) % 3 else 1e-3)
    except kind as error:
        return error
    raise AssertionError(f"{'wrong' if solution.converged else 'no proof'}: {solution}")


def hopeless(rng):
    A, C, w, b, limits = planted(rng)
    (m, d), level = C.shape, np.append(w, C @ w)
    if rng.random() < 0.4:  # a new unknown, on which the objective falls and nothing stops it
        mix = rng.integers(-2, 3, d) * np.isinf(limits[:, :d]).all(axis=0)
        T = np.column_stack([np.eye(d), -mix])
        A, C, b = T.T @ A @ T, C @ T, np.append(b, 1 - mix @ b)
        limits, units = np.insert(limits, d, [0, np.inf], axis=1), Units(rng, d + 1, m)
        ray = _proof(quadopt.NotPositiveDefiniteError, units, A, b, C, limits).certificate / units.w
        ray /= abs(ray).max()
        assert b @ ray > 0 and abs(A @ ray).max() <= 1e-6 * A.max()
        return OUTCOMES.update([("unbounded", "right")])
    # A new row asks for more than some of the limits together allow.
    limits[1, rng.integers(d + m)] = np.nan
    limits[1] = np.where(np.isnan(limits[1]), level, limits[1])
    weights = (limits[1] == level) * rng.integers(1, 4, d + m)
    more = weights @ level + pick(rng, 1, 1e-3, 1e-6) * max(weights @ abs(level), 1)
    C = np.vstack([C, weights[:d] + weights[d:] @ C])
    limits, units = np.column_stack([limits, [more, np.inf]]), Units(rng, d, m + 1)
    proof = _proof(quadopt.InfeasibleError, units, A, b, C, limits)
    y, z = proof.certificate * units.rows, proof.bound_certificate * units.w
    both = np.append(z, y)
    assert abs(C.T @ y + z).max() <= 1e-10 * (abs(C.T) @ abs(y)).max()
    assert both[both != 0] @ np.where(both > 0, *limits[::-1])[both != 0] < 0
    OUTCOMES["infeasible", "right"] += 1


def ridge(rng):
    """Weights that sum to one, against exact arithmetic on the active set that was found."""
    n, d, lam = pick(rng, 8, 40, 300), pick(rng, 2, 6, 20), pick(rng, 1e-3, 1.0)
    X = pick(rng, 0, 50) + rng.standard_normal((n, d)).cumsum(axis=0)
    y = X @ rng.dirichlet(np.full(d, 0.3)) + pick(rng, 0, 1) * rng.standard_normal(n)
    unit, centre, s = 10.0 ** pick(rng, 0, 3, -6), rng.random() < 0.5, rng.uniform(0.5, 2, n)
    X, y, lam = unit * X, unit * y, lam * unit**2
    fit = quadopt.ridge(
        pick(rng, *LAYOUTS)(X), y, lam, fit_intercept=centre, sample_weight=s,
        lower=0, constraints=(np.ones(d), 1, 1),
    )  # fmt: skip
    truth, free = exact.Regression(X, y, s, centre), fit.coef > 0
    A, one = truth.matrix(lam), exact.entries(exact.wide(np.ones(free.sum())))[:, 0]
    parts = [exact.eliminate(A[free][:, free], b) for b in (truth.cross[free], one)]
    price, w = (parts[0].sum() - 1) / parts[1].sum(), np.zeros(d, object)
    w[free] = parts[0] - price * parts[1]
    pulls = (truth.cross - A[:, free] @ w[free] - price).astype(float)
    assert fit.coef.min() >= 0 and pulls.max() <= 1e-13 * truth.scale(lam).max() ** 2
    assert error(fit.coef, w.astype(float)) <= 1e-11, f"{error(fit.coef, w.astype(float))}"
    OUTCOMES["constrained ridge", "right"] += 1
