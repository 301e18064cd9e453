"""Computing on all the rows of a frame: now if it is eager, and on collect if it is lazy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_tensor.core.model import Frame
from polars_tensor.core.names import keys_of, named, plain


def collect_columns(frame: pl.DataFrame | pl.LazyFrame, names: Sequence[str]) -> pl.DataFrame:
    """Only these columns, in memory."""
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame({name: frame.get_column(name) for name in names})
    return named(plain(frame, keys_of(names)).collect(), names)


def deferred(like: Frame, schema: Mapping[str, Any], compute: Callable[[], pl.DataFrame]) -> Frame:
    """Compute now if `like` is a DataFrame, or else on collect. The schema names the columns."""
    if isinstance(like, pl.DataFrame):
        return named(compute(), schema)
    keys = keys_of(schema)
    lazy = pl.defer(
        lambda: named(compute(), keys.values()), schema={keys[n]: schema[n] for n in schema}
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
