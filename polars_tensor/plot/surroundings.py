"""The numbers behind a pattern's heat map: which labels to show, and the mean in each square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Layout, repeated_cell, require_names
from polars_tensor.core.names import keys_of, plain
from polars_tensor.patterns.coverage import read_patterns
from polars_tensor.patterns.lists import Patterns

_LABELS_IN_A_CAPTION = 6
_STABLE_DIGITS = 9  # sums differ in their last bits from run to run, which must not reorder ties


@dataclass(frozen=True)
class Shown:
    """The labels shown for a dimension: the pattern's first, then those from outside."""

    name: str
    labels: pl.Series
    n_inside: int
    n_in_pattern: int

    def __str__(self) -> str:
        if self.n_inside == self.n_in_pattern:
            return self.name
        return f"{self.name} ({self.n_inside} of the pattern's {self.n_in_pattern:,})"


@dataclass(frozen=True)
class Panel:
    """`squares` has positions `x` and `y`, `mean` and `rows`, wherever there is data."""

    x: Shown
    y: Shown
    squares: pl.DataFrame
    caption: str


def panels_of(
    frame: pl.DataFrame | pl.LazyFrame,
    pattern: Patterns,
    x: str | None,
    value: str | None,
    absent_is_zero: bool,
    max_labels: int,
    margin: int,
) -> list[Panel]:
    """A panel for `x` against each other dimension, the longest first."""
    _, layout, lists = read_patterns(frame, pattern, value)
    keys = keys_of(layout.dims)
    sets = _only_pattern(lists.collect(), layout.dims)
    dims = sorted(layout.dims, key=lambda dim: -len(sets[keys[dim]]))
    x = dims[0] if x is None else x
    require_names("x", [x], layout.dims)
    rows = _nearby_rows(frame, layout, sets, absent_is_zero)

    def means(*kept: str) -> pl.DataFrame:
        """By the kept keys, over the pattern's labels in the others."""
        others = [key for key in sets if key not in kept]
        area = math.prod(float(len(sets[key])) for key in others)
        values = pl.col("value")
        mean = values.sum() / (area - values.null_count()) if absent_is_zero else values.mean()
        inside = rows.filter(True, *(pl.col(f"in {key}") for key in others))
        return inside.group_by(kept).agg(mean=mean, rows=values.count()).filter(pl.col("rows") > 0)

    axes = {}
    for dim, key in keys.items():
        inside = _axis_labels(sets[key], means(key), max_labels)
        labels = pl.concat([inside, _closest_outside(rows, key, list(sets), margin)])
        axes[dim] = Shown(dim, labels, len(inside), len(sets[key]))
    panels = []
    for y in (dim for dim in dims if dim != x):
        squares = means(keys[x], keys[y])
        for place, dim in (("x", x), ("y", y)):
            squares = squares.join(axes[dim].labels.to_frame().with_row_index(place), on=keys[dim])
        rest = [_describe(dim, sets[keys[dim]]) for dim in dims if dim not in (x, y)]
        caption = "; ".join([f"{axes[x]} across", f"{axes[y]} down", *rest])
        squares = squares.select("x", "y", "mean", "rows").sort("y", "x")
        panels.append(Panel(axes[x], axes[y], squares, caption))
    return panels


def _only_pattern(lists: pl.DataFrame, dims: Sequence[str]) -> dict[str, pl.Series]:
    if lists.height != 1:
        raise TensorError(f"expected one pattern, got {lists.height:,}; pick one, as in found[0]")
    if len(dims) < 2:
        raise TensorError(f"a heat map needs at least two dimensions, got {list(dims)}")
    sets = {column.name: column.explode().drop_nulls().unique().sort() for column in lists}
    for dim, labels in zip(dims, sets.values(), strict=True):
        if labels.is_empty():
            raise TensorError(f"the pattern has no label that fits the column {dim!r}")
    return sets


def _nearby_rows(
    frame: pl.DataFrame | pl.LazyFrame,
    layout: Layout,
    sets: dict[str, pl.Series],
    is_tensor: bool,
) -> pl.DataFrame:
    """The rows that miss the pattern in at most two dimensions, with `in <key>` for each."""
    names = keys_of(layout.dims) | ({} if layout.value is None else {layout.value: "value"})
    value = pl.lit(1.0) if layout.value is None else pl.col("value").cast(pl.Float64).fill_nan(None)
    inside = {f"in {key}": pl.col(key).is_in(labels.implode()) for key, labels in sets.items()}
    rows = (
        plain(frame, names)
        .drop_nulls(list(sets))
        .with_columns(value=value, **inside)
        .filter(pl.sum_horizontal(*inside) >= len(sets) - 2)
        .collect()
    )
    if rows["value"].is_infinite().any():
        raise TensorError(f"column {layout.value!r} holds an infinite value, which has no colour")
    if not is_tensor:
        return rows
    if layout.value is None:
        return rows.unique(list(sets))
    repeats = rows.select(list(sets)).is_duplicated()
    if repeats.any():
        first = rows.filter(repeats).select(*sets, "value").head(1)
        first.columns = list(layout.columns)
        raise TensorError(f"{repeated_cell(first, 0)}. To average raw rows, pass absent='skip'")
    return rows


def _axis_labels(own: pl.Series, means: pl.DataFrame, max_labels: int) -> pl.Series:
    if len(own) <= max_labels:
        return own
    mean = pl.col("mean").round_sig_figs(_STABLE_DIGITS)
    ranked = own.to_frame().join(means, on=own.name, how="left").sort(mean, own.name)[own.name]
    return ranked.gather(np.linspace(len(own) - 1, 0, max_labels).round().astype(int)).sort()


def _closest_outside(rows: pl.DataFrame, key: str, keys: Sequence[str], margin: int) -> pl.Series:
    """The labels with the highest total on the pattern's other labels, then most rows there."""
    aligned = pl.all_horizontal(f"in {other}" for other in keys if other != key)
    size = pl.col("value").abs()
    totals = (
        rows.filter(~pl.col(f"in {key}"))
        .group_by(key)
        .agg(
            aligned=size.filter(aligned).sum(), rows=aligned.sum().cast(pl.Float64), near=size.sum()
        )
    )
    order = [-pl.col(name).round_sig_figs(_STABLE_DIGITS) for name in ("aligned", "rows", "near")]
    return totals.sort(*order, key).head(margin)[key].sort()


def _describe(dim: str, labels: pl.Series) -> str:
    if len(labels) > _LABELS_IN_A_CAPTION:
        return f"over the pattern's {len(labels):,} labels of {dim}"
    return f"for {dim} {', '.join(map(str, labels))}"
