"""What is usual for a measurement: its level and its spread, from those of its labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import numpy.typing as npt

from polars_tensor.core.control import Control
from polars_tensor.findings.tails import widest_gap
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.summary import Floats

Mask = npt.NDArray[np.bool_]
Link = Literal["sum", "product", "odds"]

#: Residuals under this share of the largest value are rounding.
DUST = 1e-13
#: Residuals count up to so many spreads, which allows about a third of them to be findings.
_CLIP = 2.0
#: For a normal z and c = min(|z|, _CLIP): the mean of c, its growth with log(spread), and the
#: variance of the log(spread) that one cell gives.
_CLIPPED_MEAN, _CLIPPED_SLOPE, _CELL_VARIANCE = 0.7809, 0.6899, 0.653
#: A difference in spread of so many standard errors is believed, whatever the other labels do.
_SURE = 2.5
#: A fit has settled once a sweep gains no more than this for each label.
_SETTLED = 0.01
_MAX_SWEEPS, _ROUNDS, _SWEEPS_IN_A_ROUND = 100, 4, 10
#: No label's spread is under this share of the common one, lest a constant label outweigh all.
_QUIETEST = 1e-3
#: Logarithms of means and of odds stay within this, so that no mean reaches its bound.
_MAX_LOG = 30.0
#: In a table of more cells, the few that stand apart cannot pass for loud labels.
_SMALL = 10_000
#: A cell whose labels' levels leave it less of its variance than this tells nothing.
_LEAST_FREEDOM = 0.1


@dataclass(frozen=True)
class Measurements:
    """Values of at most 1 in size, in an order that the input's does not affect."""

    ids: Sequence[Ids]
    values: Floats
    control: Control

    def sums(self, d: int, weights: Floats) -> Floats:
        if not self.control.seconds_left:
            raise self.control.timed_out(0)
        return np.asarray(np.bincount(self.ids[d], weights), np.float64)

    @cached_property
    def counts(self) -> list[Floats]:
        return [np.bincount(ids).astype(np.float64) for ids in self.ids]

    @cached_property
    def n_levels(self) -> int:
        return 1 + sum(int(np.count_nonzero(counts)) - 1 for counts in self.counts)


class Levels:
    """A level for each label, which add up, multiply, or multiply the odds."""

    def __init__(self, table: Measurements, link: Link, unit: float = 1) -> None:
        """Start from the levels that match each label's total. `unit` is a mean of 1 or even."""
        self.table, self.link, self._unit = table, link, unit
        self._index = np.zeros(len(table.values))
        self._predict()
        for _ in range(_MAX_SWEEPS):
            if self._sweep(None) <= 1e-6 * table.n_levels / len(table.values):
                break
        self.matching, self._first_slopes = self.means, self.slopes

    @property
    def sizes(self) -> Floats:
        """What spreads may grow with. A robust fit takes a label of mostly zeros down too far."""
        if self.link == "sum":
            return self.means
        return np.asarray(np.maximum(np.abs(self.slopes), np.abs(self._first_slopes) / 2))

    def _predict(self) -> None:
        """The `means`, and the `slopes` at which they follow the levels."""
        self.slopes: Floats | float = 1.0
        self.means = self._index
        if self.link != "sum":
            odds = np.exp(self._index.clip(-_MAX_LOG, _MAX_LOG))
            self.means = self._unit * (odds if self.link == "product" else odds / (1 + odds))
            self.slopes = self.means if self.link == "product" else self.means / (1 + odds)

    def _sweep(self, weights: Floats | None) -> float:
        """Move each dimension's levels in turn. Returns the share of the misfit removed."""
        table, gain = self.table, 0.0
        for d, ids in enumerate(table.ids):
            residuals = table.values - self.means
            # With no weights, they are those under which a label's residuals add up to 0.
            pulls = 1.0 if weights is None else weights * self.slopes
            wanted = table.sums(d, pulls * residuals)
            stiffness = table.sums(d, np.broadcast_to(pulls * self.slopes, residuals.shape))
            steps = _ratio(wanted, stiffness)
            gain += float(steps @ wanted)
            if self.link != "sum":
                steps = np.log1p(steps.clip(-0.99, None if self.link == "product" else 3))
            self._index = self._index + steps[ids]
            self._predict()
        misfit = float((residuals**2 * pulls / self.slopes).sum())
        return gain / misfit if misfit else 0

    def refit(self, spreads: Floats, apart: Mask) -> Floats:
        """Fit with little weight on loud or wild cells. Returns the variance left to each."""
        table = self.table
        for _ in range(_SWEEPS_IN_A_ROUND):
            sizes = np.abs(table.values - self.means) / spreads
            weights = ~apart * _CLIP / (sizes.clip(_CLIP) * spreads**2)
            if self._sweep(weights) <= _SETTLED * table.n_levels / len(sizes):
                break
        return self.freedom(weights * self.slopes**2)

    def find_apart(self) -> Mask:
        """The cells that stand apart from levels of about the least absolute error."""
        values = self.table.values
        if len(values) > _SMALL:
            return np.zeros(len(values), bool)
        for _ in range(2 * _SWEEPS_IN_A_ROUND):
            sizes = np.abs(values - self.means) / self.slopes
            weights = 1 / (sizes.clip(np.median(sizes) + DUST) * self.slopes**2)
            if self._sweep(weights) <= _SETTLED / len(sizes):
                break
        return _apart(self.table, (values - self.means) / (1 if self.link == "sum" else self.sizes))

    def freedom(self, weights: Floats) -> Floats:
        """Exact for a full matrix whose weights are products, and near enough elsewhere."""
        left = np.ones(len(weights))
        for d, ids in enumerate(self.table.ids):
            left *= 1 - _ratio(weights, self.table.sums(d, weights)[ids])
        return left


