"""Reading a frame of patterns: its lists of labels, matched with those of another table."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.frames import keys_of
from polars_tensor.frames import plain as plain

#: A frame with a List column per dimension, or one pattern as `found.row(0, named=True)` gives it.
Patterns = pl.DataFrame | pl.LazyFrame | Mapping[str, Any]

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def as_frame(patterns: Patterns, schema: pl.Schema) -> pl.DataFrame | pl.LazyFrame:
    """The patterns as a frame. A dict's lists become one row."""
    if isinstance(patterns, pl.DataFrame | pl.LazyFrame):
        return patterns
    if not isinstance(patterns, Mapping):
        raise TensorError(
            "patterns must be a frame with a list of labels per dimension, or a dict of lists; "
            f"got {type(patterns).__name__}"
        )
    columns = []
    for name, labels in patterns.items():
        if isinstance(labels, list | tuple | set | range | pl.Series):
            try:
                series = pl.Series(list(labels))
            except (TypeError, pl.exceptions.PolarsError) as error:
                raise TensorError(f"the labels of {name!r} are of mixed types: {labels}") from error
            columns.append(series.implode().alias(name))
        elif name in schema and name not in ("n_cells", "density", "explained"):
            raise TensorError(f"a pattern needs a list of labels for {name!r}, got {labels!r}")
    return pl.DataFrame(columns)


def dims_of(patterns: pl.DataFrame | pl.LazyFrame) -> tuple[str, ...]:
    """The patterns' List columns."""
    dims = tuple(name for name, dtype in patterns.collect_schema().items() if dtype == pl.List)
    if not dims:
        raise TensorError(
            "patterns must have a list of labels per dimension, as closed_patterns and summarize "
            f"give; none of {patterns.collect_schema().names()} is a List column"
        )
    return dims


def lists_for(
    patterns: pl.DataFrame | pl.LazyFrame, schema: pl.Schema, dims: Sequence[str]
) -> pl.LazyFrame:
    """The lists under `keys_of(dims)`, in the schema's dtypes. A label that those cannot hold
    becomes null, and so matches nothing."""
    own = patterns.collect_schema()
    if set(dims_of(patterns)) != set(dims):
        raise TensorError(
            f"the patterns have lists for {list(dims_of(patterns))}, but the tensor's dimensions "
            f"are {list(dims)}; select the same columns in both, or name them with dims=[...]"
        )
    casts = []
    for dim, key in keys_of(dims).items():
        listed = own[dim]
        assert isinstance(listed, pl.List)
        casts.append(pl.col(key).list.eval(_cast(dim, listed.inner, schema[dim])))
    return plain(patterns, keys_of(dims)).select(casts)


def _cast(dim: str, source: Any, target: pl.DataType) -> pl.Expr:
    label = pl.element()
    if source == target or source == pl.Null:
        return label.cast(target)
    if source in _TEXT and target in _TEXT:
        return label.cast(pl.String).cast(target, strict=False)
    zones = [getattr(dtype, "time_zone", None) is None for dtype in (source, target)]
    if (source.is_numeric() and target.is_numeric()) or (
        source.base_type() == target.base_type() and zones[0] == zones[1]
    ):
        cast = label.cast(target, strict=False)
        return pl.when(cast.cast(source, strict=False) == label).then(cast)
    raise TensorError(
        f"the patterns' {dim!r} holds labels of dtype {source}, but the table's has {target}; "
        "cast one to the other"
    )


def members(lists: pl.LazyFrame, key: str) -> pl.LazyFrame:
    """One row for each `pattern`, numbered from 0, and each distinct label of one of its lists."""
    numbered = lists.select(pl.col(key).list.unique()).with_row_index("pattern")
    return numbered.explode(key).drop_nulls(key)
