"""The flags that all commands share: from the input file to the tensor that is mined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import click
import polars as pl

from polars_tensor.cli import sql, values
from polars_tensor.cli.cells import AGGREGATES, combined, one_way, refuse_matrix
from polars_tensor.cli.flags import Flag, declared
from polars_tensor.core import degrees
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import layout_of, require_names
from polars_tensor.core.names import column
from polars_tensor.files.reading import FORMATS, OPTIONS, Format
from polars_tensor.files.source import Roles, Source

#: Reads IN, with the types that these roles call for.
Reader = Callable[[Roles], tuple[pl.LazyFrame, Format]]

input_flags = declared(
    value=Flag("The value column.  [default: value]", metavar="NAME"),
    no_value=Flag("There is no value column: each row is a 1.", bool),
    dims=Flag("The dimensions.  [default: all other columns]", values.names, "NAME,..."),
    derive=Flag(
        "Add or replace a column, in SQL: \"hour=date_trunc('hour', time)\". Repeat it for more.",
        values.texts,
        "NAME=SQL",
    ),
    filter=Flag(
        "Keep the rows that meet a condition: \"day >= '2024-01-01'\".", values.texts, "SQL"
    ),
    format=Flag("IN's format.  [default: by its suffix]", tuple(FORMATS)),
    columns=Flag("Names for a file that has no header.", values.names, "NAME,..."),
    encoding=Flag("A text file's encoding.  [default: utf-8]"),
    skip_rows=Flag("Lines to skip at the top of a text file.", int),
    separator=Flag(
        "What stands between fields.  [default: what splits the rows evenly]", metavar="CHAR"
    ),
    quote=Flag('What protects a field, or none.  [default: "]', metavar="CHAR"),
    decimal=Flag(
        "The decimal mark, where numbers such as 1,234 leave a doubt.", ("point", "comma")
    ),
    date_format=Flag("For dates that are not in ISO form: %d/%m/%Y.", metavar="FORMAT"),
    time_zone=Flag("The zone for times that have offsets.  [default: UTC]", metavar="ZONE"),
)
shaping_flags = declared(
    tally=Flag("Rows are events: a cell's value is their number.", bool),
    agg=Flag("Combine the values of the rows that share a cell.", AGGREGATES),
    logistic=Flag(
        "Turn values into degrees on an S-curve that is 0.5 at MIDPOINT.",
        values.two_numbers,
        "MIDPOINT,GROWTH",
    ),
    ramp=Flag("Turn values into degrees from 0 to 1.", values.two_numbers, "LOW,HIGH"),
    threshold=Flag("Turn values into 1 from here up, and 0 below.", float),
)

#: The flags that measure a dimension's labels, and those that name further columns of numbers.
_MEASURING = ("max_gap", "maxspan", "within")
_NUMBERS = ("expected", "trials")


def source_of(path: str, flags: dict[str, Any]) -> Source:
    """Takes the reader's flags out of `flags`."""
    return Source(path, **{name: flags.pop(name, None) for name in ("format", *OPTIONS)})


def load_records(read: Reader, flags: dict[str, Any]) -> pl.LazyFrame:
    """IN with a row for each record. Columns in --dims keep the types that they have unnamed."""
    flags["value"] = _value_column(flags, "--no-value" if flags.pop("no_value", False) else None)
    labels = [*flags.get("per", ()), *filter(None, [flags.get("compare")])]
    return _selected(read, flags, Roles(flags["value"], labels=labels))[0]


