"""Labels to dense ids and back. Ids follow the order in which Polars sorts the labels."""

from types import SimpleNamespace

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from polars_tensor.core.matching import positions_in
from polars_tensor.kernel.native import ffi, lib

Ids = npt.NDArray[np.int32]


def encode(column: pl.Series) -> tuple[Ids, pl.Series]:
    """Each row's id, and the distinct labels in order. The column must have no nulls."""
    column = column.alias("label")
    dtype = column.dtype
    if column.is_empty():
        return np.empty(0, np.int32), column
    if dtype == pl.String:
        ids, labels = encode(column.cast(pl.Categorical(pl.Categories.random())))
        return ids, labels.cast(pl.String)
    if _has_integer_codes(dtype):
        integers = np.ascontiguousarray(column.to_physical().to_numpy())
        lowest, highest = int(integers.min()), int(integers.max())
        # A table over the range replaces hashing, as long as it is no larger than the data.
        if highest - lowest <= 4 * len(integers) or isinstance(dtype, pl.Categorical):
            return _encode_codes(column, integers, lowest, highest)
    labels = column.unique().sort()
    return positions_in(labels, column).cast(pl.Int32).to_numpy(), labels


def _has_integer_codes(dtype: pl.DataType) -> bool:
    narrow = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.Enum)
    return dtype in narrow or dtype.is_temporal() or isinstance(dtype, pl.Categorical)


def _encode_codes(
    column: pl.Series, integers: npt.NDArray[np.integer], lowest: int, highest: int
) -> tuple[Ids, pl.Series]:
    """Encode by a table over the range of the integers that stand for the labels."""
    values = ffi.from_buffer(integers)
    codes = (values, len(integers), integers.itemsize, lowest % 2**64)
    table = np.full(highest - lowest + 1, -1, np.int32)
    lib.pt_find_codes(codes, ffi.from_buffer("int32_t[]", table))
    occurring = np.flatnonzero(table >= 0)
    labels = column.gather(table[occurring])
    if isinstance(column.dtype, pl.Categorical):  # whose codes are in no order
        order = labels.arg_sort()
        occurring, labels = occurring[order.to_numpy()], labels.gather(order)
    table[occurring] = np.arange(len(occurring), dtype=np.int32)
    ids = np.empty(len(integers), np.int32)
    lib.pt_replace_codes(codes, *(ffi.from_buffer("int32_t[]", array) for array in (table, ids)))
    return ids, labels


def as_lists(offsets: npt.NDArray[np.int64], values: npt.NDArray[np.generic]) -> pl.Series:
    """A List column over the buffers, without a copy."""
    lists = pa.LargeListArray.from_arrays(_as_arrow(offsets), _as_arrow(values))
    # Given the array itself, Polars imports pyarrow.compute, which takes longer than most searches.
    return pl.Series(SimpleNamespace(__arrow_c_array__=lists.__arrow_c_array__))


def _as_arrow(numbers: npt.NDArray[np.generic]) -> pa.Array:
    # `pa.array` imports pandas if it is installed, which takes longer than most searches.
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def decode_lists(ids: pl.Series, labels: pl.Series) -> pl.Series:
    """Replace the ids in a List column by their labels."""
    # A literal of the labels inside `eval` would be copied for every row.
    gather = pl.element().map_batches(labels.gather, labels.dtype, is_elementwise=True)
    return ids.list.eval(gather)
