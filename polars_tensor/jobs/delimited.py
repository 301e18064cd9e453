"""CSV and TSV as people save them, to a table of text. DuckDB works out the dialect."""

import csv
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, TextIO

import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.jobs.fields import NUMBER

# Left to itself, DuckDB may take a label's `#` for a comment, and its apostrophe for a quote.
_OPTIONS = "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_MAX_TITLE_ROWS = 100
_SEPARATORS = ",;\t|"


def read_delimited(
    text: TextIO, names: Sequence[str], wanted: Sequence[str], n_skipped: int
) -> tuple[pl.DataFrame, str]:
    """Read trimmed text under the file's header, or under `names`. Also return the separator.

    A header is known by the `wanted` columns, in any letter case. Empty cells are null.
    """
    with tempfile.TemporaryDirectory(prefix="polars-tensor-") as folder:
        copy = Path(folder, "input.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.write("\n" * n_skipped)  # keeps the line numbers in messages right
            file.writelines("\n" if line.isspace() else line for line in text)
        rows, separator = _parse(copy, () if names else wanted)
    rows = rows.select(pl.all().str.strip_chars(" \t\r\n\0\xa0").str.normalize().replace("", None))
    rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
    if rows.is_empty():
        raise TensorError("the file is empty")
    if not names:
        return _under_header(rows, wanted), separator
    if rows.width == len(names) + 1 and rows[:, -1].null_count() == rows.height:
        rows = rows[:, :-1]
    if rows.width != len(names):
        raise TensorError(f"it has {rows.width} columns, but --columns names {len(names)}")
    rows.columns = list(names)
    return rows.slice(1) if rows.row(0) == tuple(names) else rows, separator


def _parse(file: Path, wanted: Sequence[str]) -> tuple[pl.DataFrame, str]:
    import duckdb

    with duckdb.connect(config={**_OFFLINE, "temp_directory": str(file.parent)}) as database:
        try:
            database.execute("SET enable_progress_bar = false")
            sniffing = f"SELECT Delimiter, SkipRows FROM sniff_csv(?, {_OPTIONS})"
            ((separator, n_skipped),) = database.execute(sniffing, [str(file)]).fetchall()
            reading = f"FROM read_csv(?, hive_partitioning = false, {_OPTIONS})"
            rows = database.sql(reading, params=[str(file)]).pl()
        except duckdb.Error as error:
            _refuse_uneven(file, str(error).split("\n")[0])
    # A row of another width makes DuckDB see one column, or take all rows above for a title.
    if rows.width == 1 and rows.to_series().str.contains(f"[{_SEPARATORS}]").any():
        _refuse_uneven(file, "cannot tell how its fields are separated")
    with file.open(encoding="utf-8", newline="") as text:
        for fields in csv.reader(itertools.islice(text, n_skipped), delimiter=separator):
            is_table = _holds(fields, wanted) if wanted else sum(map(bool, fields)) > 1
            if is_table or n_skipped > _MAX_TITLE_ROWS:
                _refuse_uneven(file, "cannot tell where its table starts")
    return rows, separator


def _refuse_uneven(file: Path, otherwise: str) -> NoReturn:
    """Name the first line whose number of fields differs from that of the lines above."""
    with file.open(encoding="utf-8", newline="") as text:
        start = text.read(1 << 12)
        text.seek(0)
        separator = max(_SEPARATORS, key=start.count)
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        width = 0
        try:
            for fields in filter(None, reader):
                if width > 1 and len(fields) != width:
                    raise TensorError(
                        f"line {reader.line_num} has {len(fields)} fields, but those above have "
                        f"{width}: {separator.join(fields)[:80]!r}; put quotes around a label that "
                        f"holds {separator!r}, and leave out a title with --skip-rows"
                    )
                width = len(fields)
        except csv.Error as error:
            otherwise = f"a quote may be left open before line {reader.line_num} ({error})"
    raise TensorError(f"{otherwise}; look for an open quote, or leave out a title with --skip-rows")


def _holds(fields: Sequence[str | None], wanted: Sequence[str]) -> bool:
    return {name.casefold() for name in wanted} <= {f.strip().casefold() for f in fields if f}


def _under_header(rows: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
    rows = pl.DataFrame([cells for cells in rows if cells.null_count() < rows.height])
    top = rows.head(_MAX_TITLE_ROWS).rows()
    filled = [sum(cell is not None for cell in row) for row in top]
    # The header has the wanted names, or else is the first of the fullest rows.
    with_names = (at for at, row in enumerate(top) if wanted and _holds(row, wanted))
    position = next(with_names, next(at for at, n in enumerate(filled) if n > max(filled) / 2))
    header, body = top[position], rows.slice(position + 1)
    # Files joined end to end repeat their header.
    body = body.filter(~pl.all_horizontal(pl.nth(at).eq_missing(n) for at, n in enumerate(header)))

    spelling = {name.casefold(): name for name in wanted if name not in header}
    names = [spelling.get(name.casefold(), name) if name else "" for name in header]
    for at, name in enumerate(names):
        if name and names.count(name) > 1:
            raise TensorError(f"two columns are named {name!r}")
        if not name:
            raise TensorError(
                f"column {at + 1} has no name in the header; name it, or give --skip-rows "
                f"{position + 1} and all names with --columns"
            )
    for name, cells in zip(names, body, strict=True):
        is_number = pl.Series([name]).append(cells.head(100)).str.contains(f"^{NUMBER}$").all()
        if is_number and name not in wanted:
            raise TensorError(
                f"its first row, {names}, looks like data; name the columns with --columns"
            )
    body.columns = names
    return body
