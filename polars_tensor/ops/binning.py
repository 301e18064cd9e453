"""Turning wide measurements into items."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame, describe_row, forbid_clash, layout_of, schema_of
from polars_tensor.core.names import column, key
from polars_tensor.core.parameters import exact
from polars_tensor.ops.operand import Names, Operand, as_shown, first_repeat, name_list, str_only


def itemize(
    frame: Frame,
    bins: Mapping[str, Sequence[float]],
    *,
    item: str = "item",
    value: str = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Turn columns of measurements into items: one row, of value 1, per measurement.

    Edges `[0, 10]` of `tmax` make the items `tmax<0`, `tmax 0..10` and `tmax>=10`. A bin holds its
    left edge. A null or NaN measurement gives each of its column's items a null: unknown.

    Parameters
    ----------
    bins
        By column, the edges between its bins, in increasing order.
    item
        The name to give the dimension of items.
    value
        The name to give the value column.
    dims
        The columns that say what was measured, by default all that are not in `bins`.
    validate
        False skips the check that no two rows have the same labels.

    Examples
    --------
    >>> weather = pl.DataFrame({"day": [1, 2], "tmax": [10.0, None]})
    >>> weather.tensor.itemize({"tmax": [10]}).rows()
    [(1, 'tmax>=10', 1), (2, 'tmax<10', None), (2, 'tmax>=10', None)]
    """
    schema = schema_of(frame)
    if not isinstance(bins, Mapping) or not bins:
        raise TensorError(f"bins must be a dict of edges by column, got {bins!r}")
    measures = name_list("bins", [list(bins)], schema.names(), "column")
    if dims is None:
        dims = [name for name in schema if name not in measures]
        for name in dims:
            if schema[name].is_float():
                raise TensorError(
                    f"column {name!r} holds floats but has no bins; give it some, drop it, or "
                    "name it in dims=[...] to use it as a dimension"
                )
    kept: tuple[str, ...] = layout_of(frame, None, dims).dims
    forbid_clash(kept, [str_only("item", item), str_only("value", value)])

    # Each bin, and each column's "unknown", has a code. A small table then maps codes to rows.
    codes: dict[str, pl.Expr] = {}
    table: list[tuple[int, str, int | None]] = []
    for name in measures:
        edges, first = _edges(name, bins[name]), len(table)
        items = _item_names(name, edges)
        unknown = first + len(items)
        table += [(first + i, text, 1) for i, text in enumerate(items)]
        table += [(unknown, text, None) for text in items]
        code = (_bin(schema, name, edges) + first).fill_null(unknown)
        codes[f"code {first}"] = code.cast(pl.UInt32)
    meanings = pl.LazyFrame(
        table, {"code": pl.UInt32, key(item): pl.String, "value": pl.Int64}, orient="row"
    )

    rows = frame.lazy().select(*(column(schema, dim).alias(key(dim)) for dim in kept), **codes)
    cells = Operand(frame, rows, kept, value).with_labels_checked()
    if validate and kept:
        cells = cells.guarded(lambda rows: _check_distinct(rows, cells.keys))
    long = cells.rows.unpivot(list(codes), index=cells.keys, value_name="code")
    joined = long.join(meanings, on="code", maintain_order="left_right" if cells.eager else None)
    return cells.result(joined, [*kept, item])


def _check_distinct(rows: pl.DataFrame, on: Sequence[str]) -> None:
    if (row := first_repeat(rows, on)) is not None:
        raise TensorError(
            f"the labels ({describe_row(as_shown(rows), row)}) are repeated, so a measurement "
            "would fall in two bins; combine those rows first, or add the missing dimension"
        )


def _edges(name: str, given: object) -> list[Fraction]:
    parameter = f"bins[{name!r}]"
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise TensorError(f"{parameter} must be a list of edges, got {given!r}")
    edges = [exact(f"each edge in {parameter}", edge) for edge in given]
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise TensorError(f"{parameter} must be one or more increasing edges, got {given!r}")
    return edges


def _item_names(name: str, edges: Sequence[Fraction]) -> list[str]:
    texts = [str(edge if edge.denominator == 1 else float(edge)) for edge in edges]
    between = [f"{name} {low}..{high}" for low, high in pairwise(texts)]
    return [f"{name}<{texts[0]}", *between, f"{name}>={texts[-1]}"]


def _bin(schema: pl.Schema, name: str, edges: Sequence[Fraction]) -> pl.Expr:
    """The number of edges at or below each measurement."""
    values, dtype = column(schema, name), schema[name]
    if dtype.is_integer() or dtype == pl.Boolean:
        values = values.cast(pl.Int128)
        bounds = [pl.lit(max(-(2**126), min(math.ceil(e), 2**126)), pl.Int128) for e in edges]
    elif dtype.is_numeric() or dtype == pl.Null:
        # In the column's own precision, so that a Float32 0.7 is not below the edge 0.7.
        precision = dtype if dtype.is_float() else pl.Float64()
        values = values.cast(precision).fill_nan(None)
        bounds = [pl.lit(float(edge)).cast(precision) for edge in edges]
    else:
        raise TensorError(f"bins names {name!r}, whose dtype {dtype} is no number; cast it")
    return pl.sum_horizontal([values >= bound for bound in bounds], ignore_nulls=False)
