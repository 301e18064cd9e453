"""CSV, TSV and edge lists as people save them, with every row checked."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.spelling import spell
from polars_tensor.files.headers import Row, find_header, first_data_row, is_figure, shown
from polars_tensor.files.records import (
    COMMENT,
    FIELDS,
    SPACES,
    Records,
    TextFile,
    refuse_first,
)
from polars_tensor.files.source import Roles

_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
_FIRST = FIELDS.list.first()


@dataclass(frozen=True)
class Top:
    """A table's records, less blank ones and comments, with the first few in hand."""

    lines: list[int]
    rows: list[Row]
    records: Records

    @classmethod
    def of(cls, text: TextFile, separator: str, wanted: Sequence[str] | None = None) -> "Top":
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
        names = [name.lower() for name in header[:least]]
        spellings = [*header, *(case(n) for n in names for case in (str, str.upper, str.title))]
        for batch in self.records:
            if start:
                batch, start = batch.slice(start), 0
            uneven = batch.filter(FIELDS.list.len() != len(header))
            beyond = FIELDS.list.slice(len(header)).list.join("")
            refuse_first(
                uneven,
                (FIELDS.list.len() < least) | (beyond != ""),
                lambda line, row: (
                    f"line {line}: the row {shown(row)} has {len(row)} fields, but {whose} "
                    f"{len(header)}: {shown(header)}; quote a label that holds the separator, or "
                    f"give {spell('separator')} or {spell('skip_rows')}. For a row of names per "
                    f"basket, give {spell('format', 'baskets')}"
                ),
            )
            # Files joined end to end repeat their header.
            alike = batch.filter(_FIRST.is_in(spellings))
            if alike.height:
                cells = FIELDS.list.head(least).list.eval(pl.element().str.to_lowercase())
                refuse_first(
                    alike,
                    (cells != names) & (cells.list.sort() == sorted(names)),
                    lambda line, row: (
                        f"line {line} repeats the header in another order, {shown(row)}; give the "
                        "files that were joined as a glob instead"
                    ),
                )
                batch = _less(batch, alike.filter(cells == names))
            yield batch


def read_table(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Text under the file's header, or under the given names. Empty cells are null."""
    if given := text.source.columns:
        return _without_header(text, Top.of(text, text.separator(width=len(given))), given, roles)
    top = Top.of(text, text.separator(roles.named), roles.named)
    at, names = find_header(top.rows, top.lines, roles)
    return _columns(top.body(top.rows[at], at + 1), top.rows[at], names, roles)


def read_edges(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Two ends on each line, and perhaps a weight."""
    top = Top.of(text, text.separator())
    ends = list(roles.twins) if len(roles.twins) == 2 else ["source", "target"]
    if text.source.columns or len(top.rows[0]) <= 2:
        return _without_header(text, top, text.source.columns or ends, roles)
    if roles.value is None:  # the weights are not asked for
        roles = replace(roles, also=ends.__contains__)
    return _without_header(text, top, [*ends, roles.value or "weight"], roles)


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


def _without_comments(text: TextFile, separator: str, wanted: Sequence[str] | None) -> Records:
    """A label may start as a comment does, so a comment must differ from a row in some way more.

    It is alone on its line, or stands among numbers, or the file starts with one. `wanted` names
    the columns by which to know a header that is written as a comment. It is None with no header.
    """
    opening = text.sample[0]
    starts = [
        line.split(separator.strip(" ") or None)[0] for line in text.sample if line[0] not in "#%"
    ]
    is_numbered = len(starts) > 1 and all(is_figure(start.strip(' "')) for start in starts[1:])
    is_marked, is_comment = _FIRST.str.contains("^[#%]"), pl.lit(False)
    if separator in "".join(text.sample):
        is_comment |= is_marked & (FIELDS.list.len() == 1)
    if re.fullmatch("sep=.", opening):  # Excel's way to name the separator
        is_comment |= _FIRST == "sep="
    if is_numbered and wanted is None:
        is_comment |= is_marked & ~_FIRST.str.contains("^#[A-Z0-9/]+[!?]?$")  # #12 and #N/A
    elif re.match(COMMENT, opening):
        names = [name.lower() for name in wanted or () if separator != SPACES]
        is_header = FIELDS.list.eval(pl.element().str.to_lowercase().is_in(names)).list.any()
        is_comment |= _FIRST.str.contains(COMMENT) & ~is_header
    elif is_numbered:
        is_comment |= _FIRST.str.contains(COMMENT)
    for batch in text.records(separator):
        odd = batch.filter(_FIRST.str.contains("^($|[#%]|sep=)").fill_null(True))
        if odd.height:
            blank = (FIELDS.list.join("") == "") | is_comment
            batch = _less(batch, odd.filter(blank))
            for line, row in (
                odd.filter(~blank, _FIRST.str.contains("^# [^0-9]"), pl.col("line") > 1)
                .head(1)
                .rows()
            ):
                notify(f"line {line}, {shown(row)}, is read as a row; remove it if it is a comment")
        yield batch


def _less(batch: pl.DataFrame, dropped: pl.DataFrame) -> pl.DataFrame:
    return batch.join(dropped, "line", "anti", maintain_order="left") if dropped.height else batch


def _without_header(
    text: TextFile, top: Top, names: Sequence[str], roles: Roles
) -> Iterator[pl.DataFrame]:
    start = first_data_row(top.rows, top.lines, names, text.source.skip_rows is not None)
    whose = f"{spell('columns')} names"
    if not text.source.columns:
        whose = f"without {spell('columns')} an edge has"
    return _columns(top.body(list(names), start, whose), list(names), names, roles)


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
                    f"column {at + 1} has no name in the header {shown(header)}; leave it out "
                    f"with {spell('dims')}, or leave out a title with {spell('skip_rows')}. If it "
                    f"labels the rows of a matrix, give {spell('format', 'matrix')}"
                )
        yield pl.DataFrame({name: table[str(at)] for at, name in read.items() if name})
