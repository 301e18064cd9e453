"""Ordered labels that make a valid grid, but almost surely not the one that was meant."""

import calendar
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.grid import DAY, OBSERVED, Step, spacing_of, tick_of
from polars_tensor.core.spelling import either, spell, with_flag

Numbers = npt.NDArray[np.int64]

#: Labels that leave such regular gaps less often than this by chance were not left to chance.
#: Calendars make the gaps likely, so dates need less evidence than integers.
_CHANCE_FOR_TIMES, _CHANCE_FOR_NUMBERS = 1e-2, 1e-6
#: Any part of a sorted column shows a wrong order as well as the whole, and is read in Python.
_TEXTS_READ = 1000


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


def notice_gaps(step: Step, labels: pl.Series, positions: Numbers) -> None:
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
        return
    for cycle in _cycles(labels, positions):
        if empty := cycle.empty_phases(chance):
            notify(
                f"dimension {step.dim!r} has no label {cycle.describe(empty)}; {counted}. To leave "
                f"them out, so that the points on either side follow each other, pass "
                f"{spell('step', {step.dim: OBSERVED})}; to match nothing across the gaps, make "
                f"each {cycle.name} a group, with {spell('extent', 'group')}"
            )
            return


@dataclass(frozen=True)
class _Cycle:
    name: str
    #: The hours, days or months that hold a label, counted from the start of some cycle.
    units: Numbers
    phases: list[str]
    preposition: str

    def empty_phases(self, chance: float) -> list[int]:
        period = len(self.phases)
        empty = np.flatnonzero(np.bincount(self.units % period, minlength=period) == 0)
        if not len(empty):
            return []
        units = pl.Series(self.units).unique().sort().to_numpy()
        first, last = int(units[0]), int(units[-1])
        if np.count_nonzero(np.diff(units // period)) < 2:  # under three cycles show no habit
            return []
        n_empty = sum((last - p) // period - (first - 1 - p) // period for p in empty.tolist())
        size, n = last - first + 1, len(units)
        # Of all the ways to place the labels, the share that misses some such set of phases.
        misses = np.log1p(-n_empty / (float(size) - np.arange(n))).sum()
        n_stretches = int(np.count_nonzero(np.diff(empty, prepend=empty[-1] - period) > 1))
        n_sets = min(math.comb(period, len(empty)), period ** (2 * n_stretches - 1))
        return empty.tolist() if misses + math.log(n_sets) < math.log(chance) else []

    def describe(self, empty: list[int]) -> str:
        if self.name != "day":
            return f"{self.preposition} {', '.join(self.phases[phase] for phase in empty)}"
        period = len(self.phases)
        start = next(phase for phase in empty if (phase - 1) % period not in empty)
        end = next(n % period for n in itertools.count(start) if n % period not in empty)
        return f"{self.preposition} {self.phases[start]} to {self.phases[end]}"


def _cycles(labels: pl.Series, positions: Numbers) -> Iterator[_Cycle]:
    """The cycles that the grid is fine enough to show."""
    if labels.dtype not in (pl.Date, pl.Datetime):
        for period in (7, 24):  # days or hours, by their numbers
            places = [str(place + 1) for place in range(period)]
            yield _Cycle("run", positions, places, f"in each run of {period} points at the places")
        return
    tick = tick_of(labels.dtype)
    clock = labels if labels.dtype == pl.Date else labels.dt.replace_time_zone(None)
    ticks = clock.to_physical().to_numpy().astype(np.int64)
    stride = (int(ticks[-1]) - int(ticks[0])) * tick / int(positions[-1] - positions[0])
    hours = max(round(24 * stride / DAY), 1)
    if hours < 24 and 24 % hours == 0:
        starts = [f"{hour:02}:00" for hour in range(0, 24, hours)]
        units = ticks // (hours * DAY // 24 // tick)
        yield _Cycle("day", units, starts, "on any day from")
    days = ticks // (DAY // tick)
    if hours <= 24:  # day 0 was a Thursday
        yield _Cycle("week", days + 3, list(calendar.day_name), "on any")
    if hours <= 31 * 24:
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        yield _Cycle("year", months, list(calendar.month_name)[1:], "in any")


@dataclass(frozen=True)
class _Packing:
    """A date or time whose fields are the digits of one integer."""

    spelling: str
    format: str | None = None
    #: How many labels must fit it, since plain numbers do now and then.
    least: int = 2

    def fits(self, numbers: Numbers) -> bool:
        """Whether all do, and a field runs over, without which they count rightly."""
        last, *others = reversed(re.findall(r"Y+|M+|D+|W+|Q|h+|m+|s+", self.spelling))
        if len(numbers) < self.least or np.ptp(numbers // 10 ** len(last)) == 0:
            return False
        for field in (last, *others):
            numbers, part = np.divmod(numbers, 10 ** len(field))
            if not _FIELDS[field][0] <= part.min() <= part.max() <= _FIELDS[field][1]:
                return False
        return not numbers.any()


_FIELDS = {"YYYY": (1800, 2200), "YY": (10, 99), "Q": (1, 4), "MM": (1, 12), "WW": (0, 53)}
_FIELDS |= {"DD": (1, 31), "DDD": (1, 366), "hh": (0, 23), "mm": (0, 59), "ss": (0, 59)}
_PACKINGS = (
    _Packing("YYYYMMDD", "%Y%m%d"),
    _Packing("YYYYMM", "%Y%m"),
    _Packing("YYYYMMDDhh"),
    _Packing("YYYYMMDDhhmm", "%Y%m%d%H%M"),
    _Packing("YYYYMMDDhhmmss", "%Y%m%d%H%M%S"),
    _Packing("YYMMDD", "%y%m%d", least=5),
    _Packing("YYYYQ", least=5),
    _Packing("YYYYDDD", "%Y%j", least=8),
    _Packing("YYYYWW", least=8),
    _Packing("hhmm", least=30),
    _Packing("hhmmss", least=30),
)


def packed_dates(dim: str, labels: pl.Series) -> str | None:
    """What to say if sorted numbers are dates or times, written as in 20240131."""
    if not (labels.dtype.is_numeric() and len(labels) > 1 and 0 <= labels[0] < labels[-1] < 10**14):
        return None
    if not labels.dtype.is_integer() and (labels != labels.floor()).any():
        return None
    numbers = labels.cast(pl.Int64).to_numpy()
    ends = numbers[:: max(len(numbers) // 64, 1)]  # which most plain numbers fail at no cost
    for packing in _PACKINGS:
        digits = len(packing.spelling)
        if not 10 ** (digits - 2) <= numbers[-1] < 10**digits:
            continue
        if (len(ends) == len(numbers) or packing.fits(ends)) and packing.fits(numbers):
            parse = "to_datetime" if "h" in packing.spelling else "to_date"
            text = ".cast(pl.Int64)" * (not labels.dtype.is_integer()) + ".cast(pl.String)"
            how = either(f", as with pl.col({dim!r}){text}.str.{parse}({packing.format!r})", "")
            sql = f"{{1}}=strptime({{0}}::bigint::text, '{packing.format}')"
            how += with_flag("derive", sql + "::date" * (parse == "to_date"), dim)
            return (
                f"the labels of dimension {dim!r}, such as {labels[-1]}, look like "
                f"{packing.spelling}, and as numbers they jump where time does not; turn them "
                f"into dates or times{how if packing.format else ''}"
            )
    return None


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
        if not labels.is_sorted():  # someone has put them in order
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
