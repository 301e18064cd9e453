"""Checking the parameters of a closed-pattern search, and preparing its data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.matching import as_labels, common_dtype, positions_in, require_comparable
from polars_tensor.core.model import check_labels, require_names
from polars_tensor.core.parameters import by_dimension, exact, one_or_by_dimension, whole
from polars_tensor.core.spelling import either, spell, spell_entry
from polars_tensor.engine.query import Query
from polars_tensor.kernel.cells import FULL_DEGREE, Cells, encode_cells
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.patterns import (
    MAX_CELLS,
    MAX_SIZE,
    UNLIMITED,
    Limits,
    peel,
)
from polars_tensor.patterns.gaps import Gap, parse_gap
from polars_tensor.patterns.goals import GoalQuery
from polars_tensor.patterns.lists import lists_schema
from polars_tensor.patterns.measures import Condition, Measure
from polars_tensor.patterns.problem import JudgedPatterns

MAX_EPSILON = 10**12
_MEASURES = {"n_cells": pl.Int64(), "density": pl.Float64()}


@dataclass(frozen=True, kw_only=True, eq=False)
class PatternsQuery(Query):
    miner = "closed_patterns"
    noun = "patterns"

    epsilon: float | Mapping[str, float] = 0
    min_size: int | Mapping[str, int] | None = None
    max_size: int | Mapping[str, int] | None = None
    min_cells: int | None = None
    max_cells: int | None = None
    include: Mapping[str, object] | None = None
    symmetric: Sequence[str] | None = None
    max_gap: Mapping[str, Gap] | None = None
    where: Condition | None = None
    skyline: Sequence[Measure] | None = None
    top_k: int | None = None
    by: Measure | None = None

    @cached_property
    def twins(self) -> tuple[str, ...]:
        return twins_of(self.symmetric, self.layout.dims)

    @cached_property
    def dtypes(self) -> dict[str, pl.DataType]:
        """Of each dimension's labels in the result."""
        dtypes = {dim: self.source[dim] for dim in self.layout.dims}
        if self.twins:
            first, second = (dtypes[dim] for dim in self.twins)
            require_comparable(self.twins[0], first, second)
            dtypes |= dict.fromkeys(self.twins, common_dtype(first, second))
        return dtypes

    @cached_property
    def schema(self) -> pl.Schema:
        return lists_schema(self.dtypes, _MEASURES)

    @cached_property
    def limits(self) -> Limits:
        names, fewest, most = self.layout.dims, self.min_cells, self.max_cells
        groups = [self.twins if name in self.twins else (name,) for name in names]
        low, high = (_sizes(n, getattr(self, n), names) for n in ("min_size", "max_size"))
        limits = Limits(
            _epsilons(self.epsilon, names),
            [max((low[n] for n in group if n in low), default=len(group)) for group in groups],
            [min((high[n] for n in group if n in high), default=MAX_SIZE) for group in groups],
            [sum(map(names.index, g)) - d if len(g) == 2 else d for d, g in enumerate(groups)],
            1 if fewest is None else min(whole("min_cells", fewest, 0), MAX_CELLS),
            MAX_CELLS if most is None else min(whole("max_cells", most, 1), MAX_CELLS),
        )
        _check_order(names, limits)
        return limits

    @cached_property
    def _goal(self) -> GoalQuery:
        return GoalQuery(self.dtypes, self.where, self.skyline, self.top_k, self.by)

    @cached_property
    def _included(self) -> dict[str, pl.Series]:
        given = by_dimension("include", self.include, self.layout.dims)
        return {dim: as_labels(dim, labels, self.dtypes[dim]) for dim, labels in given.items()}

    @cached_property
    def _gaps(self) -> dict[str, Callable[[pl.Series], Ids]]:
        given = by_dimension("max_gap", self.max_gap, self.layout.dims)
        return {dim: parse_gap(dim, self.dtypes[dim], gap) for dim, gap in given.items()}

    def encode(self, frame: pl.DataFrame, control: Control) -> Cells:
        """All the cells, before any are peeled."""
        if self.twins:
            check_labels(frame, self.twins)
            columns = frame.iter_columns()
            frame = pl.DataFrame(
                {c.name: self._as_twin(c) if c.name in self.twins else c for c in columns}
            )
        return encode_cells(frame, self.layout, control, self.twins)

    def prepare(self, frame: pl.DataFrame, control: Control) -> JudgedPatterns:
        dims = self.layout.dims
        cells = self.encode(frame, control)
        limits = self._limits_for([len(labels) for labels in cells.labels])
        cells = peel(cells, limits, control)
        reach, included = [], []
        for dim, labels in zip(dims, cells.labels, strict=True):
            same = self.twins if dim in self.twins else (dim,)
            reaches = [self._gaps[name](labels) for name in same if name in self._gaps]
            reach.append(np.minimum.reduce(reaches) if reaches else None)
            wanted = [self._included[name] for name in same if name in self._included]
            included.append(_included_ids(wanted, labels))
        if any(ids is None for ids in included):
            limits = replace(limits, min_size=[MAX_SIZE] * len(dims))
        return JudgedPatterns(
            cells,
            limits,
            reach,
            [np.empty(0, np.int32) if ids is None else ids for ids in included],
            self._goal.encode(dict(zip(dims, cells.labels, strict=True))),
            self.schema.names(),
        )

    def notice_parameters(self) -> None:
        if found := empty_slice(self.limits):
            dim, n_cells = self.layout.dims[found[0]], found[1]
            epsilon, min_size = spell("epsilon"), spell("min_size")
            notify(
                f"{epsilon} admits labels of {dim!r} with no data at all: at {min_size}, such a "
                f"label has {n_cells:,} cell{'s' * (n_cells > 1)} in a pattern, and all may be "
                f"absent. Lower {epsilon}, or raise {min_size} in the other dimensions"
            )

    def notice_no_rows(self) -> None:
        tool = either("why_empty, with the same arguments,", "polars_tensor.why_empty")
        notify(f"no pattern meets the query; {tool} says what to loosen")

    def _as_twin(self, labels: pl.Series) -> pl.Series:
        dtype = self.dtypes[labels.name]
        converted = as_labels(labels.name, labels, dtype)
        if converted.has_nulls():
            raise TensorError(
                f"the symmetric dimensions share the dtype {dtype}, which cannot hold the label "
                f"{labels[converted.is_null().arg_true()[0]]!r} of {labels.name!r}; "
                "cast both to one dtype first"
            )
        return converted

    def _limits_for(self, sizes: list[int]) -> Limits:
        """An epsilon that no slice can reach is no limit, which keeps the kernel's sums narrow."""
        epsilons = []
        for d, epsilon in enumerate(self.limits.epsilon):
            most = math.prod(sizes[:d] + sizes[d + 1 :]) * FULL_DEGREE
            if epsilon != UNLIMITED and MAX_EPSILON * FULL_DEGREE < epsilon < most:
                raise TensorError(
                    f"{spell_entry('epsilon', self.layout.dims[d])} is past the limit of "
                    f"{MAX_EPSILON:,}; lower it, or pass {either('math.inf', 'inf')}"
                )
            epsilons.append(UNLIMITED if epsilon >= most else epsilon)
        return replace(self.limits, epsilon=epsilons)


