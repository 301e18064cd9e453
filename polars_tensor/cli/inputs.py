"""The flags that all commands share: from the input file to the tensor that is mined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import click
import polars as pl

from polars_tensor.cli import values
from polars_tensor.cli.flags import Flag, declared
from polars_tensor.cli.shaping import (
    AGGREGATES,
    combined,
    notice_sources,
    one_way,
    refuse_matrix,
    selected,
)
from polars_tensor.core import degrees
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import layout_of, require_names
from polars_tensor.core.names import column
from polars_tensor.files.reading import FORMATS, OPTIONS, Table
from polars_tensor.files.source import Roles, Source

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
    tally=Flag("Rows are events: a cell's value is their number.", bool),
    agg=Flag("Combine the values of the rows that share a cell.", AGGREGATES),
    logistic=Flag(
        "Turn values into degrees on an S-curve that is 0.5 at MIDPOINT.",
        values.two_numbers,
        "MIDPOINT,GROWTH",
    ),
    ramp=Flag("Turn values into degrees from 0 to 1.", values.two_numbers, "LOW,HIGH"),
    threshold=Flag("Turn values into 1 from here up, and 0 below.", float),
    format=Flag("IN's format.  [default: by its suffix]", tuple(FORMATS)),
    columns=Flag("Names for a file that has no header.", values.names, "NAME,..."),
    encoding=Flag("A text file's encoding.  [default: utf-8]"),
    skip_rows=Flag("Lines to skip at the top of a text file.", int),
    separator=Flag("What stands between fields.  [default: detected]", metavar="CHAR"),
    quote=Flag('What protects a field, or none.  [default: "]', metavar="CHAR"),
    decimal=Flag(
        "The decimal mark, where numbers such as 1,234 leave a doubt.", ("point", "comma")
    ),
    date_format=Flag("For dates that are not in ISO form: %d/%m/%Y.", metavar="FORMAT"),
)

_ORDERING = ("max_gap", "maxspan", "within")
_NUMBERS = ("expected", "trials")


def source_of(path: str, flags: dict[str, Any]) -> Source:
    """Takes the reader's flags out of `flags`."""
    return Source(path, **{name: flags.pop(name, None) for name in ("format", *OPTIONS)})


def load(
    read: Callable[[Roles], Table],
    flags: dict[str, Any],
    *,
    labels: Sequence[str] = (),
    ordered: Sequence[str] = (),
    like: Mapping[str, pl.DataType] | None = None,
) -> pl.LazyFrame:
    """Plan the tensor. Takes the input's flags out of `flags`, and leaves the miner's own.

    The labels of the `ordered` dimensions must be numbers or dates.
    """
    value, no_value, tally, agg = (
        flags.pop(n, None) for n in ("value", "no_value", "tally", "agg")
    )
    to_degrees = _degrees(flags)
    if ((no_value or tally) and (value or agg)) or (no_value and to_degrees and not tally):
        flag = "--tally" if tally else "--no-value"
        raise click.UsageError(f"{flag} reads no value column, but another flag asks for one")
    value = None if no_value or tally else value or "value"
    derived, conditions = values.formulas(flags.pop("derive", ())), flags.pop("filter", ())
    dims, sql = flags.get("dims"), " ".join([*derived.values(), *conditions])
    roles = Roles(
        value,
        numbers=[flags[name] for name in _NUMBERS if name in flags],
        labels=[*labels, *flags.get("per", ()), *(dims or ())],
        item=flags.get("item"),
        ordered=[*ordered, *(dim for name in _ORDERING for dim in flags.get(name, ()))],
        twins=flags.get("symmetric", ()),
        also=lambda name: dims is None or name in sql,
        like=like or {},
    )
    table = read(roles.without(derived))
    rows = selected(table.rows, derived, conditions)
    if no_value and table.format.has_values:
        value, to_degrees = "value", lambda numbers: (numbers != 0).cast(pl.Int8)
        roles = replace(roles, value=value)
    schema = rows.collect_schema()
    if dims is not None:
        require_names("a flag", roles.named, schema.names(), "column")
        rows = rows.select(column(schema, name) for name in roles.named)
    else:
        notice_sources(table.rows.collect_schema(), derived, roles)
        refuse_matrix(rows, roles)

    if tally and "value" in rows.collect_schema():
        raise TensorError("--tally makes a column 'value'; leave yours out with --dims")
    if tally or agg:
        if flags.get("undirected") and roles.twins:
            rows = one_way(rows, roles.twins)
        rows, value = combined(rows, roles, agg, dims is not None), value or "value"
    if to_degrees and value:
        layout_of(rows, value, ())  # refuses a value column that is missing, or is not numbers
        rows = rows.with_columns(to_degrees(column(rows.collect_schema(), value)))
    flags["value"] = value
    return rows


def _degrees(flags: dict[str, Any]) -> Callable[[pl.Expr], pl.Expr] | None:
    logistic, ramp, threshold = (flags.pop(n, None) for n in ("logistic", "ramp", "threshold"))
    if sum(flag is not None for flag in (logistic, ramp, threshold)) > 1:
        raise click.UsageError("give only one of --logistic, --ramp and --threshold")
    if logistic:
        return lambda value: degrees.logistic(value, *logistic)
    if ramp:
        return lambda value: degrees.ramp(value, *ramp)
    return None if threshold is None else lambda value: degrees.step(value, threshold)
