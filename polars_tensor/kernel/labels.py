"""Labels to dense ids and back. Ids follow the order in which Polars sorts the labels."""

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

Ids = npt.NDArray[np.int32]


def encode(column: pl.Series) -> tuple[Ids, pl.Series]:
    """Each row's id, and the distinct labels in order. The column must have no nulls."""
    column = column.alias("label")
    dtype = column.dtype
    if column.is_empty():
        return np.empty(0, np.int32), column
    if isinstance(dtype, pl.Categorical):
        return _encode_categories(column)
    if dtype == pl.String:
        ids, labels = _encode_categories(column.cast(pl.Categorical(pl.Categories.random())))
        return ids, labels.cast(pl.String)
    if _is_ordered_as_its_integers(dtype):
        codes = column.to_physical().to_numpy()
        lowest = codes.min()
        # A table over the range replaces hashing, as long as it is no larger than the data.
        if int(codes.max()) - int(lowest) <= 4 * len(codes):
            return _encode_codes(column, np.subtract(codes, lowest, dtype=np.intp))
    labels = column.unique().sort()
    numbered = labels.to_frame().with_row_index("id")
    joined = column.to_frame().join(numbered, on="label", how="left", maintain_order="left")
    return joined["id"].cast(pl.Int32).to_numpy(), labels


def _is_ordered_as_its_integers(dtype: pl.DataType) -> bool:
    narrow = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.Enum)
    return dtype in narrow or dtype.is_temporal()


def _encode_codes(column: pl.Series, codes: npt.NDArray[np.intp]) -> tuple[Ids, pl.Series]:
    """Encode in the order of small non-negative codes that stand for the labels."""
    row_of_code = np.full(codes.max() + 1, -1, np.int32)
    row_of_code[codes] = np.arange(len(codes), dtype=np.int32)
    occurs = row_of_code >= 0
    id_of_code = np.cumsum(occurs, dtype=np.int32) - 1
    return id_of_code.take(codes), column.gather(row_of_code[occurs])


def _encode_categories(column: pl.Series) -> tuple[Ids, pl.Series]:
    ids, labels = _encode_codes(column, column.to_physical().to_numpy().astype(np.intp))
    order = labels.arg_sort()
    return order.arg_sort().cast(pl.Int32).to_numpy().take(ids), labels.gather(order)


def as_lists(offsets: npt.NDArray[np.int64], values: npt.NDArray[np.generic]) -> pl.Series:
    """A List column over the buffers, without a copy."""
    return pl.Series(pa.LargeListArray.from_arrays(_as_arrow(offsets), _as_arrow(values)))


def _as_arrow(numbers: npt.NDArray[np.generic]) -> pa.Array:
    # `pa.array` imports pandas if it is installed, which takes longer than most searches.
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def decode_lists(ids: pl.Series, labels: pl.Series) -> pl.Series:
    """Replace the ids in a List column by their labels."""
    # A literal of the labels inside `eval` would be copied for every row.
    gather = pl.element().map_batches(labels.gather, labels.dtype, is_elementwise=True)
    return ids.list.eval(gather)
