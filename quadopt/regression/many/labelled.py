"""From a caller's table and groups to `Many`, and from its fits to a frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from scipy import sparse

from quadopt.errors import optional
from quadopt.inputs.arrays import as_real, dense
from quadopt.inputs.columns import View
from quadopt.inputs.regression import as_data, by_target, check_labels
from quadopt.inputs.stacks import Groups, as_groups
from quadopt.inputs.tables import Labels, as_table, row_labels
from quadopt.linalg.threads import over_blocks
from quadopt.regression.many.rows import Many
from quadopt.types import Array, Matrix, Names, Unchecked

if TYPE_CHECKING:
    import pandas


class Columns(NamedTuple):
    """What the columns of a frame of fits are called."""

    features: Names | None
    targets: Names | None
    centre: bool

    def frame(
        self, index: "pandas.Index | Array | None", coefs: Array, **extra: Array
    ) -> "pandas.DataFrame":
        """Return a row for each fit. With several targets, columns are (target, name) pairs."""
        pandas, (m, d, *k) = optional("pandas", "frames"), coefs.shape
        extra = {key: values for key, values in extra.items() if self.centre or key != "intercept"}
        names = [*(self.features or (f"x{j}" for j in range(d))), *extra]
        values = np.concatenate([coefs, *(column[:, None] for column in extra.values())], axis=1)
        if not k:
            return pandas.DataFrame(values, index, names)
        columns = pandas.MultiIndex.from_product(
            [self.targets or [f"y{j}" for j in range(*k)], names]
        )
        return pandas.DataFrame(values.transpose(0, 2, 1).reshape(m, -1), index, columns)


class Grouped(NamedTuple):
    """Checked rows. `places` lists the caller's row numbers, group by group."""

    many: Many
    groups: Groups
    places: Array
    columns: Columns
    labels: Labels


def grouped(
    X: Unchecked,
    y: Unchecked,
    lam: Unchecked,
    groups: Unchecked,
    sample_weight: Unchecked,
    centre: bool,
    standardize: bool,
) -> Grouped:
    """Check the arguments. With no `groups`, all the rows make one."""
    from quadopt.linalg.kernels.symbolic import regroup  # loads Numba

    n = len(X) if isinstance(X, Sequence) else as_table(X).values.shape[0]
    check_labels(X=row_labels(X), y=row_labels(y), groups=row_labels(groups))
    found = Groups(np.zeros(1), np.zeros(n, np.intp)) if groups is None else as_groups(groups, n)
    try:
        data = as_data(X, y, sample_weight)
        table = data.table._replace(values=_by_rows(data.table.values))
        table.check_finite()
    except ValueError as error:
        if groups is not None and (row := _first_unfit(X, y, sample_weight)) is not None:
            error.args = (f"In group {label_of(found, found.codes[row])}: {error}",)
        raise
    starts, places = np.append(0, np.cumsum(np.bincount(found.codes))), np.arange(n)
    if groups is not None:
        regroup(np.arange(n), found.codes, starts.copy(), 0, n, places)
    order, values = places, cast(Matrix, table.values)
    if data.table.rows is not None:
        kept = np.full(n, -1)
        kept[data.table.rows] = np.arange(len(data.y))
        order = kept[places]
    many = Many(
        values, data.y, data.weights, order, starts,
        by_target(lam, data.targets, "lam"), data.table.names, centre, standardize,
    )  # fmt: skip
    index = row_labels(y) if row_labels(X) is None else row_labels(X)
    return Grouped(many, found, places, Columns(data.table.names, data.targets, many.centre), index)


def _by_rows(values: Matrix | View) -> Matrix:
    """Return a table whose rows lie together, copying a frame's columns a block at a time."""
    if sparse.issparse(values) or (isinstance(values, np.ndarray) and values.flags.c_contiguous):
        return values
    out, step = np.empty(values.shape), max(64, 2**16 // values.shape[1])

    def work(blocks: Iterator[slice]) -> None:
        for rows in blocks:
            out[rows] = values[rows]

    over_blocks(work, len(out), step)
    return out


def label_of(groups: Groups, i: int) -> str:
    """Write a group's label for a message."""
    label = groups.labels[i]
    return repr(str(label)) if isinstance(label, str) else str(label)


def _first_unfit(X: Unchecked, y: Unchecked, sample_weight: Unchecked) -> int | None:
    """Return the row that the checks will have complained of, if it is one with a bad value."""
    with suppress(ValueError, TypeError):
        weights = as_real(1.0 if sample_weight is None else sample_weight, "")
        if weights.ndim and not (fit := np.isfinite(weights) & (weights >= 0)).all():
            return int(fit.argmin())
        for values in as_real(y, ""), dense(as_table(X).values[:]):
            if not (
                fit := np.isfinite(values.reshape(len(values), -1)).all(axis=1) | (weights == 0)
            ).all():
                return int(fit.argmin())
    return None
