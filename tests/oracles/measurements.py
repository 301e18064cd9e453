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
