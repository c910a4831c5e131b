"""Where a regression's rows come from: memory, or a summary of rows that are gone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from quadopt.inputs.bounds import as_bounds
from quadopt.inputs.controls import as_controls
from quadopt.inputs.regression import Data, as_data, as_penalty
from quadopt.inputs.tables import Table
from quadopt.linalg import memory
from quadopt.linalg.least_squares.design import Design, SmallDesign
from quadopt.linalg.least_squares.reduction import Reduction
from quadopt.linalg.least_squares.spectral import Spectrum
from quadopt.linalg.least_squares.summary import Summary, summarise
from quadopt.linalg.threads import serial_blas
from quadopt.regression.bounded import solve_bounded
from quadopt.regression.prepare import make_design, penalty_units, standard_units
from quadopt.regression.routes import solve_ridge
from quadopt.solvers.driver import checked
from quadopt.types import Array

SPARSE_LIMIT = 6000  # the smaller side up to which a sparse X is decomposed
# Rows in memory can be read again for the final fit, so their summary may be a little rougher.
SELECTION_LIMIT = 1e-5


class Setting(NamedTuple):
    """What a fit remembers of its call."""

    centre: bool
    standardize: bool
    total: float  # the rows' weight, by which `summary` knows them again
    targets: list[Any] | None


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

    def _intercept_of_fit(self, w: Array, found: Any) -> Any:
        return found

    def fit(
        self, lam: Any, solver: Any = "auto", lower: Any = None, upper: Any = None, **keywords: Any
    ) -> tuple[Any, ...]:
        """Solve for one penalty, and return the fields of a `RidgeFit`."""
        design = self.design
        lam = as_penalty(lam, design.d, design.y.shape, self.names)
        controls = as_controls(design.cross.shape, **keywords)
        bounds = as_bounds(lower, upper, design.cross.shape, self.names)
        if bounds is None:
            solution, intercept = solve_ridge(design, lam, self.units, solver, controls)
        else:
            solution = solve_bounded(design, lam, self.units, bounds, solver, controls)
            intercept = design.intercept(solution.w)
        w = checked(solution, controls).w
        return w, self._intercept_of_fit(w, intercept), lam, self.names, solution, self.setting

    def positive(self, metric: Any) -> Any:
        """Give unpenalised columns a penalty too small to matter, so that they can be scaled."""
        if np.all(metric):
            return metric
        squares = self.design.squares()
        return np.where(metric > 0, metric, np.where(squares > 0, 1e-30 * squares, 1.0))

    @contextmanager
    def decomposing(self) -> Iterator[None]:
        """Silence overflow, which results show, and keep idle BLAS threads off our own passes."""
        design = self.design
        modest = not design.small and min(design.n, design.d) <= 700 and design.y[0].size <= 32
        with np.errstate(all="ignore"), serial_blas() if modest else nullcontext():
            yield

    def shaped(self, values: Array) -> Any:
        """Drop the last axis, that of the targets, if y had none."""
        return values if self.design.y.ndim == 2 else values[..., 0][()]


class InMemory(Source):
    """Rows that can be read again. `direct` and `exact` are as for `make_design`."""

    def __init__(
        self, data: Data, centre: bool, standardize: bool, direct: bool, exact: bool
    ) -> None:
        self.design = design = make_design(data, centre, direct, exact)
        self.units = penalty_units(design, standardize)
        self.names = data.table.names
        self.setting = Setting(centre, standardize, design.total, data.targets)

    def mean(self) -> Array:
        return np.zeros(self.design.d) + (self.design.shift + self.design.offset)

    def decomposable(self) -> bool:
        """Say whether a decomposition is within reach."""
        design = self.design
        side = min(design.n, design.d)
        return (design.dense or side <= SPARSE_LIMIT) and memory.fits(64 * side**2)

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
        centred = design if design.centre else make_design(design.data, True, True, True)
        spectrum = Spectrum(summarise(centred, SELECTION_LIMIT), design.centre, metric)
        return Decomposition(spectrum, design, metric, expand)


class Summarised(Source):
    """Rows known only by their summary."""

    def __init__(self, summary: Summary, like: Data, centre: bool, standardize: bool) -> None:
        self.summary, self.names, self.rest = summary, like.table.names, summary.rest
        self.setting = Setting(centre, standardize, summary.weight, like.targets)
        self.design = summary.design(centre, like.y.ndim)
        self.units = 1.0
        if standardize:
            variances = np.einsum("ij,ij->j", summary.R, summary.R) / summary.weight
            self.units = standard_units(variances, self.design.squares())

    def mean(self) -> Array:
        return self.summary.mean() * self.setting.centre

    def intercept(self, w: Array) -> Any:
        return self.shaped(self.summary.mean_error(w.reshape(len(w), -1)) * self.setting.centre)

    def _intercept_of_fit(self, w: Array, found: Any) -> Any:
        return self.intercept(w)

    def decompose(self, metric: Any) -> Decomposition:
        return Decomposition(Spectrum(self.summary, self.setting.centre, metric))


@np.errstate(all="ignore")
def open_source(
    X: Any,
    y: Any,
    sample_weight: Any,
    centre: bool,
    standardize: bool,
    *,
    direct: bool = True,
    exact: bool = False,
    order: list[Any] | None = None,
) -> Source:
    """Check a regression's arguments, and read the rows once."""
    data = as_data(X, y, sample_weight, order)
    return InMemory(data, bool(centre), bool(standardize), direct, exact)
