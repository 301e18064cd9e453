"""The flags that all miners share: from the input file to the tensor that is mined."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
import polars as pl

from polars_tensor.cli import values
from polars_tensor.core import degrees
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Layout, layout_of, require_names
from polars_tensor.core.names import column, key, keys, keys_of, named, plain
from polars_tensor.files.fields import Roles
from polars_tensor.files.source import SUFFIXES, Source, read

Command = TypeVar("Command", bound=Callable[..., Any])

_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}
_AGGREGATES = {
    "sum": pl.Expr.sum,
    "mean": pl.Expr.mean,
    "min": pl.Expr.nan_min,
    "max": pl.Expr.nan_max,
}


def listed(
    flag: str, metavar: str, parse: Callable[[Sequence[str]], Any], help: str
) -> Callable[[Command], Command]:
    """An option whose entries are separated by commas, and which may also be repeated."""
    return click.option(
        flag,
        metavar=metavar,
        multiple=True,
        callback=lambda context, option, texts: parse(texts) if texts else None,
        help=help,
    )


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


input_options: Callable[[Any], Any] = together(
    click.option("--value", metavar="NAME", help="The value column.  [default: value]"),
    click.option("--no-value", is_flag=True, help="There is no value column: each row is a 1."),
    listed("--dims", "NAME,...", values.names, "The dimensions.  [default: all other columns]"),
    click.option("--tally", is_flag=True, help="Rows are events: a cell's value is their number."),
    click.option(
        "--agg",
        type=click.Choice(list(_AGGREGATES)),
        help="Combine the values of the rows that share a cell.",
    ),
    listed(
        "--logistic",
        "MIDPOINT,GROWTH",
        values.two_numbers,
        "Turn values into degrees on an S-curve that is 0.5 at MIDPOINT.",
    ),
    listed("--ramp", "LOW,HIGH", values.two_numbers, "Turn values into degrees from 0 to 1."),
    click.option("--threshold", type=float, help="Turn values into 1 from here up, and 0 below."),
    click.option(
        "--format",
        type=click.Choice(list(SUFFIXES)),
        help="IN's format; tensor is multidupehack's text.  [default: by its suffix]",
    ),
    listed("--columns", "NAME,...", values.names, "Names for a text file that has no header."),
    click.option("--encoding", default="utf-8", show_default=True, help="A text file's encoding."),
    click.option(
        "--skip-rows", type=click.IntRange(0), default=0, help="Lines to skip in a text file."
    ),
    click.option(
        "--separator", metavar="CHAR", help="A CSV file's separator.  [default: detected]"
    ),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="A text file's decimal mark, where numbers such as 1,234 leave a doubt.",
    ),
    click.option("--date-format", metavar="FORMAT", help="For dates not in ISO form: %d/%m/%Y."),
)


def load(flags: dict[str, Any], output: Path, measured: Sequence[str] = ()) -> pl.DataFrame:
    """Read the tensor. Takes the input's flags out of `flags`, and leaves the miner's own.

    The labels of the `measured` dimensions must be numbers.
    """
    value, no_value, tally = flags.pop("value"), flags.pop("no_value"), flags.pop("tally")
    agg, dims = flags.pop("agg"), flags["dims"]
    to_degrees = _degrees(flags)
    if ((no_value or tally) and (value or agg)) or (no_value and to_degrees and not tally):
        flag = "--tally" if tally else "--no-value"
        raise click.UsageError(f"{flag} reads no value column, but another flag asks for one")
    value = None if no_value or tally else value or "value"

    source = Source(
        flags.pop("input"),
        flags.pop("format"),
        flags.pop("columns") or (),
        _encoding(flags.pop("encoding")),
        flags.pop("skip_rows"),
        flags.pop("separator"),
    )
    roles = Roles(
        value,
        [
            *(flags["per"] or ()),
            *(dims or ()),
            *(flags.get("symmetric") or ()),
            *filter(None, [flags.get("item")]),
        ],
        [*(flags.get("max_gap") or ()), *(flags.get("maxspan") or ()), *measured],
        dims is not None,
        _DECIMAL_MARKS[flags.pop("decimal")],
        flags.pop("date_format"),
        flags.get("symmetric") or (),
    )
    with _reading(source, output):
        frame = read(source, roles)
        if dims is not None:
            schema = frame.collect_schema()
            require_names("a flag", roles.named, schema.names(), "column")
            frame = frame.select(column(schema, name) for name in dict.fromkeys(roles.named))
        data = frame.collect()

    if tally and "value" in data.columns:
        raise TensorError("--tally makes a column 'value'; leave yours out with --dims")
    if tally or agg:
        kept = None if dims is None else [name for name in data.columns if name != value]
        data = _combine(data, layout_of(data, value, kept), agg)
        value = value or "value"
    if to_degrees and value:
        layout_of(data, value, ())  # refuses a value column that is missing, or is not numbers
        data = data.with_columns(to_degrees(column(data.schema, value)))
    flags["value"] = value
    return data


def spelling(flags: dict[str, Any]) -> Roles:
    """How the flags say that numbers and dates are written."""
    return Roles(decimal=_DECIMAL_MARKS[flags["decimal"]], date_format=flags["date_format"])


def load_other(path: str, output: Path, roles: Roles, format: str | None = None) -> pl.DataFrame:
    """Read a table that a flag names."""
    if Path(path).suffix == ".partial":
        raise TensorError(f"{path} is an unfinished job; run its command again to finish it")
    source = Source(path, format)
    with _reading(source, output):
        return read(source, roles).collect()


@contextmanager
def _reading(source: Source, output: Path) -> Iterator[None]:
    if output.exists() and any(output.samefile(file) for file in source.files()):
        raise TensorError(f"{output} is the input; choose another path for the output")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).split("\n")[0]
        raise TensorError(f"cannot read {source.path}: {cause}") from error


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.UsageError(f"--encoding {name} is not a known text encoding") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _degrees(flags: dict[str, Any]) -> Callable[[pl.Expr], pl.Expr] | None:
    logistic, ramp, threshold = (flags.pop(name) for name in ("logistic", "ramp", "threshold"))
    if sum(flag is not None for flag in (logistic, ramp, threshold)) > 1:
        raise click.UsageError("give only one of --logistic, --ramp and --threshold")
    if logistic:
        return lambda value: degrees.logistic(value, *logistic)
    if ramp:
        return lambda value: degrees.ramp(value, *ramp)
    return None if threshold is None else lambda value: degrees.step(value, threshold)


def _combine(data: pl.DataFrame, layout: Layout, agg: str | None) -> pl.DataFrame:
    """One row a cell. The values are sorted first, so that each run sums them to the same bits."""
    numbers = pl.col(key(layout.columns[-1])).cast(pl.Float64)
    combined = pl.len()
    if agg is not None:  # an unknown value makes its cell unknown
        combined = pl.when(~numbers.has_nulls()).then(_AGGREGATES[agg](numbers.sort()))
    cells = plain(data, keys_of(layout.columns)).group_by(keys(layout.dims)).agg(combined)
    return named(cells.collect(), [*layout.dims, layout.value or "value"])
