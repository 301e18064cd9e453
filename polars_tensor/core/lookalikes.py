"""Ordered labels that make a valid grid, but almost surely not the one that was meant."""

import calendar
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.durations import DAY, tick_of
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.grid import OBSERVED, Step, spacing_of
from polars_tensor.core.spelling import either, spell, with_flag

#: Labels that leave such regular gaps less often than this by chance were not left to chance.
#: Calendars make the gaps likely, so dates need less evidence than integers.
_CHANCE_FOR_TIMES, _CHANCE_FOR_NUMBERS = 0.05, 1e-6
#: Any part of a sorted column shows a wrong order as well as the whole, and is read in Python.
_TEXTS_READ = 1000
_HOUR = DAY // 24


def check_order(step: Step, labels: pl.Series) -> None:
    """Object if the sorted labels are not in the order, or at the distances, that they spell."""
    if step.given == OBSERVED or isinstance(labels.dtype, pl.Enum):
        _check_texts(step.dim, labels)
    elif complaint := packed_dates(step.dim, labels):
        observed = spell("step", {step.dim: OBSERVED})
        if step.given is None:
            plain = spell("step", {step.dim: 1})
            raise TensorError(
                f"{complaint}, or pass {observed} if no point is missing; if they are plain "
                f"numbers, pass {plain}"
            )
        notify(f"{complaint}, or pass {observed} if no point is missing")


def notice_gaps(step: Step, labels: pl.Series, positions: npt.NDArray[np.int64]) -> None:
    """Say if points of the grid are empty in a regular way, as weekends and nights often are."""
    # A step that spells out the default says that the empty points are meant.
    if step.bounded or len(labels) < 3 or (step.given is not None and step.is_default):
        return
    chance = _CHANCE_FOR_TIMES if labels.dtype.is_temporal() else _CHANCE_FOR_NUMBERS
    counted = "empty points count as ones at which nothing happened, which invents lift"
    apart = int(np.diff(positions).min())
    if apart ** (1 - len(labels)) < chance and (spacing := spacing_of(labels)):
        notify(
            f"the labels of dimension {step.dim!r} are {spacing} apart, not {step.given}; "
            f"{counted}, so pass {spell('step', {step.dim: spacing})}"
        )
    elif found := _regular_gap(labels, int(positions[-1] - positions[0])):
        gap, cycle = found
        notify(
            f"dimension {step.dim!r} has no label {gap}; {counted}. To leave them out, so that the "
            f"points on either side follow each other, pass {spell('step', {step.dim: OBSERVED})}; "
            f"to match nothing across the gaps, make each {cycle} a group, with "
            f"{spell('extent', 'group')}"
        )


