"""Choosing cells and dimensions: selection and projection."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import as_labels
from polars_tensor.core.model import (
    Frame,
    check_labels,
    describe_row,
    layout_of,
    require_names,
    schema_of,
)
from polars_tensor.core.names import column, key, keys
from polars_tensor.core.parameters import Piped
from polars_tensor.ops.arithmetic import grouped, number_type, sum_of_products
from polars_tensor.ops.operand import (
    VALUE,
    Names,
    Operand,
    as_shown,
    first_repeat,
    like,
    name_list,
    read,
    read_valued,
)


def sel(
    frame: Frame,
    /,
    *predicates: Piped,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = False,
    **labels: Any,
) -> Frame:
    """Keep the cells that meet every condition. All dimensions stay.

    Null values stay, unless a predicate on the value drops them, as in `filter`.

    Parameters
    ----------
    *predicates
        Boolean expressions, or dicts like `labels` for any other dimension name.
    value
        The value column, or None if every row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        True refuses repeated cells, which otherwise pass through.
    **labels
        By dimension, one label or several. A label that does not occur selects nothing.

    Examples
    --------
    >>> sales = pl.DataFrame({"item": ["a", "b", "c"], "month": [1, 1, 7], "value": [5, 6, 7]})
    >>> sales.tensor.sel(item=["a", "c"], month=7).rows()
    [('c', 7, 7)]
    """
    layout = layout_of(frame, value, dims)
    conditions = []
    for given in (*predicates, labels):
        if isinstance(given, pl.Expr):
            conditions.append(given)
        elif isinstance(given, Mapping):
            require_names("sel", given, layout.dims)
            conditions += [_among(layout.schema, dim, chosen) for dim, chosen in given.items()]
        else:
            raise TensorError(f"sel takes Polars expressions and dicts of labels, got {given!r}")
    rows = frame.lazy().filter(*conditions) if conditions else frame.lazy()
    try:
        rows.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise TensorError(f"a predicate of sel does not fit the frame: {_cause(error)}") from error
    order = [name for name in layout.schema if name in layout.columns]
    if isinstance(frame, pl.DataFrame):
        check_labels(frame, layout.dims)
        if not validate:
            return like(frame, rows.select(column(layout.schema, name) for name in order))
    kept = read(rows, value, dims, validate)
    columns = [pl.col(VALUE if name == value else key(name)).alias(name) for name in order]
    return like(frame, kept.rows.select(columns))


def _cause(error: Exception) -> str:
    """Polars' message, without the query plan that follows it."""
    return str(error).partition("\n")[0]


def _among(schema: pl.Schema, dim: str, chosen: object) -> pl.Expr:
    labels = as_labels(dim, chosen, schema[dim]).drop_nulls()
    return column(schema, dim).is_in(labels.implode())


def project(
    frame: Frame,
    /,
    *keep: Piped,
    agg: Literal["sum"] | pl.Expr | None = None,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Keep some dimensions, and drop the others.

    With `agg`, every row takes part, so this is also the way to combine repeated cells.

    Parameters
    ----------
    *keep
        The dimensions of the result, in order.
    agg
        What to do with cells that land on one. None makes that an error. "sum" adds them, and is
        null if one of them is. A Polars aggregation, such as `pl.col("value").mean()`, sees the
        rows that are present, and treats nulls and overflow in Polars' own way.
    value
        The value column, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check that no two cells land on one.

    Examples
    --------
    >>> sales = pl.DataFrame({"item": ["a", "a", "b"], "month": [1, 7, 7], "value": [5, 6, 7]})
    >>> sales.tensor.project("item", agg="sum").rows()
    [('a', 11), ('b', 7)]
    """
    schema = schema_of(frame)
    if dims is None and value is not None:
        # A float column that is not kept is no dimension, though `agg` may use it as a weight.
        named = name_list("project", keep, schema.names(), "column")
        dims = [n for n in schema if n != value and (n in named or not _is_measure(schema[n]))]
    cells = read_valued(frame, value, dims)
    kept = name_list("project", keep, cells.dims)
    if agg is None:
        return _project_distinct(cells, kept, validate)
    if isinstance(agg, pl.Expr):
        return _project_by(cells, kept, agg)
    if not (isinstance(agg, str) and agg == "sum"):
        raise TensorError(f"agg must be 'sum', a Polars expression or None, got {agg!r}")
    return cells.result(sum_of_products(cells.rows, keys(kept), [cells], cells.eager), kept)


def _is_measure(dtype: pl.DataType) -> bool:
    return dtype.is_float() or dtype in (pl.List, pl.Array, pl.Object)


def _project_distinct(cells: Operand[Frame], kept: list[str], validate: bool) -> Frame:
    def check(rows: pl.DataFrame) -> None:
        if (row := first_repeat(rows, keys(kept))) is not None:
            raise TensorError(
                f"projecting on {kept} makes a repeated cell: two cells land on "
                f"({describe_row(as_shown(rows), row)}); combine them with agg='sum' or an "
                "expression, or select one label of each dropped dimension first"
            )

    cells = cells.with_rows(cells.rows.select(*keys(kept), VALUE))
    rows = (cells.guarded(check) if validate else cells).rows
    return cells.result(rows.drop(VALUE) if cells.value is None and kept else rows, kept)


def _project_by(cells: Operand[Frame], kept: list[str], agg: pl.Expr) -> Frame:
    # `agg` speaks of the user's columns, so they keep their names here.
    if cells.value is None:
        rows = cells.rows.select(pl.col(key(dim)).alias(dim) for dim in cells.dims)
    else:
        rows = cells.source.lazy()
        if cells.dtype(VALUE).is_integer():
            values = column(rows.collect_schema(), cells.value)
            rows = rows.with_columns(values.cast(number_type(cells.dtype(VALUE))))
    schema = rows.collect_schema()
    unused = "_" * max(map(len, schema))
    groups = {unused + key(dim): column(schema, dim) for dim in kept}
    rows = rows.with_columns(**groups)
    try:
        outputs = rows.group_by(pl.lit(0).alias(unused + "_")).agg(agg).collect_schema().dtypes()
    except pl.exceptions.PolarsError as error:
        raise TensorError(f"agg does not fit the frame: {_cause(error)}") from error
    if len(outputs) != 2 or not (outputs[1].is_numeric() or outputs[1] in (pl.Boolean, pl.Null)):
        raise TensorError("agg must give one number per cell, as pl.col('value').mean() does")
    rows = grouped(rows, list(groups), cells.eager, **{unused + VALUE: agg})
    rows = rows.rename({unused + name: name for name in (*keys(kept), VALUE)})
    return cells.result(replace(cells, rows=rows).with_labels_checked().rows, kept)
