"""Where a regression's rows come from: memory, or a summary of rows that are gone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np

from quadopt.inputs.bounds import Bounds, as_bounds
from quadopt.inputs.constraints import Constraints, as_constraints
from quadopt.inputs.controls import DEFAULTS, Controls, Keywords, as_controls, as_flag
from quadopt.inputs.regression import Data, as_data, as_penalty, by_name, by_target
from quadopt.least_squares.bounded import solve_bounded
from quadopt.least_squares.decomposition import decompose
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import (
    FOR_SUMMARY,
    FirstPass,
    make_design,
    penalty_units,
    standard_units,
)
from quadopt.least_squares.routes import solve_ridge
from quadopt.least_squares.spectral import Decomposition, Spectrum
from quadopt.least_squares.stored import StoredDesign
from quadopt.linalg.compensated import Doubled, two_sum
from quadopt.linalg.threads import calm_blas
from quadopt.regression.distributed import Chunks, is_dask
from quadopt.regression.labelled import Accumulated, LabelledSummary
from quadopt.solution import Solution
from quadopt.solvers.driver import checked
from quadopt.solvers.protocol import Solver
from quadopt.types import Array, Names, PerColumn, Unchecked


class Setting(NamedTuple):
    """What a fit remembers of its call."""

    centre: bool
    standardize: bool
    total: float  # the rows' weight
    targets: Names | None
    cross: Array | None = None  # `Design.mark`, by which `summary` knows the rows again


class FitFields(NamedTuple):
    """What every `RidgeFit` is made from."""

    coef: Array
    intercept: PerColumn
    lam: float | Array
    feature_names: Names | None
    solution: Solution
    setting: Setting


class Source(ABC):
    """Checked rows, with the choice of intercept and standardising.

    Attributes
    ----------
    design : Design
        What the solvers work on.
    units : float or ndarray of shape (d,)
        What multiplies each coefficient's penalty.
    """

    design: StoredDesign
    units: float | Array
    names: Names | None
    setting: Setting
    rest: PerColumn = 0.0  # the squared residual of rows that the design no longer holds

    @abstractmethod
    def decompose(self, metric: float | Array) -> Decomposition:
        """Decompose X for the penalty λ·Σ metric·w²."""

    @abstractmethod
    def mean(self) -> Doubled:
        """Return the means of X if there is an intercept, and otherwise zeros."""

    def intercept(self, w: Array) -> PerColumn:
        """Return the intercept that goes with coefficients of the fit's shape."""
        return self.design.intercept(w)

    def penalty(self, lam: Unchecked) -> Penalty:
        """Check a penalty, matched by name to the columns of X and y."""
        design, lam = self.design, by_target(lam, self.setting.targets, "lam")
        return Penalty(design.d, as_penalty(lam, design.d, design.y.shape, self.names), self.units)

    def bounds(self, lower: Unchecked, upper: Unchecked) -> Bounds | None:
        """Check bounds, matched in the same way."""
        targets = self.setting.targets
        lower, upper = by_target(lower, targets, "lower"), by_target(upper, targets, "upper")
        return as_bounds(lower, upper, self.design.shape, self.names)

    def constraints(self, constraints: Unchecked) -> Constraints | None:
        """Check linear constraints, whose columns are matched in the same way."""
        return as_constraints(constraints, self.design.d, self.names)

    def controls(self, keywords: Keywords) -> Controls:
        """Check a solve's keywords, with a warm start matched in the same way."""
        if (w0 := keywords.get("w0")) is not None:
            keywords["w0"] = by_name(by_target(w0, self.setting.targets, "w0"), "w0", self.names)
        return as_controls(self.design.shape, **keywords)

    def fit(
        self,
        penalty: Penalty,
        bounds: Bounds | None = None,
        solver: Solver | None = None,
        controls: Controls = DEFAULTS,
        constraints: Constraints | None = None,
    ) -> FitFields:
        """Solve for one penalty."""
        limited = bounds is not None or constraints is not None
        with self._calm():
            if not limited:
                solution, intercept = solve_ridge(self.design, penalty, solver, controls)
            else:
                solution = solve_bounded(
                    self.design, penalty, bounds, constraints, solver, controls
                )
        if limited or self.design.behind:
            intercept = self.intercept(solution.w)
        coef, names = checked(solution, controls).w, self.names and list(self.names)
        return FitFields(coef, intercept, penalty.lam, names, solution, self.setting)

    def positive(self, metric: float | Array) -> float | Array:
        """Give unpenalised columns a penalty too small to matter, so that they can be scaled."""
        if np.all(metric):
            return metric
        squares = self.design.squares
        return np.where(metric > 0, metric, np.where(squares > 0, 1e-30 * squares, 1.0))

    def _calm(self) -> AbstractContextManager[None]:
        """Keep idle BLAS threads from spinning against our own passes over X."""
        design = self.design
        return calm_blas(0 if design.small or design.y[0].size > 100 else min(design.n, design.d))

    @contextmanager
    def decomposing(self) -> Iterator[None]:
        """Silence overflow, which the results show."""
        with np.errstate(all="ignore"), self._calm():
            yield

    def check_squarable(self) -> None:
        """Refuse targets whose squared errors, and the squares of those, would leave float64."""
        size = np.sqrt(self.rest) + self.design.target_sizes[0]
        if np.any((size > 1e70) | ((size > 0) & (size < 1e-70))):
            raise ValueError("y's spread must be between 1e-70 and 1e70 for this. Rescale it.")

    def shaped(self, values: Array) -> Array:
        """Drop the last axis, that of the targets, if y had none."""
        return values if self.design.y.ndim == 2 else values[..., 0][()]


