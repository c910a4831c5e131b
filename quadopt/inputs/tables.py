"""Feature tables: arrays, sparse matrices and data frames, without copying them."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from quadopt.inputs.arrays import as_real, check_finite
from quadopt.inputs.columns import Columns, KeptRows, View
from quadopt.inputs.products import FORMED_UP_TO, Products
from quadopt.inputs.sparse import as_csr, check_finite_entries
from quadopt.types import Array, Names, Unchecked

if TYPE_CHECKING:
    import pandas

Labels: TypeAlias = "pandas.Index | None"

SMALL = 450_000  # entries of X; up to here, one copy is quicker than threads on blocks


class Table(NamedTuple):
    """Checked features, which are not yet known to be finite: see `check_finite`."""

    values: Array | View | sparse.csr_array  # of any real dtype, unless sparse
    names: Names | None = None
    labels: Labels = None
    rows: Array | None = None  # the caller's number for each row, if some have been dropped

    def check_finite(self, name: str = "X") -> None:
        """Name the first NaN or infinity. For a dense table, call it once a pass has met one."""
        if sparse.issparse(self.values):
            return check_finite_entries(self.values, name, rows=self.rows, columns=self.names)
        n, d = self.values.shape
        rows, step = np.arange(n) if self.rows is None else self.rows, max(1, 2**20 // d)
        for start in range(0, n, step):
            block = self.values[start : start + step].astype(np.float64, copy=False)
            check_finite(block, name, self.names, rows[start : start + step])

    def keeping(self, rows: Array) -> "Table":
        """Return some of the rows. A large dense table is not copied."""
        X = self.values
        if isinstance(X, Products):
            return Table(X.keeping(rows), rows=rows)
        copied = sparse.issparse(X) or len(rows) * X.shape[1] <= SMALL
        return Table(X[rows] if copied else KeptRows(X, rows), self.names, rows=rows)


def as_table(
    X: Unchecked, name: str = "X", order: Names | None = None, products: bool = False
) -> Table:
    """Check a table. A frame's columns are matched by name to `order`, if that is given.

    A LinearOperator is formed, unless it is large and its `products` will do.
    """
    if type(X) is np.ndarray:
        table = Table(as_real(X, name))
    elif sparse.issparse(X):
        table = Table(as_csr(X, name))
    elif isinstance(X, LinearOperator):
        operator = Products(X, name)
        if X.shape[1] <= FORMED_UP_TO:
            table = Table(operator[:])
        else:
            table = Table(operator.checked() if products else operator.checked()[:])
    elif nw.dependencies.is_pandas_dataframe(X):
        table = _from_pandas(X, name, order)
    elif nw.dependencies.is_polars_dataframe(X) and _plain_polars(X, order):
        table = _from_plain_polars(X)
    elif hasattr(X, "npartitions") and hasattr(X, "columns"):
        raise TypeError(f"{name} is a Dask frame, which this call cannot take. Compute it first.")
    elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        given = frame.columns
        names: Names = [given[j] for j in _places(list(given), order, name)]
        table = _from_columns([frame.get_column(str(key)) for key in names], names, name)
    elif isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame. Collect it first.")
    else:
        table = Table(as_real(X, name))
    shape = table.values.shape
    if len(shape) != 2:
        raise ValueError(
            f"{name} must have shape (rows, columns), but has shape {shape}. Reshape your data "
            f"with {name}.reshape(-1, 1) for one column, or {name}.reshape(1, -1) for one row."
        )
    if not shape[1]:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    return table


def row_labels(value: Unchecked) -> Labels:
    """Return the index of a pandas object, or None."""
    pandas = nw.dependencies.get_pandas()
    return value.index if pandas and isinstance(value, pandas.Series | pandas.DataFrame) else None


def _places(names: Names, order: Names | None, name: str) -> list[int]:
    """Return where each wanted column is."""

    def keys(labels: Names) -> Names:  # one NaN must equal another
        return [np.nan if isinstance(key, float) and key != key else key for key in labels]

    present = keys(names)
    wanted, counts = present if order is None else keys(order), Counter(present)
    if repeated := [key for key in dict.fromkeys(wanted) if counts[key] > 1]:
        raise ValueError(f"{name} has repeated column names, {repeated}. Rename them.")
    if missing := [key for key in wanted if not counts[key]]:
        raise ValueError(f"{name} lacks the columns {missing}, which the fit has.")
    place = {key: j for j, key in enumerate(present)}
    return [place[key] for key in wanted]


def _worth_joining(rows: int, columns: int) -> bool:
    """Say whether one copy of a frame is quicker than handling its columns one by one."""
    return 0 < rows * columns <= (2**28 if rows <= min(columns, 4096) else SMALL)


def _plain_polars(frame: Unchecked, order: Names | None) -> bool:
    """Say whether a frame holds plain numbers, in order, so that no column needs a check."""
    if not all(frame.shape) or (order is not None and frame.columns != order):
        return False
    kinds = {kind.__name__ for kind in set(map(type, frame.dtypes))}
    return kinds <= {"Float64", "Float32", "Int64", "Int32"}


def _from_plain_polars(frame: Unchecked) -> Table:
    if _worth_joining(*frame.shape):
        return Table(frame.to_numpy().astype(np.float64, copy=False), frame.columns)
    return Table(Columns([column.to_numpy() for column in frame.get_columns()]), frame.columns)


def _from_pandas(frame: Unchecked, name: str, order: Names | None) -> Table:
    given = frame.columns.tolist()
    places = _places(given, order, name)
    names = given if order is None else list(order)
    if places != list(range(len(given))):
        frame = frame.iloc[:, places]
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        if _worth_joining(*frame.shape):  # which copies nothing if it is one block
            common = None if len(dtypes) == 1 else np.float64
            return Table(frame.to_numpy(common), names, frame.index)
        if np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy()):
            return Table(frame.to_numpy(), names, frame.index)  # one block, so this is a view
    elif has_sparse_columns(frame) and _is_thin(frame):
        return Table(_from_sparse_columns(frame, name), names, frame.index)
    columns = [column for _, column in frame.items()]
    return _from_columns(columns, names, name)._replace(labels=frame.index)


def has_sparse_columns(X: Unchecked) -> bool:
    """Say whether X is a pandas frame with any column of a sparse dtype."""
    is_frame = nw.dependencies.is_pandas_dataframe(X)
    return is_frame and any(hasattr(dtype, "fill_value") for dtype in set(X.dtypes.tolist()))


def _is_thin(frame: Unchecked) -> bool:
    """Say whether such a frame takes less room as a sparse matrix than as an array."""
    if all(map(_skips_zeros, set(frame.dtypes.tolist()))):
        return True
    stored = (c.array.npoints if _skips_zeros(c.dtype) else len(c) for _, c in frame.items())
    return 2 * sum(stored) <= frame.size


def _skips_zeros(dtype: object) -> bool:
    fill = getattr(dtype, "fill_value", None)
    return isinstance(fill, int | float | np.number | np.bool_) and bool(fill == 0)


def _from_sparse_columns(frame: Unchecked, name: str) -> sparse.csr_array:
    rows, values = [], []
    for key, column in frame.items():
        if _skips_zeros(column.dtype):
            rows.append(column.array.sp_index.indices)
            values.append(as_real(column.array.sp_values, f"{name} column {key!r}"))
        else:
            whole = _from_columns([column], [key], name).values[:].ravel()
            rows.append(np.flatnonzero(whole))
            values.append(whole[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(rows), starts
    return as_csr(sparse.csc_array(parts, shape=frame.shape), name)


def _from_columns(columns: list[Unchecked], names: Names, name: str) -> Table:
    arrays = []
    for key, column in zip(names, columns):
        where = f"{name} column {key!r}"
        if str(column.dtype).lower().startswith(("categor", "enum")):
            raise ValueError(f"{where} is categorical. Encode it, for example as dummy columns.")
        if str(column.dtype).endswith("Int128"):  # which NumPy lacks
            column = column.cast(nw.Float64)
        arrays.append(as_real(column.to_numpy(), where))
        if arrays[-1].ndim != 1:
            raise ValueError(f"{where} holds arrays. Give each number a column of its own.")
    return Table(Columns(arrays) if arrays else np.empty((0, 0)), names)
