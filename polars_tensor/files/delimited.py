"""CSV, TSV and edge lists as people save them: finding the header, and checking every row."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.spelling import spell
from polars_tensor.files.fields import NUMBER
from polars_tensor.files.records import (
    COMMENT,
    FIELDS,
    SPACES,
    Records,
    TextFile,
    refuse_first,
)
from polars_tensor.files.source import Roles

_MAX_TITLE_ROWS = 100
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
_FIGURE = re.compile(rf"{NUMBER}|\d+[-/.]\d+[-/.]\d+([T ].*)?")  # a number or a date
_INDEX_NAME = re.compile(r"(Unnamed: 0)?")
_FIRST = FIELDS.list.first()

Row = list[str]


@dataclass(frozen=True)
class Top:
    """A table's records, less blank ones and comments, with the first few in hand."""

    lines: list[int]
    rows: list[Row]
    records: Records

    @classmethod
    def of(cls, text: TextFile, separator: str, wanted: Sequence[str] = ()) -> "Top":
        records = _without_comments(text, separator, wanted)
        first = next((batch for batch in records if batch.height), None)
        if first is None:
            raise TensorError("the file is empty")
        few = first.head(_SAMPLE_ROWS)
        few = few.filter((FIELDS.list.len().cum_sum() < _SAMPLE_CELLS) | (pl.row_index() < 4))
        rows = few["fields"].to_list()
        return cls(few["line"].to_list(), rows, itertools.chain([first], records))

    def body(self, header: Row, start: int, whose: str = "the header has") -> Records:
        """The records from the row at `start`, which must be as wide as the header."""
        least = max((at + 1 for at, name in enumerate(header) if name), default=0)
        for batch in self.records:
            if start:
                batch, start = batch.slice(start), 0
            uneven = batch.filter(FIELDS.list.len() != len(header))
            beyond = FIELDS.list.slice(len(header)).list.join("")
            refuse_first(
                uneven,
                (FIELDS.list.len() < least) | (beyond != ""),
                lambda line, row: (
                    f"line {line}: the row {_shown(row)} has {len(row)} fields, but {whose} "
                    f"{len(header)}: {_shown(header)}; quote a label that holds the separator, or "
                    f"give {spell('separator')} or {spell('skip_rows')}. For a row of names per "
                    f"basket, give {spell('format', 'baskets')}"
                ),
            )
            # Files joined end to end repeat their header.
            alike = batch.filter(header[0] == _FIRST)
            yield _less(batch, alike.filter(FIELDS.list.head(least) == header[:least]))


