"""Turning a prediction into the one task that the kernel does: offering items to baskets.

An offer is one item of a rule's consequent. It goes to each basket that holds the rule's antecedent
and lacks that item. For a log or a grid, the "basket" is what a group has seen up to some time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.grid import Step
from polars_tensor.events.roles import Anchors, EventRoles
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import PRESENT, Axis, Events, Integers
from polars_tensor.kernel.rules import Offering
from polars_tensor.rule_tools.encoding import SegmentRules
from polars_tensor.rule_tools.segments import distinct_rows
from polars_tensor.rule_tools.table import Elements


@dataclass(frozen=True)
class Offers:
    """One for each element of a consequent, the best rule's first, by position in `Elements`."""

    rules: Integers
    targets: Integers

    @classmethod
    def of(cls, elements: Elements, best_first: Integers) -> "Offers":
        targets, starts = elements.of_sides(best_first + elements.n_rules)
        return cls(best_first.repeat(np.diff(starts)), targets)


@dataclass(frozen=True)
class OfferInput:
    """What the kernel is given, and how to label what it gives back."""

    offers: Offers
    offering: Offering
    #: The columns that say where and when, from the numbers of baskets and of offers made to them.
    labels_of: Callable[[Integers, Ids], list[pl.Series]]


def on_baskets(
    offers: Offers, rules: SegmentRules, frame: pl.DataFrame, control: Control, anchors: Anchors
) -> OfferInput:
    """In a log, each anchor is a basket of the items in its history."""
    encoded, time_ranges = rules.encode(frame, control, anchors), rules.roles.time_ranges
    events = encoded.events
    # The items of a log's future have the higher ids, and a prediction must not see them.
    is_held = (events.states == PRESENT) & (
        events.items < len(events.labels) // (1 + events.paired)
    )
    offering = Offering(
        len(events.labels),
        events.n_groups,
        _groups(events),
        np.where(is_held, events.items, np.int32(-1)),
        rules.elements.starts,
        encoded.ids,
        offers.rules,
        encoded.ids[offers.targets],
        events.lengths,
    )
    labels = encoded.labels_at(np.arange(events.n_groups))
    if time_ranges:
        labels[-1] = time_ranges.end(labels[-1].alias("time")).alias(time_ranges.dim)
    return OfferInput(offers, offering, lambda baskets, _: [each[baskets] for each in labels])


def _groups(events: Events) -> Ids:
    return np.zeros(len(events.items), np.int32) if events.groups is None else events.groups


