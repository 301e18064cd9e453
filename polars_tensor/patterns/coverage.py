"""From patterns back to the data: the rows that they cover, and how well they hold."""

from collections.abc import Sequence

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import collect_columns, deferred
from polars_tensor.core.matching import common_dtype, convert, require_comparable
from polars_tensor.core.model import Frame, Layout, forbid_clash, layout_of, require_names
from polars_tensor.core.names import keys_of, named, plain
from polars_tensor.kernel.cells import FULL_DEGREE, encode_cells
from polars_tensor.patterns.lists import (
    Patterns,
    as_frame,
    label_dtypes,
    lists_for,
    members,
)
from polars_tensor.patterns.shape import twins_of

_INDEX = pl.get_index_type()


def covered_rows(frame: Frame, patterns: Patterns) -> Frame:
    """Join patterns to the rows that they cover.

    Parameters
    ----------
    frame
        Any table with the patterns' dimensions as columns: the tensor, or the raw events behind
        it. No pattern covers a row with a null label.
    patterns
        A frame with a list of labels per dimension, or one pattern as a dict of lists.

    Returns
    -------
    `pattern`, the row number in `patterns` from 0, then all of the frame's columns. A row comes
    once for each pattern that covers it, in the order of the patterns and then of the frame.

    Examples
    --------
    >>> trips = pl.DataFrame({"user": [1, 1, 2], "day": ["Mon", "Sat", "Mon"], "km": [3, 9, 4]})
    >>> trips.tensor.covered_rows({"user": [1, 2], "day": ["Mon"]}).rows()
    [(0, 1, 'Mon', 3), (0, 2, 'Mon', 4)]
    """
    _, layout, lists = read_patterns(frame, patterns, None)
    forbid_clash(layout.schema, ["pattern"])
    keys = keys_of(layout.dims)
    names = {name: keys.get(name, f"other {place}") for place, name in enumerate(layout.schema)}

    def compute() -> pl.DataFrame:
        rows = plain(frame, names).collect().lazy()
        cells = rows.select(keys.values()).unique().collect()
        covered = _covered_cells(cells, lists.collect()).join(
            rows.with_row_index("row"), on=list(keys.values())
        )
        return covered.sort("pattern", "row").select("pattern", *names.values()).collect()

    return deferred(frame, {"pattern": _INDEX, **layout.schema}, compute)


def data_share(frame: Frame, patterns: Patterns, *, value: str | None = "value") -> Frame:
    """Add to each pattern how many of its cells have data.

    Parameters
    ----------
    frame
        The tensor, or the raw events behind it.
    patterns
        A frame with a list of labels per dimension, or one pattern as a dict of lists.
    value
        A cell has data if it has a row where this column is neither null nor NaN; 0 is data.
        With None, any row will do.

    Returns
    -------
    The patterns' columns, then `n_with_data` and `data_share`, its share of the pattern's cells.

    Examples
    --------
    >>> cells = pl.DataFrame({"user": [1, 1, 2], "day": ["Mon", "Tue", "Mon"], "value": [1, 0, 1]})
    >>> cells.tensor.data_share({"user": [1, 2], "day": ["Mon", "Tue"]})["data_share"].item()
    0.75
    """
    given, layout, _ = read_patterns(frame, patterns, value)
    added = {"n_with_data": pl.Int64(), "data_share": pl.Float64()}
    schema = given.collect_schema()
    forbid_clash(schema, list(added))
    keys = keys_of(layout.dims)

    def compute() -> pl.DataFrame:
        found = collect_columns(given, schema.names())
        cells = _known_rows(frame, layout).select(keys.values()).unique().collect()
        covered = _covered_cells(cells, lists_for(found, layout.schema, layout.dims).collect())
        counts = covered.group_by("pattern").agg(n=pl.len().cast(pl.Int64))
        n = pl.col("n").fill_null(0)
        shares = (
            _sizes(found, layout.dims)
            .join(counts, on="pattern", how="left", maintain_order="left")
            .select(n_with_data=n, data_share=n / pl.col("cells"))
        )
        return found.hstack(shares.collect())

    return deferred(frame, {**schema, **added}, compute)


