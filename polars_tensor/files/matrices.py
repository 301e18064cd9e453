"""Matrices: one-hot tables, tables with labelled rows and columns, and Matrix Market files."""

import gzip
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.names import key, keys, keys_of, named, plain
from polars_tensor.core.spelling import either, spell
from polars_tensor.files.delimited import Top, dimension_names
from polars_tensor.files.fields import NUMBER, UNKNOWN
from polars_tensor.files.headers import is_figure
from polars_tensor.files.listing import open_bytes
from polars_tensor.files.records import TextFile
from polars_tensor.files.source import Roles, Source

_TRUTH = r"(?i)[01]([.,]0*)?|true|false"
_TICKS = {"yes": "1", "y": "1", "t": "1", "x": "1", "no": "0", "n": "0", "f": "0", "?": None}
_VALUE = f"{NUMBER}|{_TRUTH}|{UNKNOWN}|nan"
_TOTAL = r"(?i)^((grand )?totals?|sum|all)$"
_SAMPLE_ROWS = 1000


def read_matrix(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """The header labels the columns. The first column labels the rows, unless it holds values."""
    top = Top.of(text, text.separator(), wanted=())
    header, *below = top.rows
    if below and len(below[0]) == len(header) + 1 and below[0][-1] and len(header) > 1:
        header = ["", *header]  # R leaves out the corner
    while not header[-1] and not any(row[len(header) - 1 : len(header)] > [""] for row in below):
        header = header[:-1]
    whole, carried = header, _carried(header, text.source, roles)
    own = [at for at, name in enumerate(header) if name not in carried]
    header, *below = (
        [row[at] for at in own if at < len(row)] + row[len(whole) :] for row in (header, *below)
    )
    _check_header(header, below, text.source)
    first = pl.Series([row[0] for row in below], dtype=pl.String)
    rest = pl.Series([cell for row in below for cell in row[1:]], dtype=pl.String)
    is_labelled = _labels_rows(header[0], first, rest, text.source)
    columns = pl.Series(header[is_labelled:], dtype=pl.String)
    names = _names(header[0] if is_labelled else None, carried, text.source, roles)
    # A table of ticks leaves absent cells empty. One that writes its zeros does not know them.
    empty = "0" if _all(_unticked(rest), r"(?i)1([.,]0*)?|true") else None
    n_rows, last = 0, ""
    for batch in top.body(whole, 1):
        records = batch["fields"]
        fields = records.list.gather(own, null_on_oob=True) if carried else records
        rows = pl.int_range(n_rows + 1, (n_rows := n_rows + batch.height) + 1, eager=True)
        if is_labelled:
            rows = fields.list.first().replace("", None)
            last = (rows[-1] if len(rows) else last) or ""
        cells = fields.list.slice(int(is_labelled), len(columns)).explode()
        at_row, at_column = np.divmod(np.arange(len(cells)), len(columns))
        long = rows[at_row], columns[at_column], _unticked(cells).replace("", empty)
        groups = {n: records.list.get(whole.index(n)).replace("", None)[at_row] for n in carried}
        yield pl.DataFrame(groups | dict(zip(names, long, strict=True)))
    for label in {label for label in (last, header[-1]) if re.match(_TOTAL, label)}:
        notify(
            f"the matrix ends in {label!r}, which is read as a label; leave it out if it is a sum"
        )


def unpivoted(table: pl.LazyFrame, source: Source, roles: Roles) -> pl.LazyFrame:
    """A matrix whose columns have their types already."""
    schema = table.collect_schema()
    carried = _carried(schema.names(), source, roles)
    own = [name for name in schema if name not in carried]
    # pandas saves the labels of the rows last.
    words = [name for name in own if not _holds_values(schema[name])]
    if len(words) > 1:
        raise TensorError(
            f"a matrix has one column of labels, not {words}; name the others in "
            f"{either('dims', '--per or --dims')}"
        )
    few = plain(table, keys_of(dict.fromkeys(words + own))).head(_SAMPLE_ROWS).collect()
    first, *others = few.cast(pl.String).fill_null("").get_columns()
    corner = (words or own)[0]
    rest = pl.concat([first.clear(), *others]).alias("")
    is_labelled = _labels_rows(corner, first.alias(""), rest, source) or bool(words)
    heading = "" if corner.startswith("__index_level") else corner
    names = _names(heading if is_labelled else None, carried, source, roles)
    columns = {key(name): name for name in own if not (is_labelled and name == corner)}
    row = pl.col(key(corner)) if is_labelled else pl.row_index().cast(pl.Int64) + 1
    is_whole = all(schema[n].is_integer() or schema[n] == pl.Boolean for n in columns.values())
    values = pl.col(list(columns)).cast(pl.Int64 if is_whole else pl.Float64)
    wide = plain(table, keys_of(schema)).select(*keys(carried), row.alias("row"), values)
    long = wide.unpivot(index=[*keys(carried), "row"])
    long = long.with_columns(pl.col("variable").replace_strict(columns))
    return long.rename(dict(zip(long.collect_schema(), [*carried, *names], strict=True)))


def read_matrix_market(file: str, source: Source, roles: Roles) -> pl.DataFrame:
    """Positions count from 1, as they are written. A symmetric matrix gets both its triangles."""
    from scipy.io import mmread

    names = [*dimension_names(source.columns, 2, roles.value), roles.value or "value"]
    try:
        with open_bytes(file) as opened:
            packed = opened.read()
        matrix = mmread(io.BytesIO(gzip.decompress(packed) if file.endswith(".gz") else packed))
    except (ValueError, OverflowError, EOFError, gzip.BadGzipFile) as error:
        raise TensorError(f"{file}: {error}") from error
    if matrix.dtype.kind == "c":
        raise TensorError(f"{file} holds complex numbers; save their magnitudes or real parts")
    is_dense = isinstance(matrix, np.ndarray)
    positions = np.indices(matrix.shape).reshape(2, -1) if is_dense else matrix.coords
    values = matrix.ravel() if is_dense else matrix.data
    return named(pl.DataFrame([*(at.astype(np.int64) + 1 for at in positions), values]), names)


def _carried(header: Sequence[str], source: Source, roles: Roles) -> list[str]:
    """Columns that are named as dimensions, such as a store, go with each cell of their row."""
    carried = [n for n in header if n in roles.labels and n not in (source.columns or ())[:1]]
    if len(carried) == len(header):
        raise TensorError(f"the matrix has no columns but the dimensions {carried}")
    return carried


def _check_header(header: Sequence[str], below: Sequence[Sequence[str]], source: Source) -> None:
    labels, shown = header[1:], list(header[:12])
    is_numeric = bool(labels) and all(re.fullmatch(NUMBER, label) for label in labels)
    is_short = any(len(row) > len(header) and row[-1] for row in below[:1])
    if "" in labels or len(set(header)) < len(header) or not any(header) or is_short:
        fix = "add such a row" if is_numeric else f"mend it, or give {spell('skip_rows')}"
        raise TensorError(
            f"its first row, {shown}, must give each column a label of its own; {fix}"
        )
    # Years, doses and wavelengths come in order.
    numbers = [float(label.replace(",", ".")) for label in labels] if is_numeric else []
    in_order = numbers in (sorted(numbers), sorted(numbers, reverse=True))
    if (
        is_numeric
        and header[0]
        and source.skip_rows is None
        and (not in_order or (is_figure(header[0]) and header[0] != "0"))
    ):
        raise TensorError(
            f"its first row, {shown}, looks like data; add a row of labels, or confirm that it is "
            f"one with {spell('skip_rows', 0)}"
        )


def _labels_rows(corner: str, first: pl.Series, rest: pl.Series, source: Source) -> bool:
    """Whether the first column holds labels, from a sample of it and of the other cells."""
    if not _all(rest, _VALUE):
        first, rest = _unticked(first), _unticked(rest)
    # One word among numbers is a spoiled value, for the typing to name.
    n_words = (~first.str.contains(f"^(?:{_VALUE}|)$")).sum()
    are_words = 2 * n_words >= max(len(first), 1)
    if not corner or (source.columns or [""])[0] == corner:
        return True
    if are_words and (source.columns or first.is_unique().all()):
        return True
    if source.columns or _all(first, f"{_TRUTH}|{UNKNOWN}"):
        return False
    is_whole, is_distinct = _all(first, r"\d+"), first.is_unique().all()
    if is_whole and is_distinct and _all(rest, _TRUTH):
        return True
    numbers = first.str.replace(",", ".").cast(pl.Float64, strict=False)
    is_scale = len(first) > 4 and (numbers.is_sorted() or numbers.is_sorted(descending=True))
    numbered = ["line" if corner == "row" else "row", "item"]
    if are_words or (is_whole and _all(rest, _TRUTH)):
        grouped = either(spell("dims", [corner, "basket", "item"]), spell("per", corner))
        raise TensorError(
            f"its first column, {corner!r}, repeats labels; if it groups rows, as a store does, "
            f"give {grouped}; if rows with one label belong together, "
            f"{spell('columns', [corner, 'item'])}"
            + ("" if are_words else f"; and if it holds values, {spell('columns', numbered)}")
        )
    if is_distinct and (is_whole or is_scale):
        raise TensorError(
            f"its first column, {corner!r}, may hold labels or values; give "
            f"{spell('columns', [corner, 'item'])} for labels, or "
            f"{spell('columns', numbered)} for values"
        )
    return False


def _unticked(cells: pl.Series) -> pl.Series:
    if _all(cells, NUMBER):
        return cells
    return cells.str.to_lowercase().replace_strict(_TICKS, default=cells, return_dtype=pl.String)


def _names(corner: str | None, carried: Sequence[str], source: Source, roles: Roles) -> list[str]:
    column, value = roles.item or "item", roles.value or "value"
    row = "basket" if corner is None else corner
    row = "row" if row in ("", column, value, *carried) else row
    names = [*dimension_names(source.columns or [row, column], 2, value), value]
    if set(names) & set(carried):
        raise TensorError(
            f"{names} clash with {list(carried)}; choose others with {spell('columns')}"
        )
    return names


def _holds_values(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _all(cells: pl.Series, pattern: str) -> bool:
    """Empty cells fit any pattern."""
    return cells.str.contains(f"^(?:{pattern}|)$").all()
