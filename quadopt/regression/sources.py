"""Where a regression's rows come from: memory, or a summary of rows that are gone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from quadopt.inputs.bounds import Bounds, as_bounds
from quadopt.inputs.controls import as_controls, as_flag
from quadopt.inputs.regression import Data, as_data, as_penalty, by_target
from quadopt.inputs.tables import Table
from quadopt.linalg import memory
from quadopt.linalg.least_squares.design import Design, SmallDesign
from quadopt.linalg.least_squares.qr import sensitivity
from quadopt.linalg.least_squares.reduction import Reduction
from quadopt.linalg.least_squares.spectral import Spectrum
from quadopt.linalg.least_squares.summary import summarise
from quadopt.linalg.threads import calm_blas
from quadopt.regression.bounded import solve_bounded
from quadopt.regression.distributed import Chunks, is_dask
from quadopt.regression.penalties import solve_ridge
from quadopt.regression.prepare import (
    FOR_SUMMARY,
    Plan,
    centred,
    make_design,
    penalty_units,
    standard_units,
)
from quadopt.regression.tally import SELECTION_LIMIT, Accumulated, Tally
from quadopt.solution import Solution
from quadopt.solvers.driver import checked
from quadopt.types import Array

SPARSE_LIMIT = 6000  # the smaller side up to which a sparse X is decomposed


class Setting(NamedTuple):
    """What a fit remembers of its call."""

    centre: bool
    standardize: bool
    total: float  # the rows' weight
    targets: list[Any] | None
    cross: Array | None = None  # ZᵀT, by which `summary` knows the rows again


class Decomposition(NamedTuple):
    """A spectrum, the rows that it came from, and the way back to X's coefficients."""

    spectrum: Spectrum
    design: Design | None = None
    metric: Any = 1.0  # of that design's columns
    expand: Callable[[Array], Array] = np.asarray


class Source(ABC):
    """Checked rows, with the choice of intercept and standardising.

    Attributes
    ----------
    design : Design
        What the solvers work on.
    units : float or ndarray of shape (d,)
        What multiplies each coefficient's penalty.
    """

    design: Design
    units: Any
    names: list[Any] | None
    setting: Setting
    rest: Any = 0.0  # the squared residual of rows that the design no longer holds

    @abstractmethod
    def decompose(self, metric: Any) -> Decomposition:
        """Decompose X for the penalty λ·Σ metric·w²."""

    @abstractmethod
    def mean(self) -> Array:
        """Return the means of X if there is an intercept, and otherwise zeros."""

    def intercept(self, w: Array) -> Any:
        """Return the intercept that goes with coefficients of the fit's shape."""
        return self.design.intercept(w)

    def _finish(self, solution: Solution, lam: Any, intercept: Any) -> Any:
        """Have the last word on a solution, and return its intercept."""
        return intercept

    def checked(self, lam: Any, lower: Any, upper: Any) -> tuple[Any, Bounds | None]:
        """Return the penalty and the bounds, matched by name to the columns of X and y."""
        design, targets, names = self.design, self.setting.targets, self.names
        lam = as_penalty(by_target(lam, targets, "lam"), design.d, design.y.shape, names)
        lower, upper = by_target(lower, targets, "lower"), by_target(upper, targets, "upper")
        return lam, as_bounds(lower, upper, design.cross.shape, names)

    def fit(
        self, lam: Any, solver: Any = "auto", lower: Any = None, upper: Any = None, **keywords: Any
    ) -> tuple[Any, ...]:
        """Solve for one penalty, and return the fields of a `RidgeFit`."""
        design, names = self.design, self.names and list(self.names)
        lam, bounds = self.checked(lam, lower, upper)
        controls = as_controls(design.cross.shape, **keywords)
        with self._calm():
            if bounds is None:
                solution, intercept = solve_ridge(design, lam, self.units, solver, controls)
            else:
                solution = solve_bounded(design, lam, self.units, bounds, solver, controls)
                intercept = design.intercept(solution.w)
        intercept = self._finish(solution, lam, intercept)
        return checked(solution, controls).w, intercept, lam, names, solution, self.setting

    def positive(self, metric: Any) -> Any:
        """Give unpenalised columns a penalty too small to matter, so that they can be scaled."""
        if np.all(metric):
            return metric
        squares = self.design.squares()
        return np.where(metric > 0, metric, np.where(squares > 0, 1e-30 * squares, 1.0))

    def _calm(self) -> Any:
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
        size = np.sqrt(self.rest) + self.design.target_size
        if np.any((size > 1e70) | ((size > 0) & (size < 1e-70))):
            raise ValueError("y's spread must be between 1e-70 and 1e70 for this. Rescale it.")

    def shaped(self, values: Array) -> Any:
        """Drop the last axis, that of the targets, if y had none."""
        return values if self.design.y.ndim == 2 else values[..., 0][()]


