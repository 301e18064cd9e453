"""The shape of noise: which cells stand apart from it, and how to make its tails normal."""

import math

import numpy as np

from polars_tensor.kernel.summary import Floats

#: A finding crowds the tail, and so would lower its own scores. The price of naming labels leaves
#: room for noise that is a third wider than normal, so scores may follow the residuals that far.
_STRETCH = 1.25
#: For one cell there is less room: so many nats.
_CELL_ROOM = 4
_KNOT_STEP = 0.5
#: Scores that vary less than this were pressed together by a spread that findings had inflated.
_PRESSED = 0.8
#: So few cells keep their distance past a gap. More are a part of the noise, or else a box that
#: their ranks will show. No gap is sought under more than the second number.
_MOST_APART, _DEEPEST_GAP = 40, 10_000
#: The cells under a gap that tell how long the tail is, and the chance of any gap in the longest.
_TAIL, _GAP_CHANCE = 20, 0.02
#: So many cells that look normal rule out a tail longer than an exponential one.
_CONVINCING = 250
#: Nats that make up for the price of naming a cell, which the test of a gap has paid already.
_NAMED = 7


def widest_gap(residuals: Floats) -> tuple[float, float]:
    """The size from which residuals stand apart from the tail of the others; and by what nats.

    Under a power law, the gaps between the logarithms of the largest values, each times its rank,
    are exponential with one mean (Renyi, 1953). Under an exponential tail, those of the values are.
    """
    sizes = np.sort(np.abs(residuals))[::-1].clip(1e-100)
    most = min(len(sizes) // 3, _DEEPEST_GAP)
    top = sizes[: min(most + _TAIL + 1, 3 * len(sizes) // 4)]
    n = np.arange(1, min(most, len(top) - 3) + 1)  # cells above the gap
    ends = (n + _TAIL).clip(max=len(top) - 1)

    def under(terms: Floats) -> Floats:
        sums = np.r_[0, terms.cumsum()]
        return np.asarray(sums[ends] - sums[n] + 1e-100)

    ranks, power = np.arange(1, len(top)), min(len(sizes) / _CONVINCING, 1)
    long, short = (-np.diff(each) * ranks for each in (np.log(top), top**power))
    # Geary's ratio, of the cells under the gap, is 1.25 if they are normal and more for long tails.
    first, second = (each[::-1].cumsum()[::-1][n] for each in (sizes, sizes**2))
    is_short = np.sqrt(second * (len(sizes) - n)) / first < 1.27 + 0.5 / math.sqrt(len(sizes) + 1)
    widths = np.where(is_short, short[n - 1] / under(short), long[n - 1] / under(long))
    nats = (ends - n) * np.log1p(widths)
    untied = 2 * under((long > 1e-9) * 1.0) > ends - n
    found = np.flatnonzero(untied & (nats >= np.log(n * (n + 1.0) / _GAP_CHANCE)))
    return (top[found[-1]], nats[found[-1]]) if len(found) else (math.inf, 0)


def normal_scores(residuals: Floats, shift: float | None = None) -> Floats:
    """Standardize residuals, and pull in whatever part of their range is wider than normal.

    Ties stay ties. Cells that stand apart keep as much of their size as
    their gap vouches for. The scores have mean 0, unless their mean is known to `shift` by so many
    deviations from what was expected.
    """
    middle = np.median(residuals)
    edge, nats = widest_gap(residuals - middle)
    apart = np.abs(residuals - middle) >= edge
    crowd = apart & (apart.sum() > _MOST_APART)
    apart &= ~crowd
    rest = np.sort(residuals[~apart])
    ladder = np.arange(0, 7, _KNOT_STEP)
    chances = np.array([math.erfc(z / math.sqrt(2)) / 2 for z in ladder])
    # The outermost knots are the extremes, at about their expected places among normal values.
    furthest = float(np.interp(-math.log(0.625 / (len(rest) + 0.25)), -np.log(chances), ladder))
    inner = ladder < furthest - _KNOT_STEP / 2
    normal = np.r_[-furthest, -ladder[inner][:0:-1], ladder[inner], furthest]
    shares = np.r_[0, chances[inner][:0:-1], 1 - chances[inner], 1]
    knots = np.interp(shares * (len(rest) + 0.25) - 0.625, np.arange(len(rest)), rest)
    trimmed = rest.clip(rest[len(rest) // 100], rest[-1 - len(rest) // 100])
    spread = float(trimmed.std() / 0.98 or rest.std() or np.inf)
    room = np.sign(normal) * np.minimum(_STRETCH * abs(normal), np.sqrt(normal**2 + 2 * _CELL_ROOM))
    for _ in range(10):
        heights = np.r_[0, np.minimum(np.diff(room), np.diff(knots) / spread).cumsum()]
        if (
            deviation := np.interp(rest[:: 1 + len(rest) // 5000], knots, heights).std()
        ) > _PRESSED:
            break
        spread *= max(deviation, 0.1)
    scores = np.interp(residuals, knots, heights)
    # The ranks within a crowd that stands apart would make parts of it pass for further findings.
    for side in (crowd & (residuals > middle), crowd & (residuals < middle)):
        scores[side] = scores[side].sum() / max(side.sum(), 1)
    origin = scores[~apart].mean()
    if shift is not None:
        # Skew moves the mean or the median off 0, but only a shift of all cells moves both.
        by_median = np.interp(middle, knots, heights) - np.interp(0, knots, heights)
        origin -= np.median([0, by_median if knots[0] <= 0 <= knots[-1] else shift, shift])
    scores -= origin
    most = math.sqrt(furthest**2 + 2 * (nats + _NAMED))
    scores[apart] = ((residuals[apart] - middle) / spread).clip(-most, most)
    return np.asarray(scores)
