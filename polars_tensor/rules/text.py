"""Rules and itemsets in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.grid import DAY, StepLike, parse_duration
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped, exact
from polars_tensor.rules.space import by_grid_dimension
from polars_tensor.rules.table import SIDES, item_dtype, rules_schema, side_fields

#: Shortest first.
_UNITS = {
    "nanosecond": "1ns",
    "microsecond": "1us",
    "millisecond": "1ms",
    "second": "1s",
    "minute": "1m",
    "hour": "1h",
    "day": "1d",
    "week": "1w",
    "month": "1mo",
    "quarter": "1q",
    "year": "1y",
}


def with_text(
    frame: Frame,
    *,
    step: Mapping[str, Piped] | None = None,
    units: Mapping[str, str] | None = None,
    name: str = "text",
) -> Frame:
    """Add a column that spells out each rule, or each itemset.

    Items come in the order of their offsets, which count from the earliest item. A dimension named
    for a unit of time reads "2 days later", and any other "at lon+2".

    Parameters
    ----------
    step
        The `step` that the rules were mined with, since offsets count steps: with
        `{"time": "15m"}`, an offset of 2 reads "30 minutes later".
    units
        What a grid dimension's unit is called, such as `{"date": "trading day"}`.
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
    grid = side_fields(schema[columns[0]])[1:]
    steps, nouns = by_grid_dimension("step", step, grid), by_grid_dimension("units", units, grid)
    scales = [_Scale.of(dim, steps.get(dim, 1), nouns.get(dim)) for dim in grid]
    sides = [_side(pl.col(column), item_dtype(schema[column]), scales) for column in columns]
    return frame.with_columns(pl.concat_str(sides, separator=" => ").alias(name))


@dataclass(frozen=True)
class _Scale:
    """One step along a dimension is `size` units. A dimension that is not time has no `unit`."""

    dim: str
    size: Decimal
    unit: str | None

    @classmethod
    def of(cls, dim: str, step: StepLike, unit: object) -> "_Scale":
        parameter, size = f"step[{dim!r}]", Decimal(1)
        named = dim.removesuffix("s") if dim.removesuffix("s") in _UNITS else None
        if step == "observed":
            named = f"observed {named}" if named else "step"
        elif isinstance(step, str | timedelta):
            named, size = _in_longest_unit(parameter, step)
        elif exact(parameter, step) > 0:
            size = Decimal(str(step))
        else:
            raise TensorError(f"{parameter} must be positive, got {step!r}")
        return cls(dim, size, named if unit is None else str(unit))

    def phrase(self, steps: pl.Expr) -> pl.Expr:
        """Null for no offset."""
        amount = steps * int(self.size)
        if self.size != int(self.size):
            scaled = (steps * float(self.size)).round_sig_figs(12)
            amount = scaled.cast(pl.String).str.strip_suffix(".0")
        if self.unit is None:
            words = pl.concat_str(pl.lit(f"at {self.dim}+"), amount)
        else:
            plural = pl.when(amount.cast(pl.String) != "1").then(pl.lit("s")).otherwise(pl.lit(""))
            words = pl.concat_str(amount, pl.lit(f" {self.unit}"), plural, pl.lit(" later"))
        return pl.when(steps != 0).then(words)


def _in_longest_unit(parameter: str, step: StepLike) -> tuple[str, Decimal]:
    """A duration as a whole number of one unit. One that mixes months and days is a "step"."""

    def months_and_nanoseconds(duration: StepLike) -> tuple[int, int]:
        months, days, nanoseconds = parse_duration(parameter, duration)
        return months, days * DAY + nanoseconds

    length = months_and_nanoseconds(step)
    for noun, duration in reversed(_UNITS.items()):
        unit = months_and_nanoseconds(duration)
        n = sum(length) // sum(unit)
        if length == (n * unit[0], n * unit[1]):
            return noun, Decimal(n)
    return "step", Decimal(1)


def _side(side: pl.Expr, items: pl.DataType, scales: list[_Scale]) -> pl.Expr:
    if not scales:
        return side.list.eval(_label(pl.element(), items)).list.join(" and ")
    # Plain names, since Polars reads names such as `^a.*$` as patterns.
    names = [str(position) for position in range(1 + len(scales))]
    item, *offsets = map(pl.element().struct.rename_fields(names).struct.field, names)
    phrases = [scale.phrase(along) for scale, along in zip(scales, offsets, strict=True)]
    text = pl.concat_str(_label(item, items), *phrases, separator=" ", ignore_nulls=True)
    # Sorting structs is much faster than `sort_by` within each list.
    ordered = side.list.eval(pl.struct(*offsets, text=text)).list.sort()
    return ordered.list.eval(pl.element().struct.field("text")).list.join(", and ")


def _label(item: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return item.dt.to_string("polars")
    return item.bin.encode("hex") if dtype == pl.Binary else item.cast(pl.String)
