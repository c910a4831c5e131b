"""An object as a tree of JSON values beside a list of plain arrays, and back.

This is the stored format, which docs/format.md describes. To rename, add or change a field of any
class below, raise `FORMAT` and put the step from the old form in `migrations.py`.
"""

import datetime
import sys
from dataclasses import fields, is_dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from quadopt.errors import optional
from quadopt.least_squares.moments import Moments
from quadopt.least_squares.pencil import Entries
from quadopt.least_squares.summary import Summary
from quadopt.linalg.compensated import Doubled
from quadopt.regression.bayesian import BayesianFit
from quadopt.regression.fit import RidgeFit
from quadopt.regression.kernel.functions import NamedKernel, UserKernel
from quadopt.regression.kernel.model import KernelFit
from quadopt.regression.labelled import LabelledSummary
from quadopt.regression.many.groups import GroupedFit
from quadopt.regression.many.labelled import Columns
from quadopt.regression.many.rolling import RollingFit
from quadopt.regression.many.stacked import StackedFit
from quadopt.regression.posterior import SparsePosterior, SparseSpread, SpectralPosterior
from quadopt.regression.selection.cv import RidgeCVFit
from quadopt.regression.selection.path import RidgePath
from quadopt.regression.sources import Setting
from quadopt.regression.stream import RidgeAccumulator
from quadopt.solution import Solution
from quadopt.types import Array, Unchecked

FORMAT = 1
RECORDS: dict[str, type] = {
    "RidgeFit": RidgeFit, "RidgeCVFit": RidgeCVFit, "BayesianFit": BayesianFit,
    "KernelFit": KernelFit, "GroupedFit": GroupedFit, "RollingFit": RollingFit,
    "StackedFit": StackedFit, "RidgePath": RidgePath, "RidgeAccumulator": RidgeAccumulator,
    "solution": Solution, "setting": Setting, "kernel": NamedKernel, "columns": Columns,
    "spectral posterior": SpectralPosterior, "sparse posterior": SparsePosterior,
    "sparse spread": SparseSpread, "entries": Entries, "labelled summary": LabelledSummary,
    "summary": Summary, "moments": Moments, "doubled": Doubled,
}  # fmt: skip
TAGS = {kind: tag for tag, kind in RECORDS.items()}
_CALENDAR = {kind.__name__: kind for kind in (datetime.date, datetime.time, datetime.datetime)}
_SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array}


def field_names(kind: type) -> list[str]:
    """Return a record's attributes. They are stored without any leading underscore."""
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return list(getattr(kind, "_fields", ["_seen"]))