def _included_ids(wanted: list[pl.Series], labels: pl.Series) -> Ids | None:
    """None if one of the labels is in no pattern."""
    if not wanted:
        return np.empty(0, np.int32)
    if (ids := positions_in(labels, pl.concat(wanted))).has_nulls():
        return None
    return ids.cast(pl.Int32).to_numpy()


def slice_cells(sizes: Sequence[int], twin: Sequence[int], d: int) -> int:
    """The cells that can hold noise in a slice of a pattern of these sizes, so less self-loops."""
    cells = math.prod(size for j, size in enumerate(sizes) if j != d)
    return cells - sum(cells // sizes[j] for j, other in enumerate(twin) if other > j)


def empty_slice(limits: Limits) -> tuple[int, int] | None:
    """A dimension in which the smallest pattern may have a label with no data, and its cells."""
    absent = [epsilon // FULL_DEGREE for epsilon in limits.epsilon]
    for d, twin in enumerate(limits.twin):
        sizes = [1 if j == d else size - (j == twin) for j, size in enumerate(limits.min_size)]
        n_cells = slice_cells(limits.min_size, limits.twin, d)
        if n_cells and all(n_cells <= n * size for n, size in zip(absent, sizes, strict=True)):
            return d, n_cells
    return None


def twins_of(symmetric: Sequence[str] | None, names: Sequence[str]) -> tuple[str, ...]:
    """The symmetric dimensions, checked and in column order."""
    if symmetric is None:
        return ()
    is_list = isinstance(symmetric, Iterable) and not isinstance(symmetric, str)
    given = list(symmetric) if is_list else []
    require_names("symmetric", given, names)
    if len(given) != 2 or given[0] == given[1]:
        raise TensorError(
            f"{spell('symmetric')} must name two different dimensions, got {symmetric!r}"
        )
    return tuple(name for name in names if name in given)


def _epsilons(epsilon: float | Mapping[str, float], names: Sequence[str]) -> list[int]:
    given = one_or_by_dimension("epsilon", 0 if epsilon is None else epsilon, names)
    if missing := [name for name in names if name not in given]:
        raise TensorError(
            f"{spell('epsilon')} must name every dimension, since each noisy cell lies in a slice "
            f"of all of them, but lacks {missing}; {either('math.inf', 'inf')} means no limit"
        )
    millionths = []
    for name in names:
        entry = spell_entry("epsilon", name)
        if isinstance(given[name], float | np.floating) and given[name] == math.inf:
            millionths.append(UNLIMITED)
        elif (number := exact(entry, given[name])) < 0:
            raise TensorError(f"{entry} must not be negative, got {given[name]!r}")
        else:
            millionths.append(math.floor(number * FULL_DEGREE))
    return millionths


def _sizes(
    parameter: str, given: int | Mapping[str, int] | None, names: Sequence[str]
) -> dict[str, int]:
    sizes = one_or_by_dimension(parameter, given, names).items()
    return {name: min(whole(spell_entry(parameter, name), n, 1), MAX_SIZE) for name, n in sizes}


def _check_order(names: Sequence[str], limits: Limits) -> None:
    entries = [*(spell_entry("min_size", name) for name in names), spell("min_cells")]
    lows, highs = [*limits.min_size, limits.min_cells], [*limits.max_size, limits.max_cells]
    for entry, low, high in zip(entries, lows, highs, strict=True):
        if low > high:
            limit = spell("max_cells" if entry is entries[-1] else "max_size")
            raise TensorError(f"{entry} is {low}, above {limit}, {high}")
