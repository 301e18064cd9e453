"""How good a rule the same search finds once the two sides are made unrelated.

The events are held twice, once for each side, and the consequent's copy is moved at random. Each
side keeps its own bursts, each group its rates, and each basket its size.
This is Westfall and Young's method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import SearchStopped, TensorError
from polars_tensor.core.parameters import whole
from polars_tensor.core.spelling import spell
from polars_tensor.engine.progress import progress_bar
from polars_tensor.kernel.events import (
    ABSENT,
    MAX_EXTENDED_ITEMS,
    MAX_KEYS,
    PRESENT,
    UNKNOWN,
    Axis,
    Events,
    Integers,
)
from polars_tensor.kernel.itemsets import RulesProblem, Shape, Strata

Floats = npt.NDArray[np.float64]
Shuffle = Callable[[np.random.Generator], Events]

#: Short turns are as good as the data themselves, so leaving them out understates a p-value by
#: up to their share of all turns. This is the most that is allowed.
_MOST_LEFT_OUT = 0.01


@dataclass(frozen=True)
class Timeline:
    """The groups of an event log, whose anchors are baskets in order of group and then of time."""

    #: Each group's first anchor, and the end of the last.
    starts: Integers
    #: For each group, the most anchors that a rule at one of them reaches past it.
    reach: Integers


def stratified(events: Events, timeline: Timeline | None) -> tuple[Events, Strata]:
    """The stretches of anchors within which chance moves events, and the events in their order.

    Over time those are the groups. Plain baskets are compared with those of the same size, since
    large baskets alone make all items go together.
    """
    if timeline:
        return events, Strata(timeline.starts)
    if events.axes:
        return events, _groups_as_strata(events)
    present = events.states == PRESENT
    baskets = _groups(events)
    sizes = np.bincount(baskets[present], minlength=events.n_groups)
    _, stratum, n_baskets = np.unique(sizes, return_inverse=True, return_counts=True)
    places = np.empty(events.n_groups, np.int32)
    places[sizes.argsort(kind="stable")] = np.arange(events.n_groups)
    rows = pl.DataFrame({"stratum": stratum[baskets[present]], "item": events.items[present]})
    # Sorted, so that the floats are added in one order.
    of_item, _, counts = rows.group_by("stratum", "item").len().sort("stratum", "item")
    shares = counts.to_numpy() / n_baskets[of_item]
    variances = np.bincount(of_item, shares * (1 - shares), len(n_baskets))
    strata = Strata(np.append(0, n_baskets.cumsum()), variances.astype(np.float64))
    return replace(events, groups=places[baskets]), strata


def _groups_as_strata(events: Events) -> Strata:
    return Strata(np.arange(events.n_groups + 1) * events.group_stride)


def p_adjusted(evidence: Floats, in_shuffles: Floats) -> Floats:
    """The share of searches, this one included, whose best evidence is at least as high."""
    as_high = len(in_shuffles) - in_shuffles.searchsorted(evidence)
    return (1 + as_high) / (1 + len(in_shuffles))


@dataclass(frozen=True)
class Chance:
    shuffles: int
    seed: int

    @classmethod
    def of(cls, shuffles: int | None, seed: int) -> "Chance | None":
        seed = whole("seed", seed, 0)
        return None if shuffles is None else cls(whole("shuffles", shuffles, 1), seed)

    def measure(self, problem: RulesProblem, timeline: Timeline | None, control: Control) -> Floats:
        """The evidence of each shuffle's best rule under the problem's thresholds, ascending."""
        events, shape = problem.events, problem.shape
        still, moving, kept = _two_copies(events, problem.limits.min_count, shape.sides != 0)
        if not len(moving.items):
            return np.empty(0)
        shape = replace(shape, sides=shape.sides[kept])
        assert problem.strata
        strata = Strata(problem.strata.starts)  # a shuffle needs no expected count
        if timeline:
            shuffle = _turning_anchors(still, moving, timeline)
        elif events.axes:
            shuffle = _turning_grids(still, moving)
        else:
            shuffle = _permuting_baskets(still, moving, strata.starts)
            shape = replace(shape, self_prediction=False)
        known = _share_of_windows_kept(moving, shape) if shape.skip_unknown else 1
        least = max(round(problem.limits.min_count * known), 1)
        limits = replace(problem.limits, min_count=least, top_k=1, by="evidence")
        rng, best = np.random.default_rng(self.seed), []
        with progress_bar(control, "shuffles") as show:
            for done in range(self.shuffles):
                shuffled = shuffle(rng)
                if events.axes:  # a turned grid has keys of its own
                    strata = _groups_as_strata(shuffled)
                search = RulesProblem(shuffled, limits, shape, strata)
                try:
                    best.append(search.highest_score(control))
                except SearchStopped as stopped:
                    cause = str(stopped if control.seconds_left else control.timed_out(0))
                    raise SearchStopped(f"after {done:,} of {spell('shuffles')}: {cause}") from None
                show((done + 1) / self.shuffles, done + 1)
        return np.sort(best)


def _counts(events: Events, state: int) -> Integers:
    rows = events.states == state
    weights = None if events.lengths is None else events.lengths[rows]
    return np.bincount(events.items[rows], weights, len(events.labels))


def _share_of_windows_kept(moving: Events, shape: Shape) -> float:
    """What `min_count` must shrink by, or rules that pass by luck would never pass in a shuffle.

    Items are often unknown together, as in an outage. Moved apart, the two sides then lose windows:
    at worst, the share in which the better known of them is unknown.
    """
    n_unknown = np.sort(_counts(moving, UNKNOWN))[-1 if shape.self_prediction else -2]
    return 1 - float(n_unknown) / moving.n_anchors


def _two_copies(
    events: Events, min_count: int, allowed: npt.NDArray[np.bool_]
) -> tuple[Events, Events, npt.NDArray[np.bool_]]:
    """The rows of each side that a rule can use, as paired events; and which items they keep."""
    frequent = _counts(events, PRESENT) >= min_count
    kept = frequent.reshape(1 + events.paired, -1).any(axis=0) & allowed
    n_kept = int(kept.sum())
    if 2 * n_kept * events.n_places > MAX_EXTENDED_ITEMS:
        raise TensorError(
            f"{spell('shuffles')} holds each item twice, which is past the limit of "
            f"{MAX_EXTENDED_ITEMS:,} items at offsets; use a smaller {spell('maxspan')}"
        )
    labels = pl.int_range(2 * n_kept, eager=True)
    new_ids = np.where(kept, kept.cumsum(dtype=np.int32) - 1, np.int32(-1))
    copies = []
    for side in range(2):
        ids = np.full(max(len(events.labels), 1), -1, np.int32)
        first = side * len(kept) * events.paired
        ids[first : first + len(kept)] = np.where(kept, new_ids + side * n_kept, -1)
        copy = replace(events, labels=labels, items=ids[events.items], paired=True)
        copy = replace(copy, ancestry=events.renumbered_ancestry(ids))
        copies.append(copy.take(np.flatnonzero((copy.items >= 0) & (copy.states != ABSENT))))
    still, moving = copies
    if still.ancestry is not None and moving.ancestry is not None:  # joined events take the first's
        still = replace(still, ancestry=np.concatenate([still.ancestry, moving.ancestry]))
    return still, moving, kept


def _joined(still: Events, moved: Events) -> Events:
    def both(name: str) -> npt.NDArray[np.generic] | None:
        parts = [getattr(copy, name) for copy in (still, moved)]
        return None if parts[0] is None else np.concatenate(parts)

    columns = {name: both(name) for name in ("items", "states", "groups", "lengths")}
    return replace(still, **columns)  # type: ignore[arg-type]


def _groups(events: Events) -> npt.NDArray[np.int32]:
    return np.zeros(len(events.items), np.int32) if events.groups is None else events.groups


def _permuting_baskets(still: Events, moving: Events, starts: Integers) -> Shuffle:
    def shuffle(rng: np.random.Generator) -> Events:
        places = np.arange(moving.n_groups, dtype=np.int32)
        for of_one_size in np.split(places, starts[1:-1]):
            rng.shuffle(of_one_size)
        return _joined(still, replace(moving, groups=places[_groups(moving)]))

    return shuffle


def _turns(lengths: Integers, reach: Integers) -> tuple[Integers, Integers]:
    """The least turn of each circle of anchors, and one more than the greatest.

    A turn no longer than a rule's reach lines events up with themselves, and so hides true rules.
    Such turns are left out wherever there are others, unless they are too many to ignore.
    """
    lengths, n_short = np.maximum(lengths, 1), 2 * reach + 1
    leave_out = (lengths > n_short) & (np.minimum(n_short / lengths, 1).prod() <= _MOST_LEFT_OUT)
    return np.where(leave_out, reach + 1, 0), np.where(leave_out, lengths - reach, lengths)


def _turning_anchors(still: Events, moving: Events, timeline: Timeline) -> Shuffle:
    turns = _turns(np.diff(timeline.starts), timeline.reach)
    group = timeline.starts.searchsorted(_groups(moving), "right") - 1
    first, end = timeline.starts[group], timeline.starts[group + 1]

    def shuffle(rng: np.random.Generator) -> Events:
        starts = _groups(moving) + rng.integers(*turns)[group]
        starts -= np.where(starts >= end, end - first, 0)
        if moving.lengths is None:
            return _joined(still, replace(moving, groups=starts.astype(np.int32)))
        # A run that passes its group's end goes on from the start.
        before = np.minimum(moving.lengths, end - starts).astype(np.int32)
        wraps = np.flatnonzero(before < moving.lengths)
        heads = replace(moving, groups=starts.astype(np.int32), lengths=before)
        tails = replace(
            moving.take(wraps),
            groups=first[wraps].astype(np.int32),
            lengths=moving.lengths[wraps] - before[wraps],
        )
        return _joined(still, _joined(heads, tails))

    return shuffle


def _turning_grids(still: Events, moving: Events) -> Shuffle:
    joined, group = _joined(still, moving), _groups(moving)
    rows = np.arange(len(joined.items), dtype=np.int32)
    # Events are turned into the gaps that were cut, so each row gets a coordinate of its own.
    axes = [
        replace(a, ids=rows, first=0 * a.length, last=a.length - 1 + a.span * still.complete)
        for a in still.axes
    ]
    joined = replace(joined, axes=tuple(axes))
    if joined.n_groups * joined.group_stride >= MAX_KEYS:
        raise TensorError(
            f"{spell('shuffles')} needs a grid of under {MAX_KEYS:.1e} points; use larger steps"
        )
    lengths = np.array([np.broadcast_to(axis.length, still.n_groups) for axis in axes])
    turns = _turns(lengths, np.array([[axis.span] for axis in axes]))
    stays, moves = ([_steps_in(copy, axis) for axis in copy.axes] for copy in (still, moving))

    def shuffle(rng: np.random.Generator) -> Events:
        moved = (moves + rng.integers(*turns)[:, group]) % lengths[:, group]
        steps = zip(axes, np.hstack([stays, moved]), strict=True)
        return replace(joined, axes=tuple(replace(axis, coordinates=at) for axis, at in steps))

    return shuffle


def _steps_in(events: Events, axis: Axis) -> Integers:
    """Each row's distance from the start of its group's extent."""
    starts = np.where(axis.first, axis.positions[axis.coordinates.searchsorted(axis.first)], 0)
    own: Integers = np.broadcast_to(starts, events.n_groups)[_groups(events)]
    return axis.positions[axis.ids] - own
