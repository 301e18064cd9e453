"""Reading a table as its patterns were mined from it: with two symmetric dimensions, or not.

Such results have no column that says so. Their lists and their densities do.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.frames import collect_columns
from polars_tensor.core.matching import common_dtype, convert_given, require_comparable
from polars_tensor.core.names import key, keys, keys_of, plain, series
from polars_tensor.patterns.given import GivenPatterns
from polars_tensor.patterns.lists import label_dtypes, lists_for

_WITNESSES = 12
#: Degrees are rounded to millionths.
_TOLERANCE = 2e-6


@dataclass(frozen=True)
class Links:
    """Two dimensions that hold the same labels, whose self-loops are no cells of a pattern."""

    given: GivenPatterns
    twins: tuple[str, str]
    undirected: bool

    @classmethod
    def of(cls, given: GivenPatterns, found: pl.DataFrame) -> "Links | None":
        """The reading that gives the patterns their densities. None if that is the plain one."""
        if found.is_empty() or found.schema.get("density") != pl.Float64:
            return None
        some = found.gather_every(math.ceil(found.height / _WITNESSES))
        for twins in itertools.combinations(given.dims, 2):
            linked = (series(some, twins[0]).list.len() > 1).any()
            if linked and hold_same_sets(some, twins) and hold_same_sets(found, twins):
                one_way, both_ways = cls(given, twins, False), cls(given, twins, True)
                rows = one_way.rows()
                if one_way._gives_densities(rows, some, as_links=False):
                    continue
                for links in (one_way, both_ways):
                    if links._gives_densities(links.rows(), some, as_links=True):
                        return links
                # These are other data, such as the raw events, and only their own form can tell.
                if rows.filter(one_way.is_loop).head(1).collect().is_empty():
                    returned = rows.join(one_way._reversed(rows), one_way._cell, how="semi")
                    return one_way if returned.head(1).collect().height else both_ways
        return None

    @property
    def is_loop(self) -> pl.Expr:
        return pl.col(key(self.twins[0])) == pl.col(key(self.twins[1]))

    @property
    def _cell(self) -> list[str]:
        return keys(self.given.layout.dims)

    def rows(self, more: Sequence[str] = ()) -> pl.LazyFrame:
        """The table's columns under their keys, with a row for each direction of a link."""
        schema = self.given.layout.schema
        dtype = common_dtype(*(schema[twin] for twin in self.twins))
        rows = plain(self.given.table, keys_of([*self.given.layout.columns, *more])).with_columns(
            convert_given(pl.col(key(twin)), schema[twin], dtype) for twin in self.twins
        )
        if not self.undirected:
            return rows
        return pl.concat([rows, self._reversed(rows).join(rows, self._cell, how="anti")])

    def is_mutual(self) -> bool:
        """Whether each link has the same value in both directions."""
        rows = self.rows()
        lone = rows.join(
            self._reversed(rows), rows.collect_schema().names(), "anti", nulls_equal=True
        )
        return lone.head(1).collect().is_empty()

    def table(self, found: pl.DataFrame, value: str, more: Sequence[str] = ()) -> pl.DataFrame:
        """The rows under their own names, with a null for each self-loop of the patterns' labels.

        If the table has no column of values, it gets this one.
        """
        rows = self.rows(more).filter(~self.is_loop)
        if self.given.layout.value is None:
            rows = rows.unique().with_columns(pl.lit(1).alias(key(value)))
        first, second = keys(self.twins)
        dtypes = dict.fromkeys(self.twins, rows.collect_schema()[first])
        lists = lists_for(collect_columns(found, self.twins), dtypes, self.twins)
        loops = lists.select(pl.col(first).explode().drop_nulls().unique())
        if others := [name for name in self._cell if name not in (first, second)]:
            loops = loops.join(rows.select(others).unique(), how="cross")
        every = pl.concat([rows, loops.with_columns(pl.col(first).alias(second))], how="diagonal")
        names = [*self.given.layout.dims, value, *more]
        return every.collect().rename({key(name): name for name in names})

    def _reversed(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        first, second = keys(self.twins)
        return rows.with_columns(pl.col(first).alias(second), pl.col(second).alias(first))

    def _gives_densities(self, rows: pl.LazyFrame, found: pl.DataFrame, *, as_links: bool) -> bool:
        layout, schema = self.given.layout, rows.collect_schema()
        lists = self.given.lists(found)
        lists = lists.select(
            pl.col(name).list.eval(convert_given(pl.element(), own, schema[name]))
            for name, own in label_dtypes(lists).items()
        )
        near = (pl.col(own.name).is_in(own.explode().unique().implode()) for own in lists)
        cells = rows.filter(*near, ~self.is_loop if as_links else True).unique(self._cell).collect()
        degree = pl.repeat(1.0, pl.len()) if layout.value is None else pl.col(key(layout.value))
        for row, density in enumerate(found["density"]):
            inside = cells.filter(pl.col(own.name).is_in(own[row].implode()) for own in lists)
            total = inside.select(degree.cast(pl.Float64).sum()).item()
            n_cells = math.prod(len(own[row]) for own in lists)
            total += as_links * n_cells / max(len(lists[key(self.twins[0])][row]), 1)
            n_cells -= (found["n_unknown"][row] or 0) if "n_unknown" in found.schema else 0
            if density is not None and abs(total - density * n_cells) > _TOLERANCE * n_cells:
                return False
        return True


def hold_same_sets(found: pl.DataFrame, twins: Sequence[str]) -> bool:
    """Whether each pattern has the same labels in both dimensions."""
    pair = collect_columns(found, twins)
    dtypes = label_dtypes(pair).values()
    try:
        require_comparable(twins[0], *dtypes)
    except TensorError:
        return False
    common = lists_for(pair, dict.fromkeys(twins, common_dtype(*dtypes)), twins)
    first, second = common.select(pl.all().list.unique().list.sort()).collect()
    return first.equals(second)