def on_grid(
    offers: Offers,
    rules: SegmentRules,
    frame: pl.DataFrame,
    control: Control,
    anchors: Anchors,
    shared: bool,
) -> OfferInput:
    """A basket for each group, present time and place, which holds the extended items around it.

    Their offsets count from that time, and from that place along any other axis. So
    all the offers of one item at one point reach one basket, which keeps the best.
    """
    roles, elements = rules.roles, rules.elements
    events = roles.encode(frame, [0] * len(roles.steps), control, clip=False)
    temporal = [d for d, step in enumerate(roles.steps) if step.dtype.is_temporal()]
    time = temporal[0] if temporal else 0
    others = [d for d in range(len(roles.steps)) if d != time]

    times = elements.offsets[time]
    last = np.maximum.reduceat(times, elements.starts[:-1])[: elements.n_rules]
    ahead = times[offers.targets] - last[offers.rules]
    offers, ahead = Offers(offers.rules[ahead >= 0], offers.targets[ahead >= 0]), ahead[ahead >= 0]
    conditions, starts = elements.of_sides(offers.rules)
    n = len(offers.targets)
    listed = np.concatenate([offers.targets, conditions])
    owners = np.concatenate([np.arange(n), np.arange(n).repeat(np.diff(starts))])
    extended = pl.DataFrame(
        {"item": elements.items[listed], "time": times[listed] - last[offers.rules[owners]]}
        | {
            f"offset {d}": elements.offsets[d][listed] - elements.offsets[d][offers.targets[owners]]
            for d in others
        }
    )
    ids, firsts = distinct_rows(extended, extended.columns)

    axes, places = events.axes, [f"place {d}" for d in others]
    cells = pl.DataFrame(
        {"group": _groups(events), "at": axes[time].positions[axes[time].ids]}
        | {f"place {d}": axes[d].positions[axes[d].ids] for d in others}
    )
    presents = _present_times(cells, roles, axes, others, anchors, shared)
    known = cells.with_columns(item=elements.ids_of(events.labels)[events.items])
    known = known.filter(events.states == PRESENT)
    past = extended[firsts].with_row_index("id").filter(pl.col("time") <= 0)
    if anchors == "latest":  # few rows are recent enough to be worth a join
        earliest = presents.select(
            "group", earliest=pl.col("now") + past["time"].to_numpy().min(initial=0)
        )
        known = known.join(earliest, "group").filter(pl.col("at") >= pl.col("earliest"))
    held = (
        known.join(past, "item")
        .with_columns(
            *(pl.col(f"place {d}") - pl.col(f"offset {d}") for d in others),
            now=pl.col("at") - pl.col("time"),
        )
        .join(presents, ["group", "now"])
        .filter(True, *(pl.col(f"place {d}").is_between(f"low {d}", f"high {d}") for d in others))
    )
    baskets, firsts_held = distinct_rows(held, ["group", "now", *places])
    points, group_labels = held[firsts_held], roles.group_labels(frame, events)

    def labels_of(served: Integers, made: Ids) -> list[pl.Series]:
        group = points["group"].to_numpy()[served]
        at = {d: points[f"place {d}"].to_numpy()[served] for d in others}
        at[time] = points["now"].to_numpy()[served] + ahead[made]
        return [
            *(own[group].alias(dim) for own, dim in zip(group_labels, roles.groups, strict=True)),
            *(_labels_at(roles.steps[d], axes[d], along) for d, along in at.items()),
            pl.Series("steps_ahead", ahead[made]),
        ]

    contents = baskets, held["id"].cast(pl.Int32).to_numpy()
    offering = Offering(
        len(firsts), points.height, *contents, starts, ids[n:], np.arange(n), ids[:n]
    )
    return OfferInput(offers, offering, labels_of)


def _present_times(
    cells: pl.DataFrame,
    roles: EventRoles,
    axes: Sequence[Axis],
    others: Sequence[int],
    anchors: Anchors,
    shared: bool,
) -> pl.DataFrame:
    """Each `group` and time, `now`, to predict from, with the grid's ends along the other axes.

    An antecedent has an item at the present time, so only times with a row can give anything.
    """
    by_group = ["group"] * (roles.extent != "shared")
    lows = {f"low {d}": pl.col(f"place {d}").min() for d in others}
    highs = {f"high {d}": pl.col(f"place {d}").max() for d in others}
    if anchors == "latest":
        times = cells.group_by("group").agg(now=pl.max("at"))
        times = times.with_columns(pl.max("now")) if shared else times
    else:
        times = cells.select("group", now="at").unique()
    if not others:
        return times
    # In a backtest the grid grows with the data so far.
    keys = [*by_group, *["now"] * (anchors == "all")] or ["everywhere"]
    times = times.with_columns(everywhere=0)
    ends = cells.with_columns(now="at", everywhere=0).group_by(keys).agg(**lows, **highs).sort(keys)
    so_far = [*(pl.col(n).cum_min() for n in lows), *(pl.col(n).cum_max() for n in highs)]
    ends = ends.with_columns(end.over("group") if by_group else end for end in so_far)
    for d in others:
        if isinstance(roles.steps[d].dtype, pl.Enum) and not by_group:  # all its categories
            whole = pl.lit(0).alias(f"low {d}"), pl.lit(axes[d].length[0] - 1).alias(f"high {d}")
            ends = ends.with_columns(whole)
    return times.join(ends, keys)


def _labels_at(step: Step, axis: Axis, positions: Integers) -> pl.Series:
    """Null past the observed labels, whose successors nobody knows."""
    wanted = pl.lit(pl.Series(positions))
    if step.given == "observed":
        wanted = pl.when(wanted < len(axis.labels)).then(wanted)
    return pl.select(step.at(pl.lit(axis.labels), wanted)).to_series().alias(step.dim)
