"""The roles of a frame's dimensions (item, grid and groups), and its encoding as events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.durations import StepLike
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.grid import Step, parse_step
from polars_tensor.core.lookalikes import check_order, notice_gaps, packed_dates
from polars_tensor.core.model import Layout, few, require_names
from polars_tensor.core.names import series
from polars_tensor.core.parameters import by_dimension, require_choice
from polars_tensor.core.settings import SETTINGS
from polars_tensor.core.spelling import either, spell, spell_any, with_flag
from polars_tensor.engine.query import Query
from polars_tensor.events.entries import (
    Entries,
    combined,
    list_rows,
    read_lists,
    read_rows,
    with_ancestors,
)
from polars_tensor.events.hierarchy import Hierarchy
from polars_tensor.events.query import EventsQuery, holds_lists, items_dtype_of
from polars_tensor.events.time_ranges import Lengths, TimeRanges
from polars_tensor.kernel.cells import MAX_DIMS
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.events import (
    MAX_AXES,
    MAX_EXTENDED_ITEMS,
    MAX_KEYS,
    PRESENT,
    Axis,
    Events,
    Integers,
)
from polars_tensor.kernel.logs import Log, as_baskets

T = TypeVar("T")

UNKNOWNS = ("skip", "miss")
EXTENTS = ("complete", "shared", "group")
Extent = Literal["complete", "shared", "group"]
#: Which anchors of a log: those whose ranges lie inside the extent, all, or each group's last.
Anchors = Literal["inside", "all", "latest"]

#: Past this share of a grid's points with no row, data that list their zeros look incomplete.
_MOST_UNLISTED = 0.1


def by_grid_dimension(
    parameter: str, given: Mapping[str, T] | None, grid: Sequence[str]
) -> dict[str, T]:
    return by_dimension(parameter, given, grid, "grid dimension (one in maxspan)")


def _other_roles(query: Query, time: str | None) -> str:
    """What a column that would split the groups may be meant for."""
    if timing := [spell(name) for name in ("within", "maxspan") if hasattr(query, name)]:
        when = f"To follow {time}, name it in {' or '.join(timing)}. " * bool(time)
        return f"{when}To mine each label of one apart, name it in {spell('per')}."
    return (
        f"Rules on a log or in segments need their column {SETTINGS!r}, or else their "
        f"{spell('within')}, {spell('history')} and {spell('per')} again."
    )


def _leave_out() -> str:
    return either("drop it", "leave it out with --dims")


@dataclass(frozen=True)
class EventRoles:
    """Which dimension holds the items, which form the grid or the time, and which form groups."""

    layout: Layout
    item: str
    steps: tuple[Step, ...]
    groups: tuple[str, ...]
    extent: str | None
    time_ranges: TimeRanges | None
    hierarchy: Hierarchy | None

    @classmethod
    def of(
        cls,
        query: EventsQuery,
        grid: Sequence[str],
        step: Mapping[str, StepLike] | None,
        extent: str | None,
        within: Lengths = None,
        history: Lengths = None,
    ) -> "EventRoles":
        """Check the parameters against the frame's schema."""
        layout, item = query.layout, query.item
        require_names("item", [item], layout.dims)
        others = {dim: layout.schema[dim] for dim in layout.dims if dim != item}
        for dim, dtype in others.items():
            if holds_lists(dtype):
                raise TensorError(
                    f"column {dim!r} holds lists, which only the items may; name it with "
                    f"{spell('item')}, or leave it out"
                )
        require_names("maxspan", grid, list(others), "dimension other than the item")
        if len(grid) > MAX_AXES or len(layout.dims) > MAX_DIMS:
            raise TensorError(f"the limit is {MAX_DIMS} dimensions, {MAX_AXES} of them in maxspan")
        require_choice("extent", extent, (None, *EXTENTS))
        time_ranges = TimeRanges.of(others, within, history)
        given = by_grid_dimension("step", step, grid)
        steps = tuple(parse_step(dim, others[dim], given.get(dim)) for dim in grid)
        ordered = [*grid] if time_ranges is None else [time_ranges.dim]
        groups = tuple(dim for dim in others if dim not in ordered)
        roles = cls(layout, item, steps, groups, extent, time_ranges, query.hierarchy)
        if roles.items_dtype.is_nested() or roles.items_dtype == pl.Object:
            raise TensorError(  # a result would read as one with offsets
                f"the items in {item!r} are structs, lists or objects; make each one a text, as "
                "with " + either("pl.concat_str and a separator", "--derive and concat_ws")
            )
        if len(groups) > 1 and query.dims is None and not roles._rows_are_baskets:
            times = [repr(dim) for dim in groups if others[dim].is_temporal()]
            raise TensorError(
                f"the columns {few(groups)} would all split the data into groups. "
                f"{_other_roles(query, None if ordered else [*times, 'a time'][0])} If one is a "
                f"quantity, pass it as {spell('value')}; if one only describes the item, "
                f"{_leave_out()}; and if it takes them all to tell baskets or groups apart, pass "
                + (
                    spell("dims", [*groups, *ordered, item])
                    if len(groups) < 6
                    else spell_any("dims")
                )
            )
        return roles

    @property
    def grid(self) -> list[str]:
        return [step.dim for step in self.steps]

    @property
    def ordered(self) -> list[str]:
        """The dimensions of the grid, or the log's time."""
        return [self.time_ranges.dim] if self.time_ranges else self.grid

    @property
    def items_dtype(self) -> pl.DataType:
        return (
            self.hierarchy.dtype
            if self.hierarchy
            else items_dtype_of(self.layout.schema[self.item])
        )

    @property
    def itemset_dtype(self) -> pl.List:
        if not self.steps:
            return pl.List(self.items_dtype)
        fields = {self.item: self.items_dtype} | dict.fromkeys(self.grid, pl.Int64)
        return pl.List(pl.Struct(fields))

    @property
    def numbered(self) -> bool:
        """True if the baskets have no labels but their row numbers."""
        return self._rows_are_baskets and not self.groups

    @property
    def has_lists(self) -> bool:
        return holds_lists(self.layout.schema[self.item])

    @property
    def _rows_are_baskets(self) -> bool:
        return self.has_lists and not (self.steps or self.time_ranges)

    def notice_basket_column(self) -> None:
        if self.groups:
            notify(
                f"column {self.groups[0]!r} is taken as the basket, and each row as an item in it; "
                f"pass {spell('value', None)} to say so"
            )

    def require_baskets(self) -> None:
        """Raise if all the rows would make one basket."""
        if len(self.layout.dims) == 1 and not self.has_lists:
            raise TensorError(
                f"no dimension but {self.item!r} says which basket a row belongs to; keep that "
                f"column, also in {spell('dims')} if it is given, or "
                + either(
                    "hold each basket in a list, as with str.split",
                    "read ragged rows with --format baskets",
                )
            )

    def encode(
        self,
        frame: pl.DataFrame,
        spans: Sequence[int],
        control: Control,
        *,
        clip: bool,
        in_order: bool = True,
    ) -> Events:
        """Validate and encode the data. With `clip`, no span is left longer than its grid.

        Groups that need not be `in_order` are numbered in any, which saves sorting their labels.
        """
        entries, events = self._read(frame, control, in_order)
        axes = tuple(
            self._axis(step, entries, span, clip, events)
            for step, span in zip(self.steps, spans, strict=True)
        )
        n_anchors = _count_anchors(axes, events.n_groups)
        events = replace(events, axes=axes, n_anchors=n_anchors, complete=self.extent == "complete")
        if events.n_groups * events.group_stride >= MAX_KEYS:
            raise TensorError(
                f"the grid over {self.grid} has over {MAX_KEYS:.1e} points within maxspan of a "
                f"label; use larger steps, or a smaller {spell('maxspan')}"
            )
        self._notice_unlisted_points(frame, events, control)
        return events

    def _notice_unlisted_points(
        self, frame: pl.DataFrame, events: Events, control: Control
    ) -> None:
        """Data that say where nothing happened probably leave out where nobody looked."""
        value = self.layout.value
        if not events.axes or value is None or series(frame, value).min() != 0:
            return
        columns = [(axis.ids, len(axis.labels)) for axis in events.axes]
        if events.groups is not None:
            columns.append((events.groups, events.n_groups))
        n_unlisted = events.n_anchors - combined(columns, control)[1]
        if n_unlisted > _MOST_UNLISTED * events.n_anchors:
            # `complete` fills in only the labels that occur, unless it is given them all.
            gapped = [axis.name for axis in events.axes if (np.diff(axis.positions) > 1).any()]
            labels = f", giving it every point of {gapped} in `labels`" * bool(gapped)
            add = either(f"complete(fill=None){labels}", "rows with an empty value")
            notify(
                f"the data list zeros, yet {n_unlisted:,} of the grid's {events.n_anchors:,} "
                "points have no row, and all items count as absent there. If nobody watched "
                f"those points, mark them as unknown with {add}"
            )

    def encode_log(self, frame: pl.DataFrame, control: Control, anchors: Anchors) -> Log:
        """Validate an event log, and make a basket of each of these anchors."""
        assert self.time_ranges
        entries, events = self._read(frame, control)
        dim = self.time_ranges.dim
        times = entries.labels[dim]
        if complaint := packed_dates(dim, times):
            notify(complaint)
        choice: str = anchors
        if anchors == "inside":
            if self.extent is None and events.n_groups > 1:
                raise self._needs_extent(f"may not all have been watched at each {dim!r}")
            choice = "all" if self.extent == "complete" else self.extent or "shared"
        log = as_baskets(events, entries.ids[dim], self.time_ranges.ranges(times), choice, control)
        return log if entries.rows is None else replace(log, rows=entries.rows[log.rows])

    def _read(
        self, frame: pl.DataFrame, control: Control, in_order: bool = True
    ) -> tuple[Entries, Events]:
        """The entries, and the events that they would be with no grid."""
        if self.has_lists:
            apart = self._rows_are_baskets
            entries = read_lists(frame, self.layout, self.item, control, apart=apart)
        else:
            entries = read_rows(frame, self.layout, control, () if in_order else self.groups)
        ids, labels = entries.ids, entries.labels
        groups, n_groups = combined([(ids[dim], len(labels[dim])) for dim in self.groups], control)
        n_groups = min(n_groups, frame.height)
        if self._rows_are_baskets and n_groups < frame.height:
            groups, n_groups = entries.rows, frame.height
            if self.groups:
                notify(
                    f"each row's list is a basket, though rows share their {few(self.groups)}; "
                    f"to join such rows, explode {self.item!r} first"
                    + with_flag("derive", "{1}=unnest({0})", self.item)
                )
        item, ancestry, n_given = self.item, None, len(entries.states)
        if self.hierarchy:
            lineage = self.hierarchy.lineage(labels[item])
            places = [(ids[dim], len(labels[dim])) for dim in self.ordered]
            places += [] if groups is None else [(groups, n_groups)]
            at = combined(places, control)[0]
            entries, sources = with_ancestors(entries, item, lineage, at, control)
            groups, ancestry = None if groups is None else groups[sources], lineage.ancestry
        items = entries.labels[item], entries.ids[item]
        events = Events(item, *items, entries.states, groups, n_groups, (), n_groups)
        return entries, replace(events, ancestry=ancestry, n_given=n_given)

    def group_labels(self, frame: pl.DataFrame, events: Events) -> list[pl.Series]:
        """For each dimension that forms groups, each group's label."""
        rows = np.zeros(events.n_groups, np.int64)
        if events.groups is not None:
            own = list_rows(frame, self.item) if self.has_lists else np.arange(frame.height)
            rows[events.groups[: len(own)]] = own  # any further entries are of ancestors
        return [series(frame, dim).gather(rows) for dim in self.groups]

    def anchor_labels(
        self, events: Events, group_labels: list[pl.Series], keys: Integers
    ) -> list[pl.Series]:
        """The group's and the grid's labels at keys that lie at most a span before a label."""
        groups, keys = np.divmod(keys, events.group_stride)
        found = [labels.gather(groups) for labels in group_labels]
        for d, (step, axis) in enumerate(zip(self.steps, events.axes, strict=True)):
            coordinates = keys // events.stride(d) % axis.radix
            after = axis.coordinates.searchsorted(coordinates)
            positions = axis.positions[after] - (axis.coordinates[after] - coordinates)
            at = step.at(pl.lit(axis.labels), pl.lit(pl.Series(positions)))
            found.append(pl.select(at).to_series())
        return [s.alias(dim) for s, dim in zip(found, [*self.groups, *self.grid], strict=True)]

    def _axis(self, step: Step, entries: Entries, span: int, clip: bool, events: Events) -> Axis:
        labels, ids = entries.labels[step.dim], entries.ids[step.dim]
        check_order(step, labels)
        located, size = step.locate(labels)
        notice_gaps(step, labels, located.to_numpy())
        size = max(size, 1)
        span = min(span, size - 1 if clip else span, MAX_EXTENDED_ITEMS)
        positions = np.concatenate([[0], located.to_numpy(), [size - 1]])
        # No itemset spans a longer gap, so cutting it changes no count, and keeps the keys small.
        coordinates = np.minimum(np.diff(positions, prepend=0), span + 1).cumsum()
        first, last = np.array([0]), np.array([len(positions) - 1])
        if self.extent != "shared" and len(labels):
            lowest, highest = self._group_ranges(step.dim, entries, events)
            if self.extent is not None:
                first, last = lowest + 1, highest + 1
        length = positions[last] - positions[first] + 1
        # After a complete case comes a span of points at which every item is known to be absent.
        after = span if self.extent == "complete" else 0
        return Axis(
            step.dim,
            labels,
            ids,
            positions[1:-1],
            coordinates[1:-1],
            span,
            coordinates[first],
            coordinates[last] + after,
            length,
        )

    def _group_ranges(self, dim: str, entries: Entries, events: Events) -> tuple[Ids, Ids]:
        """The ids of each group's first and last label, which need an `extent` if they differ."""
        last = len(entries.labels[dim]) - 1
        if events.groups is None:
            return np.array([0], np.int32), np.array([last], np.int32)
        ids, groups = entries.ids[dim], events.groups
        if self.extent is None:  # all must reach both ends, so no other row matters
            at_ends = np.flatnonzero((ids == 0) | (ids == last))
            ids, groups = ids[at_ends], groups[at_ends]
        lowest, highest = (np.full(events.n_groups, end, np.int32) for end in (last, 0))
        np.minimum.at(lowest, groups, ids)
        np.maximum.at(highest, groups, ids)
        if self.extent is None and (lowest.max() > 0 or highest.min() < last):
            raise self._needs_extent(f"differ in their first or last {dim!r}")
        return lowest, highest

    def _needs_extent(self, reason: str) -> TensorError:
        return TensorError(
            f"the groups of {few(self.groups)} {reason}; say what a group's first and last rows "
            "mean:\n"
            f"- {spell('extent', 'complete')}: each is a whole case, such as a session or a "
            "machine's life, and nothing happened before or after its rows\n"
            f"- {spell('extent', 'shared')}: all were watched from the data's start to their end, "
            "as a fleet of sensors is\n"
            f"- {spell('extent', 'group')}: each was watched only from its first row to its last, "
            "and went on unseen\n"
            f"Nothing is matched across groups. If a column should make none, {_leave_out()}"
        )