def label_noise(
    frame: Frame,
    patterns: Patterns,
    *,
    value: str | None = "value",
    symmetric: tuple[str, str] | None = None,
) -> Frame:
    """Measure the noise in each label's slice of each pattern, which is what `epsilon` limits.

    Parameters
    ----------
    frame
        Degrees in [0, 1]. A cell with no row is 0; a null or NaN degree is an error.
    patterns
        A frame with a list of labels per dimension, or one pattern as a dict of lists.
    value
        The column of degrees, or None if every row is a 1.
    symmetric
        Two dimensions whose self-loop cells have no noise, as in `closed_patterns`.

    Returns
    -------
    One row per label of each pattern: `pattern`, its row number from 0; `dimension`; the label in
    that dimension's column, the others being null; and the slice's `noise` and `density`.

    Examples
    --------
    >>> cells = pl.DataFrame({"user": [1, 1], "day": ["Mon", "Tue"], "value": [1.0, 0.7]})
    >>> noise = cells.tensor.label_noise({"user": [1], "day": ["Mon", "Tue"]})
    >>> noise.select("user", "day", "noise").rows()
    [(1, None, 0.3), (None, 'Mon', 0.0), (None, 'Tue', 0.3)]
    """
    given, layout, _ = read_patterns(frame, patterns, value)
    forbid_clash(layout.dims, ["pattern", "dimension", "noise", "density"])
    keys = keys_of(layout.dims)
    if paired := twins_of(symmetric, layout.dims):
        require_comparable(paired[0], *(layout.schema[dim] for dim in paired))
    twins = [keys[dim] for dim in paired]

    def compute() -> pl.DataFrame:
        found = plain(given, keys).collect()
        return _noise(_exact_cells(frame, layout), found, layout.dims, twins)

    schema = {
        "pattern": _INDEX,
        "dimension": pl.String(),
        **label_dtypes(given),
        "noise": pl.Float64(),
        "density": pl.Float64(),
    }
    return deferred(frame, schema, compute)


def read_patterns(
    frame: pl.DataFrame | pl.LazyFrame, patterns: Patterns, value: str | None
) -> tuple[pl.DataFrame | pl.LazyFrame, Layout, pl.LazyFrame]:
    """The patterns as a frame, the frame's layout on their dimensions, and their lists for it."""
    given = as_frame(patterns, layout_of(frame, value, ()).schema)
    dims = list(label_dtypes(given))
    require_names("patterns", dims, frame.collect_schema().names(), "column")
    layout = layout_of(frame, value, dims)
    return given, layout, lists_for(given, layout.schema, dims)


def _known_rows(frame: pl.DataFrame | pl.LazyFrame, layout: Layout) -> pl.LazyFrame:
    """The rows whose value is known, under `keys_of(layout.dims)` and as a float `value`."""
    keys = keys_of(layout.dims)
    if layout.value is None:
        return plain(frame, keys).with_columns(value=pl.lit(1.0))
    rows = plain(frame, {**keys, layout.value: "value"})
    return rows.cast({"value": pl.Float64}).filter(pl.col("value").is_not_nan())


def _covered_cells(cells: pl.DataFrame, lists: pl.DataFrame) -> pl.LazyFrame:
    """Each `pattern` with the cells that it covers. The lists are named as the cells' columns.

    A pattern takes the cells of its slices in the dimension where those are fewest, and sifts
    them by its other lists. So its cost follows the data, not the product of its lists.
    """
    listed = {key: members(lists.lazy(), key).collect().lazy() for key in lists.columns}
    costs = pl.concat(
        listed[key]
        .join(cells.lazy().group_by(key).len(), on=key)
        .group_by("pattern")
        .agg(cost=pl.col("len").cast(pl.Int64).sum(), key=pl.lit(key))
        for key in listed
    )
    cheapest = costs.sort("cost").unique("pattern", keep="first").collect().lazy()
    parts = []
    for first in listed:
        chosen = cheapest.filter(pl.col("key") == first)
        own = {key: labels.join(chosen, on="pattern", how="semi") for key, labels in listed.items()}
        part = own.pop(first).join(cells.lazy(), on=first)
        for key, labels in own.items():
            part = part.join(labels, on=["pattern", key], how="semi")
        parts.append(part.select("pattern", *cells.columns))
    return pl.concat(parts)


