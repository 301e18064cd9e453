"""Seeing a tensor as a matrix, or as fibres."""

from dataclasses import replace

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.model import Frame, forbid_clash
from polars_tensor.ops.arithmetic import grouped
from polars_tensor.ops.cells import (
    VALUE,
    Names,
    key,
    keys,
    read,
    read_valued,
    schema_of,
)

_COLUMN = "column"


def unfold(
    frame: Frame, dim: str, *, value: str | None = "value", dims: Names | None = None
) -> Frame:
    """Make a matrix on `dim` and `column`, a struct of the other dimensions. Nulls stay.

    Args:
        dim: The dimension that labels the rows of the matrix.
        value: The value column, or None if every row is a 1.
        dims: The dimensions, by default all other columns.

    >>> sold = pl.DataFrame({"store": [1], "item": ["x"], "month": [7], "value": [5]})
    >>> sold.tensor.unfold("item").rows()
    [('x', {'store': 1, 'month': 7}, 5)]
    """
    cells = read(frame, value, dims)
    rest: list[str] = cells.others([cells.dimension("dim", dim)])
    if not rest:
        raise TensorError(f"unfold needs a dimension besides {dim!r}, to make the columns from")
    forbid_clash([dim, cells.value_name], [_COLUMN])
    packed = pl.struct(pl.col(key(name)).alias(name) for name in rest)
    return cells.result(cells.rows.with_columns(packed.alias(key(_COLUMN))), [dim, _COLUMN])


def fold(frame: Frame, *, value: str | None = "value", dims: Names | None = None) -> Frame:
    """Undo `unfold`: make each field of `column` a dimension again, in its place. Nulls stay.

    Args:
        value: The value column, or None if every row is a 1.
        dims: The dimensions, by default all other columns. `column` always counts as one.

    >>> sold = pl.DataFrame({"store": [1], "item": ["x"], "month": [7], "value": [5]})
    >>> sold.tensor.unfold("store").tensor.fold().equals(sold)
    True
    """
    packed = schema_of(frame).get(_COLUMN)
    if not isinstance(packed, pl.Struct):
        raise TensorError(f"fold needs a struct column named {_COLUMN!r}, as unfold makes")
    fields = [field.name for field in packed.fields]
    if dims is not None:
        named = [dims] if isinstance(dims, str) else list(dims)
        dims = [name for name in dict.fromkeys([*named, _COLUMN]) if name not in fields]
    cells = read(frame, value, dims)
    forbid_clash(cells.others([_COLUMN]), fields)
    unpacked = [pl.col(key(_COLUMN)).struct[i].alias(key(name)) for i, name in enumerate(fields)]
    folded = [name for old in cells.dims for name in (fields if old == _COLUMN else [old])]
    cells = replace(cells, rows=cells.rows.with_columns(unpacked), dims=tuple(folded))
    return cells.result(cells.with_labels_checked().rows)


def fibers(
    frame: Frame,
    dim: str,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Give one row per fibre along `dim`: the other labels, then its labels and values as lists.

    Both lists are in label order, and hold the cells that have a row, nulls included.

    Args:
        dim: The dimension that the fibres run along.
        value: The value column, or None if every distinct row is a 1.
        dims: The dimensions, by default all other columns.
        validate: False skips the check for repeated cells.

    >>> sold = pl.DataFrame({"store": [1, 1, 2], "item": ["y", "x", "y"], "value": [3, 4, 1]})
    >>> sold.tensor.fibers("item").rows()
    [(1, ['x', 'y'], [4, 3]), (2, ['y'], [1])]
    """
    cells = read_valued(frame, value, dims, validate)
    rest: list[str] = cells.others([cells.dimension("dim", dim)])
    lists = {name: pl.col(name).sort_by(key(dim)).implode() for name in (key(dim), VALUE)}
    rows = grouped(cells.rows, keys(rest), cells.eager, **lists)
    return cells.result(rows if rest else rows.filter(pl.col(VALUE).list.len() > 0), [*rest, dim])
