"""A basket on each line: FIMI's and SPMF's numbers, and rows of names as a spreadsheet has them."""

import re
from collections.abc import Iterator

import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.names import named
from polars_tensor.core.spelling import spell
from polars_tensor.files.records import (
    COMMENT,
    FIELDS,
    SPACES,
    Records,
    TextFile,
    either_reading,
    refuse_first,
    split,
)
from polars_tensor.files.source import Roles

_TEXT = pl.col("text")
_SPMF_HEADER = r"^@[A-Z_]{4,}(=|$)"
_SPMF_NAME = r"^@ITEM=(?<number>[^=]+)=(?<name>.*)$"
_NOT_BASKETS = {
    r"(^|\s)-1\s+(.*\s)?-2\s*$": "a sequence, whose itemsets end in -1",
    r"^[\d\s]+:[\d\s.-]*:[\d\s.:-]*$": "more than items, between its colons",
    r"\s#[A-Z]+: ": "a mined result",
}


def read_fimi(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Items are split at spaces. SPMF's header may give them names."""
    rows = [line for line in text.sample if line[0] not in "#%@"]
    if all(len(row.split()) == 1 for row in rows) and any(re.search("[,;]", row) for row in rows):
        raise TensorError(f"its items are not split by spaces; give {spell('format', 'baskets')}")
    return _cells(_fimi_records(text, all(re.fullmatch(r"[\d\s]+", r) for r in rows)), text, roles)


def read_baskets(text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Items are the fields of a CSV file with no header, whose rows may be ragged or padded."""
    return _cells(_named_records(text), text, roles)


def _fimi_records(text: TextFile, is_numbered: bool) -> Records:
    names: dict[str, str] = {}
    for lines in text.lines():
        # Among words, #tag and @user are items.
        is_remark = _TEXT.str.contains(f"{COMMENT}|{_SPMF_HEADER}")
        if is_numbered and any(row[0].isdigit() for row in text.sample):
            is_remark = _TEXT.str.contains("^[#%@]")
        declared = lines.filter(is_remark)["text"].str.extract_groups(_SPMF_NAME).struct.unnest()
        names |= dict(declared.drop_nulls().rows())
        lines = lines.filter(~is_remark)
        for pattern, what in _NOT_BASKETS.items():
            for line, odd in lines.filter(_TEXT.str.contains(pattern)).head(1).rows():
                raise TensorError(
                    f"line {line}, {odd[:80]!r}, is not a basket but {what}; save a row for each "
                    f"item, or if those are all items give {spell('format', 'baskets')} and "
                    f"{spell('separator', ' ')}"
                )
        fields = split(_TEXT, SPACES)
        if names:
            fields = fields.list.eval(pl.element().replace(names))
        yield lines.select("line", fields=fields)


def _named_records(text: TextFile) -> Records:
    unsure, spacers, fillers = text.source.skip_rows is None, None, None
    for batch in text.records(text.separator(ragged=True)):
        if fillers is None:
            fillers = _fillers(batch["fields"])
        batch = batch.with_columns(FIELDS.list.filter(~pl.element().is_in(["", *fillers])))
        if spacers is None:  # as Python's csv writer leaves on Windows, after every row
            between = batch["fields"][1::2].list.len()
            spacers = len(between) > 1 and not between.sum()
        if spacers:
            parity = (text.source.skip_rows or 0) % 2
            batch = batch.filter((FIELDS.list.len() > 0) | (pl.col("line") % 2 != parity))
        if text.source.quote is None:
            refuse_first(
                batch,
                FIELDS.list.eval(pl.element().str.contains("\n", literal=True)).list.any(),
                lambda line, _: f"a quote on line {line} runs on past its end; {either_reading()}",
            )
        if unsure and re.fullmatch("sep=.", text.sample[0]):  # Excel's way to name the separator
            batch = batch[1:]
        if unsure and batch.height:
            _question_first_row(batch)
            unsure = False
        yield batch


def _fillers(rows: pl.Series) -> list[str]:
    """The words with which pandas and R pad rows to one width."""
    rows = rows.filter(rows.list.len() > 1)
    if len(rows) < 2 or rows.list.len().n_unique() > 1:
        return []
    fillers = sorted({"NaN", "nan", "NA", "None", "NULL"}.intersection(rows.list.last()))
    if fillers:
        notify(f"took {fillers}, which end rows that are all of one width, for padding")
    return fillers


def _question_first_row(batch: pl.DataFrame) -> None:
    """A header such as `Item 1,Item 2`, or a comment, would count as a basket."""
    row = batch["fields"][0].to_list()
    numbered = [re.fullmatch(r"(.*?)(\d+)", cell) for cell in row[-3:]]
    places = {(each[1], int(each[2]) - at) if each else None for at, each in enumerate(numbered)}
    is_header = len(row) > 1 and len(places) == 1 and None not in places
    is_remark = bool(row and re.match(COMMENT, row[0]))
    if (is_header or is_remark) and not batch["fields"][1:].explode().is_in(row[-3:]).any():
        raise TensorError(
            f"its first row, {row[:6]}, may be a header or a comment; leave it out with "
            f"{spell('skip_rows', 1)}, or keep it as a basket with {spell('skip_rows', 0)}"
        )


def _cells(records: Records, text: TextFile, roles: Roles) -> Iterator[pl.DataFrame]:
    """Baskets are numbered from 1. An empty one counts, as a row with the value 0."""
    names = list(text.source.columns or ("basket", roles.item or "item"))
    if len(names) != 2 or roles.value in names:
        raise TensorError(f"{spell('columns')} must name the basket and the item, but has {names}")
    n_baskets = last_filled = n_empty = 0
    for batch in records:
        baskets = batch.select(FIELDS, basket=pl.row_index().cast(pl.Int64) + n_baskets + 1)
        n_baskets += batch.height
        if (filled := baskets.filter(FIELDS.list.len() > 0)).is_empty():
            continue
        cells = filled.select("basket", FIELDS.list.unique(maintain_order=True), value=1)
        cells = cells.explode("fields")
        # Blank lines count only once a basket follows them, since a file may end in several.
        span = pl.int_range(last_filled + 1, (last_filled := filled["basket"][-1]) + 1, eager=True)
        empty = span.filter(~span.is_in(filled["basket"].implode())).to_frame("basket")
        absent = empty.with_columns(fields=pl.lit(cells["fields"].min(), pl.String), value=0)
        n_empty += empty.height
        yield named(pl.concat([cells, absent]), [*names, roles.value or "value"])
    if n_empty:
        notify(f"{text.name}: empty lines count as baskets, {n_empty:,} of its {last_filled:,}")
