"""Measurements of any kind, restated so that one of the kernel's laws holds for their noise.

Users' floats are seldom normal with one spread. So the kernel gets normal scores: each residual
over its own spread, then replaced by the normal quantile of its rank. Values with many ties have no
such scores, and are restated as counts or as shares of a trial.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from polars_tensor.core.errors import TensorError
from polars_tensor.core.spelling import spell
from polars_tensor.findings.fitting import DUST, Fit, Levels, Measurements, fit_given, fit_levels
from polars_tensor.findings.tails import normal_scores, widest_gap
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.summary import Floats

#: The few best boxes in normal values, given what is expected of them or not.
Pilot = Callable[[Floats, Floats | None], list[list[Ids]]]

#: In a table of more cells, a box is either too small to hide, or large enough to show anyway.
_PILOTED = 2500
#: A lowest or highest value that has this share of the cells is a floor or a ceiling.
_TIED = 0.05
#: With more zeros than this, a label's spread would only follow its luck.
_SPARSE = 0.2
#: Whole numbers that scatter no more than this, over Poisson's variance, are counts.
_COUNT_LIKE = 2
#: In Poisson's deviations, the large cells of amounts are off by so many times more than the small
#: ones. Few cells cannot show that.
_SCATTERED, _FEW_CELLS = 1.25, 300
#: Nats by which levels that multiply must fit better than levels that add.
_PREFERENCE = 5
#: The shape of noise changes with its size, so cells are ranked among so many of like size.
_MOST_STRATA, _LEAST_STRATUM = 8, 1000


@dataclass(frozen=True)
class Restated:
    """Values under a law; and what is expected in the user's units, if those are others."""

    law: str
    values: Floats
    expected: Floats | None = None
    trials: Floats | None = None
    shown: Floats | None = None


def are_amounts(table: Measurements, expected: Floats | None) -> bool:
    """Whether whole numbers scatter as cents do: far more than counts, and the more the larger."""
    values = table.values
    if len(values) < _FEW_CELLS or values.mean() < 1:
        return False
    if expected is None:
        unit = values.max()
        scaled = replace(table, values=values / unit)
        expected = Levels(scaled, "product", values.mean() / unit).means * unit
    return _scatter_as_amounts(values, expected)


def _scatter_as_amounts(values: Floats, means: Floats) -> bool:
    """By medians and clipped squares, since findings make any counts scatter."""
    possible = means > DUST * means.max()
    means = means[possible]
    sizes = np.abs(values[possible] - means) / np.sqrt(means)
    low, high = np.quantile(means, [0.5, 0.75])
    small, large = sizes[means <= low], sizes[means >= high]
    grows = np.median(large) > _SCATTERED * np.median(small)
    return bool(grows and (small.clip(max=3) ** 2).mean() > _COUNT_LIKE)


def _are_degrees(values: Floats) -> bool:
    """As `step` and `ramp` make them: in [0, 1], and often at the ends, as rates seldom are."""
    if not len(values) or values.min() < 0 or values.max() != 1 or values.min() == 1:
        return False
    ones, zeros = (values == 1).mean(), (values == 0).mean()
    return bool(zeros > 0.3 or (ones >= 0.01 and ones + zeros >= _TIED))


def restate(table: Measurements, expected: Floats | None, is_full: bool, search: Pilot) -> Restated:
    """`is_full` says that every cell has a value."""
    values = table.values
    if _are_degrees(values) and (expected is None or ((expected > 0) & (expected < 1)).all()):
        return Restated("binomial", values, expected, np.ones(len(values)))
    if expected is None:
        return _against_levels(table, is_full, search)
    return _against_given(table, expected, search)


def _against_given(table: Measurements, expected: Floats, search: Pilot) -> Restated:
    values = table.values
    unit = max(np.abs(values).max(), np.abs(expected).max()) or 1
    scaled, errors = replace(table, values=values / unit), (values - expected) / unit
    if np.abs(errors).max() <= DUST:
        raise _no_spread(spell("expected"))
    if _are_counts(values, expected):
        return Restated("poisson", values, expected)
    zeros, possible = np.zeros(len(values)), expected > 0
    # Noise lies on both sides, so these were made up without any.
    if 2 * np.count_nonzero(errors) < len(values) and not errors.min() * errors.max():
        return Restated("normal", errors / errors.std(), zeros, shown=expected)
    if _could_be_sums(values, expected) and (values[possible] == 0).mean() > _SPARSE:
        return _as_counts(scaled.values, expected / unit, expected)
    fit = fit_given(scaled, expected / unit)
    scores = _as_they_are(scaled, errors, [fit], search, fitted=False)
    if scores is None:
        scores = _scores(_unskewed(fit, scaled.values), expected, errors)
    return Restated("normal", scores, zeros, shown=expected)


