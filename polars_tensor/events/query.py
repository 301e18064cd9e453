"""What the miners of itemsets and rules share with their tools: items, and their hierarchy."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Layout, layout_of, require_names
from polars_tensor.core.parameters import is_several
from polars_tensor.core.spelling import either, spell
from polars_tensor.engine.query import Query
from polars_tensor.events.hierarchy import Hierarchy, Parents


@dataclass(frozen=True, kw_only=True, eq=False)
class EventsQuery(Query):
    """A query on items, which may come in lists, and whose times may be floats."""

    needs_two_dims = True

    item: str = "item"
    parents: Parents | Hierarchy = None

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame, **arguments: Any) -> Self:
        query = super().of(frame, **arguments)
        # Copies of the query then share one reading of the hierarchy.
        return replace(query, parents=query.hierarchy) if query.hierarchy else query

    @property
    def parameters(self) -> dict[str, Any]:
        parents = {"parents": self.hierarchy.edges} if self.hierarchy else {}
        return super().parameters | parents

    def check(self) -> None:
        if isinstance(self.item, str) and self.item not in self.source:
            _refuse_one_hot(self.source, self.item)
        super().check()

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        if isinstance(self.parents, Hierarchy):
            return self.parents
        require_names("item", [self.item], self.layout.dims)
        return Hierarchy.of(self.parents, self.item, items_dtype_of(self.source[self.item]))

    @property
    def time_names(self) -> Collection[str]:
        """The columns that `within` names."""
        return ()

    @cached_property
    def layout(self) -> Layout:
        roles = pl.Schema(self.source)
        for name, dtype in self.source.items():
            if name != self.value and (holds_lists(dtype) or name in self.time_names):
                roles[name] = pl.Int64()  # any dtype that makes a dimension unasked
        dims = self.dims
        if is_several(dims):
            dims = [dim for dim in dims if dim not in self.segmenting]
        return replace(layout_of(roles, self.value, dims), schema=self.source)


def _refuse_one_hot(schema: pl.Schema, item: str) -> None:
    """Raise if the columns are flags of one dtype, but for at most one that names the baskets."""
    [(dtype, n_flags)] = Counter(schema.dtypes()).most_common(1) or [(pl.Null(), 0)]
    others = [name for name in schema if schema[name] != dtype]
    if (dtype == pl.Boolean or dtype.is_numeric()) and n_flags > 2 and len(others) < 2:
        index = others[0] if others else "basket"
        numbered = "" if others else f".with_row_index({index!r})"
        line = f"convert it with frame{numbered}.unpivot(index={index!r}, variable_name={item!r})"
        if not others and dtype != pl.Boolean:
            line += ", or with the column that names the baskets as the index"
        raise TensorError(
            f"there is no column {item!r}. If each column is an item (one-hot), "
            f"{either(line, 'pass --format matrix')}; else name the items' column with "
            + spell("item")
        )


def items_dtype_of(dtype: Any) -> pl.DataType:
    return cast(pl.DataType, dtype.inner if holds_lists(dtype) else dtype)


def holds_lists(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)