class InMemory(Source):
    """Rows that can be read again."""

    def __init__(
        self, data: Data, centre: bool, standardize: bool, first: FirstPass = FOR_SUMMARY
    ) -> None:
        centre, standardize = as_flag(centre, "fit_intercept"), as_flag(standardize, "standardize")
        first = first._replace(uniform=False) if standardize else first
        self.design = design = make_design(data, centre, first)
        self.units = penalty_units(design, standardize)
        self.names = data.table.names
        self.setting = Setting(centre, standardize, design.total, data.targets, design.mark())

    def mean(self) -> Doubled:
        return two_sum(self.design.shift, self.design.offset)

    def decompose(self, metric: float | Array) -> Decomposition:
        return decompose(self.design, metric)


class Summarised(Source):
    """Rows known only by their summary."""

    def __init__(self, seen: LabelledSummary, centre: bool, standardize: bool) -> None:
        if seen.summary is None:
            raise ValueError("There are no rows of positive weight to fit yet.")
        centre, standardize = as_flag(centre, "fit_intercept"), as_flag(standardize, "standardize")
        summary = seen.summary
        self.summary, self.names, self.rest = summary, seen.names, summary.rest
        self.design = summary.design(centre, 1 + len(seen.y_shape))
        cross = self.design.mark()
        self.setting = Setting(centre, standardize, summary.weight, seen.targets, cross)
        self.units = 1.0
        if standardize:
            variances = np.einsum("ij,ij->j", summary.R, summary.R) / summary.weight
            self.units = standard_units(variances, self.design)

    def mean(self) -> Doubled:
        return two_sum(self.summary.shift, self.summary.offset)[: self.design.d] * float(
            self.setting.centre
        )

    def intercept(self, w: Array) -> PerColumn:
        return self.shaped(self.summary.mean_error(w.reshape(len(w), -1)) * self.setting.centre)

    def decompose(self, metric: float | Array) -> Decomposition:
        return Decomposition(Spectrum(self.summary, self.setting.centre, metric), metric)


@np.errstate(all="ignore")
def open_source(
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    centre: bool,
    standardize: bool,
    first: FirstPass = FOR_SUMMARY,
    order: Names | None = None,
) -> Source:
    """Check a regression's arguments, and read the rows once."""
    if is_dask(X):
        chunks = Chunks(X[order] if order and hasattr(X, "columns") else X, y, sample_weight)
        return Summarised(chunks.summaries([slice(0, chunks.n)])[0], centre, standardize)
    if isinstance(X, Accumulated):
        if y is not None or sample_weight is not None:
            raise ValueError("An accumulator holds its own y and weights. Pass None for them.")
        return Summarised(X._seen, centre, standardize)
    return InMemory(as_data(X, y, sample_weight, order), centre, standardize, first)