def _against_levels(table: Measurements, is_full: bool, search: Pilot) -> Restated:
    values = table.values
    unit = np.abs(values).max() or 1
    scaled = replace(table, values=values / unit)
    candidates = _candidates(scaled, unit)
    added = candidates[0].matching
    if table.n_levels >= len(values):
        return Restated("normal", np.zeros(len(values)), shown=added * unit)
    if np.abs(residuals := scaled.values - added).max() <= 100 * DUST:
        raise _no_spread("their labels' levels")
    if _is_one_block(table):
        return Restated("normal", residuals / residuals.std(), shown=added * unit)
    if _at_an_end(values):
        means = candidates[min(1, len(candidates) - 1)].matching * unit
        if is_full and _are_counts(values, means):
            return Restated("poisson", values)
        if values.min() or _at_an_end(values[values > 0]) or (values == 0).mean() > _SPARSE:
            return _as_shares(table, means)
    fits = [fit_levels(levels) for levels in candidates]
    scores = _as_they_are(scaled, residuals, fits, search, fitted=True)
    if scores is not None:
        return Restated("normal", scores, shown=added * unit)
    costs = [fit.cost(forgiving=True) for fit in fits] if len(fits) > 1 else [0.0]
    costs[0] -= _PREFERENCE / len(values)
    fit = fits[int(np.argmin(costs))]
    scores = _scores(_unskewed(fit, scaled.values), None if fit is fits[0] else fit.expected)
    return Restated("normal", scores, shown=fit.expected * unit)


def _as_they_are(
    table: Measurements, residuals: Floats, fits: list[Fit], search: Pilot, *, fitted: bool
) -> Floats | None:
    """The residuals over one spread, if a few boxes in normal noise explain them best.

    In a small table a strong box would pass for loud labels, or for a long tail. The two accounts
    compete by their likelihoods, and the boxes pay for their names.
    """
    n = len(residuals)
    if n > _PILOTED:
        return None
    freedom, toll = n - fitted * table.n_levels, 0.0
    best, scale = freedom * min(fit.cost(forgiving=False) for fit in fits), 0.0
    least = float(np.median(np.abs(residuals))) or float(np.abs(residuals).mean())
    effects: list[Floats] = []
    for box in search(residuals / least * 3, None if fitted else np.zeros(n)):
        inside = np.logical_and.reduce(
            [np.isin(*each) for each in zip(table.ids, box, strict=True)]
        )
        if inside.sum() < 3 or len(effects) + 2 >= freedom:
            continue  # so few cells tell nothing of their own spread
        effect = inside.astype(np.float64)
        effects.append(effect - Levels(replace(table, values=effect), "sum").means * fitted)
        for ids, counts in zip(box, table.counts, strict=True):
            if len(ids) < len(counts):
                toll += math.log(math.comb(len(counts), len(ids)) * 2 * len(ids) * (len(ids) + 1))
        design = np.column_stack(effects)
        left = residuals - design @ np.linalg.lstsq(design, residuals)[0]
        variance = float((left**2).sum()) / (freedom - len(effects)) + DUST**2
        if (cost := freedom * (math.log(variance) + 1) / 2 + toll) < best:
            # An estimate from few cells may be too low, so it is taken one standard error higher.
            best, scale = cost, math.sqrt(variance * (1 + math.sqrt(2 / freedom)))
    return residuals / scale if scale else None


def _no_spread(source: str) -> TensorError:
    return TensorError(
        f"the values have no spread at all: each is just as {source} would have it, so "
        "nothing tells what chance can do; pass the raw measurements"
    )


def _candidates(table: Measurements, unit: float) -> list[Levels]:
    """The ways in which these values' levels might combine."""
    values, mean = table.values, float(table.values.mean())
    candidates = [Levels(table, "sum")]
    if abs(mean) > np.abs(values).mean() / 2:
        candidates.append(Levels(table, "product", mean))
    if values.min() >= 0 and 0.1 < unit / (whole := 1 if unit <= 1 else 100) <= 1:
        candidates.append(Levels(table, "odds", whole / unit))
    return candidates


