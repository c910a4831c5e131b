"""Trials of ridge and its relatives. Each is held to ridge's promise, against one exact fit."""

from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import scipy.optimize

import quadopt
import quadopt.sklearn as estimators
from quadopt import Cholesky
from tests import exact
from tests.campaign.common import EPS, LAYOUTS, OUTCOMES, floor_of, judge, pick
from tests.campaign.quadratics import allowance, condition_of
from tests.helpers import error, qr_ridge, spd

FRAMES = [lambda M: pl.DataFrame(M, orient="row"), pd.DataFrame]
UNDETERMINED = 1e13  # the condition number beyond which the data do not determine w


class Case(NamedTuple):
    X: np.ndarray  # rows of weight zero may hold anything
    y: np.ndarray
    s: np.ndarray
    lam: float | np.ndarray
    intercept: bool
    standardize: bool
    truth: exact.Regression

    @property
    def options(self):
        weights = None if (self.s == 1).all() else self.s
        return {
            "fit_intercept": self.intercept,
            "standardize": self.standardize,
            "sample_weight": weights,
        }

    def penalty(self, lam):
        return lam * (self.truth.variances if self.standardize else np.ones(self.X.shape[1]))

    def promise(self, lam):
        """Return the exact fit, the columns' lengths and the error allowed; or None."""
        truth, lam = self.truth, self.penalty(lam)
        if not truth.singular_values(lam, slice(None))[-1]:
            return None
        w, scale = truth.fit(lam).astype(float), truth.scale(lam)
        if (condition := truth.condition(w, lam)) > UNDETERMINED:
            return None
        theirs = qr_ridge(truth.X, truth.y, lam, self.intercept, truth.s)[0]
        return w, scale, max(10 * error(theirs, w, scale), EPS * condition)

    def check(self, kind, coef, lam, solution=None, may_run_out=False):
        solution = solution or quadopt.Solution(coef, 0, 0, True, "spectral", "", 0, [])
        if (promise := self.promise(lam)) is not None:
            w, scale, allowed = promise
            return judge(kind, solution, error(coef, w, scale), allowed, may_run_out)
        OUTCOMES[kind, "undetermined"] += 1
        truth = self.truth
        assert solution.converged or may_run_out, f"refused: {solution}"
        loss = truth.loss(coef, 0)
        assert (
            not solution.converged
            or loss <= 1.01 * float(truth.spread) + 1e-20 * truth.s @ truth.y**2
        )


