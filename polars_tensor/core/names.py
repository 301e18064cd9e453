"""The one way to work with columns, whatever they are called.

Polars reads names such as `*` and `^a.*$` as patterns, so work runs under a *key* for each name. A
key is never a pattern, nor the name of a temporary column.
"""

from collections.abc import Iterable, Mapping

import polars as pl

KEY_PREFIX = "dim:"


def key(name: str) -> str:
    return KEY_PREFIX + name


def keys(names: Iterable[str]) -> list[str]:
    return [key(name) for name in names]


def keys_of(names: Iterable[str]) -> dict[str, str]:
    return {name: key(name) for name in names}


def plain(frame: pl.DataFrame | pl.LazyFrame, names: Mapping[str, str]) -> pl.LazyFrame:
    """Only the named columns, under their new names."""
    renamed = frame.lazy().rename(keys_of(frame.collect_schema()))
    return renamed.select(pl.col(key(old)).alias(new) for old, new in names.items())


def series(frame: pl.DataFrame, name: str) -> pl.Series:
    """One column, under its key."""
    return frame.get_column(name).alias(key(name))


def column(schema: pl.Schema, name: str) -> pl.Expr:
    """One column of a frame that must keep its names, since a user's expression reads it too."""
    return pl.nth(schema.names().index(name))


def named(rows: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The same columns under these names, in order."""
    renamed = rows.clone()
    renamed.columns = list(names)
    return renamed


def fields_of(labels: pl.Expr, dtype: pl.Struct) -> dict[str, pl.Expr]:
    """A struct's fields by name."""
    names = [field.name for field in dtype.fields]
    renamed = labels.struct.rename_fields(keys(names))
    return {name: renamed.struct.field(key(name)) for name in names}
