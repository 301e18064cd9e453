"""The numbers behind a heat map of patterns: which labels to show, and the mean in each square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import as_labels
from polars_tensor.core.model import Layout, repeated_cell, require_names
from polars_tensor.core.names import key, keys_of, named, plain, series
from polars_tensor.patterns.given import GivenPatterns
from polars_tensor.patterns.lists import lists_for
from polars_tensor.plot.strips import (
    STABLE_DIGITS,
    Strip,
    around_all,
    around_one,
    is_scale,
    texts_of,
)

_LABELS_IN_A_CAPTION = 6


@dataclass(frozen=True)
class Panel:
    """`squares` has the places `x` and `y`, a `mean` to colour, and more for the tooltip."""

    dims: tuple[str, str]
    x: Strip
    y: Strip
    squares: pl.DataFrame
    caption: str
    signed: bool


def groups_of(given: GivenPatterns, found: pl.DataFrame) -> list[list[int]]:
    """The rows to draw together: all of them, or else each alone if they share any label."""
    lists = (pl.concat(each) for each in _labels(found, given).values())
    overlap = any(labels.is_duplicated().any() for labels in lists)
    return [[row] for row in range(found.height)] if overlap else [list(range(found.height))]


def panels_of(
    given: GivenPatterns,
    found: pl.DataFrame,
    x: str | None,
    absent_is_zero: bool,
    max_labels: int,
    margin: int,
) -> tuple[list[Panel], dict[str, int]]:
    """A panel for `x` against each other dimension, the longest first; and the patterns' sizes."""
    lists = _labels(found, given)
    sets = {name: pl.concat(each).unique().sort() for name, each in lists.items()}
    dims = sorted(given.dims, key=lambda dim: -len(sets[key(dim)]))
    x = dims[0] if x is None else x
    require_names("x", [x], given.dims)
    rows = _nearby_rows(_segment(given, found), given.layout, sets, absent_is_zero)
    values = pl.col("value")

    def means(kept: Sequence[str], by: Sequence[str], of: pl.DataFrame, n: pl.Expr) -> pl.DataFrame:
        """Over `n` cells of the kept keys, and the patterns' labels in the others."""
        others = [name for name in sets if name not in kept]
        area = n * math.prod(float(len(sets[name])) for name in others)
        mean = values.sum() / (area - values.null_count()) if absent_is_zero else values.mean()
        inside = of.filter(True, *(pl.col(f"in {name}") for name in others))
        return inside.group_by(by).agg(mean=mean, rows=values.count()).filter(pl.col("rows") > 0)

    # What comes close to a pattern of low values is low too.
    is_low = rows.select(values.filter(pl.all_horizontal(f"in {n}" for n in sets)).sum() < 0).item()
    toward = -values if is_low else values
    strips = {}
    for dim, name in keys_of(given.dims).items():
        labels = pl.concat([rows[name].unique(), sets[name]]).unique().sort()
        in_order = is_scale(labels, lists[name])
        if found.height == 1:
            outside = _closest_outside(rows, name, list(sets), toward, margin)
            own = means([name], [name], rows, pl.lit(1))
            strips[dim] = around_one(dim, sets[name], own, outside, max_labels, in_order)
        else:
            sums = rows.group_by(name).agg(total=toward.sum())
            totals = labels.to_frame().join(sums, name, "left", maintain_order="left")
            totals = totals.with_columns(pl.col("total").fill_null(0))
            strips[dim] = around_all(dim, totals, lists[name], max_labels + margin, in_order)
    panels = []
    for y in (dim for dim in dims if dim != x):
        placed = rows
        for side, dim in (("x", x), ("y", y)):
            sized = strips[dim].places.with_columns(pl.len().over("place").alias(f"n {side}"))
            placed = placed.join(sized.rename({"place": side}), key(dim))
        n_cells = pl.col("n x").first().cast(pl.Float64) * pl.col("n y").first()
        squares = means([key(x), key(y)], ["x", "y"], placed, n_cells).sort("y", "x")
        rest = [describe_labels(dim, sets[key(dim)]) for dim in dims if dim not in (x, y)]
        caption = "; ".join([f"{strips[x].caption} across", f"{strips[y].caption} down", *rest])
        panels.append(
            Panel((x, y), strips[x], strips[y], squares, caption, (rows["value"] < 0).any())
        )
    return panels, {dim: len(sets[key(dim)]) for dim in sorted(dims, key=lambda dim: dim != x)}


