"""Ordered labels as steps on a regular grid, and back.

`parse_step` turns a dimension's dtype and `step` into a `Step`, without reading data. A step makes
Polars expressions over a whole column of labels, for lazy plans; `locate` checks a Series eagerly.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import cast

import numpy as np
import polars as pl

from polars_tensor.core.durations import (
    DAY,
    StepLike,
    as_number,
    duration_text,
    has_time_zone,
    parse_duration,
    tick_of,
)
from polars_tensor.core.errors import GridError, TensorError
from polars_tensor.core.parameters import exact, whole
from polars_tensor.core.spelling import either, spell, spell_entry

OBSERVED = "observed"
_MAX_POINTS = 2**62


@dataclass(frozen=True)
class Step(ABC):
    """The spacing of one dimension. Its expressions need all of the labels, none of them null."""

    dim: str
    dtype: pl.DataType
    #: The step as the caller wrote it, or None for the dtype's default.
    given: StepLike | None

    #: True if the grid has ends, past which moved cells drop off.
    bounded = False

    @property
    def is_default(self) -> bool:
        """True if it is the dtype's default, whether given or not."""
        return False

    @abstractmethod
    def position(self, labels: pl.Expr) -> pl.Expr:
        """Each label's number of steps from the start of the grid, as an integer."""

    @abstractmethod
    def off_grid(self, labels: pl.Expr) -> pl.Expr:
        """True for each label that lies between two points of the grid."""

    @abstractmethod
    def move(self, labels: pl.Expr, n: int) -> pl.Expr:
        """The labels `n` steps on; null past a bounded grid, or where the dtype cannot hold one."""

    @abstractmethod
    def at(self, labels: pl.Expr, positions: pl.Expr) -> pl.Expr:
        """The label at each of some positions on the grid of `labels`."""

    def size(self, last_position: int) -> int:
        """The number of points on a grid whose highest label is at this position."""
        return last_position + 1

    def locate(self, labels: pl.Series) -> tuple[pl.Series, int]:
        """Check the labels, and return each one's position (Int64) and the size of the grid."""
        if labels.is_empty():
            return pl.Series(dtype=pl.Int64), 0
        positions = self._positions(labels)
        if positions is None:
            strays = labels.alias("label").to_frame().filter(self.off_grid(pl.col("label")))
            raise GridError(
                f"dimension {self.dim!r} has the label {strays.to_series().sort()[0]}, which is "
                f"off the grid of step {self.given or 1!r} through its other labels",
                self._clock_change(labels) or self._advice(labels),
            )
        size = self.size(cast(int, positions.max()))
        if size > _MAX_POINTS:
            raise GridError(
                f"the grid of dimension {self.dim!r} would have {size:,} points",
                "use a larger step",
            )
        positions = positions.cast(pl.Int64)
        gaps = np.diff(np.sort(positions.to_numpy()))
        if self.given is None and gaps.any() and not (gaps == 1).any():
            raise GridError(
                f"no two labels of dimension {self.dim!r} are one default step apart, so most of "
                "its grid would be empty",
                self._advice(labels),
            )
        return positions, size

    def _positions(self, labels: pl.Series) -> pl.Series | None:
        """None if a label is off the grid."""
        frame, label = labels.alias("label").to_frame(), pl.col("label")
        if frame.select(self.off_grid(label).any()).item():
            return None
        return frame.select(self.position(label)).to_series()

    def _clock_change(self, labels: pl.Series) -> str | None:
        """The advice for a step of elapsed time, if the labels' clocks changed along the way."""
        if self.given is None or not has_time_zone(self.dtype):
            return None
        days, rest = divmod(parse_duration("a step", self.given)[2], DAY)
        offsets = labels.dt.base_utc_offset() + labels.dt.dst_offset()
        if not (days or rest) or offsets.n_unique() == 1:
            return None
        if days and not rest:
            advice = f"pass {spell('step', {self.dim: f'{days}d'})}"
        else:
            how = either(", as with dt.replace_time_zone(None),", "")
            advice = (
                f"drop the time zone{how} before any rounding; or, if no point is missing, pass "
                + spell("step", {self.dim: OBSERVED})
            )
        return (
            "that step is elapsed time, and the labels span a clock change. To count on the wall "
            f"clock, {advice}"
        )

    def _advice(self, labels: pl.Series) -> str:
        if spacing := spacing_of(labels.unique().sort()):
            return f"give their spacing, {spell('step', {self.dim: spacing})}"
        return (
            f"if they are the times of events, round them and give that {spell('step')}, or mine "
            f"rules with {spell('within')}; if each is the point after the last, however far, "
            f"pass {spell('step', {self.dim: OBSERVED})}"
        )