@dataclass(frozen=True)
class Fit:
    """`residuals` are over their spreads, and NaN where a cell tells nothing."""

    expected: Floats
    residuals: Floats
    spreads: Floats
    apart: Mask

    def cost(self, *, forgiving: bool) -> float:
        """Minus the mean log-likelihood under the best of Student's laws, less log(2 pi) / 2.

        If `forgiving`, a cell that stands apart costs only as much as one at the edge of the rest.
        """
        telling = ~np.isnan(self.residuals)
        if not telling.any():
            return math.inf
        stride = 1 + len(telling) // _SMALL
        residuals = np.where(self.apart & forgiving, 3, self.residuals)[telling]
        squares = residuals[:: stride | 1] ** 2
        costs = []
        for freedom in (2, 5, 15, 1000):
            scale = 1.0
            for _ in range(4):
                scale *= ((freedom + 1) * squares / (freedom * scale + squares)).mean() + DUST
            tails = (freedom + 1) / 2 * np.log1p(squares / (freedom * scale)).mean()
            constant = math.lgamma(freedom / 2) - math.lgamma((freedom + 1) / 2)
            costs.append(tails + constant + math.log(scale * freedom / 2) / 2)
        return float(min(costs) + np.log(self.spreads[telling]).mean())


def fit_levels(levels: Levels) -> Fit:
    """Alternate between the levels and the spreads, each of which weighs the other's cells."""
    table = levels.table
    freedom, apart = levels.freedom(np.ones(len(table.values))), levels.find_apart()
    spreads = np.ones(len(apart))
    for turn in range(_ROUNDS):
        if turn:
            freedom = levels.refit(spreads, apart)
        telling = freedom >= _LEAST_FREEDOM
        residuals = (table.values - levels.means) / np.sqrt(freedom.clip(_LEAST_FREEDOM))
        before, spreads = (
            spreads,
            _spreads(table, residuals, freedom * ~apart, levels.sizes, residuals),
        )
        if turn and np.abs(np.log(spreads / before)).mean() < 0.03:
            break
    return Fit(levels.matching, np.where(telling, residuals / spreads, np.nan), spreads, apart)


def fit_given(table: Measurements, expected: Floats) -> Fit:
    """A label that is high throughout is not loud, so spreads are taken around its own level."""
    residuals = table.values - expected
    by_size = _trend(np.abs(residuals), ~_apart(table, residuals), expected)
    residuals, spreads = residuals / by_size, np.ones(len(residuals))
    inner, apart = Measurements(table.ids, residuals, table.control), _apart(table, residuals)
    if 2 * table.n_levels <= len(residuals):
        levels = Levels(inner, "sum")
        for _ in range(2):
            freedom = levels.refit(spreads, apart)
            around = (residuals - levels.means) / np.sqrt(freedom.clip(_LEAST_FREEDOM))
            spreads = _spreads(inner, around, freedom * ~apart, expected, residuals)
    return Fit(expected, residuals / spreads, by_size * spreads, apart)


