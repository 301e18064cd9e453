"""Moving cells along ordered dimensions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.grid import Step, parse_step
from polars_tensor.core.lookalikes import check_order
from polars_tensor.core.matching import common_dtype, convert, is_text, require_comparable
from polars_tensor.core.model import Frame, require_names, schema_of
from polars_tensor.core.names import column, key
from polars_tensor.core.parameters import Piped, by_dimension, exact
from polars_tensor.ops.arithmetic import integer_range
from polars_tensor.ops.operand import AnyFrame, Names, Operand, read


def shift(
    frame: Frame,
    by: Piped = None,
    /,
    *,
    step: Mapping[str, Piped] | None = None,
    within: AnyFrame | None = None,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = False,
    **steps: int,
) -> Frame:
    """Move every cell by whole steps along ordered dimensions. Values, nulls too, move with it.

    Shifts add up. No cell drops off, except past the end of an Enum or of an observed grid.

    Parameters
    ----------
    by
        Like `steps`, as a dict, for any dimension name.
    step
        By dimension, the spacing: a number, a duration such as "1h" or "1mo", or "observed" for the
        labels that occur. The default is 1 for integers, a day for dates, and an Enum's categories.
        A label off the grid is an error.
    within
        Drop the cells that leave this frame's range of labels in a shifted dimension.
    value
        The value column, or None if every row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        True refuses repeated cells, which otherwise pass through.
    **steps
        By dimension, the number of steps; negative moves back.

    Examples
    --------
    >>> sold = pl.DataFrame({"day": [1, 2], "value": [5, 7]})
    >>> sold.tensor.shift(day=1).rows()
    [(2, 5), (3, 7)]
    >>> sold.tensor.shift(day=1, within=sold).rows()
    [(2, 5)]
    """
    cells = read(frame, value, dims, validate)
    moves = by_dimension("shift", by, cells.dims)
    if twice := sorted(moves.keys() & steps.keys()):
        raise TensorError(f"shift names {twice} twice")
    moves |= by_dimension("shift", steps, cells.dims)
    spacing = by_dimension("step", step, cells.dims)
    grids = {dim: parse_step(dim, cells.dtype(key(dim)), spacing.get(dim)) for dim in moves}
    for dim, n in moves.items():
        if exact(f"the shift of {dim!r}", n).denominator != 1:
            raise TensorError(f"the shift of {dim!r} must be a whole number of steps, got {n!r}")
        if grids[dim].given is not None and grids[dim].given != "observed":
            cells = cells.guarded(partial(_check_on_grid, grid=grids[dim]))
        elif grids[dim].given == "observed" and is_text(grids[dim].dtype):
            cells = cells.guarded(partial(_check_order, grid=grids[dim]))
    # All dimensions move at once: a cell that drops off one must not change another's grid.
    moved = {
        key(dim): _moved(grid, int(moves[dim]), trimmed=within is not None)
        for dim, grid in grids.items()
    }
    rows = cells.rows.with_columns(**moved)
    for dim, grid in grids.items():
        if within is not None:
            rows = _trimmed(cells.with_rows(rows), dim, within)
        elif grid.bounded:
            rows = rows.filter(pl.col(key(dim)).is_not_null())
    return cells.result(rows)


def _check_on_grid(rows: pl.DataFrame, grid: Step) -> None:
    grid.locate(rows[key(grid.dim)].unique())


def _check_order(rows: pl.DataFrame, grid: Step) -> None:
    check_order(grid, rows[key(grid.dim)].unique().sort())


def _refuse_packed_dates(labels: pl.Series, grid: Step) -> None:
    """One label clears most batches, which spares a pass over them."""
    if len(labels) and (labels[0] or 0) // 10**4 in range(1900, 2100):
        # A batch of a lazy plan may hold a single day, so it is judged with one more.
        check_order(grid, labels.unique().extend_constant(19000101, 1).sort())


def _out_of_range(grid: Step, n: int) -> TensorError:
    return TensorError(
        f"shifting {grid.dim!r} by {n} takes a label out of the range of {grid.dtype}; cast it to "
        "a wider dtype, or drop such cells with within=..."
    )


def _moved(grid: Step, n: int, trimmed: bool) -> pl.Expr:
    """The labels `n` steps on. Null marks a cell that drops off."""
    labels = pl.col(key(grid.dim))
    if grid.given is None and not grid.bounded:
        return _added(grid, n, trimmed)
    if grid.bounded or trimmed:
        return grid.move(labels, n)

    def checked(moved: pl.Series) -> pl.Series:
        if moved.has_nulls():
            raise _out_of_range(grid, n)
        return moved

    return grid.move(labels, n).map_batches(checked, grid.dtype, is_elementwise=True)


def _added(grid: Step, n: int, trimmed: bool) -> pl.Expr:
    """`_moved` for integers and dates by default steps, which need no wider arithmetic."""
    physical = pl.Int32() if grid.dtype == pl.Date else grid.dtype
    low, high = integer_range(physical)
    ticks = pl.col(key(grid.dim)).to_physical()

    def checked(batch: pl.Series) -> pl.Series:
        if grid.dtype.is_integer():
            _refuse_packed_dates(batch, grid)
        leading: Any = None if trimmed else batch.max() if n > 0 else batch.min()
        if leading is not None and not low <= leading + n <= high:
            raise _out_of_range(grid, n)
        return batch

    ticks = ticks.map_batches(checked, physical, is_elementwise=True)
    if trimmed:
        edge = pl.lit(high - n if n > 0 else low - n, physical) if abs(n) <= high - low else None
        fits = False if edge is None else ticks <= edge if n > 0 else ticks >= edge
        ticks = pl.when(fits).then(ticks)
    # A distance that the dtype cannot hold wraps to one that gives the same sums.
    return (ticks + pl.lit((n - low) % (high - low + 1) + low, physical)).cast(grid.dtype)


def _trimmed(cells: Operand[Any], dim: str, within: AnyFrame) -> pl.LazyFrame:
    schema = schema_of(within)
    require_names("shift", [dim], schema.names(), "column of `within`")
    ours, theirs = cells.dtype(key(dim)), schema[dim]
    require_comparable(dim, ours, theirs)
    dtype = ours if isinstance(ours, pl.Enum) else common_dtype(ours, theirs)
    labels = convert(column(schema, dim), theirs, dtype)
    ends = within.lazy().select(low=labels.min(), high=labels.max())

    def check(found: pl.DataFrame) -> pl.DataFrame:
        # Otherwise a cell could move out of its dtype but stay in range, and be dropped.
        if any(end.cast(ours, strict=False).null_count() > end.null_count() for end in found):
            raise TensorError(
                f"`within` has labels of {dim!r} out of the range of {ours}; cast {dim!r} to "
                f"{theirs} first"
            )
        return found

    if dtype != ours:
        ends = ends.map_batches(check)
    moved = convert(pl.col(key(dim)), ours, dtype)
    if isinstance(within, pl.DataFrame) and (dtype.is_integer() or dtype.is_temporal()):
        # A filter on constants costs half as much as a join.
        found = ends.collect().select(pl.all().to_physical())
        low, high = (pl.lit(end.item(), end.dtype) for end in found)
        return cells.rows.filter(moved.to_physical().is_between(low, high))
    rows = cells.rows.join(ends, how="cross", maintain_order=cells.left_order)
    return rows.filter(moved.is_between(pl.col("low"), pl.col("high"))).drop("low", "high")