@dataclass(frozen=True)
class _Observed(Step):
    bounded = True

    def position(self, labels: pl.Expr) -> pl.Expr:
        return labels.rank("dense").cast(pl.Int64) - 1

    def off_grid(self, labels: pl.Expr) -> pl.Expr:
        return labels.is_null()

    def move(self, labels: pl.Expr, n: int) -> pl.Expr:
        target = self.position(labels) + max(-_MAX_POINTS, min(n, _MAX_POINTS))
        inside = (target >= 0) & (target < labels.n_unique())
        return labels.unique().sort().gather(pl.when(inside).then(target))

    def at(self, labels: pl.Expr, positions: pl.Expr) -> pl.Expr:
        return labels.unique().sort().gather(positions)


@dataclass(frozen=True)
class _Even(Step):
    """Points that are `stride` apart once labels are read as whole numbers of ticks."""

    stride: int

    @property
    def is_default(self) -> bool:
        return self.stride == 1 and (self.dtype.is_integer() or self.dtype in (pl.Date, pl.Enum))

    def _positions(self, labels: pl.Series) -> pl.Series | None:
        # In NumPy, since a Polars plan takes a millisecond, which each segment would pay.
        # Subclasses have other ticks or another start, so they keep to their expressions.
        ticks = labels.to_physical()
        if type(self) is not _Even or ticks.dtype in (pl.Int128, pl.UInt128) or self.stride >> 63:
            return super()._positions(labels)
        numbers = ticks.to_numpy()
        # Unsigned numbers wrap around, so the difference of any two Int64s is exact.
        from_start = numbers.astype(np.uint64) - numbers.min().astype(np.uint64)
        positions, rests = np.divmod(from_start, np.uint64(self.stride))
        return None if rests.any() else pl.Series(positions)

    def _ticks(self, labels: pl.Expr) -> pl.Expr:
        return labels.to_physical().cast(pl.Int128)

    def _labels(self, ticks: pl.Expr) -> pl.Expr:
        if self.dtype == pl.Time:
            ticks = pl.when((ticks >= 0) & (ticks < DAY)).then(ticks)
        if self.dtype.is_temporal():
            ticks = ticks.cast(pl.Int32 if self.dtype == pl.Date else pl.Int64, strict=False)
        return ticks.cast(self.dtype, strict=False)

    def _start(self, labels: pl.Expr) -> pl.Expr:
        return self._ticks(labels).min()

    def _from_start(self, labels: pl.Expr) -> pl.Expr:
        return self._ticks(labels) - self._start(labels)

    def position(self, labels: pl.Expr) -> pl.Expr:
        return self._from_start(labels) // pl.lit(self.stride, pl.Int128)

    def off_grid(self, labels: pl.Expr) -> pl.Expr:
        return (self._from_start(labels) % pl.lit(self.stride, pl.Int128) != 0).fill_null(True)

    def move(self, labels: pl.Expr, n: int) -> pl.Expr:
        distance = n * self.stride
        return self._labels(
            self._ticks(labels) + pl.lit(distance if abs(distance) < 2**126 else None, pl.Int128)
        )

    def at(self, labels: pl.Expr, positions: pl.Expr) -> pl.Expr:
        distances = positions.cast(pl.Int128) * pl.lit(self.stride, pl.Int128)
        return self._labels(distances + self._start(labels))


@dataclass(frozen=True)
class _Categories(_Even):
    categories: tuple[str, ...]
    bounded = True

    def _start(self, labels: pl.Expr) -> pl.Expr:
        return pl.lit(0, pl.Int128)

    def _labels(self, ticks: pl.Expr) -> pl.Expr:
        inside = (ticks >= 0) & (ticks < len(self.categories))
        index = pl.when(inside).then(ticks).cast(pl.UInt32)
        return pl.lit(pl.Series(self.categories, dtype=self.dtype)).gather(index)

    def size(self, last_position: int) -> int:
        return (len(self.categories) - 1) // self.stride + 1