def _labels(found: pl.DataFrame, given: GivenPatterns) -> dict[str, list[pl.Series]]:
    """By key, each pattern's sorted labels."""
    if len(given.dims) < 2:
        raise TensorError(f"a heat map needs at least two dimensions, got {given.dims}")
    lists = lists_for(found, given.layout.schema, given.dims).collect()
    lists = lists.select(pl.all().list.drop_nulls().list.unique().list.sort())
    for dim, column in zip(given.dims, lists, strict=True):
        if (column.list.len().fill_null(0) == 0).any():
            raise TensorError(f"a pattern has no label that fits the column {dim!r}")
    return {column.name: [own.alias(column.name) for own in column] for column in lists}


def _segment(given: GivenPatterns, found: pl.DataFrame) -> pl.LazyFrame:
    """The rows of the patterns' segment, under their keys and with a float `value`."""
    layout = given.layout
    rows = plain(given.table, keys_of(layout.columns))
    for name in given.per:
        label = as_labels(name, series(found, name).unique(), layout.schema[name])
        if len(label) > 1:
            raise TensorError(f"the patterns differ in {name!r}; draw one segment at a time")
        rows = rows.filter(pl.col(key(name)).is_in(label.implode()))
    value = pl.lit(1.0) if layout.value is None else pl.col(key(layout.value))
    return rows.with_columns(value=value.cast(pl.Float64).fill_nan(None))


def _nearby_rows(
    every: pl.LazyFrame, layout: Layout, sets: dict[str, pl.Series], is_tensor: bool
) -> pl.DataFrame:
    """The rows that miss the patterns in at most two dimensions, with `in <key>` for each."""
    inside = {f"in {name}": pl.col(name).is_in(labels.implode()) for name, labels in sets.items()}
    rows = every.drop_nulls(list(sets)).with_columns(**inside)
    rows = rows.filter(pl.sum_horizontal(*inside) >= len(sets) - 2)
    return _checked(rows.collect(), layout, list(sets), is_tensor)


def _checked(rows: pl.DataFrame, layout: Layout, dims: list[str], is_tensor: bool) -> pl.DataFrame:
    if rows["value"].is_infinite().any():
        raise TensorError(f"column {layout.value!r} holds an infinite value, which has no colour")
    if not is_tensor:
        return rows
    if layout.value is None:
        return rows.unique(dims)
    if (repeats := rows.select(dims).is_duplicated()).any():
        first = named(rows.filter(repeats)[:1, : len(layout.columns)], layout.columns)
        raise TensorError(f"{repeated_cell(first, 0)}. To average raw rows, pass absent='skip'")
    return rows


def _closest_outside(
    rows: pl.DataFrame, name: str, names: Sequence[str], toward: pl.Expr, margin: int
) -> pl.Series:
    """The labels with the highest total on the pattern's other labels, then most rows there."""
    aligned = pl.all_horizontal(f"in {other}" for other in names if other != name)
    totals = (
        rows.filter(~pl.col(f"in {name}"))
        .group_by(name)
        .agg(aligned=toward.filter(aligned).sum(), rows=aligned.sum() * 1.0, near=toward.sum())
    )
    order = [-pl.col(each).round_sig_figs(STABLE_DIGITS) for each in ("aligned", "rows", "near")]
    return totals.sort(*order, name).head(margin)[name].sort()


def describe_labels(dim: str, labels: pl.Series) -> str:
    if len(labels) > _LABELS_IN_A_CAPTION:
        return f"over {len(labels):,} labels of {dim}"
    return f"for {dim} {', '.join(texts_of(labels))}"
