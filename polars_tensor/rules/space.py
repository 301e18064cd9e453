"""The roles of a frame's dimensions (item, grid and groups), and its encoding as events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.grid import Step, StepLike, parse_step
from polars_tensor.core.model import Layout, describe_row, repeated_cell, require_names
from polars_tensor.core.names import series
from polars_tensor.core.parameters import by_dimension, require_choice
from polars_tensor.core.spelling import spell
from polars_tensor.engine.query import Query
from polars_tensor.kernel.cells import MAX_DIMS, encode_cells
from polars_tensor.kernel.encoding import Ids, encode
from polars_tensor.kernel.events import (
    ABSENT,
    MAX_AXES,
    MAX_EXTENDED_ITEMS,
    MAX_KEYS,
    PRESENT,
    UNKNOWN,
    Axis,
    Events,
    Integers,
)

T = TypeVar("T")

UNKNOWNS = ("skip", "miss")


def by_grid_dimension(
    parameter: str, given: Mapping[str, T] | None, grid: Sequence[str]
) -> dict[str, T]:
    return by_dimension(parameter, given, grid, "grid dimension (one in maxspan)")


@dataclass(frozen=True)
class Space:
    """Which dimension holds the items, which form the grid, and which form groups."""

    layout: Layout
    item: str
    steps: tuple[Step, ...]
    groups: tuple[str, ...]
    extent: str | None

    @classmethod
    def of(
        cls,
        query: Query,
        item: str,
        grid: Sequence[str],
        step: Mapping[str, StepLike] | None,
        extent: str | None,
    ) -> "Space":
        """Check the parameters against the frame's schema."""
        layout = query.layout
        require_names("item", [item], layout.dims)
        if isinstance(layout.schema[item], pl.Struct):  # a result would read as one with offsets
            raise TensorError(
                f"the items in {item!r} are structs; join their fields with pl.concat_str"
            )
        others = [dim for dim in layout.dims if dim != item]
        require_names("maxspan", grid, others, "dimension other than the item")
        if len(grid) > MAX_AXES or len(layout.dims) > MAX_DIMS:
            raise TensorError(f"the limit is {MAX_DIMS} dimensions, {MAX_AXES} of them in maxspan")
        groups = tuple(dim for dim in others if dim not in grid)
        if len(groups) > 1 and query.dims is None:
            raise TensorError(
                f"the columns {list(groups)} would all split the data into groups; drop the stray "
                f"ones, or list the dimensions, as in {spell('dims', [*groups, *grid, item])}"
            )
        require_choice("extent", extent, (None, "shared", "group"))
        given = by_grid_dimension("step", step, grid)
        steps = tuple(parse_step(dim, layout.schema[dim], given.get(dim)) for dim in grid)
        return cls(layout, item, steps, groups, extent)

    @property
    def grid(self) -> list[str]:
        return [step.dim for step in self.steps]

    @property
    def itemset_dtype(self) -> pl.List:
        items = self.layout.schema[self.item]
        if not self.steps:
            return pl.List(items)
        return pl.List(pl.Struct({self.item: items} | dict.fromkeys(self.grid, pl.Int64)))

    def encode(
        self, frame: pl.DataFrame, spans: Sequence[int], control: Control, *, clip: bool
    ) -> Events:
        """Validate and encode the data. With `clip`, no span is left longer than its grid."""
        cells = encode_cells(frame, replace(self.layout, value=None), control)
        ids = dict(zip(self.layout.dims, cells.ids, strict=True))
        labels = dict(zip(self.layout.dims, cells.labels, strict=True))
        groups, n_groups = _combined([(ids[dim], len(labels[dim])) for dim in self.groups])
        n_groups = min(n_groups, frame.height)
        axes = tuple(
            self._axis(step, labels[step.dim], ids[step.dim], span, clip, groups, n_groups)
            for step, span in zip(self.steps, spans, strict=True)
        )
        events = Events(
            self.item,
            labels[self.item],
            ids[self.item],
            _states(frame, self.layout.value, first_of_cell=cells.degrees),
            groups,
            n_groups,
            axes,
            _count_anchors(axes, n_groups),
        )
        if events.n_groups * events.group_stride >= MAX_KEYS:
            raise TensorError(
                f"the grid over {self.grid} has over {MAX_KEYS:.1e} points within maxspan of a "
                "label; use larger steps, or a smaller maxspan"
            )
        return events

    def group_labels(self, frame: pl.DataFrame, events: Events) -> list[pl.Series]:
        """For each dimension that forms groups, each group's label."""
        rows = np.zeros(events.n_groups, np.int64)
        if events.groups is not None:
            rows[events.groups] = np.arange(frame.height)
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

    def _axis(
        self,
        step: Step,
        labels: pl.Series,
        ids: Ids,
        span: int,
        clip: bool,
        groups: Ids | None,
        n_groups: int,
    ) -> Axis:
        located, size = step.locate(labels)
        size = max(size, 1)
        span = min(span, size - 1 if clip else span, MAX_EXTENDED_ITEMS)
        positions = np.concatenate([[0], located.to_numpy(), [size - 1]])
        # No itemset spans a longer gap, so cutting it changes no count, and keeps the keys small.
        coordinates = np.minimum(np.diff(positions, prepend=0), span + 1).cumsum()
        first, last = np.array([0]), np.array([len(positions) - 1])
        if self.extent != "shared" and len(labels):
            lowest, highest = _ranges(ids, len(labels), groups, n_groups)
            if self.extent == "group":
                first, last = lowest + 1, highest + 1
            elif lowest.max() > 0 or highest.min() < len(labels) - 1:
                raise TensorError(
                    f"the groups of {list(self.groups)} differ in their first or last label of "
                    f"{step.dim!r}; pass {spell('extent', 'shared')} if all were watched over the "
                    f"whole grid, or {spell('extent', 'group')} if each was watched only over its "
                    "own range"
                )
        length = positions[last] - positions[first] + 1
        return Axis(
            step.dim,
            labels,
            ids,
            positions[1:-1],
            coordinates[1:-1],
            span,
            coordinates[first],
            coordinates[last],
            length,
        )


