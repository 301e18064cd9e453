"""Giving types to columns of text, without changing or merging labels and without guessing.

A column may be too long for memory, so its type is chosen by asking for the first cell that does
not fit each type in turn, which most often is in the first batch.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import is_text
from polars_tensor.core.names import named
from polars_tensor.core.spelling import spell
from polars_tensor.files.source import DECIMAL_MARKS, Roles, Source
from polars_tensor.files.spool import Spool

NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
UNKNOWN = r"(?i)na|n/a|#n/a|null|none|\\n"
TEXT = pl.col("text")

_COUNT = r"-?\d{1,15}"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d)?"
_ISO_TIME = rf"{_ISO_DATE}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}}0*)?)?"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"
_TWO_WAYS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234
_ISO_READINGS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    _ISO_DATE: lambda text: text.str.to_date("%F", strict=False),
    # The two usual spellings are read several times faster on their own.
    rf"{_ISO_DATE} \d\d:\d\d:\d\d": lambda text: _datetimes(text, "%F %T"),
    rf"{_ISO_DATE}T\d\d:\d\d:\d\d": lambda text: _datetimes(text, "%FT%T"),
    _ISO_TIME: lambda text: _datetimes(_in_full(text), "%FT%T%.f"),
    _ISO_TIME + _OFFSET: lambda text: _datetimes(_in_full(text), "%FT%T%.f%#z"),
}


@dataclass(frozen=True)
class TextColumn:
    name: str
    #: Gives its cells a batch at a time, as often as it is called.
    pieces: Callable[[], Iterable[pl.Series]]
    source: Source

    def first(self, condition: pl.Expr) -> str | None:
        """The first cell that is not null and meets the condition."""
        for piece in self.pieces():
            if (found := piece.drop_nulls().to_frame("text").filter(condition)).height:
                return str(found.item(0, 0))
        return None

    def all(self, condition: pl.Expr) -> bool:
        return self.first(~condition.fill_null(False)) is None

    def is_empty(self) -> bool:
        return self.first(TEXT.is_not_null()) is None

    def refuse(self, condition: pl.Expr, why: str) -> None:
        if (cell := self.first(condition)) is not None:
            raise TensorError(f"column {self.name!r} has {cell!r}, {why}")


def column_of(table: Spool, names: Iterable[str], source: Source) -> TextColumn:
    """One column, or several that must get one type."""
    names = list(names)

    def pieces() -> Iterator[pl.Series]:
        return (cells.alias("text") for rows in table.batches(names) for cells in rows)

    return TextColumn(names[0], pieces, source)


def readings(
    table: Spool, roles: Roles, source: Source, among: Container[str | None] | None = None
) -> dict[str, pl.Expr]:
    """For each column of text, an expression on `TEXT` that gives it its type."""
    texts = [name for name, dtype in table.schema.items() if dtype == pl.String]
    texts = texts if among is None else [name for name in texts if name in among]
    twins = [name for name in roles.twins if name in texts]
    chosen = {}
    for name in texts:
        column = column_of(table, twins if name in twins else [name], source)
        is_number = name == roles.value or name in roles.numbers
        chosen[name] = amounts(column) if is_number else labels(column, roles)
    return chosen


def converted(table: Spool, chosen: Mapping[str, pl.Expr]) -> Iterator[pl.DataFrame]:
    for rows in table.batches():
        columns = [
            cells.to_frame("text").select(chosen[cells.name].alias(str(at))).to_series()
            if cells.name in chosen
            else cells.alias(str(at))
            for at, cells in enumerate(rows)
        ]
        yield named(pl.DataFrame(columns), rows.columns)


def amounts(column: TextColumn) -> pl.Expr:
    """From numbers, truth values and the words for unknown. Counts stay integers."""
    if column.all(matches(_COUNT)):
        return TEXT.cast(pl.Int64)
    words = pl.when(matches("(?i)true")).then(pl.lit("1")).when(matches("(?i)false"))
    text = words.then(pl.lit("0")).when(~matches(UNKNOWN)).then(TEXT)
    numbers = _numbers(column, TEXT if column.all(matches(NUMBER)) else text)
    thousands = {"point": ",", "comma": r"\."}.get(column.source.decimal or "")
    grouped = rf"|-?\d{{1,3}}({thousands}\d{{3}}){{1,4}}" if thousands else ""
    is_whole = column.all(matches(f"{_COUNT}{grouped}|{UNKNOWN}|true|false"))
    return numbers.cast(pl.Int64) if is_whole else numbers


def labels(column: TextColumn, roles: Roles) -> pl.Expr:
    name = column.name
    if name in roles.ordered and column.first(matches(UNKNOWN)):  # each reading makes these null
        pieces = column.pieces
        column = replace(
            column, pieces=lambda: (p.filter(~p.str.contains(f"^({UNKNOWN})$")) for p in pieces())
        )
    if column.is_empty() and name in roles.ordered:
        raise TensorError(f"column {name!r} is empty, but must hold numbers or dates")
    if column.is_empty() or (name in roles.like and is_text(roles.like[name])):
        return TEXT
    if (moments := dates(column)) is not None:
        return moments
    integers = TEXT.cast(pl.Int64, strict=False)
    if column.all(matches(r"0|-?[1-9]\d*") & integers.is_not_null()):  # 007 and +1 stay as written
        return integers
    if roles.is_ordered(name):
        return _measured(column)
    is_measure = name not in roles.named and column.all(matches(rf"{NUMBER}|{UNKNOWN}|nan|-?inf"))
    if is_measure and column.first(TEXT.str.contains("[.,]")):
        return amounts(column)  # as floats, which the miners refuse as labels unless it is named
    return TEXT


def dates(column: TextColumn, text: pl.Expr = TEXT) -> pl.Expr | None:
    """A reading of `text`, if the column holds dates or datetimes in the given format or ISO's."""
    form = column.source.date_format
    if form and _fits(column, form):
        times, read = _datetimes(TEXT, form), _datetimes(text, form)
        return read.dt.date() if column.all(times == times.dt.truncate("1d")) else read
    cell = column.first(TEXT.is_not_null()) or ""
    for pattern, reading in _ISO_READINGS.items():
        if re.fullmatch(pattern, cell) and column.all(matches(pattern)):
            return reading(text) if column.all(reading(TEXT).is_not_null()) else None
    return None