@dataclass(frozen=True)
class _Decimals(_Even):
    """Floats and decimals, through their text, so that 0.1 + 0.2 is 0.3. A tick is 10^-scale."""

    scale: int

    def _ticks(self, labels: pl.Expr) -> pl.Expr:
        return labels.cast(pl.String).cast(pl.Decimal(38, self.scale), strict=False).to_physical()

    def _labels(self, ticks: pl.Expr) -> pl.Expr:
        text = pl.concat_str(ticks.cast(pl.String), pl.lit(f"e-{self.scale}"))
        return text.cast(self.dtype, strict=False)


@dataclass(frozen=True)
class _Calendar(Step):
    """Whole months, or whole days of a time zone: steps whose length varies."""

    stride: int
    in_months: bool

    @property
    def _zone(self) -> str | None:
        return self.dtype.time_zone if isinstance(self.dtype, pl.Datetime) else None

    def _periods(self, labels: pl.Expr) -> pl.Expr:
        if self.in_months:
            return labels.dt.year().cast(pl.Int64) * 12 + labels.dt.month() - 1
        return labels.dt.date().cast(pl.Int64)

    def _date(self, labels: pl.Expr, periods: pl.Expr) -> pl.Expr:
        # Beyond this, the calendar has no dates.
        periods = pl.when(periods.abs() < (3_000_000 if self.in_months else 90_000_000)).then(
            periods
        )
        if not self.in_months:
            return periods.cast(pl.Int32).cast(pl.Date)
        # Short months cut the day off, so the highest day is the one meant.
        at_month_ends = (labels.dt.day() == labels.dt.days_in_month()).all()
        day = pl.when(at_month_ends).then(31).otherwise(labels.dt.day().max())
        year, month = periods // 12, periods % 12 + 1
        return pl.date(
            year, month, pl.min_horizontal(day, pl.date(year, month, 1).dt.days_in_month())
        )

    def _label(self, labels: pl.Expr, periods: pl.Expr, ambiguous: str = "earliest") -> pl.Expr:
        date = self._date(labels, periods)
        if not isinstance(self.dtype, pl.Datetime):
            return date
        wall = date.dt.combine(labels.unique().dt.time().mode().min(), self.dtype.time_unit)
        if self._zone is None:
            return wall

        def zoned(time: pl.Expr) -> pl.Expr:
            return time.dt.replace_time_zone(
                self._zone, ambiguous=pl.lit(ambiguous), non_existent="null"
            )

        # A time that the clocks skipped is taken as 24 hours after that time the day before.
        day = pl.duration(days=1, time_unit=self.dtype.time_unit)
        return zoned(wall).fill_null(zoned(wall - day) + day)

    def position(self, labels: pl.Expr) -> pl.Expr:
        return (self._periods(labels) - self._periods(labels).min()) // self.stride

    def off_grid(self, labels: pl.Expr) -> pl.Expr:
        periods = self._periods(labels)
        if self.stride > 1:
            periods = periods.min() + self.position(labels) * self.stride
        first = self._label(labels, periods)
        if self._zone is None:
            return labels.ne_missing(first)
        # Either reading of a repeated hour may stand for its day, but not both.
        second = (labels == self._label(labels, periods, "latest")) & ~first.is_in(labels.implode())
        return (~((labels == first) | second)).fill_null(True)

    def move(self, labels: pl.Expr, n: int) -> pl.Expr:
        distance = max(-(2**40), min(n * self.stride, 2**40))
        return self._label(labels, self._periods(labels) + distance)

    def at(self, labels: pl.Expr, positions: pl.Expr) -> pl.Expr:
        return self._label(labels, positions * self.stride + self._periods(labels).min())


