"""Arithmetic on values that never wraps, and sums that an unknown term makes unknown."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.model import describe_row
from polars_tensor.ops.cells import VALUE, Cells, as_shown

#: The value of the second operand, after a join.
OTHER = "other"

_MOST_LAZY_ROWS = 2**48


def number_type(*dtypes: pl.DataType, decimals: bool = False) -> pl.DataType:
    """The dtype to compute in. `decimals` is for sums, where Decimal arithmetic does not round."""
    if pl.UInt128 in dtypes:
        raise TensorError("UInt128 values cannot be widened; cast them to Int128 or Float64")
    scales = [dtype.scale for dtype in dtypes if isinstance(dtype, pl.Decimal)]
    if any(dtype.is_float() or dtype == pl.Null for dtype in dtypes) or (scales and not decimals):
        return pl.Float64()
    if scales:
        return pl.Decimal(38, max(scales))
    return pl.Int128() if pl.UInt64 in dtypes or pl.Int128 in dtypes else pl.Int64()


def scalar(parameter: str, number: object) -> tuple[int | float, pl.DataType]:
    """A Python or NumPy number, and the dtype that holds it."""
    if not isinstance(number, numbers.Real | Decimal):
        raise TensorError(f"{parameter} must be a number, got {number!r}")
    if not isinstance(number, numbers.Integral):
        return float(number), pl.Float64()
    bits = int(number).bit_length()
    if bits > 127:
        raise TensorError(f"{parameter} is too large for an integer; pass a float")
    return int(number), pl.Int64() if bits < 64 else pl.Int128()


def _values_in_memory(cells: Cells[Any]) -> pl.Series | None:
    if isinstance(cells.source, pl.DataFrame) and cells.value is not None:
        return cells.source.get_column(cells.value).alias(VALUE)
    return None


def may_be_unknown(cells: Cells[Any]) -> bool:
    values = _values_in_memory(cells)
    return cells.value is not None and (values is None or values.has_nulls())


def most_rows(cells: Cells[Any]) -> int:
    return cells.source.height if cells.eager else _MOST_LAZY_ROWS


def magnitude(cells: Cells[Any]) -> int:
    """A bound on the size of an integer operand's values. Other values cannot wrap."""
    dtype = cells.dtype(VALUE)
    if cells.value is None or not dtype.is_integer():
        return 1
    values = _values_in_memory(cells)
    ends: Sequence[Any]
    if values is None:
        ends = pl.select(low=dtype.min(), high=dtype.max()).row(0)  # type: ignore[attr-defined]
    else:
        ends = (values.min(), values.max())
    return max(abs(int(end or 0)) for end in ends)


def _limit(dtype: pl.DataType) -> int:
    return 2**63 if dtype == pl.Int64 else 2**127


def may_wrap(dtype: pl.DataType, bound: int) -> bool:
    """Whether results of at most this size could leave the dtype."""
    return dtype.is_integer() and bound >= _limit(dtype)


def unwrapped(exact: pl.Expr, estimate: pl.Expr, dtype: pl.DataType, on: Sequence[str]) -> pl.Expr:
    """An integer result, refused where it wrapped.

    Wrapping moves a result by a multiple of twice the dtype's limit, which is far more than the
    rounding error of the same arithmetic in floats, the `estimate`.
    """
    wrapped = (estimate - exact.cast(pl.Float64)).abs() >= float(_limit(dtype))

    def checked(columns: Sequence[pl.Series]) -> pl.Series:
        values, flags, *labels = columns
        if flags.any():
            cell = describe_row(as_shown(pl.DataFrame(labels)), flags.arg_true()[0])
            raise TensorError(
                f"the result overflows {dtype}{f' in the cell ({cell})' if cell else ''}; "
                "cast the value column to Float64" + (" or Int128" if dtype == pl.Int64 else "")
            )
        return values

    return pl.map_batches([exact, wrapped, *on], checked, dtype, is_elementwise=True)


def grouped(
    rows: pl.LazyFrame, on: Sequence[str], ordered: bool, **aggregates: pl.Expr
) -> pl.LazyFrame:
    """One row per group; with no column to group by, exactly one row."""
    if not on:
        return rows.select(**aggregates)
    return rows.group_by(on, maintain_order=ordered).agg(**aggregates)


def strict_sum(terms: pl.Expr, unknown: bool = True) -> pl.Expr:
    """A sum that is null if any term is. Polars' own would skip the nulls."""
    return pl.when(terms.null_count() == 0).then(terms.sum()) if unknown else terms.sum()


def sum_of_products(
    rows: pl.LazyFrame, on: Sequence[str], operands: Sequence[Cells[Any]], ordered: bool
) -> pl.LazyFrame:
    """By group, the sum of `VALUE` for one operand, or of `VALUE` times `OTHER` for two."""
    dtypes = [cells.dtype(VALUE) for cells in operands]
    dtype = number_type(*dtypes, decimals=len(operands) == 1)
    terms, estimates = (pl.col(VALUE).cast(to) for to in (dtype, pl.Float64))
    bound = most_rows(operands[0]) * magnitude(operands[0])
    if len(operands) == 2:
        terms *= pl.col(OTHER).cast(dtype)
        estimates *= pl.col(OTHER).cast(pl.Float64)
        # Products far out of range could cancel in floats, and hide that the sum is out too.
        in_range = estimates.abs() < 2.0 * _limit(dtype)
        estimates = pl.when(in_range.not_()).then(float("inf")).otherwise(estimates)
        bound *= magnitude(operands[1])
    total = strict_sum(pl.col(VALUE), any(map(may_be_unknown, operands)))
    if not may_wrap(dtype, bound):
        return grouped(rows.with_columns(terms), on, ordered, value=total)
    rows = rows.with_columns(terms, estimate=estimates)
    sums = grouped(rows, on, ordered, value=total, estimate=pl.col("estimate").sum())
    return sums.with_columns(value=unwrapped(pl.col(VALUE), pl.col("estimate"), dtype, on))


def join(
    left: Cells[Any], right: pl.LazyFrame, on: Sequence[str], how: Any, ordered: bool = True
) -> pl.LazyFrame:
    """Join on these columns. Order-0 tensors have none, and their one cell matches every row."""
    rows = left.rows
    if not on:
        on = ["everywhere"]
        rows, right = (side.with_columns(everywhere=pl.lit(0)) for side in (rows, right))
    order = left.left_order if ordered else None
    coalesce = True if how == "full" else None
    return rows.join(right, on=on, how=how, coalesce=coalesce, maintain_order=order)
