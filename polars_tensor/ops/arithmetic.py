"""Arithmetic on values that never wraps, and sums that an unknown term makes unknown."""

import numbers
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from math import prod
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import describe_row
from polars_tensor.ops.operand import VALUE, Operand, as_shown

#: The value of the second operand, after a join.
OTHER = "other"

Combine = Callable[[Any, Any], Any]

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


def _values_in_memory(cells: Operand[Any]) -> pl.Series | None:
    if isinstance(cells.source, pl.DataFrame) and cells.value is not None:
        return cells.source.get_column(cells.value).alias(VALUE)
    return None


def may_be_unknown(cells: Operand[Any]) -> bool:
    values = _values_in_memory(cells)
    return cells.value is not None and (values is None or values.has_nulls())


def may_be_negative(cells: Operand[Any]) -> bool:
    values = _values_in_memory(cells)
    least: Any = -1 if values is None else values.min()
    return cells.value is not None and least is not None and least < 0


def most_rows(cells: Operand[Any]) -> int:
    return cells.source.height if cells.eager else _MOST_LAZY_ROWS


@cache
def integer_range(dtype: Any) -> tuple[int, int]:
    low, high = pl.select(low=dtype.min(), high=dtype.max()).row(0)
    return low, high


def magnitude(cells: Operand[Any]) -> int:
    """A bound on the size of an integer operand's values. Other values cannot wrap."""
    dtype = cells.dtype(VALUE)
    if cells.value is None or not dtype.is_integer():
        return 1
    values = _values_in_memory(cells)
    return max(map(abs, integer_range(dtype))) if values is None else _largest(values)


def _largest(integers: pl.Series) -> int:
    ends: Sequence[Any] = (integers.min(), integers.max())
    return max(abs(int(end or 0)) for end in ends)


def _limit(dtype: pl.DataType) -> int:
    return 2**63 if dtype == pl.Int64 else 2**127


def may_wrap(dtype: pl.DataType, bound: int) -> bool:
    """Whether results of at most this size could leave the dtype."""
    return dtype.is_integer() and bound >= _limit(dtype)


def _refuse_overflow(
    overflowed: pl.Series, labels: Sequence[pl.Series], dtype: pl.DataType
) -> None:
    if overflowed.any():
        cell = describe_row(as_shown(pl.DataFrame(labels)), overflowed.arg_true()[0])
        raise TensorError(
            f"the result overflows {dtype}{f' in the cell ({cell})' if cell else ''}; "
            "cast the value column to Float64" + (" or Int128" if dtype == pl.Int64 else "")
        )


def _wrapped(exact: pl.Series, estimate: pl.Series) -> pl.Series:
    """Where an integer result wrapped.

    Wrapping moves a result by a multiple of twice the dtype's limit, which is far more than the
    rounding error of the same arithmetic in floats, the `estimate`.
    """
    return (estimate - exact.cast(pl.Float64)).abs() >= float(_limit(exact.dtype))


def without_wrapping(
    combine: Combine, ours: pl.Expr, theirs: pl.Expr, dtype: pl.DataType, on: Sequence[str]
) -> pl.Expr:
    """A sum, difference or product of two integer columns, refused where it leaves `dtype`."""

    def checked(columns: Sequence[pl.Series]) -> pl.Series:
        left, right, *labels = columns
        exact: pl.Series = combine(left, right)
        # The largest operands usually show that nothing wrapped, which spares the floats.
        largest = _largest(left), _largest(right)
        if may_wrap(dtype, max(combine(largest[0], sign * largest[1]) for sign in (1, -1))):
            estimate = combine(left.cast(pl.Float64), right.cast(pl.Float64))
            _refuse_overflow(_wrapped(exact, estimate), labels, dtype)
        return exact

    operands = [ours.cast(dtype), theirs.cast(dtype)]
    return pl.map_batches([*operands, *on], checked, dtype, is_elementwise=True)


def product(dtype: pl.DataType, bound: int, on: Sequence[str]) -> pl.Expr:
    """`VALUE` times `OTHER`, whose size is at most `bound` if they are integers."""
    if may_wrap(dtype, bound):
        return without_wrapping(operator.mul, pl.col(VALUE), pl.col(OTHER), dtype, on).alias(VALUE)
    return pl.col(VALUE).cast(dtype) * pl.col(OTHER).cast(dtype)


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
    rows: pl.LazyFrame, on: Sequence[str], operands: Sequence[Operand[Any]], ordered: bool
) -> pl.LazyFrame:
    """By group, the sum of `VALUE` for one operand, or of `VALUE` times `OTHER` for two."""
    dtypes = [cells.dtype(VALUE) for cells in operands]
    dtype = number_type(*dtypes, decimals=len(operands) == 1)
    bound = prod(map(magnitude, operands))
    terms = product(dtype, bound, on) if len(operands) == 2 else pl.col(VALUE).cast(dtype)
    rows, unknown = rows.with_columns(terms), any(map(may_be_unknown, operands))
    if not may_wrap(dtype, most_rows(operands[0]) * bound):
        return grouped(rows, on, ordered, value=strict_sum(pl.col(VALUE), unknown))

    # No sum of Int64 terms can leave Int128. Wider terms need an estimate to show that one did.
    totals = {VALUE: strict_sum(pl.col(VALUE), unknown)}
    if dtype == pl.Int128:
        totals["estimate"] = pl.col(VALUE).cast(pl.Float64).sum()

    def narrowed(columns: Sequence[pl.Series]) -> pl.Series:
        wide = columns[0]
        narrow = wide.cast(dtype, strict=False)
        if dtype == pl.Int128:
            _refuse_overflow(_wrapped(wide, columns[1]), columns[2:], dtype)
        elif narrow.null_count() > wide.null_count():
            _refuse_overflow(narrow.is_null() & wide.is_not_null(), columns[1:], dtype)
        return narrow

    sums = grouped(rows.cast({VALUE: pl.Int128}), on, ordered, **totals)
    return sums.with_columns(pl.map_batches([*totals, *on], narrowed, dtype, is_elementwise=True))


def join(
    left: Operand[Any], right: pl.LazyFrame, on: Sequence[str], how: Any, ordered: bool = True
) -> pl.LazyFrame:
    """Join on these columns. Order-0 tensors have none, and their one cell matches every row."""
    rows = left.rows
    if not on:
        on = ["everywhere"]
        rows, right = (side.with_columns(everywhere=pl.lit(0)) for side in (rows, right))
    order = left.left_order if ordered else None
    coalesce = True if how == "full" else None
    return rows.join(right, on=on, how=how, coalesce=coalesce, maintain_order=order)
