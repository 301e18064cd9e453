"""Rescaling a tensor so that labels have equal totals."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame, describe_row
from polars_tensor.core.names import keys
from polars_tensor.ops.arithmetic import join, may_be_negative
from polars_tensor.ops.fitting import equalized
from polars_tensor.ops.operand import VALUE, Names, as_shown, name_list, read_valued

#: The relative difference under which a total counts as cancelled out.
_TOLERANCE = 1e-12


def normalize(
    frame: Frame,
    by: Names,
    *,
    value: str | None = "value",
    dims: Names | None = None,
    validate: bool = True,
) -> Frame:
    """Rescale so that each label of `by` has the same total: the mean total.

    The grand total stays as it was. Nulls are skipped, and stay null. A label with only zeros and
    nulls cannot be rescaled: it stays as it is, and does not count toward the mean.

    Parameters
    ----------
    by
        One dimension, or several to equalize together by iterative proportional fitting. That needs
        values of at least 0, and is an error if the empty cells make it impossible.
    value
        The value column, or None if every distinct row is a 1.
    dims
        The dimensions, by default all other columns.
    validate
        False skips the check for repeated cells.

    Examples
    --------
    >>> trips = pl.DataFrame({"day": [1, 1, 2], "to": ["a", "b", "a"], "value": [2, 6, 4]})
    >>> trips.tensor.normalize("day").rows()
    [(1, 'a', 1.5), (1, 'b', 4.5), (2, 'a', 6.0)]
    """
    cells = read_valued(frame, value, dims, validate)
    on = keys(name_list("by", [by], cells.dims))
    if not on:
        raise TensorError("by must name at least one dimension")
    values = pl.col(VALUE)
    cells = cells.with_rows(cells.rows.with_columns(values.cast(pl.Float64))).reused()
    groups = cells.rows.group_by(on)
    # The least term only matters if it is negative, and finding it by group costs a second pass.
    if may_be_negative(cells):
        totals = groups.agg(total=values.sum(), least=values.min())
    else:
        totals = groups.agg(total=values.sum()).with_columns(least=0.0)
    # No later filter passes this node, so the factors always come from the whole tensor.
    factors = totals.sort(on).map_batches(
        lambda table: table.select(*on, factor=_factors(table, on, cells.value_name)),
        schema={**{name: cells.dtype(name) for name in on}, "factor": pl.Float64},
    )
    return cells.result(join(cells, factors, on, "left").with_columns(values * pl.col("factor")))


def _factors(table: pl.DataFrame, on: Sequence[str], value: str) -> pl.Series:
    """For each row of the table of totals, what to multiply its cells by."""
    total, least = pl.col("total"), pl.col("least")
    faults = {"is NaN or infinite; make such values null, or drop them": ~total.is_finite()}
    if len(on) > 1:
        faults["has a negative term; normalize by one dimension, or remove the sign"] = least < 0
    faults["cancels out to 0, so no factor can rescale it"] = total.abs() < -least * _TOLERANCE
    for fault, condition in faults.items():
        if (found := table.filter(condition)).height:
            labels = describe_row(as_shown(found), 0)
            raise TensorError(f"normalize: the total of {value!r} at ({labels}) {fault}")
    scalable = (table["total"] != 0).to_numpy()
    factors = np.ones(table.height)
    if scalable.any():
        table = table.filter(scalable)
        totals = table["total"].to_numpy()
        if len(on) == 1:
            factors[scalable] = totals.mean() / totals
        else:
            fitted = equalized(totals, table.select(on))
            if fitted is None:
                raise TensorError(
                    f"normalize cannot equalize {as_shown(table).columns} together: the fitting "
                    "does not converge, since too many of their combinations are empty; normalize "
                    "by one of them, or drop the rare labels"
                )
            factors[scalable] = fitted / totals
    return pl.Series(factors)