def _sizes(patterns: pl.DataFrame, dims: Sequence[str]) -> pl.LazyFrame:
    """By `pattern`: the size of each list under its key, and their product as `cells`."""
    size = pl.all().list.drop_nulls().list.n_unique().cast(pl.Float64)
    product = pl.reduce(lambda a, b: a * b, pl.all())
    sizes = plain(patterns, keys_of(dims)).select(size).with_columns(cells=product)
    return sizes.with_row_index("pattern")


def _exact_cells(frame: pl.DataFrame | pl.LazyFrame, layout: Layout) -> pl.DataFrame:
    """The cells with their `degree` in millionths, checked and rounded as the miners do."""
    rows = collect_columns(frame, layout.columns)
    labels = plain(rows, keys_of(layout.dims)).collect()
    degrees = encode_cells(rows, layout, Control(threads=1)).degrees
    return labels.with_columns(degree=pl.Series(degrees).cast(pl.Int64))


def _require_same_sets(found: pl.DataFrame, twins: Sequence[str]) -> None:
    pair = found.select(twins)
    dtype = common_dtype(*label_dtypes(pair).values())
    lists = lists_for(pair, dict.fromkeys(twins, dtype), twins)
    first, second = lists.select(pl.all().list.unique().list.sort()).collect()
    if not first.equals(second):
        raise TensorError("a pattern holds different labels in the two symmetric dimensions")


def _noise(
    cells: pl.DataFrame, found: pl.DataFrame, dims: Sequence[str], twins: Sequence[str]
) -> pl.DataFrame:
    keys = found.columns
    noisy_share = pl.lit(1.0)
    if twins:
        _require_same_sets(found, twins)
        first, second = (cells.schema[key] for key in twins)
        cells = cells.filter(convert(pl.col(twins[0]), first, second).ne_missing(pl.col(twins[1])))
        noisy_share = 1 - 1 / pl.col(f"size {twins[0]}")
    found = found.select(pl.all().list.drop_nulls().list.unique().list.sort())
    lists = named(lists_for(found, cells.schema, keys).collect(), keys)
    covered = _covered_cells(cells, lists).collect().lazy()
    sizes = _sizes(named(found, dims), dims).rename({key: f"size {key}" for key in keys})
    parts = []
    for dim, key in zip(dims, keys, strict=True):
        sums = covered.group_by("pattern", match=key).agg(pl.col("degree").sum())
        area = pl.col("cells") / pl.col(f"size {key}")
        noise = (area * noisy_share).round() * FULL_DEGREE - pl.col("degree").fill_null(0)
        parts.append(
            found.lazy()
            .select(key, match=lists[key])
            .with_row_index("pattern")
            .explode(key, "match")
            .join(sums, on=["pattern", "match"], how="left", maintain_order="left")
            .join(sizes, on="pattern", maintain_order="left")
            .select("pattern", key, dimension=pl.lit(dim), noise=noise, area=area)
        )
    rows = pl.concat(parts, how="diagonal").sort("pattern", maintain_order=True).collect()
    # NumPy divides exactly, so a noise that ties with epsilon compares equal to it.
    noise_column = pl.Series("noise", rows["noise"].to_numpy() / FULL_DEGREE)
    return rows.with_columns(noise_column).select(
        "pattern", "dimension", *keys, "noise", density=1 - pl.col("noise") / pl.col("area")
    )