def _count_anchors(axes: Sequence[Axis], n_groups: int) -> int:
    if not axes or len(axes[0].length) == 1:
        return n_groups * math.prod(int(axis.length[0]) for axis in axes)
    return sum(map(math.prod, zip(*(axis.length.tolist() for axis in axes), strict=True)))


def within_limits(events: Events, min_count: int = 0) -> Events:
    """Make the extended items few enough to number, if need be by dropping the rare items."""
    if len(events.labels) * events.n_places > MAX_EXTENDED_ITEMS:
        counts = np.bincount(events.items[events.states == PRESENT], minlength=len(events.labels))
        frequent = counts >= min_count
        new_ids = np.where(frequent, frequent.cumsum(dtype=np.int32) - 1, np.int32(-1))
        events = events.renumbered(events.labels.filter(frequent), new_ids)
    if max(len(events.labels), 1) * events.n_places > MAX_EXTENDED_ITEMS:
        raise TensorError(
            f"{len(events.labels):,} items at {events.n_places:,} relative offsets each are past "
            f"the limit of {MAX_EXTENDED_ITEMS:,} in all; use a smaller "
            f"{spell('maxspan')}, or a larger step"
        )
    return events


def check_windows(events: Events) -> None:
    """Raise if `n_windows` could not be held."""
    if events.n_anchors >= 2**63:
        raise TensorError(
            f"the grid has {events.n_anchors:.1e} anchors, too many for n_windows; use larger steps"
        )
