"""Raw tables with uneven labels and planted effects, for each of the models of `hotspots`."""

import numpy as np
import polars as pl

MODELS = ("normal", "poisson", "binomial")


def table(**arrays):
    """A row for each cell of arrays of one shape, whose indices are the labels."""
    shape = next(iter(arrays.values())).shape
    labels = {f"d{d}": ids.ravel() for d, ids in enumerate(np.indices(shape))}
    return pl.DataFrame({**labels, **{name: array.ravel() for name, array in arrays.items()}})


def measured(rng, model, effects, given=False):
    """A table, and the arguments that read it. An effect of 1 is about one deviation in a cell."""
    shape = effects.shape
    levels = sum(np.ix_(*(rng.normal(0, 0.5, size) for size in shape)))
    columns = {}
    if model == "normal":
        expected = 50 + 3 * levels
        values = expected + effects + rng.normal(size=shape)
    elif model == "poisson":
        expected = 4 * np.exp(levels)
        values = rng.poisson(expected * np.exp(effects / 2))
    else:
        columns["trials"] = trials = rng.integers(5, 80, shape)
        expected = trials / (1 + np.exp(1.5 - levels))
        values = rng.binomial(trials, 1 / (1 + np.exp(1.5 - levels - effects / 2)))
    if given:
        columns["expected"] = expected
    return table(value=values, **columns), {name: name for name in columns}


def overlap(found, box):
    """The best share of cells that a row has in common with the box, of those in either."""
    shares = [0]
    for row in found.rows():
        sides = list(zip(row, box, strict=False))
        both = np.prod([len(set(a) & set(b)) for a, b in sides])
        either = sum(np.prod([len(side[i]) for side in sides]) for i in (0, 1)) - both
        shares.append(both / either)
    return max(shares)


def _levels(rng, shape, deviation):
    return sum(np.ix_(*(rng.normal(0, deviation, size) for size in shape)))


def _rates(rng, odds, trials):
    chance = odds / (1 + odds)
    return rng.binomial(trials, chance) / trials, chance


def untidy(rng, kind, shape):
    """Floats with nothing to find, which are not normal with one spread; and their means."""
    level, other, z = _levels(rng, shape, 0.8), _levels(rng, shape, 0.6), rng.normal(size=shape)
    size, zero = np.exp(level), np.zeros(shape)
    loud = 1 + 7 * (np.indices(shape)[0] == 0)
    sales = rng.poisson(size)
    values, means = {
        "few counts": lambda: (sales, size),
        "many counts": lambda: (rng.poisson(60 * size), 60 * size),
        "bursty counts": lambda: (rng.negative_binomial(1, 1 / (1 + 8 * size)), 8 * size),
        "revenue": lambda: (100 * size * np.exp(0.7 * z - 0.245), 100 * size),
        "steady revenue": lambda: (100 * size * (1 + 0.03 * z), 100 * size),
        "sparse revenue": lambda: (rng.gamma(sales, 30), 30 * size),
        "costs": lambda: (-size * rng.gamma(2, size=shape), -2 * size),
        "product and noise": lambda: (5 * size + z, 5 * size),
        "rates by label": lambda: _rates(
            rng, size**0.5 / 8, (100 * np.exp(2 * other)).astype(int) + 3
        ),
        "rates by cell": lambda: _rates(rng, size, (50 * np.exp(z)).astype(int) + 5),
        "zero or one": lambda: _rates(rng, size / 4, 1),
        "lognormal": lambda: (level + np.exp(z), level + np.exp(0.5)),
        "t": lambda: (level + rng.standard_t(3, shape), level),
        "spread by label": lambda: (level + np.exp(other) * z, level),
        "one loud label": lambda: (level + loud * z, level),
        "step": lambda: (level + z > 1, None),
        "ramp": lambda: (np.clip((level + z) / 2, 0, 1), None),
        "logistic": lambda: (1 / (1 + np.exp(2 - 2 * (level + z))), None),
        "ratings": lambda: (np.clip(np.round(3.5 + level / 2 + z), 1, 5), None),
    }[kind]()
    return values + zero, means


UNTIDY = (
    *("few counts", "many counts", "bursty counts", "revenue", "steady revenue", "sparse revenue"),
    *("costs", "product and noise", "rates by label", "rates by cell", "zero or one", "lognormal"),
    *("t", "spread by label", "one loud label", "step", "ramp", "logistic", "ratings"),
)
