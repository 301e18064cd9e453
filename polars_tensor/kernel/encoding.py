"""Labels to dense ids, which follow the order in which Polars sorts the labels."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.matching import positions_in
from polars_tensor.kernel.arrow import detached, lend_column
from polars_tensor.kernel.native import Loan, empty, lib, own_problem
from polars_tensor.kernel.problem import complete

Ids = npt.NDArray[np.int32]
Encoded = tuple[Ids, pl.Series]

_TEXT = frozenset({pl.String, pl.Binary})
_CATEGORIES = frozenset({pl.Categorical, pl.Enum})
_UNSIGNED = frozenset({pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Boolean, *_CATEGORIES})
_SIGNED = frozenset(
    {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Date, pl.Datetime, pl.Duration, pl.Time}
)
_FLOATS = frozenset({pl.Float32, pl.Float64})
_NUMBERED_BY_KERNEL = _TEXT | _UNSIGNED | _SIGNED | _FLOATS
#: Sorting the labels of so few rows costs less than coming back for it.
_FEW_ROWS = 1000


def encode(column: pl.Series, control: Control | None = None) -> Encoded:
    """Each row's id, and the distinct labels in order. The column must have no nulls."""
    return encode_all([column], [True], control or Control(pl.thread_pool_size()))[0]


def encode_all(
    columns: Sequence[pl.Series], in_order: Sequence[bool], control: Control
) -> list[Encoded]:
    """Like `encode`. Labels that need not be `in_order` may be numbered anew on each run."""
    columns = [column.alias("label") for column in columns]
    loan = Loan()
    ordered = [asked or len(c) <= _FEW_ROWS for c, asked in zip(columns, in_order, strict=True)]
    arrays = {
        i: (empty(len(column), np.int32), np.empty(len(column), np.int64))
        for i, column in enumerate(columns)
        if type(column.dtype) in _NUMBERED_BY_KERNEL and len(column)
    }
    fields = [
        {
            "column": lend_column(_physical(columns[i]), loan),
            "is_signed": type(columns[i].dtype) not in _UNSIGNED,
            "in_order": ordered[i],
            "ids": loan.array("int32_t", ids),
            "labels": loan.array("int64_t", found),
        }
        for i, (ids, found) in arrays.items()
    ]
    numberings = loan.sequence("pt_numbering", fields)
    opened = own_problem(lib.pt_numbering_new(numberings, len(fields)), loan)
    complete(opened, control, size=sum(map(len, columns)))
    encoded = {}
    for numbering, (i, (ids, found)) in zip(numberings, arrays.items(), strict=True):
        labels = _labels(columns[i], found[: numbering.n_labels])
        if ordered[i] and isinstance(labels.dtype, pl.Categorical):  # whose codes are in no order
            labels = put_in_order(ids, labels, control)
        encoded[i] = ids, detached(labels) if ordered[i] and len(ids) > _FEW_ROWS else labels
    return [encoded.get(i) or _by_polars(column) for i, column in enumerate(columns)]


def put_in_order(ids: Ids, labels: pl.Series, control: Control) -> pl.Series:
    """Sort labels that were not asked for `in_order`, and renumber the ids where they stand."""
    if type(labels.dtype) not in _NUMBERED_BY_KERNEL or labels.is_sorted():
        return detached(labels)
    is_category = isinstance(labels.dtype, pl.Categorical)
    new_ids, in_order = encode(labels.cast(pl.String) if is_category else labels, control)
    loan = Loan()
    old, new = loan.array("int32_t", ids), loan.array("int32_t", new_ids)
    complete(own_problem(lib.pt_renumbering_new(old, len(ids), new), loan), control, size=len(ids))
    return detached(in_order.cast(labels.dtype))


def _physical(column: pl.Series) -> pl.Series:
    kind = type(column.dtype)
    if kind in _CATEGORIES:
        return column.to_physical()
    if kind in _FLOATS:
        with np.errstate(invalid="ignore"):
            numbers = column.cast(pl.Float64).to_numpy() + 0.0  # which makes -0.0 the label 0.0
        numbers[np.isnan(numbers)] = np.nan
        return pl.Series(_ordered_bits(numbers.view(np.int64)))
    return column.cast(pl.UInt8) if kind is pl.Boolean else column


def _ordered_bits(bits: npt.NDArray[np.int64]) -> npt.NDArray[np.int64]:
    """From the bits of floats to integers in the same order, or back."""
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


def _labels(column: pl.Series, found: npt.NDArray[np.int64]) -> pl.Series:
    """From the kernel's `labels`."""
    dtype, kind = column.dtype, type(column.dtype)
    if kind in _TEXT:
        return column[found.astype(np.uint32)]
    if kind in _FLOATS:
        return pl.Series("label", _ordered_bits(found).view(np.float64)).cast(dtype)
    integers = pl.Series("label", found.astype(np.uint64 if kind in _UNSIGNED else np.int64))
    if kind in _CATEGORIES:
        return integers.cast(column.clear().to_physical().dtype).cat.to(dtype)
    return integers.cast(dtype)


def _by_polars(column: pl.Series) -> Encoded:
    labels = column.unique().sort()
    return positions_in(labels, column).cast(pl.Int32).to_numpy(writable=True), labels
