"""Columns to the kernel and back through Arrow's buffers, which copies nothing."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa

from polars_tensor.kernel.native import Loan, ffi

#: Gives, for each id in some lists, the entry of a table whose entries have this many bytes. With a
#: NULL table it gives the ids.
LookUp = Callable[[Any, int], npt.NDArray[np.uint8]]

_VIEW_BYTES = 16
#: Lending a chunk costs about as much as copying this many rows.
_CHUNK_ROWS = 1000
_PLAIN = frozenset(
    {pl.Int32, pl.UInt32, pl.Int64, pl.UInt64, pl.Float32, pl.Float64}
    | {pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.String, pl.Binary}
)


def lend_column(column: pl.Series, loan: Loan) -> dict[str, Any]:
    """The fields of a `pt_column`, for numbers, dates or text with no nulls."""
    if (column.n_chunks() - 1) * _CHUNK_ROWS > len(column):
        column = column.rechunk()
    arrow = pa.chunked_array(column)
    width, start, pieces = _width(arrow.type), 0, []
    for chunk in arrow.chunks:
        _, values, *texts = (
            loan.array("uint8_t", np.frombuffer(buffer or b"", np.uint8))
            for buffer in chunk.buffers()
        )
        if len(chunk):
            starts = loan.sequence("uint8_t *", texts)
            pieces.append((start, start + len(chunk), values + chunk.offset * width, starts))
            start += len(chunk)
    return {
        "pieces": loan.sequence("pt_piece", pieces),
        "n_pieces": len(pieces),
        "width": width,
        "n_rows": start,
    }


def _width(dtype: pa.DataType) -> int:
    is_view = pa.types.is_string_view(dtype) or pa.types.is_binary_view(dtype)
    return _VIEW_BYTES if is_view else int(dtype.byte_width)


def detached(column: pl.Series) -> pl.Series:
    """With copies of its texts. Those taken from a larger column keep all of that in memory."""
    return column + "" if column.dtype == pl.String else column


def as_lists(offsets: npt.NDArray[np.int64], values: npt.NDArray[np.generic]) -> pl.Series:
    """A List column over the buffers."""
    flat = _array(pa.from_numpy_dtype(values.dtype), len(values), np.ascontiguousarray(values))
    return _lists(offsets, flat)


def lists_of(
    offsets: npt.NDArray[np.int64], labels: pl.Series | None, look_up: LookUp
) -> pl.Series:
    """A List column of the labels that some ids stand for, or of the ids as Int32."""
    n_values = int(offsets[-1])
    if labels is not None and len(labels) and _is_plain(labels):
        table = pa.chunked_array(labels.rechunk()).chunk(0)
        return _lists(offsets, _looked_up(table, n_values, look_up))
    ids = _lists(offsets, _array(pa.int32(), n_values, look_up(ffi.NULL, 4)))
    return ids if labels is None else decode_lists(ids, labels)


def decode_lists(ids: pl.Series, labels: pl.Series) -> pl.Series:
    """Replace the ids in a List column by their labels."""
    # A literal of the labels inside `eval` would be copied for every row.
    gather = pl.element().map_batches(labels.gather, labels.dtype, is_elementwise=True)
    return ids.list.eval(gather)


def _is_plain(labels: pl.Series) -> bool:
    """If so, the kernel can copy each label's bytes, or those of each of its fields."""
    if labels.has_nulls():
        return False
    if isinstance(labels.dtype, pl.Struct):
        return all(map(_is_plain, labels.struct.unnest()))
    return type(labels.dtype) in _PLAIN


def _looked_up(table: pa.Array, n_values: int, look_up: LookUp) -> pa.Array:
    if pa.types.is_struct(table.type):
        fields = [_looked_up(field, n_values, look_up) for field in table.flatten()]
        return pa.Array.from_buffers(table.type, n_values, [None], children=fields)
    _, values, *texts = table.buffers()
    width = _width(table.type)
    found = look_up(ffi.from_buffer(values) + table.offset * width, width)
    return _array(table.type, n_values, found, *texts)


def _array(dtype: pa.DataType, length: int, *buffers: Any) -> pa.Array:
    # `pa.array` imports pandas if it is installed, which takes longer than most searches.
    return pa.Array.from_buffers(dtype, length, [None, *map(pa.py_buffer, buffers)])


def _lists(offsets: npt.NDArray[np.int64], values: pa.Array) -> pl.Series:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64))]
    dtype = pa.large_list(values.type)
    lists = pa.Array.from_buffers(dtype, len(offsets) - 1, buffers, children=[values])
    # Given the array itself, Polars imports pyarrow.compute, which takes longer than most searches.
    return pl.Series(SimpleNamespace(__arrow_c_array__=lists.__arrow_c_array__))
