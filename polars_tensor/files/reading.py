"""From a path to a LazyFrame, in whichever format the input comes."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Literal

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import require_names
from polars_tensor.core.names import column
from polars_tensor.core.parameters import is_several, require_choice
from polars_tensor.core.spelling import spell
from polars_tensor.files import nested
from polars_tensor.files.baskets import read_baskets, read_fimi
from polars_tensor.files.columnar import scan_columnar
from polars_tensor.files.delimited import read_edges, read_frostt, read_table
from polars_tensor.files.fields import converted, readings
from polars_tensor.files.listing import Listing, find, has_no_bytes
from polars_tensor.files.matrices import read_matrix, read_matrix_market, unpivoted
from polars_tensor.files.multidupehack import read_tensor
from polars_tensor.files.records import TextFile, open_text
from polars_tensor.files.source import Roles, Source
from polars_tensor.files.spool import Spool

_TEXT = ("encoding", "skip_rows", "date_format")
_SPLIT = (*_TEXT, "columns", "separator", "quote")
OPTIONS = (*_SPLIT, "decimal")


@dataclass(frozen=True)
class Format:
    suffixes: Sequence[str]
    options: Sequence[str] = ()
    #: For text: gives batches whose columns have no types yet.
    parse: Callable[[TextFile, Roles], Iterator[pl.DataFrame]] | None = None
    #: Whether the layout itself makes a value column, in which a 0 says that a cell is absent.
    has_values: bool = False


FORMATS = {
    "parquet": Format((".parquet", ".pq")),
    "ipc": Format((".arrow", ".arrows", ".feather", ".ipc")),
    "csv": Format((".csv", ".tsv", ".tab", ".txt"), OPTIONS, read_table),
    "jsonl": Format((".jsonl", ".ndjson"), _TEXT, nested.read_json_lines),
    "baskets": Format((".basket", ".baskets"), _SPLIT, read_baskets, True),
    "fimi": Format((".dat", ".fimi"), (*_TEXT, "columns"), read_fimi, True),
    "matrix": Format((), OPTIONS, read_matrix, True),
    "edges": Format((".edges", ".edgelist"), OPTIONS, read_edges),
    "mtx": Format((".mtx",), ("columns",), has_values=True),
    "tns": Format((".tns",), (*_TEXT, "columns", "decimal"), read_frostt, True),
    "tensor": Format((".tensor",), (*_TEXT, "columns", "decimal"), read_tensor),
}
_COLUMNAR = ("parquet", "ipc")


def scan(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_format: str | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
) -> pl.LazyFrame:
    """Read a file, a glob or a partitioned folder as the command line does.

    No row is dropped and no label is changed in silence: what the file leaves in doubt is an error
    that names the option. Parquet and Arrow are scanned. Text is checked and parsed now, and kept
    in a temporary file if it is large.

    Parameters
    ----------
    path
        Local, or `s3://BUCKET/KEY`. Text may be gzipped. Folders named `key=value` become columns.
    format
        `"parquet"`, `"ipc"`, `"csv"`, `"jsonl"`, `"baskets"`, `"fimi"`, `"matrix"`, `"edges"`,
        `"mtx"`, `"tns"` or `"tensor"`. By default, the suffix says.
    columns
        Names for the columns of a file that has no header, or for the dimensions of a layout.
    separator
        What stands between fields. By default it is detected.
    quote
        What protects a field, by default double quotes; or `"none"`.
    encoding
        By default UTF-8.
    skip_rows
        Lines to leave out at the top.
    decimal
        The decimal mark, where numbers such as 1,234 leave a doubt.
    date_format
        For dates that are not in ISO form, such as `"%d/%m/%Y"`.
    value
        The column that is read as numbers, if there is one; and the name of a layout's values.
    dims
        Read only these columns, as labels, and the value.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sold.csv").write_text("tea,jam\\ntea\\n")
    >>> pt.scan("sold.csv", "baskets").collect().rows()
    [(1, 'tea', 1), (1, 'jam', 1), (2, 'tea', 1)]
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise TensorError(f"path must name a file, a glob or a folder, got {path!r}")
    for parameter, names in {"columns": columns, "dims": dims}.items():
        if names is not None and not is_several(names):
            raise TensorError(f"{parameter} must be a list of names, got {names!r}")
    source = Source(
        os.fspath(path),
        format,
        columns and list(columns),
        encoding,
        skip_rows,
        separator,
        quote,
        decimal,
        date_format,
    )
    roles = Roles(value, needs_value=False, labels=list(dims or ()), also=lambda _: dims is None)
    rows = read(source, roles).rows
    require_names("dims", roles.labels, rows.collect_schema().names(), "column")
    return rows


@dataclass(frozen=True)
class Table:
    rows: pl.LazyFrame
    format: Format
    files: Sequence[str]