def load_tensor(
    read: Reader,
    flags: dict[str, Any],
    *,
    labels: Sequence[str] = (),
    ordered: Sequence[str] = (),
    in_days: Sequence[str] = (),
    like: Mapping[str, pl.DataType] | None = None,
) -> pl.LazyFrame:
    """IN with a row for each cell. Takes the input's flags out of `flags`, and leaves the miner's.

    The keywords add to the `Roles` that the flags give.
    """
    no_value, tally = flags.pop("no_value", False), flags.pop("tally", False)
    to_degrees, has_dims = _degrees(flags), "dims" in flags
    if no_value and to_degrees and not tally:
        raise click.UsageError("--no-value reads no value column, but another flag asks for one")
    # Unless a flag calls for values, the miner decides: two columns have no room for one.
    needs_value = bool(to_degrees) or bool(flags.keys() & {"value", "agg", "dims"})
    value = _value_column(flags, "--tally" if tally else "--no-value" if no_value else None)
    roles = Roles(
        value,
        numbers=[flags[name] for name in _NUMBERS if name in flags],
        labels=[*labels, *flags.get("per", ()), *flags.get("dims", ())],
        item=flags.get("item"),
        ordered=[*ordered, *(dim for name in _MEASURING for dim in flags.get(name, ()))],
        in_days=[*in_days, *values.dims_in_days(flags)],
        ends=flags.get("symmetric", ()),
        like=like or {},
        needs_value=needs_value,
    )
    agg, (rows, format) = flags.pop("agg", None), _selected(read, flags, roles)
    if no_value and format.has_values:
        value, to_degrees = "value", lambda numbers: (numbers != 0).cast(pl.Int8)
        roles = replace(roles, value=value)
    if has_dims:
        schema = rows.collect_schema()
        require_names("a flag", roles.named, schema.names(), "column")
        rows = rows.select(column(schema, name) for name in roles.named)
    else:
        refuse_matrix(rows, roles)

    if tally and "value" in rows.collect_schema():
        raise TensorError("--tally makes a column 'value'; leave yours out with --dims")
    if tally or agg:
        if flags.get("undirected") and roles.ends:
            rows = one_way(rows, roles.ends)
        rows, value = combined(rows, roles, agg, has_dims), value or "value"
    if to_degrees and value:
        layout_of(rows, value, ())  # refuses a value column that is missing, or is not numbers
        rows = rows.with_columns(to_degrees(column(rows.collect_schema(), value)))
    flags["value"] = value
    return rows


def _value_column(flags: dict[str, Any], ruled_out_by: str | None) -> str | None:
    if ruled_out_by is None:
        return str(flags.pop("value", "value"))
    if "value" in flags or ("agg" in flags and "compare" not in flags):
        raise click.UsageError(f"{ruled_out_by} reads no value column, but a flag asks for one")
    return None


def _selected(read: Reader, flags: dict[str, Any], roles: Roles) -> tuple[pl.LazyFrame, Format]:
    """Read the columns that the flags need, and apply --derive and --filter."""
    derived, conditions = values.formulas(flags.pop("derive", ())), flags.pop("filter", ())
    if "dims" in flags:
        needed = {*flags["dims"], *sql.columns_in([*derived.values(), *conditions])}
        roles = replace(roles, also=needed.__contains__)
    rows, format = read(roles.without(derived))
    # Timestamps that stay beside their buckets would still keep the rows apart.
    schema = rows.collect_schema()
    sources = sql.columns_in(formula for name, formula in derived.items() if name not in schema)
    if "dims" not in flags and (kept := sorted(sources.intersection(schema) - {*roles.named})):
        notify(f"{kept} stay dimensions beside what is derived from them; choose with --dims")
    return sql.applied(rows, derived, conditions), format


def _degrees(flags: dict[str, Any]) -> Callable[[pl.Expr], pl.Expr] | None:
    logistic, ramp, threshold = (flags.pop(n, None) for n in ("logistic", "ramp", "threshold"))
    if sum(flag is not None for flag in (logistic, ramp, threshold)) > 1:
        raise click.UsageError("give only one of --logistic, --ramp and --threshold")
    if logistic:
        return lambda value: degrees.logistic(value, *logistic)
    if ramp:
        return lambda value: degrees.ramp(value, *ramp)
    return None if threshold is None else lambda value: degrees.step(value, threshold)
