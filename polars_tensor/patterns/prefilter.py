"""The rows that closed patterns can do without: peeling, before the input is loaded."""

from collections.abc import Callable

import polars as pl

from polars_tensor.core.names import key
from polars_tensor.engine.prefilter import LabelThreshold, Prefilter
from polars_tensor.kernel.cells import DUST, FULL_DEGREE
from polars_tensor.kernel.patterns import Limits, needed_by_slices
from polars_tensor.patterns.shape import DegreesQuery

#: The weight of a degree of 1. Finer steps would fill a tally's sums with fewer cells.
_FULL_WEIGHT = 64


def patterns_prefilter(query: DegreesQuery, limits: Limits) -> Prefilter | None:
    """Sound since dropping rows makes no box valid, and no valid box holds a dropped row."""
    dims = query.layout.dims
    if any(query.source[dim] != query.dtypes[dim] for dim in query.twins):
        return None  # equal labels of two dtypes have different hashes
    needed = dict(zip(dims, needed_by_slices(limits), strict=True))
    thresholds, admitted = [], []
    for alike in dict.fromkeys(map(query.alike, dims)):
        # A label is both a start and an end, and an undirected row counts as both at once.
        each = [needed[dim] for dim in alike]
        least = max(each) if query.undirected else sum(each)
        if least > FULL_DEGREE:
            thresholds.append(
                LabelThreshold(alike, _always(-(-least * _FULL_WEIGHT // FULL_DEGREE)))
            )
        elif not least:  # epsilon admits its labels with no data, so each must still be seen
            admitted += [pl.col(key(dim)).is_first_distinct() for dim in alike]
    weight, faults = pl.lit(_FULL_WEIGHT, pl.UInt8), []
    if query.value is not None:
        degree = pl.col(key(query.value)).cast(pl.Float64)
        weight = _weight(degree.fill_null(float(query.skips_unknown)), min(limits.epsilon))
        # Float dust beyond either end is no fault, so it must not hide one that follows it.
        millionths = degree * FULL_DEGREE
        faults = [degree.is_null(), ~millionths.is_between(-DUST, FULL_DEGREE + DUST, "none")]
    elif not thresholds:
        return None
    representatives = pl.any_horizontal(admitted) if admitted else None
    return Prefilter(
        thresholds, weight, faults, representatives, twins=query.twins, undirected=query.undirected
    )


def _always(least: int) -> Callable[[int], int]:
    return lambda _: least


def _weight(degree: pl.Expr, least_epsilon: int) -> pl.Expr:
    """Rounded up. A cell lies in a slice of every dimension, so it must meet the least epsilon."""
    rounded = degree + 1 / FULL_DEGREE  # as high as the kernel can round it
    is_useful = (degree > 0) & (rounded >= 1 - least_epsilon / FULL_DEGREE)
    weight = (rounded * _FULL_WEIGHT + 1).clip(0, _FULL_WEIGHT).cast(pl.UInt8, strict=False)
    return (weight * is_useful.cast(pl.UInt8)).fill_null(0)