def _apart(table: Measurements, residuals: Floats) -> Mask:
    """A label whose cells stand apart on both sides is only loud."""
    apart = np.abs(residuals) >= widest_gap(residuals)[0]
    high, low = apart & (residuals > 0), apart & (residuals < 0)
    for ids in table.ids if high.any() and low.any() else ():
        apart &= ~np.isin(ids, np.intersect1d(ids[high], ids[low]))
    return apart


def _spreads(
    table: Measurements, residuals: Floats, freedom: Floats, sizes: Floats, judged: Floats
) -> Floats:
    """A common spread, times a power of the cell's size, times a factor for each of its labels.

    Each departs from the common one only as far as the data show. No label is quieter than the mean
    square of what will be `judged`, since calm cells may have a few wild ones among them.
    """
    telling = freedom >= _LEAST_FREEDOM
    away, squares = np.abs(residuals) * telling, judged**2 * telling
    spreads = _trend(away, telling, sizes)
    for d, ids in enumerate(table.ids):
        counts, shares = table.sums(d, telling.astype(np.float64)), away / spreads
        if not (seen := counts > 0).any():
            break
        logs = np.log(_ratio(table.sums(d, shares), _CLIPPED_MEAN * counts).clip(_QUIETEST))
        for _ in range(3):
            clipped = _ratio(table.sums(d, (shares * np.exp(-logs)[ids]).clip(max=_CLIP)), counts)
            logs += np.log((clipped / _CLIPPED_MEAN).clip(0.01)) * _CLIPPED_MEAN / _CLIPPED_SLOPE
        freedoms = table.sums(d, freedom * telling)[seen]
        least = np.log(_ratio(table.sums(d, squares / spreads**2), counts).clip(_QUIETEST**2)) / 2
        logs = np.maximum(logs, least.clip(max=np.median(logs[seen])))
        factors = np.ones(len(counts))
        shrunk, between = _shrunk(logs[seen], _CELL_VARIANCE / freedoms)
        factors[seen] = np.exp(shrunk).clip(_QUIETEST)
        if between and judged is not residuals:
            # A label's cells share the error in its spread, so their sum follows Student's law.
            sums = _ratio(table.sums(d, judged * telling / spreads), factors * np.sqrt(counts))[
                seen
            ]
            excess = sums**2 / (freedoms + 0.5 / between) + DUST
            factors[seen] *= np.sqrt(excess / np.log1p(excess))
        spreads = spreads * factors[ids]
    return spreads


def _trend(away: Floats, telling: Mask, sizes: Floats) -> Floats:
    """The line through the logarithms, which a few wild cells hardly move."""
    if not (telling := telling & (away > DUST)).any():
        return np.ones(len(away))
    sizes = sizes * np.sign(np.median(sizes[:: 1 + len(sizes) // 1000]))
    low, high = np.quantile(sizes[telling][:: 1 + len(sizes) // 10_000], [0.001, 1])
    x = np.log(sizes.clip(low)) if low > 0 else np.log(np.abs(sizes) + high / 100 + DUST)
    x -= x[telling].mean()
    known, y, power = x[telling], np.log(away[telling]), 0.0
    if variation := float((known**2).sum()):
        power = float((known * y).sum()) / variation
        variance = float((y - power * known).var()) / variation
        power *= max(0, 1 - _SURE**2 * variance / (power**2 + DUST))
        power = min(max(power, -1), 1.5)
    return np.asarray(np.exp(power * x + np.median(y - power * known)) / 0.6745)


def _shrunk(logs: Floats, variances: Floats) -> tuple[Floats, float]:
    """Toward their centre (empirical Bayes); and their variance beyond that of their errors."""
    centre = float(np.median(logs))
    logs, weights = logs - centre, 1 / variances
    surplus = float((weights * logs**2).sum()) - len(logs) - np.sqrt(2 * len(logs))
    between = max(surplus, 0) / weights.sum()
    room = _SURE * np.sqrt(variances)
    kept = logs * between / (between + variances)
    # A spread that is too high only costs power, so a loud label is believed more than a quiet one.
    return centre + np.where(logs > 2 * room, logs, np.maximum(kept, logs - room)), between


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=below > 0))
