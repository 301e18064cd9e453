"""The model "normal": measurements of any kind, restated as normal scores.

Floats are seldom normal with one spread. So each residual is divided by a spread that follows its
mean and its labels, and is then replaced by the normal score of its rank.
"""

import math

import numpy as np

from polars_tensor.findings import tuning
from polars_tensor.findings.levels import Link, fit_levels
from polars_tensor.findings.spreads import (
    DUST,
    Standardized,
    label_sizes,
    label_variances,
    residual_variances,
    shrunk,
)
from polars_tensor.findings.table import Mask, Table, ratio
from polars_tensor.findings.tails import normal_scores, unskewed
from polars_tensor.kernel.hotspots import Floats

#: The median and the mean of the size of a standard normal value.
_MEDIAN_SIZE, _MEAN_SIZE = 0.6745, 0.7979


def standardize_measurements(table: Table, link: tuple[Link, float] | None = None) -> Standardized:
    """The noise is estimated from the used rows. The link is chosen, unless it is given."""
    zeros, ones = np.zeros(len(table.values)), np.ones(len(table.values))
    if table.expected is None:
        (kind, unit), means = _best_link(table, [link] if link else _links(table))
    else:
        kind, unit = "identity", max(np.abs(table.values).max(), np.abs(table.expected).max()) or 1
        means = table.expected / unit
    values, left = table.values / unit, residual_variances(table)
    # A row that sets its own label's level has no residual, and tells nothing.
    used = table.used & (left > tuning.LEAST_VARIANCE_LEFT)
    if table.degrees_of_freedom < 1 or np.count_nonzero(used) < 2:
        return Standardized(zeros, zeros, ones, table.used, math.inf, (kind, unit))
    deviations = even = np.sqrt(left.clip(tuning.LEAST_VARIANCE_LEFT))
    slopes = np.abs(means * (1 - means) if kind == "logit" else means)
    if kind != "identity":
        # A label with only zeros has a mean of 0, and yet a small value there would be no surprise.
        slopes = slopes.clip(np.quantile(np.abs(values[values != 0]), 0.05) * tuning.LEAST_MEAN)
        # The largest cells tell most about levels that multiply.
        deviations = np.sqrt(residual_variances(table, slopes).clip(tuning.LEAST_VARIANCE_LEFT))
    residuals = (values - means) / deviations
    spreads = _trend(residuals, used, slopes)
    bias: Floats = zeros
    if not table.fitted and (common := _bias(residuals[used] / spreads[used])):
        bias = common * spreads
        residuals = residuals - bias
        spreads = _trend(residuals, used, slopes)
    factors: list[Floats] = [np.zeros(n_labels) for n_labels in table.shape]
    for turn in range(tuning.ROUNDS):
        if turn and table.fitted:
            # Huber's weights, so that a noisy label or a wild cell does not move the others'
            # levels.
            weights = table.used / spreads / np.maximum(np.abs(residuals) / tuning.HUBER, spreads)
            means = fit_levels(
                table, values, weights * (1 if kind == "identity" else slopes), kind, means
            )
            precisions = ((1 if kind == "identity" else slopes) / spreads) ** 2
            deviations = np.sqrt(
                residual_variances(table, precisions).clip(tuning.LEAST_VARIANCE_LEFT)
            )
            residuals = (values - means) / deviations
        for d, ids in enumerate(table.ids):
            common, own = _label_spreads(table, d, residuals / spreads, used, factors[d])
            spreads, factors[d] = spreads * (common * np.exp(own - factors[d]))[ids], own
            spreads = spreads.clip(DUST)
    standard = np.where(np.abs(residuals) > DUST, residuals / spreads, 0)
    if values.min() >= 0:
        standard = unskewed(standard, ratio(spreads, means, np.inf))
    scores, outliers = normal_scores(table, standard, used, means, bias / spreads)
    scores *= np.minimum(even, 1) / np.sqrt(label_variances(table, scores, used, outliers))
    scores[table.used & ~used] = 0
    return Standardized(scores, zeros, ones, table.used, table.degrees_of_freedom, (kind, unit))


def _links(table: Table) -> list[tuple[Link, float]]:
    """The ways in which these values' levels might combine, each with the unit that it needs."""
    values, largest = table.values[table.used], np.abs(table.values).max() or 1
    links: list[tuple[Link, float]] = [("identity", largest)]
    if abs(values.mean()) > np.abs(values).mean() / 2:  # they are nearly all of one sign
        links.append(("log", values.mean()))
    if table.values.min() >= 0 and 0.1 < largest / (whole := 1 if largest <= 1 else 100) <= 1:
        links.append(("logit", whole))  # they may be shares or percentages
    return links


