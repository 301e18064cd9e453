"""Prediction on baskets, logs and grids, each put as offers of one item to plain baskets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.grid import Step
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import PRESENT, Axis, Events, Integers
from polars_tensor.kernel.rules import Offering
from polars_tensor.rules.meeting import SegmentRules
from polars_tensor.rules.stack import distinct_rows
from polars_tensor.rules.table import Elements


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
class Market:
    offers: Offers
    offering: Offering
    #: The columns that say where and when, from the numbers of baskets and of offers made to them.
    labels_of: Callable[[Integers, Ids], list[pl.Series]]


def on_baskets(
    offers: Offers, rules: SegmentRules, frame: pl.DataFrame, control: Control
) -> Market:
    """In a log, a group's basket is its latest anchor, which lacks every item of the future."""
    meeting, period = rules.meet(frame, control, latest=True), rules.space.period
    events = meeting.events
    offering = Offering(
        len(events.labels),
        events.n_groups,
        _groups(events),
        np.where(events.states == PRESENT, events.items, np.int32(-1)),
        rules.elements.starts,
        meeting.ids,
        offers.rules,
        meeting.ids[offers.targets],
    )
    labels = meeting.labels_at(np.arange(events.n_groups))
    if period:
        labels[-1] = period.end(labels[-1].alias("time")).alias(period.dim)
    return Market(offers, offering, lambda baskets, _: [each[baskets] for each in labels])


def _groups(events: Events) -> Ids:
    return np.zeros(len(events.items), np.int32) if events.groups is None else events.groups


def on_grid(
    offers: Offers, rules: SegmentRules, frame: pl.DataFrame, control: Control, *, shared: bool
) -> Market:
    """A basket for each group and place, which holds the extended items around it.

    Their offsets count from the group's latest time, and from that place along any other axis. So
    all the offers of one item at one point reach one basket, which keeps the best.
    """
    space, elements = rules.space, rules.elements
    events = space.encode(frame, [0] * len(space.steps), control, clip=False)
    temporal = [d for d, step in enumerate(space.steps) if step.dtype.is_temporal()]
    time = temporal[0] if temporal else 0
    others = [d for d in range(len(space.steps)) if d != time]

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

    groups, axes = _groups(events), events.axes
    positions = [axis.positions[axis.ids] for axis in axes]
    ranges = [_range(along, groups, events.n_groups) for along in positions]
    latest = ranges[time][1]
    if shared:
        latest = np.full_like(latest, latest.max(initial=0))
    items = elements.ids_of(events.labels)
    ago = positions[time] - latest[groups]
    rows = np.flatnonzero(
        (events.states == PRESENT) & (ago >= extended["time"].to_numpy().min(initial=0))
    )
    held = pl.DataFrame(
        {"item": items[events.items[rows]], "time": ago[rows], "group": groups[rows]}
        | {f"place {d}": positions[d][rows] for d in others}
    ).join(extended[firsts].with_row_index("id"), on=["item", "time"])
    for d in others:
        low, high = 0, int(axes[d].length[0]) - 1
        if space.extent != "shared":
            low, high = (end[held["group"].to_numpy()] for end in ranges[d])
        place = (held[f"place {d}"] - held[f"offset {d}"]).to_numpy()
        held = held.with_columns(pl.Series(f"place {d}", place)).filter(
            (low <= place) & (place <= high)
        )
    baskets, firsts_held = distinct_rows(held, ["group", *(f"place {d}" for d in others)])
    points, group_labels = held[firsts_held], space.group_labels(frame, events)

    def labels_of(served: Integers, made: Ids) -> list[pl.Series]:
        group = points["group"].to_numpy()[served]
        at = {d: points[f"place {d}"].to_numpy()[served] for d in others}
        at[time] = latest[group] + ahead[made]
        return [
            *(own[group].alias(dim) for own, dim in zip(group_labels, space.groups, strict=True)),
            *(_labels_at(space.steps[d], axes[d], along) for d, along in at.items()),
            pl.Series("steps_ahead", ahead[made]),
        ]

    contents = baskets, held["id"].cast(pl.Int32).to_numpy()
    offering = Offering(
        len(firsts), points.height, *contents, starts, ids[n:], np.arange(n), ids[:n]
    )
    return Market(offers, offering, labels_of)


def _range(positions: Integers, groups: Ids, n_groups: int) -> tuple[Integers, Integers]:
    """Each group's first and last position."""
    first, last = np.full(n_groups, positions.max(initial=0)), np.zeros(n_groups, np.int64)
    np.minimum.at(first, groups, positions)
    np.maximum.at(last, groups, positions)
    return first, last


def _labels_at(step: Step, axis: Axis, positions: Integers) -> pl.Series:
    """Null past the observed labels, whose successors nobody knows."""
    wanted = pl.lit(pl.Series(positions))
    if step.given == "observed":
        wanted = pl.when(wanted < len(axis.labels)).then(wanted)
    return pl.select(step.at(pl.lit(axis.labels), wanted)).to_series().alias(step.dim)