def _regular_gap(labels: pl.Series, n_steps: int) -> tuple[str, str] | None:
    """Hours of the day, or days of the week, that are always empty; and the name of that cycle."""
    if labels.dtype not in (pl.Date, pl.Datetime):
        return None
    clock = labels if labels.dtype == pl.Date else labels.dt.replace_time_zone(None)
    ticks, tick = clock.to_physical().to_numpy().astype(np.int64), tick_of(labels.dtype)
    hours_a_step = round((int(ticks[-1]) - int(ticks[0])) * tick / n_steps / _HOUR)
    if hours_a_step <= 1 and (empty := _empty_phases(ticks // (_HOUR // tick), 24)):
        return f"in the hours {', '.join(map(str, empty))} of any day", "day"
    # Day 0 was a Thursday.
    if hours_a_step <= 24 and (empty := _empty_phases(ticks // (DAY // tick) + 3, 7)):
        return f"on any {', '.join(calendar.day_name[day] for day in empty)}", "week"
    return None


def _empty_phases(units: npt.NDArray[np.int64], period: int) -> list[int]:
    """The remainders that no unit has, if chance would rarely leave so many out."""
    units = pl.Series(units).unique().sort().to_numpy()
    empty = np.flatnonzero(np.bincount(units % period, minlength=period) == 0).tolist()
    if not empty or units[-1] - units[0] < 2 * period:  # under three cycles show no habit
        return []
    # Phases that follow each other can be chosen in only `period` ways.
    n_stretches = sum((phase - 1) % period not in empty for phase in empty)
    n_ways = period if n_stretches == 1 else math.comb(period, len(empty))
    by_chance = n_ways * (1 - len(empty) / period) ** len(units)
    return empty if by_chance < _CHANCE_FOR_TIMES else []


def packed_dates(dim: str, labels: pl.Series) -> str | None:
    """What to say if sorted numbers are all dates, written as in 20240131 or 202401.

    Within one month, or one year, such numbers count rightly, so nothing is said.
    """
    if not (labels.dtype.is_numeric() and len(labels) > 1 and 0 <= labels[0] < labels[-1] < 10**8):
        return None
    if not labels.dtype.is_integer() and (labels != labels.floor()).any():
        return None
    if not labels[0] >= 180001 or labels[0] // 100 == labels[-1] // 100:
        return None
    numbers = labels.cast(pl.Int64).to_numpy()
    has_days = numbers[0] >= 10**6
    months, days = np.divmod(numbers, 100) if has_days else (numbers, np.array([1]))
    years, months = np.divmod(months, 100)
    fields = ((years, 1800, 2200), (months, 1, 12), (days, 1, 31))
    if not all(low <= field.min() and field.max() <= high for field, low, high in fields):
        return None
    spelling, format = ("YYYYMMDD", "%Y%m%d") if has_days else ("YYYYMM", "%Y%m")
    text = ".cast(pl.Int64)" * (not labels.dtype.is_integer()) + ".cast(pl.String)"
    return (
        f"the labels of dimension {dim!r}, such as {labels[-1]}, look like {spelling}, and as "
        "numbers they jump where time does not; turn them into dates"
        + either(f", as with pl.col({dim!r}){text}.str.to_date({format!r})", "")
        + with_flag("derive", f"{{1}}=strptime({{0}}::bigint::text, '{format}')::date", dim)
    )


# In English whatever the locale, so that a check means the same on every machine.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_DAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_WORDS = {
    name[:length]: (kind, n)
    for kind, names in (("month", _MONTH_NAMES), ("day", _DAY_NAMES), ("half", "am pm"))
    for n, name in enumerate(names.split())
    for length in (3, 4, 5, None)
}
_MOST_DIGITS = 40
_YEAR = re.compile(r"(19|20)\d\d")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d\d(?:\d\d)?)\b(.*)")


def _meant_order(text: str) -> tuple[str, tuple[object, ...]]:
    """The text's form, such as "Q# #", and a key by which texts of one form sort as they read."""
    keys: dict[str, list[int]] = {kind: [] for kind in ("year", "month", "half", "number", "day")}
    form = ""
    for part in re.findall(r"[0-9]+|[^\W0-9]+|.", text):
        kind, key = _WORDS.get(part.lower(), ("", 0))
        if part.isascii() and part.isdigit():
            kind, key = "year" if _YEAR.fullmatch(part) else "number", int(part[:_MOST_DIGITS])
        form += f"<{kind}>" if kind else part
        if kind:
            keys[kind].append(key)
    if keys["half"] and keys["number"]:  # 12 o'clock comes before 1
        keys["number"][0] %= 12
    return form, tuple(keys.values())


def _check_texts(dim: str, labels: pl.Series) -> None:
    if isinstance(labels.dtype, pl.Enum):
        labels = labels.dtype.categories
        if not labels.is_sorted():  # not alphabetical, so the order is deliberate
            return
    elif not isinstance(labels.dtype, pl.String | pl.Categorical):
        return
    rows = np.arange(len(labels))
    sample = np.union1d(rows[:_TEXTS_READ], rows[:: len(labels) // _TEXTS_READ + 1])
    texts = labels.gather(sample).cast(pl.String)
    for reading in _readings(texts):
        last: dict[str, int] = {}
        for at, (form, key) in enumerate(reading):
            if key < reading[before := last.get(form, at)][1]:
                raise TensorError(
                    f"the labels of dimension {dim!r} are in alphabetical order, which puts "
                    f"{texts[before]!r} before {texts[at]!r}; turn them into numbers or dates, or "
                    "list them in order in an Enum"
                )
            last[form] = at


def _readings(texts: pl.Series) -> Iterator[list[tuple[str, tuple[Any, ...]]]]:
    """For each way to read the texts, their forms and keys."""
    numbers = texts.str.strip_chars().cast(pl.Float64, strict=False)
    dates = [date for text in texts if (date := _YEAR_LAST.match(text))]
    if not numbers.has_nulls():
        yield [("", (number,)) for number in numbers]
    elif len(dates) < len(texts):
        yield [_meant_order(text) for text in texts]
    else:
        for month, day in ((1, 2), (2, 1)):
            if all(int(date[month]) <= 12 for date in dates):
                yield [_meant_order(f"{d[3]}-{d[month]}-{d[day]}{d[4]}") for d in dates]
