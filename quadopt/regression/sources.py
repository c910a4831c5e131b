"""Where a regression's rows come from: memory, or a summary of rows that are gone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.inputs.bounds import Bounds, as_bounds
from quadopt.inputs.constraints import Constraints, as_constraints
from quadopt.inputs.controls import DEFAULTS, Controls, Keywords, as_controls, as_flag
from quadopt.inputs.penalties import THIN, as_penalty_matrix, as_prior
from quadopt.inputs.regression import Data, as_data, as_penalty, by_name, by_target
from quadopt.inputs.sparse import as_csr
from quadopt.least_squares.bounded import solve_bounded
from quadopt.least_squares.coordinates import Coordinates, Metric
from quadopt.least_squares.decomposition import decompose
from quadopt.least_squares.design import MANY_TARGETS
from quadopt.least_squares.penalty import MatrixPenalty, Penalty, is_shared
from quadopt.least_squares.pencil import Pencil
from quadopt.least_squares.plan import PENCIL_FROM, SPECTRUM_UP_TO
from quadopt.least_squares.prepare import (
    FOR_SUMMARY,
    PRODUCTS_ONLY,
    FirstPass,
    make_design,
    penalty_units,
    standard_units,
)
from quadopt.least_squares.prior import Departure
from quadopt.least_squares.routes import solve_ridge
from quadopt.least_squares.sparse_gram import pencil_of
from quadopt.least_squares.spectral import Decomposition, Spectrum
from quadopt.least_squares.stored import StoredDesign
from quadopt.least_squares.summary import Summary
from quadopt.linalg.compensated import Doubled, two_sum
from quadopt.linalg.threads import calm_blas
from quadopt.regression.distributed import Chunks, is_dask
from quadopt.regression.labelled import Accumulated, LabelledSummary
from quadopt.solution import Solution
from quadopt.solvers.driver import checked
from quadopt.solvers.protocol import Solver
from quadopt.types import Array, Matrix, Names, PerColumn, Unchecked


class Model(NamedTuple):
    """The keywords that say which model is meant, as the caller gave them."""

    fit_intercept: bool = False
    standardize: bool = False
    penalty: Unchecked = None
    prior: Unchecked = None


class Setting(NamedTuple):
    """What a fit remembers of its call."""

    centre: bool
    standardize: bool
    total: float  # the rows' weight
    targets: Names | None
    cross: Array | None = None  # `Design.mark`, by which `summary` knows the rows again
    penalty: Matrix | None = None
    prior: Array | None = None
    bands: Array | None = None  # for each column, its entry of `lam`


class FitFields(NamedTuple):
    """What every `RidgeFit` is made from."""

    coef: Array
    intercept: PerColumn
    lam: float | Array
    feature_names: Names | None
    solution: Solution
    setting: Setting


class Source(ABC):
    """Checked rows, with the model that is fitted to them.

    Attributes
    ----------
    given, design : Design
        The caller's rows, and what the solvers work on. They differ only with a prior.
    unit : Penalty
        That of strength 1.
    rows : int
        How many there are, of positive weight.
    weighted : bool
        Whether their weights differ.
    """

    rows: int
    weighted: bool
    rest: PerColumn = 0.0  # the squared residual of rows that the design no longer holds

    def __init__(
        self, given: StoredDesign, names: Names | None, setting: Setting, model: Model,
        units: float | Array, first: FirstPass = FOR_SUMMARY,
    ) -> None:  # fmt: skip
        self.given = self.design = given
        self.names, self.setting, self.departure = names, setting, None
        self.unit = Penalty(given.d, 1.0, units)
        if model.penalty is None and model.prior is None:
            return
        D = as_penalty_matrix(model.penalty, given.d, names)
        prior = as_prior(model.prior, given.shape, names, setting.targets)
        self.setting = setting._replace(penalty=D, prior=prior)
        if D is not None:
            self.unit = self.unit.through(D)
        if prior is not None:
            self.departure = Departure(given, prior, first)
            self.design = self.departure.design

    @abstractmethod
    def decompose(self, metric: Metric, as_given: bool = False) -> Decomposition:
        """Decompose X for a penalty. See `Spectrum`."""

    @abstractmethod
    def mean(self) -> Doubled:
        """Return the means of X if there is an intercept, and otherwise zeros."""

    def intercept(self, w: Array) -> PerColumn:
        """Return the intercept that goes with coefficients of the fit's shape."""
        return self.given.intercept(w)

    @property
    def prior(self) -> float | Array:
        """What turns coefficients for `design` into the caller's."""
        return self.departure.prior if self.departure else 0.0

    @cached_property
    def metric(self) -> Metric:
        """The penalty of strength 1, as a spectrum takes it."""
        if isinstance(self.unit, MatrixPenalty):
            return Coordinates.of(self.unit.D, np.sqrt(self.design.squares))
        return self.unit.units

    @cached_property
    def pencil(self) -> Pencil | None:
        """What serves many penalties in place of a spectrum, for a large sparse problem."""
        pencil = None if self.unit.is_diagonal else pencil_of(self.design, self.unit)
        return pencil if pencil and pencil.balanced else None

    def prefer_spectrum(self) -> bool:
        """Give up the pencil for the slower but surer spectrum, if that is within reach."""
        if within_reach := self.pencil is not None and self.design.d <= SPECTRUM_UP_TO:
            self.pencil = None
        return within_reach

    def penalty(self, lam: Unchecked) -> Penalty:
        """Check a strength, matched by name to the columns of X and y."""
        design, lam = self.design, by_target(lam, self.setting.targets, "lam")
        lam = as_penalty(lam, design.d, design.y.shape, self.names)
        if not (self.unit.is_diagonal or is_shared(lam)):
            raise ValueError(
                "With a matrix as the penalty, lam must be a number or have shape (1, k). To weigh "
                "its rows differently, scale them."
            )
        return self.unit.at(lam)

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
        limited, departure, within = (
            bounds is not None or constraints is not None,
            self.departure,
            bounds,
        )
        if departure:
            within, controls = bounds and departure.bounds(bounds), departure.controls(controls)
            constraints = constraints and departure.constraints(constraints)
        with self._calm():
            if not limited:
                solution, intercept = solve_ridge(self.design, penalty, solver, controls)
            else:
                solution = solve_bounded(
                    self.design, penalty, within, constraints, solver, controls
                )
        if departure:
            departure.restore(solution, penalty, bounds)
        if limited or departure or self.design.behind:
            intercept = self.intercept(solution.w)
        coef, names = checked(solution, controls).w, self.names and list(self.names)
        return FitFields(coef, intercept, penalty.lam, names, solution, self.setting)

    def _calm(self) -> AbstractContextManager[None]:
        """Keep idle BLAS threads from spinning against our own passes over X."""
        design = self.design
        threaded = design.small or design.y[0].size > MANY_TARGETS
        return calm_blas(0 if threaded else min(design.n, design.d))

    @contextmanager
    def decomposing(self) -> Iterator[None]:
        """Silence overflow, which the results show."""
        design = self.design
        order = 0 if design.y[0].size > MANY_TARGETS else min(design.n, design.d)
        with np.errstate(all="ignore"), calm_blas(order):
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

    def __init__(self, data: Data, model: Model, first: FirstPass = FOR_SUMMARY) -> None:
        centre, standardize = _flags(model)
        if standardize or model.penalty is not None:
            first = first._replace(uniform=False)
            data = data if model.penalty is None else _sparse_if_thin(data, model.penalty)
        design = make_design(data, centre, first if model.prior is None else PRODUCTS_ONLY)
        setting = Setting(centre, standardize, design.total, data.targets, design.mark())
        units = penalty_units(design, standardize)
        Source.__init__(self, design, data.table.names, setting, model, units, first)
        self.rows, self.weighted = design.n, data.weights is not None and bool(np.ptp(data.weights))

    def mean(self) -> Doubled:
        return two_sum(self.design.shift, self.design.offset)

    def decompose(self, metric: Metric, as_given: bool = False) -> Decomposition:
        return decompose(self.design, metric, as_given)