def _combined(columns: list[tuple[Ids, int]]) -> tuple[Ids | None, int]:
    """Each row's group, and the number of groups that occur."""
    if not columns:
        return None, 1
    groups, n_groups = columns[0]
    for ids, n_labels in columns[1:]:
        groups, pairs = encode(pl.Series(groups.astype(np.int64) * n_labels + ids))
        n_groups = len(pairs)
    return groups, n_groups


def _ranges(ids: Ids, n_labels: int, groups: Ids | None, n_groups: int) -> tuple[Ids, Ids]:
    """The ids of each group's first and last label."""
    if groups is None:
        return np.array([0], np.int32), np.array([n_labels - 1], np.int32)
    lowest, highest = np.full(n_groups, n_labels, np.int32), np.zeros(n_groups, np.int32)
    np.minimum.at(lowest, groups, ids)
    np.maximum.at(highest, groups, ids)
    return lowest, highest


def _count_anchors(axes: Sequence[Axis], n_groups: int) -> int:
    if not axes or len(axes[0].length) == 1:
        return n_groups * math.prod(int(axis.length[0]) for axis in axes)
    return sum(map(math.prod, zip(*(axis.length.tolist() for axis in axes), strict=True)))


def _states(
    frame: pl.DataFrame, value: str | None, first_of_cell: npt.NDArray[np.int32]
) -> npt.NDArray[np.uint8]:
    if value is None:
        return np.where(first_of_cell, np.uint8(PRESENT), np.uint8(ABSENT))
    if not first_of_cell.all():
        raise repeated_cell(frame, int(first_of_cell.argmin()))
    values = series(frame, value)
    if values.dtype.is_float() and values.is_nan().any():
        raise TensorError(
            f"column {value!r} has a NaN, in the row "
            f"({describe_row(frame, values.is_nan().arg_true()[0])}); use 0 for an absent item, or "
            "null for an unknown one, for example with fill_nan(None)"
        )
    present = values != 0 if values.dtype.is_numeric() else values
    return present.cast(pl.UInt8).fill_null(UNKNOWN).to_numpy()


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
            f"the limit of {MAX_EXTENDED_ITEMS:,} in all; use a smaller maxspan, or a larger step"
        )
    return events
