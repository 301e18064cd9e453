"""Giving types to columns of text, without changing or merging labels and without guessing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.matching import is_text
from polars_tensor.core.names import series

NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
_UNKNOWN = ["na", "n/a", "#n/a", "null", "none", "\\n"]
_TRUTH = {"true": "1", "false": "0"}
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d)?"
_ISO_TIME = rf"{_ISO_DATE}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}}0*)?)?"
_OFFSET = r"(Z|[+-]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Roles:
    """What the command does with the columns, and how their numbers and dates are written."""

    value: str | None = "value"
    #: Columns named as dimensions or items.
    labels: Sequence[str] = ()
    #: Those among them whose labels are measured, and so must be numbers or dates.
    ordered: Sequence[str] = ()
    #: True if the command reads no columns but these.
    only_named: bool = False
    decimal: str | None = None
    date_format: str | None = None
    #: Columns that share their labels, and so must get one type.
    twins: Sequence[str] = ()
    #: The dtypes of a table that is already read, whose labels this one's must match.
    like: Mapping[str, pl.DataType] = field(default_factory=dict)

    @property
    def named(self) -> list[str]:
        return [*self.labels, *self.ordered, *([] if self.value is None else [self.value])]

    def is_ordered(self, name: str) -> bool:
        if name in self.like:
            return self.like[name].is_numeric() or self.like[name].is_temporal()
        return any(same in self.ordered for same in (self.twins if name in self.twins else [name]))


def read_fields(table: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Convert the columns of text. Any others stay as they are."""
    columns = {name: series(table, name) for name in table.columns}
    twins = [columns[name] for name in roles.twins if table.schema.get(name) == pl.String]
    for name, cells in columns.items():
        if cells.dtype == pl.String:
            columns[name] = _convert(name, cells, twins if name in roles.twins else [cells], roles)
    return pl.DataFrame(columns)


def _convert(name: str, text: pl.Series, alike: list[pl.Series], roles: Roles) -> pl.Series:
    """The text in a type that suits all the columns that are `alike`."""
    if name == roles.value:
        words = text.str.to_lowercase().replace(_TRUTH | dict.fromkeys(_UNKNOWN))
        return _numbers(name, words, roles, text)
    if name in roles.like and is_text(roles.like[name]):
        return text
    distinct = pl.concat(alike).drop_nulls().unique(maintain_order=True)
    if name in roles.ordered and distinct.is_empty():
        raise TensorError(f"column {name!r} is empty, but must hold numbers or dates")
    converted = _labels(name, distinct, roles) if len(distinct) else distinct
    if converted.dtype == pl.String:
        return text
    return text.replace_strict(distinct, converted, default=None)


def _labels(name: str, text: pl.Series, roles: Roles) -> pl.Series:
    if (dates := _dates(name, text, roles)) is not None:
        return dates
    integers = text.cast(pl.Int64, strict=False)
    if integers.cast(pl.String).equals(text):  # so 007 and +1 stay as they are written
        return integers
    if roles.is_ordered(name):
        if _all(text, _TIME_OF_DAY):
            full = text.str.replace(r"^(\d+:\d+)$", "${1}:00")
            if not (times := full.str.to_time("%T", strict=False)).has_nulls():
                return times
        is_date = text.str.to_date("%F", strict=False, exact=False).is_not_null()
        if is_date.any() and not is_date.all():
            odd = text.filter(~is_date)[0]
            raise TensorError(f"column {name!r} has dates, but {odd!r} is not one; mend its row")
        numbers = _numbers(name, text, roles, text, ", or a date such as 2024-01-31")
        is_whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if is_whole else numbers
    is_measure = _all(text.filter(~text.str.to_lowercase().is_in([*_UNKNOWN, "nan"])), NUMBER)
    if name not in roles.labels and is_measure and text.str.contains("[.,]").any():
        # As floats, the miners refuse it unless it is named, and so it is only ever left out.
        return text.str.replace(",", ".").cast(pl.Float64, strict=False)
    return text


def _dates(name: str, text: pl.Series, roles: Roles) -> pl.Series | None:
    if roles.date_format:
        try:
            times = text.str.to_datetime(roles.date_format, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise TensorError(f"--date-format {roles.date_format} is not valid: {error}") from error
        if not times.has_nulls():
            return times.dt.date() if (times == times.dt.truncate("1d")).all() else times
        if times.null_count() < len(times):
            odd = text.filter(times.is_null())[0]
            raise TensorError(f"column {name!r} has {odd!r}, which does not fit --date-format")
    if _all(text, _ISO_DATE):
        times = text.str.to_date("%F", strict=False)
    elif _all(text, _ISO_TIME) or _all(text, _ISO_TIME + _OFFSET):
        full = text.str.replace(" ", "T").str.replace(r"(T\d\d:\d\d)($|[Z+-])", "${1}:00${2}")
        form = "%FT%T%.f" if _all(text, _ISO_TIME) else "%FT%T%.f%#z"
        times = full.str.to_datetime(form, time_unit="us", strict=False)
    else:
        return None
    return None if times.has_nulls() else times


def _numbers(
    name: str, text: pl.Series, roles: Roles, written: pl.Series, or_else: str = ""
) -> pl.Series:
    """Floats, with a decimal comma if the column plainly uses one."""
    decimal = roles.decimal
    marked = text.filter(text.str.contains(",", literal=True))
    doubtful = text.filter(text.str.contains("[.,]"))
    if decimal is None and len(doubtful) and _all(doubtful, r"[+-]?[1-9]\d{0,2}[.,]\d{3}"):
        raise TensorError(
            f"column {name!r} has {doubtful[0]!r}, whose mark may be for decimals or thousands; "
            "name the decimal mark with --decimal comma or --decimal point"
        )
    if decimal is not None:
        thousands = "," if decimal == "." else "."
        grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$"
        text = text.str.replace_all(thousands, "", literal=True).zip_with(
            text.str.contains(grouped).fill_null(False), text
        )
    if decimal == "," or (decimal is None and len(marked)):
        dotted = text.filter(text.str.contains(".", literal=True))
        if len(dotted) and decimal:
            raise TensorError(f"column {name!r} has {dotted[0]!r}, which does not fit --decimal")
        if len(dotted) and _all(marked, r"[-+\d.,]+"):
            raise TensorError(
                f"column {name!r} has both points ({dotted[0]!r}) and commas ({marked[0]!r}); "
                "if one marks thousands, name the other with --decimal comma or --decimal point"
            )
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    unread = (numbers.is_null() & text.is_not_null()).arg_true()
    if len(unread):
        hint = "; for other dates, give --date-format, as in %d/%m/%Y" if or_else else ""
        raise TensorError(
            f"column {name!r} has {written[unread[0]]!r}, which is not a number{or_else}{hint}"
        )
    return numbers


def _all(text: pl.Series, pattern: str) -> bool:
    return bool(text.str.contains(f"^({pattern})$").all())