def _is_one_block(table: Measurements) -> bool:
    """Whether all values are the same but for one full box, which would pass for its labels' odds.

    Sparse noise may look so too, if the others are 0 and the box is small.
    """
    usual = np.median(table.values)
    if 2 * (n := int((others := table.values != usual).sum())) >= len(others):
        return False
    sizes = sorted(np.count_nonzero(np.bincount(ids[others])) for ids in table.ids)
    return math.prod(sizes) == n and bool(usual or sizes[-2] > 2)


def _at_an_end(values: Floats) -> bool:
    n_tied = max((values == end).sum() for end in (values.min(), values.max()))
    return bool(n_tied >= max(_TIED * len(values), 3))


def _could_be_sums(values: Floats, means: Floats) -> bool:
    """Of some events' amounts, where a cell may have no event."""
    return bool(values.min() == 0 <= means.min() and means.any() and not values[means == 0].any())


def _are_counts(values: Floats, means: Floats) -> bool:
    if not _could_be_sums(values, means) or (values % 1).any():
        return False
    if ((values - means) ** 2).sum() <= _COUNT_LIKE * means.sum():
        return True
    # Rare amounts would not move the medians, but they are seldom 1.
    return (
        len(values) >= _FEW_CELLS
        and (values == 1).mean() > _TIED / 2
        and not _scatter_as_amounts(values, means)
    )


def _as_counts(values: Floats, means: Floats, shown: Floats) -> Restated:
    """Sums of a few amounts, in units of a large amount. Ranks would not keep their means."""
    strata = _strata(means)
    scatter, size = np.bincount(strata, (values - means) ** 2), np.bincount(strata, means)
    dispersions = np.maximum.accumulate(scatter / (size + DUST))
    units = 2 * np.maximum(dispersions, np.median(dispersions))[strata] + DUST
    counts = means / units
    most = counts + 3 * np.sqrt(counts) + 2  # so that one huge amount is no finding
    return Restated("poisson", np.minimum(values / units, most), counts, shown=shown)


def _strata(sizes: Floats) -> npt.NDArray[np.int64]:
    n_strata = min(max(len(sizes) // _LEAST_STRATUM, 1), _MOST_STRATA)
    return np.searchsorted(np.quantile(sizes, np.arange(1, n_strata) / n_strata), sizes)


def _as_shares(table: Measurements, means: Floats) -> Restated:
    """Each value's rank as a share of a trial, which bounds any noise (Hoeffding, 1963)."""
    _, places, counts = np.unique(table.values, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - counts / 2
    shares = ((ranks - ranks[0]) / (ranks[-1] - ranks[0]))[places]
    # Shares that are mostly between 0 and 1 scatter less than one trial does, and count for more.
    mean = shares.mean()
    trials = max(1, mean * (1 - mean) / shares.var() / 1.3)
    return Restated("binomial", shares * trials, None, np.full(len(shares), trials), means)


def _unskewed(fit: Fit, values: Floats) -> Floats:
    """A cell whose spread is near its distance from a floor of zeros has a long tail the other way.

    The few cells of that kind, such as rates of a few trials, would not show it among all.
    """
    if values.min() != 0 or np.count_nonzero(values == 0) < 3:
        return fit.residuals
    skew = (fit.spreads / (np.abs(fit.expected) + DUST)).clip(DUST, 2)
    beyond = (fit.residuals - 2).clip(0)
    return np.asarray(fit.residuals - beyond + np.log1p(skew * beyond) / skew)


def _scores(residuals: Floats, sizes: Floats | None, errors: Floats | None = None) -> Floats:
    """A cell that tells nothing scores 0. The `errors` of given expected values may have a mean."""
    scores, strata = np.zeros(len(residuals)), np.zeros(len(residuals), np.int64)
    telling = ~np.isnan(residuals)
    # Cells that stand apart are one finding, which strata would score unevenly.
    if sizes is not None and math.isinf(widest_gap(residuals[telling])[0]):
        strata = _strata(sizes)
    for stratum in range(strata.max() + 1):
        if (own := (strata == stratum) & telling).any():
            shift = None if errors is None else errors[own].mean() / (errors[own].std() + DUST)
            scores[own] = normal_scores(residuals[own], shift)
    return scores
