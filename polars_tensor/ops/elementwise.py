"""Cell-by-cell arithmetic between two tensors, where an absent cell is 0."""

import operator
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame, few, schema_of
from polars_tensor.ops.alignment import matched_to, united
from polars_tensor.ops.arithmetic import (
    OTHER,
    Combine,
    join,
    magnitude,
    may_be_unknown,
    may_wrap,
    number_type,
    product,
    scalar,
    without_wrapping,
)
from polars_tensor.ops.operand import VALUE, AnyFrame, Names, Operand, read_valued


def add(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Add two tensors, cell by cell. The result has a row where either has one.

    An absent cell is 0, and a null makes the cell null.

    Parameters
    ----------
    other
        A tensor on the same dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> stock = pl.DataFrame({"item": ["x", "y"], "value": [5, 7]})
    >>> stock.tensor.add(pl.DataFrame({"item": ["y"], "value": [1]})).rows()
    [('x', 5), ('y', 8)]
    """
    return _on_union(*same_shape("add", frame, other, value, dims, validate), operator.add)


def subtract(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Subtract `other`, cell by cell. The result has a row where either has one.

    An absent cell is 0, and a null makes the cell null. Unsigned values become signed.

    Parameters
    ----------
    other
        A tensor on the same dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> stock = pl.DataFrame({"item": ["x"], "value": [5]})
    >>> stock.tensor.subtract(pl.DataFrame({"item": ["y"], "value": [1]})).rows()
    [('x', 5), ('y', -1)]
    """
    return _on_union(*same_shape("subtract", frame, other, value, dims, validate), operator.sub)


def maximum(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Take the larger value, cell by cell. The result has a row where either has one.

    An absent cell is 0. A null makes the cell null, and a NaN makes it NaN.

    Parameters
    ----------
    other
        A tensor on the same dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> gains = pl.DataFrame({"item": ["x", "y"], "value": [-5, 7]})
    >>> gains.tensor.maximum(pl.DataFrame({"item": ["y"], "value": [9]})).rows()
    [('x', 0), ('y', 9)]
    """
    left, right = same_shape("maximum", frame, other, value, dims, validate)
    return _on_union(left, right, _choose(operator.ge), grows=False)


def minimum(
    frame: Frame,
    other: AnyFrame,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Take the smaller value, cell by cell. The result has a row where either has one.

    An absent cell is 0. A null makes the cell null, and a NaN makes it NaN.

    Parameters
    ----------
    other
        A tensor on the same dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> stock = pl.DataFrame({"item": ["x", "y"], "value": [5, 7]})
    >>> stock.tensor.minimum(pl.DataFrame({"item": ["y"], "value": [1]})).rows()
    [('x', 0), ('y', 1)]
    """
    left, right = same_shape("minimum", frame, other, value, dims, validate)
    return _on_union(left, right, _choose(operator.le), grows=False)


def multiply(
    frame: Frame,
    other: AnyFrame | float,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Multiply cell by cell. The result has a row where both have one.

    A null makes the cell null, but an absent cell times anything is absent.

    Parameters
    ----------
    other
        A number, or a tensor on all or some of the dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> sold = pl.DataFrame({"store": [1, 2], "item": ["x", "x"], "value": [5, 7]})
    >>> sold.tensor.multiply(pl.DataFrame({"item": ["x"], "value": [10]})).rows()
    [(1, 'x', 50), (2, 'x', 70)]
    """
    left = read_valued(frame, value, dims, validate)
    if isinstance(other, AnyFrame):
        right = _operand("multiply", left, other, dims, validate, broadcast=True)
        rows = join(left, _matched(left, right), right.keys, "inner")
        other_dtype, other_size = right.dtype(VALUE), magnitude(right)
    else:
        number, other_dtype = scalar("other, if not a Polars frame,", other)
        rows = left.rows.with_columns(pl.lit(number, other_dtype).alias(OTHER))
        other_size = abs(number) if isinstance(number, int) else 1
    return left.result(
        products(left, rows, other_dtype, other_size), streaming=_is_broadcast(left, other)
    )


def divide(
    frame: Frame,
    other: AnyFrame | float,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Divide cell by cell, in Float64. The result has a row where `frame` has one.

    0 over any number is 0, and anything else over 0 or an absent cell is infinite. A null makes
    the cell null, but an absent cell over anything is absent.

    Parameters
    ----------
    other
        A number, or a tensor on all or some of the dimensions.
    value
        The value column of both, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> late = pl.DataFrame({"item": ["x", "y", "z"], "value": [1, 0, -2]})
    >>> late.tensor.divide(pl.DataFrame({"item": ["x"], "value": [4]})).rows()
    [('x', 0.25), ('y', 0.0), ('z', -inf)]
    """
    left = read_valued(frame, value, dims, validate)
    top, bottom = pl.col(VALUE).cast(pl.Float64), pl.col(OTHER).cast(pl.Float64)
    if isinstance(other, AnyFrame):
        right = _operand("divide", left, other, dims, validate, broadcast=True)
        marked, bottom = _absent_as_zero(right, _matched(left, right), OTHER, pl.Float64())
        rows = join(left, marked, right.keys, "left")
    else:
        number, _ = scalar("other, if not a Polars frame,", other)
        rows = left.rows.with_columns(pl.lit(float(number)).alias(OTHER))
    # Adding a column of zeros turns -0.0 into 0. It also keeps Polars from multiplying by a
    # constant's reciprocal, which makes 49 / 49 less than 1.
    bottom += top.is_null().cast(pl.Float64)
    quotient = pl.when((top == 0) & bottom.is_not_null()).then(0.0).otherwise(top / bottom)
    return left.result(rows.with_columns(value=quotient), streaming=_is_broadcast(left, other))


def _is_broadcast(left: Operand[Any], other: AnyFrame | float) -> bool:
    """Streaming speeds up an ordered join with a small table, but slows one with a large table."""
    return isinstance(other, AnyFrame) and any(dim not in schema_of(other) for dim in left.dims)


def products(
    left: Operand[Any], rows: pl.LazyFrame, other_dtype: pl.DataType, other_size: int
) -> pl.LazyFrame:
    """`rows` with `VALUE` times `OTHER` as its value."""
    dtype = number_type(left.dtype(VALUE), other_dtype)
    return rows.with_columns(product(dtype, magnitude(left) * other_size, left.keys))


def same_shape(
    name: str, frame: Frame, other: AnyFrame, value: str | None, dims: Names | None, validate: bool
) -> tuple[Operand[Frame], Operand[Any]]:
    """Two operands on the same dimensions."""
    left = read_valued(frame, value, dims, validate)
    if not isinstance(other, AnyFrame):
        raise TensorError(
            f"{name} needs a Polars frame as `other`, got {type(other).__name__}; a number would "
            "reach every absent cell, so use complete() and then with_columns for that"
        )
    return left, _operand(name, left, other, dims, validate, broadcast=False)


def _operand(
    name: str, left: Operand[Any], other: Any, dims: Names | None, validate: bool, broadcast: bool
) -> Operand[Any]:
    columns = [n for n in schema_of(other) if n != left.value]
    shared = [dim for dim in left.dims if dim in columns]
    # With `dims`, other columns are ignored, unless one could be a dimension under another name.
    partial = len(shared) < len(left.dims)
    strays = len(shared) < len(columns) and (dims is None or partial)
    if strays or (partial and not broadcast):
        raise TensorError(
            f"the dimensions of the operands differ: {few(left.dims)} and {few(columns)}; {name} "
            f"needs `other` on {'all or some of ' if broadcast else ''}the same dimensions, with "
            "the same value column, so rename or project one of them"
        )
    return read_valued(other, left.value, shared, validate)


def _matched(left: Operand[Any], right: Operand[Any]) -> pl.LazyFrame:
    return matched_to(left, right, right.dims).rows.rename({VALUE: OTHER})


def _absent_as_zero(
    cells: Operand[Any], rows: pl.LazyFrame, name: str, dtype: pl.DataType
) -> tuple[pl.LazyFrame, pl.Expr]:
    """Rows to join, and their values after it. A join makes absent cells look like unknown ones."""
    values, zero = pl.col(name).cast(dtype), pl.lit(0).cast(dtype)
    if not may_be_unknown(cells):
        return rows, values.fill_null(zero)
    mark = f"has {name}"
    marked = rows.with_columns(pl.lit(True).alias(mark))
    return marked, pl.when(pl.col(mark)).then(values).otherwise(zero)


def _choose(prefer: Combine) -> Combine:
    def chosen(ours: pl.Expr, theirs: pl.Expr) -> pl.Expr:
        nan = ours.cast(pl.Float64).is_nan(), theirs.cast(pl.Float64).is_nan()
        keep = nan[0] | (prefer(ours, theirs) & ~nan[1])
        known = ours.is_not_null() & theirs.is_not_null()
        return pl.when(known).then(pl.when(keep).then(ours).otherwise(theirs))

    return chosen


def _on_union(
    left: Operand[Frame], right: Operand[Any], combine: Combine, grows: bool = True
) -> Frame:
    dtype = number_type(left.dtype(VALUE), right.dtype(VALUE), decimals=True)
    left, right = united(left, right)
    our_rows, ours = _absent_as_zero(left, left.rows, VALUE, dtype)
    their_rows, theirs = _absent_as_zero(right, right.rows.rename({VALUE: OTHER}), OTHER, dtype)
    combined = combine(ours, theirs)
    if grows and may_wrap(dtype, magnitude(left) + magnitude(right)):
        combined = without_wrapping(combine, ours, theirs, dtype, left.keys)
    rows = _full_join(left.with_rows(our_rows), their_rows)
    return left.result(rows.with_columns(value=combined))


def _full_join(left: Operand[Any], right: pl.LazyFrame) -> pl.LazyFrame:
    if not left.eager:
        return join(left, right, left.keys, "full")
    # The left rows in order, then the rest. Asking a full join for that order costs twice as much.
    numbered = right.with_row_index("row").collect(engine="in-memory")
    matched = join(left, numbered.lazy(), left.keys, "left").collect(engine="in-memory")
    unmatched = pl.repeat(True, numbered.height, eager=True)
    unmatched.scatter(matched["row"].drop_nulls(), False)
    return pl.concat([matched, numbered.filter(unmatched)], how="diagonal").lazy()
