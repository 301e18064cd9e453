"""The rows that itemsets and rules can do without: those of items that are too rare."""

import polars as pl

from polars_tensor.core.names import key, keys
from polars_tensor.engine.prefilter import LabelThreshold, Prefilter
from polars_tensor.events.roles import EventRoles
from polars_tensor.rules.thresholds import Thresholds


def events_prefilter(
    roles: EventRoles, thresholds: Thresholds, *, names_items: bool
) -> Prefilter | None:
    """Sound since each occurrence of an itemset takes another row of each of its items.

    With `names_items`, every item stays known, so that none is said to be missing.
    """
    if roles.has_lists or roles.time_ranges:  # an event of a log can be in many windows
        return None
    if roles.hierarchy:  # rare items may add up to a frequent ancestor
        return None
    weight, faults = pl.lit(1, pl.UInt8), []
    if roles.layout.value is not None:
        value = pl.col(key(roles.layout.value))
        if roles.layout.schema[roles.layout.value].is_numeric():
            faults = [value < 0, value.cast(pl.Float64).is_nan()]
            value = value != 0
        weight = value.cast(pl.UInt8).fill_null(1)  # an unknown cell must stay if its item does
    is_bounded = thresholds.min_support > 0 or thresholds.min_count > 1
    of_items = [LabelThreshold([roles.item], thresholds.least_count)] * is_bounded
    if not of_items and roles.layout.value is None:
        return None
    # Each point that has a row is an anchor.
    points = [*roles.groups, *roles.grid] if thresholds.min_support else []
    return Prefilter(of_items, weight, faults, _representatives(roles, names_items), points)


def _representatives(roles: EventRoles, names_items: bool) -> pl.Expr:
    """Rows that show each group, each label of the grid, and each group's ends along it."""
    shown = [
        pl.col(key(dim)).is_first_distinct() for dim in roles.grid + [roles.item] * names_items
    ]
    if roles.grid and roles.layout.value is not None:
        # A zero, and each point that has a row, decide whether the miner asks about the others.
        is_zero = pl.col(key(roles.layout.value)).cast(pl.Float64) == 0
        shown.append(is_zero.is_first_distinct())
        shown.append(pl.struct(keys([*roles.groups, *roles.grid])).is_first_distinct())
    if groups := keys(roles.groups):
        first = (pl.struct(groups) if groups[1:] else pl.col(groups)).is_first_distinct()
        # The first row that is no group's first shows that some group has two.
        shown.append(first.map_batches(lambda each: each | each.is_first_distinct(), pl.Boolean))
        for dim in roles.grid if roles.extent != "shared" else ():
            label = pl.col(key(dim))
            is_end = (label == label.min().over(groups)) | (label == label.max().over(groups))
            shown.append(is_end & pl.struct(*groups, label).is_first_distinct())
    return pl.any_horizontal(shown)
