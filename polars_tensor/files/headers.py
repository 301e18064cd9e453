"""Telling a header from a title and from data, by a table's first rows."""

import re
from collections.abc import Callable, Iterator, Sequence

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.spelling import spell
from polars_tensor.files.fields import NUMBER
from polars_tensor.files.source import Roles

_MAX_TITLE_ROWS = 100
_FIGURE = re.compile(rf"{NUMBER}|\d+[-/.]\d+[-/.]\d+([T ].*)?")  # a number or a date
_INDEX_NAMES = ("", "Unnamed: 0")

Row = list[str]


def find_header(
    rows: Sequence[Row], lines: Sequence[int], roles: Roles
) -> tuple[int, list[str | None]]:
    """Its position, and its names as the caller spells them. Row numbers get none."""
    at = _header_position(rows, roles)
    header, below = rows[at], [row for row in rows[at + 1 :] if row != rows[at]]
    for line, row in zip(lines, rows[:at], strict=False):
        if len(row) == len(header) and all(row) and _is_like(row, below):
            raise TensorError(
                f"line {line}, {shown(row)}, is above the header but looks like data; move it, or "
                f"leave out the lines above the header with {spell('skip_rows', lines[at] - 1)}"
            )
    spelling = {name.casefold(): name for name in roles.named if name not in header}
    first, *names = (spelling.get(name.casefold(), name) for name in header)
    if not {first, *names} & set(roles.named):
        _question_header(lines[at], header, below)
    is_index = first in _INDEX_NAMES and _is_row_number([row[0] for row in below])
    return at, [None if is_index else first, *names]


def first_data_row(
    rows: Sequence[Row], lines: Sequence[int], names: Sequence[str], sure: bool
) -> int:
    """For a table that is said to have no header. One that repeats the names is left out."""
    first, *below = rows
    if [cell.casefold() for cell in first] == [name.casefold() for name in names]:
        return 1
    marks = [row[0].startswith(("#", "%")) for row in rows]
    is_remark = marks[0] and 2 * sum(marks) < len(marks)
    is_apart = bool(below) and not _is_like(first, below)
    if not sure and (
        is_remark
        or (is_apart and (_heads(first, below, is_figure) or _heads(first, below, _has_digit)))
    ):
        raise TensorError(
            f"line {lines[0]}, {shown(first)}, looks like a header or a comment; leave it out with "
            f"{spell('skip_rows', lines[0])}, or keep it with {spell('skip_rows', lines[0] - 1)}"
        )
    if not sure and is_apart:
        notify(
            f"took {shown(first)} as data; if it is a header, give {spell('skip_rows', lines[0])}"
        )
    return 0


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def shown(row: Sequence[str], most: int = 12) -> str:
    cells = str([cell[:80] for cell in row[:most]])
    return cells if len(row) <= most else f"{cells[:-1]}, ...]"


def _header_position(rows: Sequence[Row], roles: Roles) -> int:
    """The header is the first row that has the columns which the caller reads."""
    top = [{cell.casefold() for cell in row} for row in rows[:_MAX_TITLE_ROWS]]
    lacking = [[name for name in roles.named if name.casefold() not in row] for row in top]
    nearest = min(range(len(top)), key=lambda at: (len(lacking[at]), rows[at][0].startswith("# ")))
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
    raise TensorError(f"there is no column {missed[0]!r} in the header {shown(row)}; {fix}")


def _question_header(line: int, header: Row, below: Sequence[Row]) -> None:
    """A row of data that passed for the header would be lost."""
    fix = f"name the columns with {spell('columns')}, or confirm the header with {spell('dims')}"
    figures = [
        name for name, cells in _by_column(header, below) if all(map(is_figure, [name, *cells]))
    ]
    if figures or (_is_like(header, below) and not _heads(header, below, is_figure)):
        raise TensorError(
            f"its header, {shown(header)} on line {line}, looks like data; {fix}. For a row of "
            f"numbers per label, give {spell('format', 'matrix')}"
        )
    if below and not (_heads(header, below, is_figure) or _heads(header, below, _has_digit)):
        notify(f"took {shown(header)} as the header; if that row is data, {fix}")


def _by_column(row: Row, below: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    for at, cell in enumerate(row):
        yield cell, [other[at] for other in below if at < len(other) and other[at]]


def _heads(row: Row, below: Sequence[Row], is_of_kind: Callable[[str], bool]) -> bool:
    """Whether a word stands over a column of another kind, such as numbers, as in a header."""
    columns = _by_column(row, below)
    return any(
        c and cells and not is_of_kind(c) and all(map(is_of_kind, cells)) for c, cells in columns
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_like(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row shares a label with those below it, or has a figure where they do."""
    labels = {cell for other in below for cell in other if cell}
    columns = _by_column(row, below)
    return any(c in labels or (cells and all(map(is_figure, [c, *cells]))) for c, cells in columns)


def _is_row_number(cells: Row) -> bool:
    """pandas and R save an index that has no name."""
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
