"""Turning wide measurements and categories into items."""

import math
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import collect_columns, on_all_rows
from polars_tensor.core.memory import require_room, row_bytes
from polars_tensor.core.model import Frame, describe_row, forbid_clash, layout_of, schema_of
from polars_tensor.core.names import column, key, series
from polars_tensor.core.parameters import exact, whole
from polars_tensor.ops.operand import Names, Operand, as_shown, first_repeat, name_list, str_only

#: A column's edges, its number of quantile bins, or None for its categories.
Way = list[Fraction] | int | None


def itemize(
    frame: Frame,
    bins: Mapping[str, Sequence[float] | int | None],
    *,
    item: str = "item",
    value: str = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Turn columns of measurements or categories into items: one row, of value 1, for each.

    Edges `[0, 10]` of `tmax` make the items `tmax<0`, `tmax 0..10` and `tmax>=10`. A bin holds its
    left edge. Categories make items such as `cabin=first`. A null or NaN gives each of its
    column's items a null: unknown. Refuses a result that cannot fit in memory.

    Parameters
    ----------
    bins
        By column: the edges between its bins, in increasing order; or a number of bins with about
        as many rows each, which ties may make fewer; or None for an item per category.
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
    >>> people = pl.DataFrame({"id": [1, 2], "cabin": ["first", "third"], "age": [3, 40]})
    >>> people.tensor.itemize({"cabin": None, "age": 2})["item"].to_list()
    ['cabin=first', 'cabin=third', 'age<40', 'age>=40']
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

    ways = {name: _way(name, bins[name], schema[name]) for name in measures}
    if all(isinstance(way, list) for way in ways.values()):
        return _itemized(frame, ways, kept, item, value, validate)
    if not kept:
        raise TensorError(
            "no column says which row an item came from; add one with with_row_index('basket')"
        )
    # Categories and quantiles depend on the data, which a lazy plan may read only on collect.
    result = {**{dim: schema[dim] for dim in kept}, item: pl.String, value: pl.Int64}
    return on_all_rows(
        frame, lambda rows: _itemized(rows, ways, kept, item, value, validate), result
    )


def _itemized(
    frame: Frame,
    ways: Mapping[str, Way],
    kept: tuple[str, ...],
    item: str,
    value: str,
    validate: bool,
) -> Frame:
    # Each item, and each column's "unknown", has a code. A small table then maps codes to rows.
    schema: pl.Schema = frame.collect_schema()
    codes: dict[str, pl.Expr] = {}
    table: list[tuple[int, str, int | None]] = []
    n_cells: list[pl.Expr] = []
    for name, way in ways.items():
        if way is None:
            items, positions = _categories(collect_columns(frame, [name]), column(schema, name))
        else:
            edges = (
                way if isinstance(way, list) else _quantiles(collect_columns(frame, [name]), way)
            )
            items, positions = _item_names(name, edges), _bin(schema, name, edges)
        first = len(table)
        unknown = first + len(items)
        table += [(first + i, text, 1) for i, text in enumerate(items)]
        table += [(unknown, text, None) for text in items]
        if items:
            codes[f"code {first}"] = (positions + first).fill_null(unknown).cast(pl.UInt32)
            n_unknown = (pl.col(f"code {first}") == unknown).sum().cast(pl.Int64)
            n_cells.append(n_unknown * (len(items) - 1) + pl.len())
    counts = Counter(text for _, text, present in table if present)
    if twice := [text for text, n in counts.items() if n > 1]:
        raise TensorError(f"two columns make the item {twice[0]!r}; rename one of them")
    codes = codes or {"code 0": pl.lit(None, pl.UInt32)}
    meanings = pl.LazyFrame(
        table, {"code": pl.UInt32, key(item): pl.String, "value": pl.Int64}, orient="row"
    )

    rows = frame.lazy().select(*(column(schema, dim).alias(key(dim)) for dim in kept), **codes)
    cells = Operand(frame, rows, kept, value).with_labels_checked()
    if validate and kept:
        cells = cells.guarded(lambda rows: _check_distinct(rows, cells.keys))
    width = 2 * row_bytes([*(schema[dim] for dim in kept), pl.String, pl.Int64, pl.Int64])

    def check_size(rows: pl.DataFrame) -> None:
        advice = "a null makes a cell for each of its column's items, so drop or fill the nulls"
        require_room("itemize", sum(rows.select(each).item() for each in n_cells), width, advice)

    # Unless the check for repeats holds all the rows anyway, a lazy plan goes on streaming.
    cells = cells.guarded(check_size, by_batch=not validate)
    long = cells.rows.unpivot(list(codes), index=cells.keys, value_name="code")
    joined = long.join(meanings, on="code", maintain_order="left_right" if cells.eager else None)
    return cells.result(joined, [*kept, item])


def _check_distinct(rows: pl.DataFrame, on: Sequence[str]) -> None:
    if (row := first_repeat(rows, on)) is not None:
        raise TensorError(
            f"the labels ({describe_row(as_shown(rows), row)}) are repeated, so a measurement "
            "would fall in two bins; combine those rows first, or add the missing dimension"
        )


def _way(name: str, given: object, dtype: pl.DataType) -> Way:
    parameter = f"bins[{name!r}]"
    if given is None:
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            raise TensorError(f"bins names {name!r}, whose dtype {dtype} has no text; cast it")
        return None
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise TensorError(
            f"bins names {name!r}, whose dtype {dtype} is no number; cast it, or give None for an "
            "item per category"
        )
    if isinstance(given, numbers.Integral):
        return whole(f"{parameter}, a number of bins,", given, 2)
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise TensorError(
            f"{parameter} must be a list of edges, a number of bins or None, got {given!r}"
        )
    edges = [exact(f"each edge in {parameter}", edge) for edge in given]
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise TensorError(f"{parameter} must be one or more increasing edges, got {given!r}")
    return edges


def _known(measured: pl.DataFrame) -> pl.Series:
    cells = series(measured, measured.columns[0])
    return cells.drop_nulls().drop_nans() if cells.dtype.is_float() else cells.drop_nulls()


def _categories(measured: pl.DataFrame, cells: pl.Expr) -> tuple[list[str], pl.Expr]:
    """The items, and each row's position among them."""
    texts = _known(measured).unique().cast(pl.String).sort()
    positions = cells.cast(pl.String).cast(pl.Enum(texts), strict=False).to_physical()
    return [f"{measured.columns[0]}={text}" for text in texts], positions.cast(pl.Int64)


def _quantiles(measured: pl.DataFrame, n_bins: int) -> list[Fraction]:
    """Each edge is a measurement, so that it prints as the data do and no bin is empty."""
    known = _known(measured)
    known = known.cast(pl.Int8) if known.dtype in (pl.Boolean, pl.Null) else known
    ordered = (known.filter(known.is_finite()) if known.dtype.is_float() else known).sort()
    if ordered.is_empty():
        return []
    n_rows, n_bins = len(ordered), min(n_bins, max(len(ordered), 2))
    # An edge at the lowest would have nothing below it: of mostly zeros, the rest get their bin.
    n_lowest = (ordered == ordered.head(1)).sum()
    starts = (max(-(-at * n_rows // n_bins), int(n_lowest)) for at in range(1, n_bins))
    edges = ordered.gather([min(start, n_rows - 1) for start in starts])
    return sorted(set(map(Fraction, edges.cast(pl.String))))


def _item_names(name: str, edges: Sequence[Fraction]) -> list[str]:
    if not edges:
        return []
    texts = [str(edge if edge.denominator == 1 else float(edge)) for edge in edges]
    between = [f"{name} {low}..{high}" for low, high in pairwise(texts)]
    return [f"{name}<{texts[0]}", *between, f"{name}>={texts[-1]}"]


def _bin(schema: pl.Schema, name: str, edges: Sequence[Fraction]) -> pl.Expr:
    """The number of edges at or below each measurement."""
    values, dtype = column(schema, name), schema[name]
    if dtype.is_integer() or dtype == pl.Boolean:
        values = values.cast(pl.Int128)
        bounds = [pl.lit(max(-(2**126), min(math.ceil(e), 2**126)), pl.Int128) for e in edges]
    else:
        # In the column's own precision, so that a Float32 0.7 is not below the edge 0.7.
        precision = dtype if dtype.is_float() else pl.Float64()
        values = values.cast(precision).fill_nan(None)
        bounds = [pl.lit(float(edge)).cast(precision) for edge in edges]
    return pl.sum_horizontal(0, *(values >= bound for bound in bounds), ignore_nulls=False)
