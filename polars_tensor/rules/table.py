"""Reading a frame of rules: its schema, and its sides as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.kernel.encoding import Ids, as_lists, encode
from polars_tensor.kernel.events import Integers

SIDES = ("antecedent", "consequent")


def rules_schema(rules: object, numbers: Sequence[str] = ()) -> pl.Schema:
    """The schema of a frame of rules that has these numeric columns."""
    if not isinstance(rules, pl.DataFrame | pl.LazyFrame):
        raise TensorError(f"expected a Polars frame of rules, got {type(rules).__name__}")
    schema = rules.collect_schema()
    for name in (*SIDES, *numbers):
        if name not in schema:
            raise TensorError(
                f"the rules have no column {name!r}, only {schema.names()}; "
                "pass a result of association_rules"
            )
    if (
        not isinstance(schema["antecedent"], pl.List)
        or schema["antecedent"] != schema["consequent"]
    ):
        raise TensorError(
            "antecedent and consequent must be List columns of one dtype, but are "
            f"{schema['antecedent']} and {schema['consequent']}"
        )
    for name in numbers:
        if not schema[name].is_numeric():
            raise TensorError(f"column {name!r} of the rules is {schema[name]}, not a number")
    return schema


def side_fields(sides: pl.DataType) -> list[str]:
    """The names of the item and the grid dimensions; none if the sides have no offsets."""
    assert isinstance(sides, pl.List)
    if not isinstance(sides.inner, pl.Struct):
        return []
    fields = sides.inner.fields
    lagged = len(fields) > 1 and all(field.dtype.is_integer() for field in fields[1:])
    return [field.name for field in fields] if lagged else []


def item_dtype(sides: pl.DataType) -> pl.DataType:
    """The dtype of the items in a column of sides."""
    elements = pl.Series(dtype=sides).explode()
    return elements.struct.unnest().dtypes[0] if side_fields(sides) else elements.dtype


@dataclass(frozen=True)
class Elements:
    """The extended items of all rules, rule by rule, each antecedent before its consequent."""

    items: Ids
    labels: pl.Series
    offsets: list[Integers]
    #: Where each rule starts, with the end of the last; and where each consequent starts.
    starts: Integers
    splits: Integers

    @classmethod
    def of(cls, rules: pl.DataFrame) -> "Elements":
        lengths = [
            rules[side].list.len().fill_null(0).to_numpy().astype(np.int64) for side in SIDES
        ]
        if not all(side.all() for side in lengths):
            raise TensorError("a rule has a null or empty side; drop that row")
        flat = rules["antecedent"].list.concat(rules["consequent"]).explode()
        columns = (
            flat.struct.unnest().get_columns()
            if side_fields(rules.schema["antecedent"])
            else [flat]
        )
        if any(column.has_nulls() for column in columns):
            raise TensorError("a rule has a null item or offset; drop that row")
        starts = np.concatenate([[0], (lengths[0] + lengths[1]).cumsum()])
        offsets = [column.to_numpy().astype(np.int64, copy=False) for column in columns[1:]]
        return cls(*encode(columns[0]), offsets, starts, starts[:-1] + lengths[0])

    def _per_element(self, of_rule: Integers) -> Integers:
        return np.repeat(of_rule, np.diff(self.starts))

    def offsets_from_zero(self) -> list[Integers]:
        """The offsets, were each rule shifted to start at 0."""
        return [
            along - self._per_element(np.minimum.reduceat(along, self.starts[:-1]))
            for along in self.offsets
        ]

    def sides_from_consequent(self) -> pl.Series:
        """Antecedents and consequents in turn, as sorted ids that ignore a rule's shift."""
        starts = np.append(np.column_stack([self.starts[:-1], self.splits]), self.starts[-1])
        ids = self.items
        for along in self.offsets:
            lowest = np.minimum.reduceat(along, starts[:-1])[1::2]
            shifted, distinct = encode(pl.Series(along - self._per_element(lowest)))
            ids, _ = encode(pl.Series(ids.astype(np.int64) * len(distinct) + shifted))
        return as_lists(starts, ids).list.sort()