def read(source: Source, roles: Roles) -> Table:
    """Scan Parquet and Arrow files, or parse text files and give their columns types."""
    require_choice("format", source.format, [None, *FORMATS])
    listing = find(source.path)
    kind = source.format or _format_of(listing.files)
    if FORMATS[kind].has_values:
        roles = replace(roles, value=roles.value or "value")
    try:
        rows = _rows(listing, kind, source, roles)
        schema = rows.collect_schema()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise unreadable(source.path, error) from error
    if (
        source.date_format
        and "date_format" not in source.shared
        and "Date" not in str(schema.dtypes())
    ):
        raise TensorError(
            f"{spell('date_format', source.date_format)} fits no column of "
            f"{rows.head(1).collect().rows()}; spell the whole cell, with %H:%M for a time, or "
            "leave it out"
        )
    if not all(map(roles.reads, schema)):
        order = [*roles.named, *schema]
        kept = (n for n in dict.fromkeys(order) if n in schema and roles.reads(n))
        rows = rows.select(column(schema, name) for name in kept)
    return Table(rows, FORMATS[kind], listing.files)


def unreadable(path: str, error: BaseException) -> TensorError:
    return TensorError(f"cannot read {path}: {str(error).partition(chr(10))[0]}")


def _rows(listing: Listing, kind: str, source: Source, roles: Roles) -> pl.LazyFrame:
    files, stored = listing.files, _known_format(listing.files[0])
    if kind == "matrix" and stored in _COLUMNAR:
        _refuse_options(source, f"a matrix in {stored}", ["columns"])
        return unpivoted(scan_columnar(listing, str(stored), source, roles), source, roles)
    partitions = listing.partitions()
    of_partitions = ["decimal", "date_format"] if partitions[0] else []
    _refuse_options(source, f"the format {kind!r}", [*FORMATS[kind].options, *of_partitions])
    if kind in _COLUMNAR:
        return scan_columnar(listing, kind, source, roles)
    if kind in ("fimi", "baskets", "matrix") and len({str(p) for p in partitions}) < len(files):
        raise TensorError(f"rows are numbered by line, so give one file in the format {kind!r}")
    if kind in ("tensor", "tns"):
        source = replace(source, decimal=source.decimal or "point")
    if kind == "jsonl" and all(map(has_no_bytes, files)):  # a result with no rows
        return pl.LazyFrame()
    table = Spool(_batches(listing, kind, source, roles), source.check)
    if kind == "jsonl":
        table = nested.decoded_objects(table, roles, source)
    elif kind == "csv" and nested.is_result(table):
        table = nested.decoded_result(table, roles, source)
    else:
        lists = nested.list_readings(table, source) if kind == "csv" else {}
        table = Spool(converted(table, readings(table, roles, source) | lists), source.check)
    return table.lazy([Path(file) for file in files])


def _batches(listing: Listing, kind: str, source: Source, roles: Roles) -> Iterator[pl.DataFrame]:
    """The rows of all the files, with the text of their folders' names."""
    names: list[str] = []
    for file, partition in zip(listing.files, listing.partitions(), strict=True):
        for batch in _parsed(file, kind, source, roles.without(partition)):
            added = {key: text for key, text in partition.items() if key not in batch}
            batch = batch.with_columns(pl.lit(t, pl.String).alias(k) for k, t in added.items())
            names = names or batch.columns
            if set(batch.columns) != set(names):
                raise TensorError(
                    f"{file} has the columns {batch.columns}, unlike {listing.files[0]}"
                )
            yield pl.DataFrame({name: batch.get_column(name) for name in names})
    if not names:
        raise TensorError(f"{source.path}: the file is empty")


def _parsed(file: str, kind: str, source: Source, roles: Roles) -> Iterator[pl.DataFrame]:
    if (parse := FORMATS[kind].parse) is None:
        yield read_matrix_market(file, source, roles)
        return
    with open_text(file, source) as text:
        yield from parse(text, roles)


def _refuse_options(source: Source, what: str, applicable: Sequence[str]) -> None:
    for option in OPTIONS:
        if getattr(source, option) is not None and option not in (*applicable, *source.shared):
            fix = f"choose columns with {spell('dims')}" if option == "columns" else "leave it out"
            if option in ("separator", "quote") and source.format in (None, "fimi"):
                fix += f", or for a row of names per basket give {spell('format', 'baskets')}"
            raise TensorError(f"{spell(option)} does not apply to {what}; {fix}")


def _known_format(file: str) -> str | None:
    suffix = PurePosixPath(file.lower().removesuffix(".gz")).suffix
    return next((kind for kind, each in FORMATS.items() if suffix in each.suffixes), None)


def _format_of(files: Sequence[str]) -> str:
    kinds = {_known_format(file): file for file in files}
    if None in kinds:
        raise TensorError(
            f"cannot tell the format of {kinds[None]} from its name; "
            f"give {spell('format')}, one of {', '.join(FORMATS)}"
        )
    if len(kinds) > 1:
        examples = " and ".join(kinds.values())
        raise TensorError(f"the input mixes formats ({examples}); choose one with a glob")
    return str(next(iter(kinds)))
