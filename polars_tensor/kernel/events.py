"""Items at the points of a grid, encoded as the kernel reads them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.native import Loan, lib
from polars_tensor.kernel.search import Batch

Integers = npt.NDArray[np.int64]
States = npt.NDArray[np.uint8]

MAX_AXES: int = lib.PT_MAX_AXES
MAX_KEYS = 2**61
MAX_EXTENDED_ITEMS = 2**31 - 1
ABSENT: int = lib.PT_ABSENT
PRESENT: int = lib.PT_PRESENT
UNKNOWN: int = lib.PT_UNKNOWN
#: A table of so many extended items is made sooner than Polars starts to evaluate a list.
_FEW_IDS = 4096


@dataclass(frozen=True)
class Axis:
    """One dimension of the grid. See `pt_axis`."""

    name: str
    labels: pl.Series
    ids: Ids
    #: Each label's steps from the start of the grid, before long gaps are cut.
    positions: Integers
    coordinates: Integers
    span: int
    first: Integers
    last: Integers
    length: Integers

    @property
    def radix(self) -> int:
        return int(self.last.max()) + 1 + self.span


@dataclass(frozen=True)
class Events:
    """Each row's item, group, point and state. See `pt_events`."""

    item: str
    labels: pl.Series
    items: Ids
    states: States
    groups: Ids | None
    n_groups: int
    axes: tuple[Axis, ...]
    n_anchors: int
    #: If the rows are runs, the number of groups that each stands for, from its own on.
    lengths: Ids | None = None
    #: The labels come twice: as items of an antecedent, and then as items of a consequent.
    paired: bool = False
    #: Nothing happens outside a group's extent. See `pt_events`.
    complete: bool = False
    #: A row of two ids for each item and each of its ancestors, if the items have a hierarchy.
    ancestry: Ids | None = None
    #: With a hierarchy, the number of rows that the data gave. Those of ancestors follow them.
    n_given: int | None = None

    @property
    def group_ids(self) -> Ids:
        return np.zeros(len(self.items), np.int32) if self.groups is None else self.groups

    @property
    def n_places(self) -> int:
        return math.prod(2 * axis.span + 1 for axis in self.axes)

    @property
    def group_stride(self) -> int:
        return math.prod(axis.radix for axis in self.axes)

    @property
    def nesting(self) -> list[int]:
        """The axes, outermost first. The widest span is innermost, where a window is one run."""
        return sorted(range(len(self.axes)), key=lambda d: self.axes[d].span)

    def stride(self, d: int) -> int:
        inner = self.nesting[self.nesting.index(d) + 1 :]
        return math.prod(self.axes[other].radix for other in inner)

    @property
    def id_bytes(self) -> int:
        """What an extended item takes in a result, with its id on the way there."""
        return 20 + 8 * len(self.axes)

    def renumbered(self, labels: pl.Series, new_ids: Ids) -> "Events":
        """Under other labels, where the items whose new id is negative are absent."""
        items = new_ids[self.items]
        states = np.where(items >= 0, self.states, np.uint8(ABSENT))
        events = replace(self, labels=labels, items=np.maximum(items, 0), states=states)
        return replace(events, ancestry=self.renumbered_ancestry(new_ids))

    def renumbered_ancestry(self, new_ids: Ids) -> Ids | None:
        if self.ancestry is None:
            return None
        pairs = new_ids[self.ancestry]
        return pairs[(pairs >= 0).all(axis=1)]

    def take(self, rows: Integers) -> "Events":
        """Only these rows, on the same anchors."""
        return replace(
            self,
            items=self.items[rows],
            states=self.states[rows],
            groups=None if self.groups is None else self.groups[rows],
            lengths=None if self.lengths is None else self.lengths[rows],
            axes=tuple(replace(axis, ids=axis.ids[rows]) for axis in self.axes),
        )

    def lend(self, loan: Loan) -> Any:
        """A `pt_events` that points into the arrays."""
        own = ("ids", "coordinates", "span", "first", "last", "length")
        axes = [
            loan.fields("pt_axis", stride=self.stride(d), **{n: getattr(axis, n) for n in own})
            for d, axis in enumerate(self.axes)
        ]
        rows = ("items", "groups", "states", "lengths")
        shape = ("n_groups", "group_stride", "nesting", "complete", "ancestry")
        return loan.struct(
            "pt_events",
            n_rows=len(self.items),
            n_items=max(len(self.labels), 1),  # absent rows stand under item 0
            n_axes=len(axes),
            n_extents=len(self.axes[0].first) if axes else 1,
            n_ancestry=0 if self.ancestry is None else len(self.ancestry),
            axes=axes,
            **{name: getattr(self, name) for name in (*rows, *shape)},
        )

    def extended_ids(self, items: Ids, offsets: list[Integers]) -> Ids:
        """The ids of items at offsets of 0 to the span, one array of them for each axis."""
        ids = items.astype(np.int64)
        for axis, along in zip(self.axes, offsets, strict=True):
            ids = ids * (2 * axis.span + 1) + along
        return ids.astype(np.int32)

    def itemsets(self, batch: Batch, column: int) -> pl.Series:
        """One of the batch's lists, as items or extended items."""
        if not self.axes:
            return batch.lists(column, self.labels)
        if len(self.labels) * self.n_places <= max(_FEW_IDS, batch.n_rows):
            return batch.lists(column, self._all_extended_items)
        dtype = self._extended_items(pl.Series(dtype=pl.Int32)).dtype
        decode = pl.element().map_batches(self._extended_items, dtype, is_elementwise=True)
        return batch.lists(column).list.eval(decode)

    @cached_property
    def _all_extended_items(self) -> pl.Series:
        n_ids = len(self.labels) * self.n_places
        return self._extended_items(pl.Series(np.arange(n_ids, dtype=np.int32)))

    def _extended_items(self, ids: pl.Series) -> pl.Series:
        rest, offsets = ids.to_numpy(), []
        for axis in reversed(self.axes):
            higher = rest // (2 * axis.span + 1)
            offsets.append(pl.Series(axis.name, rest - higher * (2 * axis.span + 1), pl.Int64))
            rest = higher
        items = self.labels[rest.view(np.uint32)].alias(self.item)
        return pl.DataFrame({s.name: s for s in (items, *reversed(offsets))}).to_struct()