def draw(rng, rows=(*(1, 2, 5, 12, 40, 300) * 6, 1500), plain_penalty=False):
    n, d = pick(rng, *rows), pick(rng, 1, 2, 4, 9, 25, 40)
    X = rng.standard_normal((n, d))
    if rng.random() < 0.4:
        X = X @ spd(rng, d, 10 ** rng.uniform(0, 9))
        X /= np.abs(X).max()
    X = X * (rng.random((n, d)) < pick(rng, 1, 1, 0.4))
    if rng.random() < 0.2:
        X[rng.integers(n, size=pick(rng, 1, 3))] *= 10 ** rng.uniform(2, 7)  # outliers
    units = 10 ** (pick(rng, 0, 1, 6) * rng.uniform(-1, 1, d))
    y = X @ (rng.standard_normal(d) * pick(rng, 1, 1, units))  # of a size in natural or raw units
    y += pick(rng, 0, 1e-6, 1) * rng.standard_normal(n) + pick(rng, 0, 0, 1e4)
    X = (X + pick(rng, 0, 0, 3, 1e6) * rng.integers(2, size=d)) * units
    if d > 1 and rng.random() < 0.15:
        X[:, 1] = pick(rng, X[:, 0], 0.1, 0.0)
    X = X.astype(pick(rng, float, float, np.float32))
    s = pick(
        rng, *[np.ones(n)] * 3, rng.uniform(0.1, 2, n), 10 ** rng.uniform(-3, 3, n),
        np.logspace(-12, 0, n), np.where(np.arange(n) == n // 2, 1e10, 1),
    )  # fmt: skip
    if rng.random() < 0.25:
        s[1::3], X[1::3], y[1::3] = 0, pick(rng, 0, 1e20, np.nan), pick(rng, 0, -9e36, np.nan)
    lams = [0.0, 1.0, 10 ** rng.uniform(-10, 6), rng.uniform(0, 2, d) * (rng.random(d) < 0.8)]
    lam, intercept = pick(rng, *lams[: 3 if plain_penalty else 4]), bool(rng.integers(2))
    return Case(X, y, s, lam, intercept, rng.random() < 0.15, exact.Regression(X, y, s, intercept))


def with_other_targets(rng, case):
    """Return y, perhaps as the last of several targets, and the penalty."""
    k, lam = pick(rng, 0, 0, 0, 2, 9), case.lam
    if k and np.ndim(lam) == 0 and rng.random() < 0.5:
        lam = lam * np.append(10 ** rng.uniform(-1, 1, k - 1), 1)[None]
    return np.column_stack(
        [rng.standard_normal((len(case.y), k - 1)), case.y]
    ) if k else case.y, lam


def last(coef):
    return coef.reshape(len(coef), -1)[:, -1]


def accumulated(rng, case, y):
    parts = [quadopt.RidgeAccumulator(), quadopt.RidgeAccumulator()]
    for rows in np.array_split(np.arange(len(y)), pick(rng, 1, 3, 7)):
        pick(rng, *parts).update(pick(rng, *LAYOUTS)(case.X[rows]), y[rows], case.s[rows])
    return sum(parts)


def ridge(rng):
    case = draw(rng)
    solver = pick(rng, "auto", "auto", "auto", Cholesky("mixed"), "cholesky", "cg")
    keywords = case.options | {"solver": solver, "check": False}
    if rng.random() < 0.1:  # a bound that does not bind
        keywords["lower"] = -1e300
    fit = quadopt.ridge(
        pick(rng, *LAYOUTS, *FRAMES)(case.X), *with_other_targets(rng, case), **keywords
    )
    case.check("ridge", last(fit.coef), case.lam, fit.solution, may_run_out=solver == "cg")


def stream(rng):
    case = draw(rng)
    y, lam = with_other_targets(rng, case)
    if rng.random() < 0.05:
        rows = da.from_array(case.X, (len(y) // 3 + 1, 9))
        kind, fit = (
            "dask",
            quadopt.ridge(rows, da.from_array(y, len(y) // 2 + 1), lam, **case.options),
        )
    else:
        options = {"fit_intercept": case.intercept, "standardize": case.standardize}
        kind, fit = "stream", accumulated(rng, case, y).fit(lam, check=False, **options)
    case.check(kind, last(fit.coef), case.lam, fit.solution)


def path(rng):
    case = draw(rng, plain_penalty=True)
    lams = rng.permutation([case.lam, *10 ** rng.uniform(-8, 8, pick(rng, 0, 4))])
    lams = np.append(lams, lams[0] * np.array([0.4, 0.9, 2])[: pick(rng, 0, 3)])  # close neighbours
    y, options = with_other_targets(rng, case)[0], case.options
    if rng.random() < 0.25:
        X, y, options["sample_weight"] = accumulated(rng, case, y), None, None
    else:
        X = pick(rng, *LAYOUTS)(case.X)
    coef = last(quadopt.ridge_path(X, y, lams, **options).coefs[0])
    case.check("path", coef, lams[0])


def bounded(rng):
    case = draw(rng)
    truth, d, lam = case.truth, case.X.shape[1], case.penalty(case.lam)
    scale = truth.scale(lam)
    size = 0.1 * float(truth.spread) ** 0.5 / np.where(scale > 0, scale, 1)
    lower, upper = pick(rng, 0, 0, -1) * size, pick(rng, np.inf, size) + np.zeros(d)
    keywords = case.options | {"lower": lower, "upper": upper, "check": False}
    if rng.random() < 0.2:
        del keywords["sample_weight"]
        fit = accumulated(rng, case, case.y).fit(case.lam, **keywords)
    else:
        fit = quadopt.ridge(pick(rng, *LAYOUTS)(case.X), case.y, case.lam, **keywords)
    assert np.all((lower <= fit.coef) & (fit.coef <= upper))
    least = truth.singular_values(lam, slice(None))[-1]
    if "rounding hides which bounds" in fit.solution.reason:  # as it may, at so tiny a penalty
        assert least < 1e-11, f"refused: {least:.1e} {fit.solution}"
        return OUTCOMES.update([("bounded ridge", "did not converge")])
    if least < 1 / UNDETERMINED:
        return _no_worse_than_scipy(case, fit, lower, upper)
    w, free = exact.minimum_within(truth.matrix(lam), truth.cross, lower, upper, fit.coef)
    allowed, free = 0, free | (fit.solution.active == 0)
    if free.any():
        theirs, rest = w.copy(), truth.y - truth.X @ (w * ~free)
        theirs[free] = qr_ridge(truth.X[:, free], rest, lam[free], case.intercept, truth.s)[0]
        allowed = max(10 * error(theirs, w, scale), EPS * truth.condition(w, lam, free))
    judge("bounded ridge", fit.solution, error(fit.coef, w, scale), allowed)


def _no_worse_than_scipy(case, fit, lower, upper):
    truth, lam = case.truth, case.penalty(case.lam)
    assert fit.solution.converged, f"refused: {fit.solution}"
    scale, M = truth.scale(lam), np.column_stack([truth.X, truth.y])
    M = truth.s[:, None] ** 0.5 * (M - case.intercept * truth.mean.astype(float))
    moves = (scale > 1e-9 * np.linalg.norm(truth.s[:, None] ** 0.5 * truth.X, axis=0)) & (
        lower < upper
    )
    theirs = np.zeros(len(lam))
    if moves.any():
        Z = np.vstack([M[:, :-1], np.diag(lam**0.5)])[:, moves] / scale[moves]
        limits = lower[moves] * scale[moves], upper[moves] * scale[moves]
        with np.errstate(all="ignore"):
            found = scipy.optimize.lsq_linear(Z, np.append(M[:, -1], 0 * lam), limits, "bvls").x
        theirs[moves] = np.nan_to_num(found) / scale[moves]
    theirs = np.clip(theirs, lower, upper)
    # Directions that rounding could account for may be used or left.
    lengths = np.linalg.norm(truth.s[:, None] ** 0.5 * truth.X, axis=0)
    noise = 1e-12 * (lengths @ (abs(theirs) + abs(fit.coef)) + np.linalg.norm(M[:, -1]))
    ours, peers = (truth.loss(w, lam) ** 0.5 for w in (fit.coef, theirs))
    assert ours <= peers * (1 + 1e-6) + noise / 1e-11 * floor_of(fit.solution), (
        f"wrong: {ours} > {peers} {fit.solution}"
    )
    OUTCOMES["bounded ridge", "undetermined"] += 1


def selection(rng):
    """Held-out errors, against exact refits."""
    case, cv = draw(rng, rows=(5, 12, 12, 30)), pick(rng, None, 3)
    lam, n = 10 ** rng.uniform(-6, 4), len(case.y)
    fit = quadopt.ridge_cv(pick(rng, *LAYOUTS)(case.X), case.y, [lam], cv=cv, **case.options)
    case.check("ridge_cv", fit.coef, lam, fit.solution)
    squares, slack, penalty = np.zeros(n), np.zeros(n), case.penalty(lam)
    for test in np.array_split(np.arange(n), cv or n):
        if not len(test := test[case.s[test] > 0]):
            continue
        truth = exact.Regression(
            case.X, case.y, np.where(np.isin(np.arange(n), test), 0, case.s), case.intercept
        )
        w = truth.fit(penalty)
        if w is None or (condition := truth.condition(w.astype(float), penalty)) > 1e10:
            OUTCOMES["held out", "undetermined"] += 1
            return
        squares[test] = truth.errors(w, case.X[test], case.y[test]) ** 2
        # What an error of the promised size in this refit could do to these rows.
        rows, scale = (
            case.X[test] - case.intercept * truth.mean[:-1].astype(float),
            truth.scale(penalty),
        )
        reach = np.linalg.norm(rows / scale, axis=1) * np.linalg.norm(scale * w.astype(float))
        slack[test] = (max(1e-11, EPS * condition) * (reach + abs(case.y[test]))) ** 2
    expected, slack = (np.average(values, weights=case.s) ** 0.5 for values in (squares, slack))
    found = abs(fit.cv_error[0] ** 0.5 - expected)
    assert found <= 1e-6 * expected + slack, (
        f"wrong: {found / expected:.1e}, {slack / expected:.1e}, cv={cv}"
    )
    OUTCOMES["held out", "right"] += 1


def uncertainty(rng):
    """Bayesian fits, their deviations and the standard errors of a summary."""
    case, lam = draw(rng, rows=(5, 12, 40, 300)), 10 ** rng.uniform(-6, 4)
    truth, X, penalty = case.truth, pick(rng, *LAYOUTS)(case.X), case.penalty(lam)
    if not penalty.all() or not float(truth.spread):
        return OUTCOMES.update([("bayesian", "no prior")])
    fit = quadopt.bayesian_ridge(X, case.y, pick(rng, lam, lam, None), **case.options)
    case.check("bayesian", fit.coef, fit.lam, fit.solution)
    penalty, j = case.penalty(fit.lam), rng.integers(len(penalty))
    condition = 1 / max(truth.singular_values(penalty, slice(None))[-1], EPS)
    if condition > 1e9:
        return
    rows = exact.entries(exact.wide([truth.X[0], np.eye(len(penalty))[j]]))
    rows[0] -= case.intercept * truth.mean[:-1]
    row, column = (exact.eliminate(truth.matrix(penalty), v) for v in rows)
    expected = 1 + case.intercept / truth.s.sum() + float(rows[0] @ row)
    deviation = fit.predict(truth.X[:1], return_std=True)[1][0] / fit.noise_variance**0.5
    # Directions that are lost in the rounding of X's large means count as empty.
    means = np.linalg.norm(truth.mean[:-1].astype(float) / truth.scale(penalty)) * case.intercept
    rtol = 1e-6 + 10 * EPS * condition + (10 * EPS * means * condition) ** 2 * len(truth.s)
    np.testing.assert_allclose(deviation, expected**0.5, rtol, err_msg="deviation")
    found = fit.summary(X, case.y, case.s).std_error[j] / fit.noise_variance**0.5
    np.testing.assert_allclose(found, float(column[j]) ** 0.5, rtol, err_msg="posterior")
    summary = quadopt.ridge(X, case.y, fit.lam, **case.options).summary(X, case.y, case.s)
    expected = max(float(column @ truth.gram @ column), 0) ** 0.5
    if summary.noise_variance > 0:
        found = summary.std_error[j] / summary.noise_variance**0.5
        # Rounding X moves a singular value far below √λ, and this with it, by εκ of the posterior.
        margin = (1e-9 + 10 * EPS * condition) * float(column[j]) ** 0.5
        np.testing.assert_allclose(found, expected, rtol, margin, err_msg="standard error")
    OUTCOMES["deviations", "right"] += 1


def problem(rng):
    """ridge_problem is held to a quadratic's promise."""
    case = draw(rng)
    lam, solver = case.penalty(case.lam), pick(rng, "auto", "cholesky", "cg")
    A, b = case.truth.matrix(lam).astype(float), case.truth.cross.astype(float)
    if case.promise(case.lam) is None or condition_of(A) > 1e11:
        return OUTCOMES.update([("ridge_problem", "singular")])
    posed = quadopt.ridge_problem(pick(rng, *LAYOUTS)(case.X), case.y, case.lam, **case.options)
    solution, (w, scale, allowed) = posed.solve(solver, check=False), case.promise(case.lam)
    allowed = max(allowed, allowance(A, b, w))
    judge(
        "ridge_problem", solution, error(solution.w, w, scale), allowed, may_run_out=solver == "cg"
    )


def estimator(rng):
    case = draw(rng, rows=(5, 12, 40), plain_penalty=True)._replace(standardize=False)
    name, lam, y = pick(rng, *estimators.__all__), case.lam, case.y
    settings = {"alphas": [lam]} if "CV" in name else {"alpha": lam}
    if "Classifier" in name:
        y = np.arange(len(y)) % 2
        case = case._replace(truth=exact.Regression(case.X, 2.0 * y - 1, case.s, case.intercept))
    if name == "KernelRidge":
        case = case._replace(intercept=False, truth=exact.Regression(case.X, y, case.s, False))
        lam = 1e-3 * np.mean(case.truth.scale(0) ** 2) or 1.0
        model = estimators.KernelRidge(lam).fit(case.X, y, case.s)
        w = case.truth.fit(lam).astype(float)
        assert (
            np.linalg.norm(model.predict(np.eye(len(w))) - w)
            <= 1e-8 * np.linalg.norm(w) + 1e-9 * (case.truth.spread / lam) ** 0.5
        )
        return OUTCOMES.update([("estimators", "right")])
    if name == "BayesianRidge":
        if case.s.sum() <= 1.5 or not float(case.truth.spread):
            return OUTCOMES.update([("estimators", "no noise")])
        settings = {}
    model = getattr(estimators, name)(fit_intercept=case.intercept, **settings)
    model.fit(pick(rng, *LAYOUTS)(case.X), y, case.s)
    if name == "BayesianRidge":
        lam = model.lambda_ / model.alpha_
    ran = "cg" if getattr(model, "solver_", "") == "sparse_cg" else "cholesky"
    case.check(
        "estimators", model.coef_, lam, quadopt.Solution(model.coef_, 0, 0, True, ran, "", 0, [])
    )
