"""Working on a frame, eager or lazy, whatever its columns are called.

Polars reads names such as `*` and `^a.*$` as patterns, so a query runs under plain names.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_tensor.model import Frame


def keys_of(names: Iterable[str]) -> dict[str, str]:
    """A plain name for each of these."""
    return {name: f"key {position}" for position, name in enumerate(names)}


def plain(frame: pl.DataFrame | pl.LazyFrame, names: Mapping[str, str]) -> pl.LazyFrame:
    """Only the named columns, under their new names."""
    keys = keys_of(frame.collect_schema())
    renamed = frame.lazy().rename(keys)
    return renamed.select(pl.col(keys[old]).alias(new) for old, new in names.items())


def collect_columns(frame: pl.DataFrame | pl.LazyFrame, names: Sequence[str]) -> pl.DataFrame:
    """Only these columns, in memory."""
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame({name: frame.get_column(name) for name in names})
    return _named(plain(frame, keys_of(names)).collect(), names)


def deferred(like: Frame, schema: Mapping[str, Any], compute: Callable[[], pl.DataFrame]) -> Frame:
    """Compute now if `like` is a DataFrame, or else on collect. The schema names the columns."""
    if isinstance(like, pl.DataFrame):
        return _named(compute(), schema)
    keys = keys_of(schema)
    lazy = pl.defer(
        lambda: _named(compute(), keys.values()), schema={keys[n]: schema[n] for n in schema}
    )
    return lazy.rename({key: name for name, key in keys.items()})


def on_all_rows(
    frame: Frame,
    work: Callable[[pl.DataFrame], pl.DataFrame],
    schema: Mapping[str, Any] | None = None,
) -> Frame:
    """`deferred` work on the whole frame. `schema` is the result's, if not the frame's own."""
    own = frame.collect_schema()
    return deferred(frame, schema or own, lambda: work(collect_columns(frame, own.names())))


def _named(rows: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    renamed = rows.clone()
    renamed.columns = list(names)
    return renamed
