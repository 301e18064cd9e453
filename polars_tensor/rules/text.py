"""Rules and itemsets in words."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.model import Frame, require_names
from polars_tensor.rules.table import SIDES, fields_of, rules_schema


def with_text(frame: Frame, *, units: Mapping[str, str] | None = None, name: str = "text") -> Frame:
    """Add a column that spells out each rule, or each itemset.

    Items come in the order of their offsets. An offset counts steps of the grid, from the rule's
    earliest item.

    Parameters
    ----------
    units
        What one step of a grid dimension is called, such as `{"time_hour": "hour"}`. By default,
        a dimension named for a unit of time reads "2 days later", and any other "at lon+2".
    name
        The new column.

    Examples
    --------
    >>> days = pl.DataFrame({"day": [1, 2, 3, 4, 5], "item": ["sun", "rain", "sun", "rain", "sun"]})
    >>> rules = days.tensor.association_rules(
    ...     maxspan={"day": 1}, lead={"day": 1}, min_count=2, min_confidence=1, value=None
    ... )
    >>> rules.tensor.with_text()["text"].to_list()
    ['rain => sun 1 day later', 'sun => rain 1 day later']
    """
    schema = frame.collect_schema() if isinstance(frame, pl.DataFrame | pl.LazyFrame) else {}
    columns: Sequence[str] = ["itemset"]
    if not isinstance(schema.get("itemset"), pl.List):
        schema, columns = rules_schema(frame), SIDES
    if name in schema:
        raise TensorError(f"there is a column {name!r} already; drop it, or pass another name")
    if units is not None and not isinstance(units, Mapping):
        raise TensorError(f"units must be a dict by dimension name, got {units!r}")
    grid = fields_of(schema[columns[0]])[1:]
    require_names("units", units or {}, grid, "grid dimension")
    sides = [_side(pl.col(column), schema[column], units or {}) for column in columns]
    return frame.with_columns(pl.concat_str(sides, separator=" => ").alias(name))


def _side(side: pl.Expr, dtype: pl.DataType, units: Mapping[str, str]) -> pl.Expr:
    assert isinstance(dtype, pl.List)
    if not (fields := fields_of(dtype)):
        return side.list.eval(_label(pl.element(), dtype.inner)).list.join(", and ")
    assert isinstance(dtype.inner, pl.Struct)
    # Plain names, since Polars reads names such as `^a.*$` as patterns.
    element = pl.element().struct.rename_fields([str(i) for i in range(len(fields))])
    item, *offsets = (element.struct.field(str(i)) for i in range(len(fields)))
    phrases = [_offset(n, dim, units.get(dim)) for n, dim in zip(offsets, fields[1:], strict=True)]
    text = pl.concat_str(
        _label(item, dtype.inner.fields[0].dtype), *phrases, separator=" ", ignore_nulls=True
    )
    # Sorting structs is much faster than `sort_by` within each list.
    keyed = side.list.eval(pl.struct(*offsets, text=text)).list.sort()
    return keyed.list.eval(pl.element().struct.field("text")).list.join(", and ")


def _label(item: pl.Expr, dtype: object) -> pl.Expr:
    if dtype == pl.Duration:
        return item.dt.to_string("polars")
    return item.bin.encode("hex") if dtype == pl.Binary else item.cast(pl.String)


def _offset(steps: pl.Expr, dim: str, unit: str | None) -> pl.Expr:
    """Null for no offset."""
    if unit is None and (
        named := re.fullmatch("(second|minute|hour|day|week|month|quarter|year)s?", dim)
    ):
        unit = named[1]
    if unit is None:
        return pl.when(steps != 0).then(pl.concat_str(pl.lit(f"at {dim}+"), steps))
    noun = pl.when(steps == 1).then(pl.lit(f" {unit} later")).otherwise(pl.lit(f" {unit}s later"))
    return pl.when(steps != 0).then(pl.concat_str(steps, noun))
