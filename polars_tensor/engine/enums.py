"""Segments whose labels are a few of a long Enum's categories.

Polars copies all categories whenever Python looks at a column's dtype, which mining a segment does
some dozens of times. With labels of each segment's own, that is quadratic. So a segment is mined
with an Enum of just its own labels, in the same order, and its result is cast back.
"""

from dataclasses import replace
from functools import cached_property

import polars as pl

from polars_tensor.core.names import series
from polars_tensor.engine.loading import Segment
from polars_tensor.engine.query import Query

#: Copying so many categories some dozens of times takes about as long as shortening an Enum.
_FEW_CATEGORIES = 1000


class LongEnums:
    """Its expressions are built once, since passing a dtype to Polars copies it too."""

    def __init__(self, query: Query) -> None:
        self._query = query
        #: For each long Enum, the columns that have it, which must go on sharing one.
        self._columns: dict[pl.Enum, list[str]] = {}
        for name in query.nominal_dims if query.segmenting else ():
            dtype = query.input[name]
            if isinstance(dtype, pl.Enum) and len(dtype.categories) > _FEW_CATEGORIES:
                self._columns.setdefault(dtype, []).append(name)

    def shortened(self, segment: Segment) -> tuple[Segment, Query]:
        """The segment and its query, with an Enum of its own labels for each long one."""
        if not self._columns:
            return segment, self._query
        columns = segment.rows.to_dict()
        dtypes: dict[str, pl.DataType] = {}
        for long, names in self._columns.items():
            codes = pl.concat([series(segment.rows, name).to_physical() for name in names])
            own = long.categories.gather(codes.drop_nulls().unique().sort())
            dtypes |= dict.fromkeys(names, pl.Enum(own))
        columns |= {name: series(segment.rows, name).cast(dtype) for name, dtype in dtypes.items()}
        query = replace(self._query, input=pl.Schema(self._query.input | dtypes))
        return Segment(segment.labels, pl.DataFrame(columns)), query

    def restored(self, result: pl.DataFrame) -> pl.DataFrame:
        """A part of a shortened segment's result, in the schema of the whole."""
        return result.select(self._casts) if self._columns else result

    @cached_property
    def _casts(self) -> list[pl.Expr]:
        dtypes = self._query.result_schema.dtypes()
        return [pl.nth(i).cast(dtype) for i, dtype in enumerate(dtypes)]