def parse_step(dim: str, dtype: pl.DataType, step: StepLike | None = None) -> Step:
    """The spacing that `step` gives a dimension of this dtype. None asks for the default."""
    parameter = spell_entry("step", dim)
    if isinstance(step, str) and step == OBSERVED:
        return _Observed(dim, dtype, step)
    number = as_number(step) if isinstance(step, str) else None
    amount = step if number is None else Decimal(str(step))
    if isinstance(dtype, pl.Enum) or dtype.is_integer():
        stride = _checked(parameter, 1 if step is None else whole(parameter, amount, 1))
        if isinstance(dtype, pl.Enum):
            return _Categories(dim, dtype, step, stride, tuple(dtype.categories))
        return _Even(dim, dtype, step, stride)
    if dtype == pl.Date and not isinstance(amount, str | timedelta):
        stride = _checked(parameter, 1 if step is None else whole(parameter, amount, 1))
        return _Even(dim, dtype, step, stride)
    if step is not None and dtype.is_temporal():
        return _temporal_step(dim, dtype, step)
    if amount is not None and dtype.is_numeric():
        return _decimal_step(dim, dtype, amount)
    observed = f"{spell('step', {dim: OBSERVED})} if each label is the point after the last"
    if dtype.is_temporal() or dtype.is_numeric():
        example = spell("step", {dim: "1h" if dtype.is_temporal() else 0.5})
        advice = f"give the labels' own spacing, in the form {example}, or {observed}"
    else:
        advice = f"parse it into numbers or dates, order it in an Enum, or pass {observed}"
    raise TensorError(f"dimension {dim!r} has dtype {dtype}, which needs a step; {advice}")


def _checked(parameter: str, stride: int, limit: int = 2**100) -> int:
    if not 0 < stride < limit:
        raise TensorError(f"{parameter} is too {'large' if stride > 0 else 'small'}")
    return stride


def _decimal_step(dim: str, dtype: pl.DataType, step: StepLike) -> Step:
    parameter = spell_entry("step", dim)
    size = exact(parameter, step)
    if size <= 0:
        raise TensorError(f"{parameter} must be positive, got {step!r}")
    # Of 38 digits, 18 go below the step: enough to see all the digits of a float that is off it.
    scale = min(max(18 - math.floor(math.log10(size)), 0), 38)
    if isinstance(dtype, pl.Decimal):
        scale = dtype.scale
    stride = size * Fraction(10) ** scale
    if stride.denominator != 1:
        raise TensorError(f"{parameter} is {step!r}, which has more decimals than {dtype} holds")
    return _Decimals(dim, dtype, step, _checked(parameter, int(stride)), scale)


def _temporal_step(dim: str, dtype: pl.DataType, step: StepLike) -> Step:
    parameter = spell_entry("step", dim)
    months, days, nanoseconds = parse_duration(parameter, step)
    if months or (days and has_time_zone(dtype)):
        if nanoseconds or (months and days) or dtype in (pl.Time, pl.Duration):
            raise TensorError(f"{parameter} is {step!r}, which is no regular step for {dtype}")
        return _Calendar(dim, dtype, step, _checked(parameter, months or days, 2**40), months > 0)
    stride, rest = divmod(days * DAY + nanoseconds, tick_of(dtype))
    if rest:
        raise TensorError(f"{parameter} is {step!r}, which is finer than {dtype} holds")
    return _Even(dim, dtype, step, _checked(parameter, stride))


def spacing_of(labels: pl.Series) -> int | str | None:
    """The step of a grid that sorted, distinct labels lie on and mostly fill, if any."""

    def stride(ticks: pl.Series) -> int:
        gaps = ticks.to_physical().cast(pl.Int128).diff().drop_nulls().cast(pl.Int64, strict=False)
        if gaps.is_empty() or gaps.has_nulls():
            return 0
        common = int(np.gcd.reduce(gaps.to_numpy()))
        return common if 2 * (gaps == common).sum() >= len(gaps) else 0

    if labels.dtype.is_integer() or isinstance(labels.dtype, pl.Enum):
        return stride(labels) or None
    if not labels.dtype.is_temporal():
        return None
    if labels.dtype == pl.Date or (
        labels.dtype == pl.Datetime and labels.dt.time().n_unique() == 1
    ):
        dates = labels.dt.date()
        days = dates.dt.day().to_numpy()  # of which short months cut off the highest
        if (days == np.minimum(dates.dt.days_in_month().to_numpy(), days.max())).all():
            return duration_text(stride(12 * dates.dt.year() + dates.dt.month()), 0, 0) or None
        return duration_text(0, stride(dates), 0) or None
    return duration_text(0, 0, stride(labels) * tick_of(labels.dtype)) or None