def matches(pattern: str) -> pl.Expr:
    return TEXT.str.contains(f"^(?:{pattern})$".replace(r"\d", "[0-9]"))


def _datetimes(text: pl.Expr, form: str) -> pl.Expr:
    return text.str.to_datetime(form, time_unit="us", strict=False)


def _in_full(text: pl.Expr) -> pl.Expr:
    with_t = text.str.replace(" ", "T", literal=True)
    return with_t.str.replace(r"(T\d\d:\d\d)($|[Z+-])", "${1}:00${2}")


def _fits(column: TextColumn, form: str) -> bool:
    times, option = _datetimes(TEXT, form), spell("date_format", form)
    try:
        if column.first(times.is_not_null()) is None:
            return False
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise TensorError(f"{option} is not valid: {cause}") from error
    column.refuse(times.is_null(), f"which does not fit {option}")
    column.refuse(times.dt.year() < 100, f"whose year has two digits; write %y for it in {option}")
    return True


def _measured(column: TextColumn) -> pl.Expr:
    """Labels whose order and distances matter: times of day, or numbers however written."""
    times = TEXT.str.replace(r"^(\d+:\d+)$", "${1}:00").str.to_time("%T", strict=False)
    if column.all(matches(_TIME_OF_DAY) & times.is_not_null()):
        return times
    is_date = TEXT.str.to_date("%F", strict=False, exact=False).is_not_null()
    if column.first(is_date) and (odd := column.first(~is_date)):
        raise TensorError(f"column {column.name!r} has dates, but {odd!r} is not one; mend its row")
    if cell := column.first(is_date):
        form = next((form for form in [*_ISO_READINGS][::-1] if re.fullmatch(form, cell)), None)
        if form and (odd := column.first(~matches(form))):
            raise TensorError(
                f"column {column.name!r} has {odd!r}, which is not written as {cell!r} is; give "
                "all of them a time, or an offset, or none"
            )
    numbers = _numbers(
        column, TEXT, f", or a date such as 2024-01-31; {_format_advice(column.source)}"
    )
    is_whole = column.all((numbers == numbers.round()) & (numbers.abs() < 2**53))
    return numbers.cast(pl.Int64) if is_whole else numbers


def _format_advice(source: Source) -> str:
    given = (
        f"it does not fit {source.date_format!r}, so" if source.date_format else "for other dates,"
    )
    return (
        f"{given} give a {spell('date_format')} that spells all of it, such as '%d/%m/%Y' or "
        "'%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M:%S %p'"
    )


def _numbers(column: TextColumn, text: pl.Expr, or_else: str = "") -> pl.Expr:
    """Floats, with a decimal comma if the column plainly uses one."""
    decimal = DECIMAL_MARKS.get(column.source.decimal or "")
    name_it = f"{spell('decimal', 'comma')} or {spell('decimal', 'point')}"
    has_point, has_comma = (TEXT.str.contains(mark, literal=True) for mark in ".,")
    if decimal is None:
        if column.first((has_point | has_comma) & ~matches(_TWO_WAYS)) is None:
            column.refuse(
                has_point | has_comma,
                f"whose mark may be for decimals or thousands; name the decimal one with {name_it}",
            )
        if column.first(has_comma) and (
            comma := column.first(has_comma & matches(r"[-+0-9.,eE]+"))
        ):
            if point := column.first(has_point):
                cells = " and ".join(map(repr, dict.fromkeys([point, comma])))
                raise TensorError(
                    f"column {column.name!r} has both points and commas, in {cells}; "
                    f"if one marks thousands, name the other with {name_it}"
                )
            text = text.str.replace(",", ".", literal=True)
    else:
        thousands = "," if decimal == "." else "."
        is_grouped = matches(rf"[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?")
        bare = text.str.replace_all(thousands, "", literal=True)
        text = pl.when(is_grouped).then(bare).otherwise(text)
        if decimal == ",":
            column.refuse(
                has_point & ~is_grouped, f"which does not fit {spell('decimal', 'comma')}"
            )
            text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    column.refuse(numbers.is_null() & text.is_not_null(), f"which is not a number{or_else}")
    return numbers
