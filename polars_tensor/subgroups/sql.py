"""Conditions as SQL that Polars and DuckDB read alike, and that SQL as words."""

import math
import re

import polars as pl

#: DuckDB reads a number with no exponent as a decimal, which gives the same double to this length.
_SURE_DIGITS = 15
_NANOSECONDS = {"ms": 10**6, "us": 10**3, "ns": 1}

_NAME = r'"(?:[^"]|"")*"'
_TEXT = r"'(?:[^']|'')*'"
#: Cast text; text, perhaps after a type such as DATE or a negative interval's sign; or one word.
_LITERAL = rf"(?:CAST\({_TEXT} AS \w+(?:\(9\))?\)|(?:-1 \* )?(?:[A-Z]+ |x)?{_TEXT}|[^ ]+)"
#: The column; its test; unless that is for null, a literal `a`; after BETWEEN, a literal `b`.
_CONDITION = re.compile(
    rf"(?:CAST\()?(?P<name>{_NAME})(?: AS \w+\))? "
    rf"(?P<test>(?P<null>IS NULL|IS NOT NULL)|=|>=|<=|(?P<between>BETWEEN))"
    rf"(?(null)| (?P<a>{_LITERAL}))"
    rf"(?(between) AND (?P<b>{_LITERAL}))"
)
_WORDS = {
    "IS NULL": "null",
    "IS NOT NULL": "not null",
    "=": "{a}",
    ">=": "{a} or more",
    "<=": "{a} or less",
    "BETWEEN": "{a} to {b}",
}


def as_compared(column: pl.Series) -> pl.Series:
    """The labels that SQL tells apart. It holds a time with a zone in microseconds."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.alias("label").dt.cast_time_unit("us")
    return column


def equal_to(name: str, label: pl.Series) -> str:
    """Here and below, a label is a Series of one, since Python's own types would round some."""
    if label.has_nulls():
        return f"{_quoted(name)} IS NULL"
    return f"{_column(name, label.dtype)} = {_literal(label)}"


def between(name: str, low: pl.Series | None, high: pl.Series | None) -> str:
    """Both ends are included, and None is no end."""
    if low is not None and high is not None:
        return f"{_column(name, low.dtype)} BETWEEN {_literal(low)} AND {_literal(high)}"
    if low is not None:
        return f"{_column(name, low.dtype)} >= {_literal(low)}"
    if high is not None:
        return f"{_column(name, high.dtype)} <= {_literal(high)}"
    return f"{_quoted(name)} IS NOT NULL"


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _column(name: str, dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return f"CAST({_quoted(name)} AS TIMESTAMPTZ)"  # Polars compares only within one zone
    if dtype == pl.Time:
        return f"CAST({_quoted(name)} AS TIME)"  # DuckDB gives Polars' times another type
    return _quoted(name)


def _literal(label: pl.Series) -> str:
    dtype = label.dtype
    if isinstance(dtype, pl.Duration):
        length = label.to_physical().item() * _NANOSECONDS[dtype.time_unit]
        size, unit = (length, "nano") if length % 1000 else (length // 1000, "micro")
        return f"{'-1 * ' * (size < 0)}INTERVAL '{abs(size)} {unit}seconds'"
    if isinstance(dtype, pl.Datetime):
        text = label.dt.to_string(f"%F %T%.f{'%:z' if dtype.time_zone else ''}").item()
        if dtype.time_unit == "ns":
            return f"CAST('{text}' AS TIMESTAMP(9))"
        return f"TIMESTAMP{'TZ' if dtype.time_zone else ''} '{text}'"
    if dtype == pl.Time:
        return f"TIME '{label.dt.to_string('%T%.f').item()}'"
    if dtype == pl.Binary:
        return f"x'{label.item().hex()}'"
    if dtype.is_float() and dtype != pl.Float32:
        text = repr(label.item())
        if not math.isfinite(label.item()):
            return f"CAST('{text}' AS DOUBLE)"
        return text if len(text) <= _SURE_DIGITS or "e" in text else f"{text}e0"
    text = str(label.cast(pl.String).item())
    if dtype == pl.Float32:
        return f"CAST('{text}' AS REAL)"
    if dtype == pl.Date:
        return f"DATE '{text}'"
    return text if dtype.is_numeric() or dtype == pl.Boolean else _quoted(text, "'")


def in_words(where: str) -> str:
    """SQL that was not written here stays as it is."""
    conditions = list(_CONDITION.finditer(where))
    if " AND ".join(each[0] for each in conditions) != where:
        return where
    return " and ".join(
        each["name"][1:-1].replace('""', '"')
        + " "
        + _WORDS[each["test"]].format(a=_bare(each["a"] or ""), b=_bare(each["b"] or ""))
        for each in conditions
    )


def _bare(literal: str) -> str:
    """Without its type and its quotes, and a long float to six digits."""
    if text := re.search(_TEXT, literal):
        return "-" * literal.startswith("-") + (text[0][1:-1].replace("''", "'") or "''")
    return f"{float(literal):.6g}" if re.fullmatch(r"-?[\d.]+e0", literal) else literal
