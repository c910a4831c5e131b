"""A penalty on w − prior, as a plain penalty on the departure v = w − prior."""

from typing import NamedTuple

import numpy as np

from quadopt.inputs.bounds import Bounds
from quadopt.inputs.constraints import Constraints
from quadopt.inputs.controls import Controls
from quadopt.least_squares.design import Behind, Design, Original
from quadopt.least_squares.penalty import Penalty
from quadopt.least_squares.prepare import FirstPass, make_design
from quadopt.least_squares.stored import SmallDesign, StoredDesign
from quadopt.linalg.compensated import Doubled, two_sum
from quadopt.linalg.vectors import dots, scaled, total
from quadopt.solution import Solution
from quadopt.types import Array, Index


class _Moved(NamedTuple):
    """The original rows, seen from the prior. They keep the digits that moving T has lost."""

    whole: Original
    design: Design
    prior: Array

    def precise_normal(self, v: Array) -> Doubled:
        w = two_sum(self.prior, v)
        return self.whole.precise_normal(w.high) + self.design.normal(w.low, False)

    def select(self, targets: Index | int) -> "_Moved":
        prior = self.prior.reshape(len(self.prior), -1)[:, targets]
        return _Moved(self.whole.select(targets), self.design.select(targets), prior)


class Departure:
    """Translates a fit's arguments into terms of v, and its solution back.

    Attributes
    ----------
    design : Design
        The same Z, with the targets T − Z·prior.
    """

    def __init__(self, design: StoredDesign, prior: Array, first: FirstPass) -> None:
        self.prior, fitted = prior, design.times(prior)
        self.explained = total(dots(fitted, fitted))
        left = design.targets() - fitted
        if design.behind and isinstance(design, SmallDesign):
            self.design: StoredDesign = SmallDesign.of(design.Z, left)
        else:
            y = scaled(design.row_weights**-0.5, left)
            self.design = make_design(design.data._replace(y=y), design.centre, first)
        behind = design.behind or Behind(design.n, 0 * design.shift, 0.0, None)
        if whole := design.original():
            self.design.behind = behind._replace(original=_Moved(whole, design, prior))
        elif design.behind:
            self.design.behind = behind

    def bounds(self, bounds: Bounds) -> Bounds:
        """Return the bounds on v."""
        return Bounds(bounds.lower - self.prior, bounds.upper - self.prior)

    def constraints(self, rows: Constraints) -> Constraints:
        """Return the constraints on v."""
        priors = self.prior.reshape(len(self.prior), -1)
        if (priors != priors[:, :1]).any():
            raise ValueError("With constraints, all targets must share one prior. Fit each alone.")
        level = rows.C @ priors[:, 0]
        return Constraints(rows.C, rows.lower - level, rows.upper - level)

    def controls(self, controls: Controls) -> Controls:
        """Return the controls for v, whose callback still sees w."""
        w0, callback = controls.w0, controls.callback
        return controls._replace(
            w0=None if w0 is None else w0 - self.prior,
            callback=callback and (lambda v: callback(v + self.prior)),
        )

    def restore(self, solution: Solution, penalty: Penalty, bounds: Bounds | None) -> None:
        """Turn a solution for v into the one for w."""
        prior, active = self.prior, solution.active
        solution.w = solution.w + prior
        if bounds is not None and active is not None:  # they must hold exactly
            held = np.where(active < 0, bounds.lower, bounds.upper)
            solution.w = np.where(active, held, np.clip(solution.w, *bounds))
        slope = self.design.cross + penalty.times(prior) / 2
        solution.objective -= self.explained / 2 + total(dots(prior, slope))
