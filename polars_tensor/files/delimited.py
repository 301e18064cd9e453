"""CSV and TSV as people save them, to a table of text. DuckDB works out the dialect."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.files.fields import NUMBER, Roles

# Every line comes back as text, so DuckDB drops no row as a title or a comment and keeps 007.
# A field that a line lacks is null, and an empty field is not.
_AS_WRITTEN = """header = false, all_varchar = true, null_padding = true, nullstr = chr(0),
    comment = '', quote = '"', escape = '"', parallel = false, hive_partitioning = false"""
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_MAX_TITLE_ROWS = 100

Row = Sequence[str | None]


def read_delimited(
    text: TextIO, separator: str | None, names: Sequence[str], roles: Roles
) -> pl.DataFrame:
    """Read trimmed text under the file's header, or under `names`. Empty cells are null."""
    rows = _parse(text, separator)
    rows = rows.select(pl.all().str.strip_chars(" \t\r\n\0\xa0").str.normalize())
    rows = rows.filter(pl.any_horizontal(pl.all() != ""))
    if rows.is_empty():
        raise TensorError("the file is empty")
    header: Row = names
    if not names:
        position = _header_position(rows, roles.named)
        header, rows = rows.row(position), rows.slice(position + 1)
    header = [name for name in header if name is not None]
    _require_width(rows, header, "--columns names" if names else "the header has")
    # Files joined end to end repeat their header.
    rows = rows.filter(~pl.all_horizontal(pl.nth(at).eq_missing(n) for at, n in enumerate(header)))
    table = _named(rows.select(pl.all().replace("", None)), header, roles)
    if not names:
        _require_header(table, roles.named)
    return table


def _parse(text: TextIO, separator: str | None) -> pl.DataFrame:
    import duckdb

    with tempfile.TemporaryDirectory(prefix="polars-tensor-") as folder:
        utf8 = Path(folder, "input.csv")
        with utf8.open("w", encoding="utf-8") as file:
            shutil.copyfileobj(text, file)
        given = {"file": str(utf8)} | ({"separator": separator} if separator else {})
        query = f"FROM read_csv($file, {'delim = $separator,' if separator else ''} {_AS_WRITTEN})"
        with duckdb.connect(config={**_OFFLINE, "temp_directory": folder}) as database:
            try:
                database.execute("SET enable_progress_bar = false")
                rows: pl.DataFrame = database.sql(query, params=given).pl()
            except duckdb.Error as error:
                cause = str(error).replace(f' "{utf8}"', "").split("\nPossible")[0]
                raise TensorError(
                    f"{cause.split('The search space')[0][:300]} (look for an open quote, or a "
                    "label that holds the separator without quotes)"
                ) from error
    return rows


def _header_position(rows: pl.DataFrame, wanted: Sequence[str]) -> int:
    """The header is the first row that has the columns which the command reads."""
    top = [[cell for cell in row if cell] for row in rows.head(_MAX_TITLE_ROWS).rows()]
    lacking = [
        [name for name in wanted if name.casefold() not in map(str.casefold, row)] for row in top
    ]
    nearest = min(range(len(top)), key=lambda at: len(lacking[at]))
    if not lacking[nearest]:
        return nearest
    name, row = lacking[nearest][0], top[nearest]
    if len(row) == 1:
        fix = "look for an open quote, or give --separator or --skip-rows"
    else:
        fix = "choose columns with --value or --no-value, or name them all with --columns"
    raise TensorError(f"there is no column {name!r} in the header {row}; {fix}")


def _require_width(rows: pl.DataFrame, header: Row, whose: str) -> None:
    width = max((at + 1 for at, name in enumerate(header) if name), default=0)
    is_short = pl.nth(width - 1).is_null() if width <= rows.width else pl.lit(True)
    is_long = [pl.nth(at) != "" for at in range(len(header), rows.width)]
    for row in rows.filter(pl.any_horizontal(is_short, *is_long)).head(1).rows():
        fields = [cell for cell in row if cell is not None]
        raise TensorError(
            f"the row {fields} has {len(fields)} fields, but {whose} {len(header)}: {header}; "
            "quote a label that holds the separator, or give --separator or --skip-rows"
        )


def _named(rows: pl.DataFrame, header: Row, roles: Roles) -> pl.DataFrame:
    spelling = {name.casefold(): name for name in roles.named if name not in header}
    columns: dict[str, pl.Series] = {}
    for position, (written, cells) in enumerate(zip(header, rows, strict=False), 1):
        name = spelling.get(written.casefold(), written) if written else ""
        if roles.only_named and name not in roles.named:
            continue
        if name in columns:
            raise TensorError(f"two columns are named {name!r}")
        if name:
            columns[name] = cells
        elif cells.null_count() < len(cells):
            raise TensorError(
                f"column {position} has no name in the header {header}; "
                "leave it out with --dims, or leave out a title with --skip-rows"
            )
    return pl.DataFrame(columns)


def _require_header(table: pl.DataFrame, wanted: Sequence[str]) -> None:
    """A row of data that passed for the header would be lost."""
    for name, cells in zip(table.columns, table, strict=True):
        top = pl.Series([name]).append(cells.head(100))
        if name not in wanted and top.str.contains(f"^{NUMBER}$").all():
            raise TensorError(
                f"its header, {table.columns}, looks like data; name the columns with "
                "--columns, or confirm the header with --dims"
            )