class InMemory(Source):
    """Rows that can be read again."""

    def __init__(
        self, data: Data, centre: bool, standardize: bool, plan: Plan = FOR_SUMMARY
    ) -> None:
        centre, standardize = as_flag(centre, "fit_intercept"), as_flag(standardize, "standardize")
        plan = plan._replace(uniform=False) if standardize else plan
        self.design = design = make_design(data, centre, plan)
        self.units = penalty_units(design, standardize)
        self.names = data.table.names
        self.setting = Setting(centre, standardize, design.total, data.targets, design.cross)

    def mean(self) -> Array:
        return np.zeros(self.design.d) + (self.design.shift + self.design.offset)

    def decomposable(self) -> bool:
        """Say whether a decomposition is within reach."""
        design = self.design
        side = min(design.n, design.d)
        return (design.dense or side <= SPARSE_LIMIT) and memory.fits(64 * side**2)

    def folds_need_cg(self) -> bool:
        """Say whether X is sparse and too large to decompose."""
        return not (self.design.dense or self.decomposable())

    def square(self, metric: Any) -> tuple[Design, Any, Callable[[Array], Array]]:
        """Return a design no wider than tall with the same fits, its metric, and the way back."""
        design, data = self.design, self.design.data
        if not self.decomposable():
            side = min(design.n, design.d)
            raise MemoryError(
                f"X is too large to decompose: its smaller side is {side:,}, which needs "
                f"{64e-9 * side**2:,.1f} GB, and for sparse X the limit is {SPARSE_LIMIT:,}. Use "
                "ridge_cv(X, y, cv=5) or ridge(X, y, lam), which run on CG for sparse X."
            )
        if design.d <= design.n:
            return design, metric, np.asarray
        plain = (
            design
            if data.weights is None
            else make_design(data._replace(weights=None), design.centre)
        )
        reduction = Reduction(plain, np.broadcast_to(metric, design.d))
        reduced = data._replace(table=Table(reduction.features))
        return SmallDesign(reduced, design.centre), 1.0, reduction.expand

    def decompose(self, metric: Any) -> Decomposition:
        design, metric, expand = self.square(metric)
        spectrum = Spectrum(summarise(centred(design), SELECTION_LIMIT), design.centre, metric)
        return Decomposition(spectrum, design, metric, expand)


class Summarised(Source):
    """Rows known only by their summary."""

    def __init__(self, tally: Tally, centre: bool, standardize: bool) -> None:
        if tally.summary is None:
            raise ValueError("There are no rows of positive weight to fit yet.")
        centre, standardize = as_flag(centre, "fit_intercept"), as_flag(standardize, "standardize")
        summary = tally.summary.rounded()
        self.summary, self.names, self.rest = summary, tally.names, summary.rest
        self.design = tally.summary.design(centre, 1 + len(tally.y_shape))
        cross = self.design.cross
        self.setting = Setting(centre, standardize, summary.weight, tally.targets, cross)
        self.units = 1.0
        if standardize:
            variances = np.einsum("ij,ij->j", summary.R, summary.R) / summary.weight
            self.units = standard_units(variances, self.design)

    def mean(self) -> Array:
        return self.summary.mean() * self.setting.centre

    def intercept(self, w: Array) -> Any:
        return self.shaped(self.summary.mean_error(w.reshape(len(w), -1)) * self.setting.centre)

    def _finish(self, solution: Solution, lam: Any, intercept: Any) -> Any:
        if solution.solver == "qr":
            penalty = (lam if np.ndim(lam) < 2 else lam.min()) * self.units
            error = sensitivity(self.design, penalty, solution.w, self.rest)
            if error > 1e-3:
                solution.converged = False
                solution.reason = (
                    f"X is too ill-conditioned for a summary of its rows: the error may be "
                    f"{error:.0e}. Raise lam, or fit the rows in memory, which refines against them"
                )
        return self.intercept(solution.w)

    def decompose(self, metric: Any) -> Decomposition:
        return Decomposition(Spectrum(self.summary, self.setting.centre, metric))


@np.errstate(all="ignore")
def open_source(
    X: Any,
    y: Any,
    sample_weight: Any,
    centre: bool,
    standardize: bool,
    plan: Plan = FOR_SUMMARY,
    order: list[Any] | None = None,
) -> Source:
    """Check a regression's arguments, and read the rows once."""
    if is_dask(X):
        chunks = Chunks(X[order] if order and hasattr(X, "columns") else X, y, sample_weight)
        return Summarised(chunks.tallies([slice(0, chunks.n)])[0], centre, standardize)
    if isinstance(X, Accumulated):
        if y is not None or sample_weight is not None:
            raise ValueError("An accumulator holds its own y and weights. Pass None for them.")
        return Summarised(X._tally, centre, standardize)
    return InMemory(as_data(X, y, sample_weight, order), centre, standardize, plan)
