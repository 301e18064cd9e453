"""Matrices: one-hot tables, tables with labelled rows and columns, and Matrix Market files."""

import gzip
import io
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.names import named
from polars_tensor.core.spelling import spell
from polars_tensor.files.delimited import Top, dimension_names, is_figure
from polars_tensor.files.fields import NUMBER, UNKNOWN
from polars_tensor.files.listing import open_bytes
from polars_tensor.files.records import FIELDS, TextFile
from polars_tensor.files.source import Roles, Source

_TRUTH = r"(?i)[01]([.,]0*)?|true|false"
_TICKS = {"yes": "1", "y": "1", "t": "1", "x": "1", "no": "0", "n": "0", "f": "0", "?": None}


def read_matrix(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """The header labels the columns. The first column labels the rows, unless it holds values."""
    top = Top.of(text, text.separator())
    header, *below = top.rows
    if below and len(below[0]) == len(header) + 1 and below[0][-1]:
        header = ["", *header]  # R leaves out the corner
    while len(header) > 1 and not header[-1]:
        header = header[:-1]
    first = pl.Series([row[0] for row in below], dtype=pl.String)
    rest = pl.Series([cell for row in below for cell in row[1:]], dtype=pl.String)
    is_labelled = _labels_rows(header[0], first, rest, text.source)
    columns = _column_labels(header[is_labelled:], text.source)
    names = _names(header[0] if is_labelled else None, text.source, roles)
    # A table of ticks leaves absent cells empty. One that writes its zeros does not know them.
    ticks = rest.str.to_lowercase().replace(_TICKS)
    empty = "0" if _all(ticks, r"1([.,]0*)?|true") else None
    n_rows = 0
    for batch in top.body(header, 1):
        numbers = pl.int_range(n_rows + 1, (n_rows := n_rows + batch.height) + 1)
        rows = batch.select(FIELDS.list.first() if is_labelled else numbers).to_series()
        cells = batch["fields"].list.slice(int(is_labelled), len(columns)).explode()
        positions = np.arange(len(cells))
        values = cells if _all(cells, NUMBER) else cells.str.to_lowercase().replace(_TICKS)
        long = [rows[positions // len(columns)], columns[positions % len(columns)], values]
        long = [
            long[0].replace("", None) if is_labelled else long[0],
            long[1],
            values.replace("", empty),
        ]
        yield pl.DataFrame(dict(zip(names, long, strict=True)))


def unpivoted(table: pl.LazyFrame, source: Source, roles: Roles) -> pl.LazyFrame:
    """A matrix whose columns have their types already."""
    schema = table.collect_schema()
    header = schema.names()
    wide = table.rename({name: str(at) for at, name in enumerate(header)})
    # pandas saves the labels of the rows last.
    words = [at for at, dtype in enumerate(schema.dtypes()) if not _holds_values(dtype)]
    if len(words) > 1:
        raise TensorError(f"a matrix has one column of labels, not {[header[at] for at in words]}")
    if not words:
        few = wide.head(1000).select(pl.all().cast(pl.String)).collect()
        rest = pl.concat([pl.Series(dtype=pl.String), *few.get_columns()[1:]])
        words = [0] * _labels_rows(header[0], few.to_series(), rest, source)
    corner = header[words[0]] if words else None
    names = _names("" if corner and corner.startswith("__index_level") else corner, source, roles)
    columns = {str(at): name for at, name in enumerate(header) if at not in words}
    row = pl.col(str(words[0])) if words else pl.row_index().cast(pl.Int64) + 1
    long = wide.select(row.alias("row"), pl.col(list(columns)).cast(pl.Float64)).unpivot(
        index="row"
    )
    long = long.with_columns(pl.col("variable").replace_strict(columns))
    return long.rename(dict(zip(("row", "variable", "value"), names, strict=True)))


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


def _labels_rows(corner: str, first: pl.Series, rest: pl.Series, source: Source) -> bool:
    """Whether the first column holds labels, from a sample of it and of the other cells."""
    if not corner or not _all(
        first.str.to_lowercase().replace(_TICKS), f"{NUMBER}|{_TRUTH}|{UNKNOWN}"
    ):
        return True
    if source.columns:
        return corner == source.columns[0]
    if _all(first.str.to_lowercase().replace(_TICKS), _TRUTH) or not _all(first, r"\d+"):
        return False
    if _all(rest, _TRUTH) and first.is_unique().all():
        return True
    if first.is_unique().all() or _all(rest, _TRUTH):
        numbered = ["line" if corner == "row" else "row", "item"]
        raise TensorError(
            f"its first column, {corner!r}, may hold labels or values; give "
            f"{spell('columns', [corner, 'item'])} for labels, or "
            f"{spell('columns', numbered)} for values"
        )
    return False


def _column_labels(header: Sequence[str], source: Source) -> pl.Series:
    labels = pl.Series(header, dtype=pl.String)
    if labels.is_empty() or "" in header or labels.is_duplicated().any():
        no_header = all(map(is_figure, header))
        raise TensorError(
            f"its first row, {list(header[:12])}, must give each column a label of its own; "
            + ("add such a row" if no_header else f"mend it, or give {spell('skip_rows')}")
        )
    return labels


def _names(corner: str | None, source: Source, roles: Roles) -> list[str]:
    column, value = roles.item or "item", roles.value or "value"
    row = "basket" if corner is None else corner if corner not in ("", column, value) else "row"
    return [*dimension_names(source.columns or [row, column], 2, value), value]


def _holds_values(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def _all(cells: pl.Series, pattern: str) -> bool:
    """Empty cells fit any pattern."""
    return cells.str.contains(f"^(?:{pattern}|)$").all()