class Writer:
    """Gathers the arrays. If `pickling`, what has no plain form is left in the tree as it is."""

    def __init__(self, pickling: bool) -> None:
        self.pickling, self.arrays, self._places = pickling, list[Array](), dict[int, int]()

    def _array(self, array: Array) -> int:
        if (place := self._places.setdefault(id(array), len(self.arrays))) == len(self.arrays):
            self.arrays.append(array)
        return place

    def tree(self, value: Unchecked) -> object:
        """Return the JSON form of a value."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in TAGS:
            parts = {
                name.lstrip("_"): self.tree(getattr(value, name)) for name in field_names(kind)
            }
            return {"record": [TAGS[kind], parts]}
        if kind is list:
            return [self.tree(item) for item in value]
        if kind is tuple:
            return {"tuple": self.tree(list(value))}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        if kind is np.ndarray and value.dtype.kind in "OT":
            return {"objects": self.tree(value.tolist())}
        if kind is np.ndarray:
            return {"array": self._array(value)}
        if sparse.issparse(value):
            parts_of = value.data, value.indices, value.indptr
            return {"sparse": [value.format, list(value.shape), *map(self._array, parts_of)]}
        if self.pickling:
            return {"pickled": value}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind in _CALENDAR.values():
            return {"calendar": [kind.__name__, value.isoformat()]}
        if (pandas := sys.modules.get("pandas")) and (form := self._from_pandas(pandas, value)):
            return form
        if isinstance(value, UserKernel):
            raise TypeError(
                "This fit has your own kernel function, which is code, and a saved file holds "
                'none. Pickle the fit, or use kernel="precomputed".'
            )
        raise TypeError(
            f"The label {value!r} is a {kind.__name__}, which a saved file cannot hold. Use text, "
            "numbers, dates or tuples of them, or pickle the fit."
        )

    def _from_pandas(self, pandas: Unchecked, value: Unchecked) -> dict[str, object] | None:
        if isinstance(value, pandas.Timestamp | pandas.Timedelta | pandas.Period | pandas.Interval):
            return {"label": self.tree(pandas.Index([value]))}
        if not isinstance(value, pandas.Index):
            return None
        if isinstance(value, pandas.MultiIndex):
            form, parts = "levels", [value.get_level_values(i) for i in range(value.nlevels)]
        elif isinstance(value, pandas.CategoricalIndex):
            form, parts = "categories", [value.codes, value.categories, value.ordered]
        elif isinstance(value, pandas.IntervalIndex):
            form, parts = "intervals", [value.left, value.right, value.closed]
        elif isinstance(value, pandas.PeriodIndex):
            form, parts = "periods", [value.asi8, value.freqstr]
        elif getattr(value, "tz", None):
            form, parts = "zoned", [value.tz_convert(None).to_numpy(), str(value.tz)]
        else:
            form, parts = "plain", [value.to_numpy(), str(value.dtype)]
        return {"index": [form, self.tree(parts), self.tree(list(value.names))]}


class Reader(NamedTuple):
    """Builds only the types that `Writer` knows, so it runs no stored code."""

    arrays: list[Array]

    def value(self, tree: Unchecked) -> Unchecked:
        """Return what a tree stands for."""
        if not isinstance(tree, dict):
            return [self.value(item) for item in tree] if isinstance(tree, list) else tree
        match [*next(iter(tree.items()))]:
            case ["record", [tag, parts]]:
                kind = RECORDS[tag]
                values = [self.value(parts[name.lstrip("_")]) for name in field_names(kind)]
                if kind is not RidgeAccumulator:
                    return kind(*values)
                (stream := RidgeAccumulator())._seen = values[0]
                return stream
            case ["tuple", items]:
                return tuple(self.value(items))
            case ["scalar", place]:
                return self.arrays[place][()]
            case ["objects", items]:
                return np.fromiter(self.value(items), object, len(items))
            case ["array", place]:
                return self.arrays[place]
            case ["sparse", [form, shape, *places]]:
                matrix = _SPARSE[form](tuple(self.arrays[i] for i in places), tuple(shape))
                matrix.check_format()  # or a damaged index would be followed
                return matrix
            case ["pickled", value]:
                return value
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["calendar", [name, text]]:
                return _CALENDAR[name].fromisoformat(text)
            case ["label", index]:
                return self.value(index)[0]
            case ["index", [form, parts, names]]:
                return _index(form, self.value(parts)).set_names(self.value(names))
        raise KeyError(list(tree))


def _index(form: str, parts: list[Unchecked]) -> Unchecked:
    pandas = optional("pandas", "frames")
    match form, *parts:
        case "levels", *levels:
            return pandas.MultiIndex.from_arrays(levels)
        case "categories", codes, categories, ordered:
            return pandas.Index(pandas.Categorical.from_codes(codes, categories, ordered))
        case "intervals", left, right, closed:
            return pandas.IntervalIndex.from_arrays(left, right, closed)
        case "periods", ordinals, frequency:
            return pandas.PeriodIndex.from_ordinals(ordinals, freq=frequency)
        case "zoned", instants, zone:
            return pandas.DatetimeIndex(instants, tz="UTC").tz_convert(zone)
    return pandas.Index(parts[0], dtype=parts[1], tupleize_cols=False)