def _best_link(table: Table, links: list[tuple[Link, float]]) -> tuple[tuple[Link, float], Floats]:
    """The link with the smallest errors, and its means. Each cell has one vote, of any size."""
    # One wild value would pull its labels' levels, and pass for a product of them.
    sizes = np.abs(table.values - np.median(table.values[table.used]))
    usual = np.sort(sizes[table.used])[-1 - min(tuning.MOST_OUTLIERS, table.n_used // 4)]
    weights = 1.0 * (table.used & (sizes <= (tuning.WILD * usual or np.inf)))
    fits = [fit_levels(table, table.values / unit, weights, kind) for kind, unit in links]
    if len(links) == 1:
        return links[0], fits[0]
    errors = np.abs(table.values - np.array(fits) * [[unit] for _, unit in links])[:, table.used]
    votes, best = errors / (errors.sum(axis=0) + DUST * abs(links[0][1])), 0
    for other in range(1, len(links)):  # a less plain link must be better beyond chance
        gains = votes[best] - votes[other]
        best = other if gains.sum() > tuning.LINK_MARGIN * math.sqrt(len(gains)) else best
    return links[best], fits[best]


def _trend(residuals: Floats, used: Mask, slopes: Floats) -> Floats:
    """Spreads that are a power of the means, by regression on logarithms (Harvey, 1976)."""
    rows = np.flatnonzero(used & (np.abs(residuals) > DUST))
    if not len(rows := rows[:: 1 + len(rows) // tuning.SAMPLE]):
        return np.full(len(residuals), DUST)
    logs = np.log(slopes.clip(np.quantile(slopes[rows], 0.01) + DUST))
    logs -= logs[rows].mean()
    x, y, power = logs[rows], np.log(np.abs(residuals[rows])), 0.0
    if (variation := (x**2).sum()) > DUST and len(rows) > 4:
        power = (x * y).sum() / variation
        variance = (y - power * x).var(ddof=2) / variation
        power *= max(0, 1 - tuning.SURE**2 * variance / (power**2 + DUST))
        power = np.clip(power, *tuning.POWERS)
    return np.asarray(np.exp(power * logs + np.median(y - power * x)) / _MEDIAN_SIZE)


def _bias(residuals: Floats) -> float:
    """How far all values are from what was expected, which is a finding and no part of the noise.

    Skew moves the median off 0, and other findings move the mean. Only a bias moves both.
    """
    mean, error = residuals.mean(), residuals.std() / math.sqrt(len(residuals))
    sure = math.copysign(max(abs(mean) - tuning.SURE * error, 0), mean)
    return float(np.median([0, sure, np.median(residuals)]))


def _label_spreads(
    table: Table, d: int, standard: Floats, used: Mask, before: Floats
) -> tuple[float, Floats]:
    """The common spread of residuals, and the logarithm of each label's own over it.

    The `standard` residuals are over spreads that hold the logarithms `before` already.
    """
    ids, clipped = table.ids[d], standard.clip(-tuning.SIZE_LIMIT, tuning.SIZE_LIMIT)

    def means_of(weights: Floats) -> Floats:
        return ratio(table.sums(d, clipped * weights), table.sums(d, weights))

    # A label that is far off throughout is not noisy, so what its mean has beyond 1 is taken out.
    means = means_of(weights := used * 1.0)
    sizes = np.abs(clipped - (means - means.clip(-1, 1))[ids])
    logs, precisions = label_sizes(table, d, sizes, weights)
    own, least = shrunk(before + logs, precisions), np.full(len(before), np.inf)
    # One noisy label among many that are alike would be shrunk too far, so none is lowered by more
    # than a few standard errors (Efron and Morris's limited translation). This goes by the scatter
    # within the calmer side of 0, since a finding widens one side at most.
    for side in weights * (clipped > 0), weights * (clipped < 0):
        logs, precisions = label_sizes(table, d, np.abs(clipped - means_of(side)[ids]), side)
        least = np.minimum(least, before + logs - tuning.TRANSLATION / np.sqrt(precisions + DUST))
    return np.average(sizes, weights=weights) / _MEAN_SIZE, np.maximum(own, least)