class Summarised(Source):
    """Rows known only by their summary."""

    def __init__(self, seen: LabelledSummary, model: Model) -> None:
        if seen.summary is None:
            raise ValueError("There are no rows of positive weight to fit yet.")
        (centre, standardize), summary = _flags(model), seen.summary
        self.summary, self.rest = summary, summary.rest
        design = summary.design(centre, 1 + len(seen.y_shape))
        setting = Setting(centre, standardize, summary.weight, seen.targets, design.mark())
        variances = np.einsum("ij,ij->j", summary.R, summary.R) / summary.weight
        units = standard_units(variances, design) if standardize else 1.0
        Source.__init__(self, design, seen.names, setting, model, units)
        self.rows = summary.rows
        # Only equal weights have their mean as their geometric mean.
        self.weighted = np.log(summary.weight / self.rows) - summary.log_weight / self.rows > 1e-9

    def mean(self) -> Doubled:
        means = two_sum(self.summary.shift, self.summary.offset)
        return means[: self.design.d] * float(self.setting.centre)

    def intercept(self, w: Array) -> PerColumn:
        return self.shaped(self.summary.mean_error(w.reshape(len(w), -1)) * self.setting.centre)

    def about_prior(self, summary: Summary) -> Summary:
        """Return a summary of some of these rows, with the targets that the solvers work on."""
        return summary if self.setting.prior is None else summary.less(self.setting.prior)

    def decompose(self, metric: Metric, as_given: bool = False) -> Decomposition:
        summary = self.about_prior(self.summary)
        return Decomposition(Spectrum(summary, self.setting.centre, metric, as_given), metric)


def _flags(model: Model) -> tuple[bool, bool]:
    return as_flag(model.fit_intercept, "fit_intercept"), as_flag(model.standardize, "standardize")


def _sparse_if_thin(data: Data, D: Unchecked) -> Data:
    """An identity or a spline basis that came as an array should still get a sparse factor."""
    X = data.table.values
    if not (isinstance(X, np.ndarray) and X.shape[1] >= PENCIL_FROM and np.ndim(D) == 2):
        return data
    if np.count_nonzero(X) >= THIN * X.size:
        return data
    table = data.table._replace(values=as_csr(sparse.csr_array(X, dtype=float), "X"))
    table.check_finite()
    return data._replace(table=table)


@np.errstate(all="ignore")
def open_source(
    X: Unchecked,
    y: Unchecked,
    sample_weight: Unchecked,
    model: Model,
    first: FirstPass = FOR_SUMMARY,
    order: Names | None = None,
) -> Source:
    """Check a regression's arguments, and read the rows once."""
    if is_dask(X):
        chunks = Chunks(X[order] if order and hasattr(X, "columns") else X, y, sample_weight)
        return Summarised(chunks.summaries([slice(0, chunks.n)])[0], model)
    if isinstance(X, Accumulated):
        if y is not None or sample_weight is not None:
            raise ValueError("An accumulator holds its own y and weights. Pass None for them.")
        return Summarised(X._seen, model)
    return InMemory(as_data(X, y, sample_weight, order, products=first.one_fit), model, first)
