"""Patterns that a user hands to a tool, read against a table that has their dimensions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import on_all_rows
from polars_tensor.core.matching import convert_given, positions_in, require_comparable
from polars_tensor.core.model import Frame, Layout, layout_of, require_names
from polars_tensor.core.names import key, keys, plain, series
from polars_tensor.core.settings import Per, segment_columns
from polars_tensor.core.spelling import spell
from polars_tensor.kernel.cells import MAX_DIMS
from polars_tensor.kernel.cover import Boxes
from polars_tensor.patterns.lists import Patterns, as_frame, label_dtypes


@dataclass(frozen=True)
class GivenPatterns:
    """A column that keeps segments apart counts as a dimension in which a pattern has one label."""

    table: pl.DataFrame | pl.LazyFrame
    patterns: pl.DataFrame | pl.LazyFrame
    dims: list[str]
    per: list[str]
    #: The table's, with `dims` and then `per` as its dimensions.
    layout: Layout

    @classmethod
    def of(
        cls, table: pl.DataFrame | pl.LazyFrame, patterns: Patterns, value: str | None, per: Per
    ) -> "GivenPatterns":
        schema = layout_of(table, value, ()).schema
        given = as_frame(patterns, schema, per)
        dtypes, own = label_dtypes(given), given.collect_schema()
        segmenting = segment_columns(own, per)
        names = [*dtypes, *segmenting]
        require_names("patterns", names, schema.names(), "column")
        if len(names) > MAX_DIMS:
            raise TensorError(f"the patterns have {len(names)} dimensions; the limit is {MAX_DIMS}")
        for name in names:
            require_comparable(name, schema[name], dtypes.get(name, own[name]))
        return cls(table, given, list(dtypes), segmenting, layout_of(table, value, names))

    def answer(
        self, like: Frame, work: Callable[[pl.DataFrame], pl.DataFrame], schema: Mapping[str, Any]
    ) -> Frame:
        """Work on the patterns' rows: now, or as a part of their own plan if `like` is lazy."""

        def checked(found: pl.DataFrame) -> pl.DataFrame:
            self.refuse_stacked(found)
            return work(found)

        if isinstance(like, pl.DataFrame):
            return on_all_rows(self.patterns.lazy().collect(), checked, schema)
        return on_all_rows(self.patterns.lazy(), checked, schema)

    def lists(self, found: pl.DataFrame) -> pl.DataFrame:
        """Distinct, sorted labels under the keys of the layout's dimensions, in their dtypes."""
        columns = plain(found, {name: key(name) for name in self.layout.dims})
        return (
            columns.with_columns(pl.concat_list(name) for name in keys(self.per))
            .select(pl.all().list.drop_nulls().list.unique().list.sort())
            .collect()
        )

    def boxes(self, lists: pl.DataFrame, labels: Sequence[pl.Series]) -> Boxes:
        """The `lists` as positions among each dimension's labels."""
        starts, ids = [], []
        for listed, known in zip(lists, labels, strict=True):
            lengths = listed.list.len().fill_null(0).to_numpy()
            starts.append(np.append(0, lengths.cumsum(dtype=np.int64)))
            flat = listed.explode().drop_nulls()
            matched = flat.to_frame().select(convert_given(pl.nth(0), flat.dtype, known.dtype))
            places = positions_in(known, matched.to_series()).cast(pl.Int32).fill_null(-1)
            # Two spellings of one Float32 label are next to each other in a sorted list.
            repeats = (places == places.shift()).fill_null(False).to_numpy(writable=True)
            repeats[starts[-1][:-1][lengths > 0]] = False
            ids.append(np.where(repeats, np.int32(-1), places.to_numpy()))
        return Boxes(starts, ids)

    def refuse_stacked(self, found: pl.DataFrame) -> None:
        """Raise if a column of the patterns seems to say which rows of the table each is about."""
        for name, dtype in self.layout.schema.items():
            if name in self.layout.columns or found.schema.get(name) != dtype or dtype.is_float():
                continue
            n_labels = series(found, name).n_unique()
            numbers_rows = dtype.is_integer() and n_labels == found.height
            if n_labels > 1 and not numbers_rows and name != "n_cells":
                raise TensorError(
                    f"both the patterns and the table have a column {name!r}, as if results were "
                    f"stacked; pass {spell('per', [*self.per, name])} to keep its segments apart, "
                    "or drop it from the patterns to pool them"
                )