def read_table(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Text under the file's header, or under the given names. Empty cells are null."""
    if names := text.source.columns:
        return _without_header(text, Top.of(text, text.separator(), names), names, roles)
    top = Top.of(text, text.separator(roles.named), roles.named)
    at = _header_position(top.rows, roles)
    header, below = top.rows[at], [row for row in top.rows[at + 1 :] if row != top.rows[at]]
    for line, row in zip(top.lines, top.rows[:at], strict=False):
        if len(row) == len(header) and all(row) and _is_like(row, below):
            raise TensorError(
                f"line {line}, {_shown(row)}, is above the header but looks like data; move it, or "
                f"leave out the lines above the header with {spell('skip_rows', top.lines[at] - 1)}"
            )
    spelling = {name.casefold(): name for name in roles.named if name not in header}
    names = [spelling.get(name.casefold(), name) for name in header]
    if not set(names) & set(roles.named):
        _question_header(top.lines[at], header, below)
    if _INDEX_NAME.fullmatch(names[0]) and _is_row_number([row[0] for row in below]):
        return _columns(top.body(header, at + 1), header, [None, *names[1:]], roles)
    return _columns(top.body(header, at + 1), header, names, roles)


def read_edges(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Two ends on each line, and perhaps a weight."""
    top = Top.of(text, text.separator())
    ends = list(roles.twins) if len(roles.twins) == 2 else ["source", "target"]
    weight = [roles.value] if roles.value and len(top.rows[0]) > 2 else []
    return _without_header(text, top, text.source.columns or [*ends, *weight], roles)


def read_frostt(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """A cell on each line: its position along each dimension, then its value."""
    top = Top.of(text, SPACES)
    names = dimension_names(text.source.columns, len(top.rows[0]) - 1, roles.value)
    header = [*names, roles.value or "value"]
    return _columns(top.body(header, 0, "the first has"), header, header, roles)


def dimension_names(given: Sequence[str] | None, n_dims: int, value: str | None) -> list[str]:
    """For a format that has no header, and whose value comes last."""
    names = list(given or (f"dim{at}" for at in range(n_dims)))
    if len(names) == n_dims + 1 and names[-1] == value:
        names.pop()
    if len(names) != n_dims or value in names:
        raise TensorError(f"{spell('columns')} must name its {n_dims} dimensions, but has {names}")
    return names


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _without_comments(text: TextFile, separator: str, wanted: Sequence[str]) -> Records:
    """A label may start as a comment does, so a comment must differ from a row in some way more.

    It is alone on its line, or else the file starts with one and it names no wanted column.
    """
    opening = text.sample[0]
    is_comment = pl.lit(False)
    if separator in "".join(text.sample):
        is_comment |= _FIRST.str.contains("^[#%]") & (FIELDS.list.len() == 1)
    if re.fullmatch("sep=.", opening):  # Excel's way to name the separator
        is_comment |= _FIRST == "sep="
    if re.match(COMMENT, opening):
        names = FIELDS.list.eval(pl.element().str.to_lowercase().is_in([n.lower() for n in wanted]))
        may_head = separator != SPACES and not text.source.columns
        is_comment |= _FIRST.str.contains(COMMENT) & ~(names.list.any() & may_head)
    for batch in text.records(separator):
        odd = batch.filter(_FIRST.str.contains("^($|[#%]|sep=)").fill_null(True))
        yield _less(batch, odd.filter((FIELDS.list.join("") == "") | is_comment))


def _less(batch: pl.DataFrame, dropped: pl.DataFrame) -> pl.DataFrame:
    return batch.join(dropped, "line", "anti", maintain_order="left") if dropped.height else batch


def _header_position(rows: Sequence[Row], roles: Roles) -> int:
    """The header is the first row that has the columns which the caller reads."""
    top = [{cell.casefold() for cell in row} for row in rows[:_MAX_TITLE_ROWS]]
    lacking = [[name for name in roles.named if name.casefold() not in row] for row in top]
    nearest = min(range(len(top)), key=lambda at: len(lacking[at]))
    missed = [name for name in lacking[nearest] if roles.needs_value or name != roles.value]
    if not missed:
        # A label "value" in a file that has no such column does not make its row the header.
        is_guess = not roles.needs_value and roles.named == [roles.value]
        return 0 if is_guess and _is_like(rows[nearest], rows[nearest + 1 :]) else nearest
    row = [cell for cell in rows[nearest] if cell]
    fix = f"choose columns with {spell('value')} or {spell('value', None)}"
    if missed[0] != roles.value:
        fix = f"choose it with {spell('item')}" if missed[0] == roles.item else "check its name"
    fix += (
        f", or if the file has no header name them all with {spell('columns')}. For other layouts, "
        f"give {spell('format', 'baskets')} or {spell('format', 'matrix')}"
    )
    if len(row) == 1:
        fix = f"give {spell('separator')} or {spell('skip_rows')}, or {fix}"
    raise TensorError(f"there is no column {missed[0]!r} in the header {_shown(row)}; {fix}")


def _without_header(
    text: TextFile, top: Top, names: Sequence[str], roles: Roles
) -> Iterator[pl.DataFrame]:
    first, *below = top.rows
    is_header = [cell.casefold() for cell in first] == [name.casefold() for name in names]
    is_odd = _heads_figures(first, below) and not _is_like(first, below)
    if is_odd and not is_header and text.source.skip_rows is None:
        raise TensorError(
            f"line {top.lines[0]}, {_shown(first)}, looks like a header; leave it out with "
            f"{spell('skip_rows', top.lines[0])}, or keep it with {spell('skip_rows', 0)}"
        )
    whose = (
        f"{spell('columns')} names"
        if text.source.columns
        else f"without {spell('columns')} an edge has"
    )
    return _columns(top.body(list(names), int(is_header), whose), list(names), names, roles)


def _question_header(line: int, header: Row, below: Sequence[Row]) -> None:
    """A row of data that passed for the header would be lost."""
    fix = f"name the columns with {spell('columns')}, or confirm the header with {spell('dims')}"
    figures = [
        name for name, cells in _by_column(header, below) if all(map(is_figure, [name, *cells]))
    ]
    if figures or (_is_like(header, below) and not _heads_figures(header, below)):
        raise TensorError(
            f"its header, {_shown(header)} on line {line}, looks like data; {fix}. For a row of "
            f"numbers per label, give {spell('format', 'matrix')}"
        )
    if below and not _heads_figures(header, below):
        notify(f"took {_shown(header)} as the header; if that row is data, {fix}")


def _by_column(row: Row, below: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    for at, cell in enumerate(row):
        yield cell, [other[at] for other in below if at < len(other) and other[at]]


def _heads_figures(row: Row, below: Sequence[Row]) -> bool:
    """Whether a word stands over a column of numbers or dates, as only in a header."""
    columns = _by_column(row, below)
    return any(
        c and cells and not is_figure(c) and all(map(is_figure, cells)) for c, cells in columns
    )


def _is_like(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row shares a label with those below it, or has a figure where they do."""
    labels = {cell for other in below for cell in other if cell}
    columns = _by_column(row, below)
    return any(c in labels or (cells and all(map(is_figure, [c, *cells]))) for c, cells in columns)


def _is_row_number(cells: Row) -> bool:
    """pandas and R save an index that has no name."""
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)


def _columns(
    body: Records, header: Row, names: Sequence[str | None], roles: Roles
) -> Iterator[pl.DataFrame]:
    """A column for each name that is read. One that has no name must be empty."""
    read = {at: name for at, name in enumerate(names) if name is not None and roles.reads(name)}
    for name in {name for name in read.values() if name and names.count(name) > 1}:
        raise TensorError(f"two columns are named {name!r}")
    cells = {at: FIELDS.list.get(at, null_on_oob=True) for at in read}
    for batch in body:
        table = batch.select(cell.alias(str(at)) for at, cell in cells.items())
        table = table.select(pl.when(pl.all() != "").then(pl.all()))
        for at in (at for at, name in read.items() if not name):
            if table[str(at)].count():
                raise TensorError(
                    f"column {at + 1} has no name in the header {_shown(header)}; leave it out "
                    f"with {spell('dims')}, or leave out a title with {spell('skip_rows')}. If it "
                    f"labels the rows of a matrix, give {spell('format', 'matrix')}"
                )
        yield pl.DataFrame({name: table[str(at)] for at, name in read.items() if name})


def _shown(row: Sequence[str], most: int = 12) -> str:
    cells = str([cell[:80] for cell in row[:most]])
    return cells if len(row) <= most else f"{cells[:-1]}, ...]"
