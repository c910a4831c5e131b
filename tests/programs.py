"""Constrained problems, and a check of their optimality that owes nothing to quadopt."""

import numpy as np
import scipy.io
from scipy import sparse


def maros_meszaros(path):
    """Return A, b and the keywords of solve."""
    file = scipy.io.loadmat(path)
    A, C = (sparse.csr_array(file[name], dtype=float) for name in "PA")
    lo, hi = (file[name].ravel().astype(float) for name in "lu")
    lo[lo < -9e19], hi[hi > 9e19], m = -np.inf, np.inf, C.shape[0] - A.shape[0]
    limits = {"lower": lo[m:], "upper": hi[m:], "constraints": (C[:m], lo[:m], hi[:m])}
    return A, -file["q"].ravel().astype(float), limits


def portfolio(rng, assets):
    """Long only, with a budget and 11 sector ranges."""
    exposures = rng.standard_normal((assets, 20)) * 0.04 + 0.15 * (np.arange(20) == 0)
    A = exposures @ exposures.T + np.diag(rng.uniform(0.1, 0.4, assets) ** 2)
    C = np.vstack([np.ones(assets), np.arange(assets) % 11 == np.arange(11)[:, None]])
    rows = C, np.append(1, np.full(11, 0.05)), np.append(1, np.full(11, 0.13))
    return A, 0.05 * rng.normal(0.06, 0.03, assets), {"lower": 0.0, "constraints": rows}


def optimality(A, b, w, y, z, lower=None, upper=None, constraints=None):
    """Return the worst of feasibility, stationarity and the gap, each against its terms."""
    C, lo, hi = constraints or (np.empty((0, len(b))), 0, 0)
    C, spread = sparse.csr_array(np.atleast_2d(C) if np.ndim(C) < 2 else C), np.broadcast_to
    low = np.append(spread(-np.inf if lower is None else lower, len(w)), spread(lo, len(y)))
    high = np.append(spread(np.inf if upper is None else upper, len(w)), spread(hi, len(y)))
    level, force = np.append(w, C @ w), np.append(z, y)
    sizes, terms = np.append(abs(w), abs(C) @ abs(w)), abs(A) @ abs(w) + abs(b) + abs(C.T) @ abs(y)
    feasibility = np.maximum(low - level, level - high).clip(0).max() / (sizes.max() or 1)
    stationarity = abs(A @ w - b + C.T @ y + z).max() / (terms.max() or 1)
    slack = np.where(force > 0, high, np.where(force < 0, low, level)) - level
    return max(feasibility, stationarity, abs(force) @ abs(slack) / (terms @ abs(w) or 1))


def error_of(A, b, solution, **limits):
    return optimality(A, b, solution.w, solution.multipliers, solution.bound_multipliers, **limits)
