"""Checking the parameters of a closed-pattern search, and preparing its data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_tensor.errors import TensorError, notify
from polars_tensor.kernel.cells import FULL_DEGREE, MAX_DIMS, Cells, encode_cells
from polars_tensor.kernel.control import Control
from polars_tensor.kernel.labels import Ids, positions_in
from polars_tensor.kernel.patterns import (
    MAX_CELLS,
    MAX_SIZE,
    UNLIMITED,
    Limits,
    PatternsProblem,
    peel,
)
from polars_tensor.kernel.problem import Query
from polars_tensor.model import Layout, check_labels, forbid_clash, layout_of, require_names
from polars_tensor.ops.alignment import as_labels, common_dtype, require_comparable
from polars_tensor.parameters import by_dimension, exact, one_or_by_dimension, whole
from polars_tensor.patterns.gaps import Gap, parse_gap
from polars_tensor.patterns.goals import GoalQuery
from polars_tensor.patterns.measures import Condition, Measure

MAX_EPSILON = 10**12
_MEASURES = {"n_cells": pl.Int64(), "density": pl.Float64()}


class PatternsQuery(Query):
    noun = "patterns"

    def __init__(
        self,
        layout: Layout,
        twins: tuple[str, ...],
        limits: Limits,
        include: Mapping[str, object] | None,
        max_gap: Mapping[str, Gap] | None,
        goal: GoalQuery,
    ) -> None:
        self._layout, self._twins, self.limits, self._goal = layout, twins, limits, goal
        self._dtypes = _label_dtypes(layout, twins)
        self._included = {
            dim: as_labels(dim, labels, self._dtypes[dim])
            for dim, labels in by_dimension("include", include, layout.dims).items()
        }
        self._gaps = {
            dim: parse_gap(dim, self._dtypes[dim], gap)
            for dim, gap in by_dimension("max_gap", max_gap, layout.dims).items()
        }
        self.columns = layout.columns
        self.schema = pl.Schema(
            {d: pl.List(dtype) for d, dtype in self._dtypes.items()} | _MEASURES
        )

    def encode(self, frame: pl.DataFrame, control: Control) -> Cells:
        """All the cells, before any are peeled."""
        if self._twins:
            check_labels(frame, self._twins)
            columns = frame.iter_columns()
            frame = pl.DataFrame(
                {c.name: self._as_twin(c) if c.name in self._twins else c for c in columns}
            )
        return encode_cells(frame, self._layout, control, self._twins)

    def prepare(self, frame: pl.DataFrame, control: Control) -> PatternsProblem:
        dims = self._layout.dims
        cells = self.encode(frame, control)
        limits = self._limits_for([len(labels) for labels in cells.labels])
        cells = peel(cells, limits, control)
        reach, included = [], []
        for dim, labels in zip(dims, cells.labels, strict=True):
            same = self._twins if dim in self._twins else (dim,)
            reaches = [self._gaps[name](labels) for name in same if name in self._gaps]
            reach.append(np.minimum.reduce(reaches) if reaches else None)
            wanted = [self._included[name] for name in same if name in self._included]
            included.append(_included_ids(wanted, labels))
        if any(ids is None for ids in included):
            limits = replace(limits, min_size=[MAX_SIZE] * len(dims))
        return PatternsProblem(
            cells,
            limits,
            reach,
            [np.empty(0, np.int32) if ids is None else ids for ids in included],
            self._goal.encode(dict(zip(dims, cells.labels, strict=True))),
            self.schema.names(),
        )

    def _as_twin(self, labels: pl.Series) -> pl.Series:
        dtype = self._dtypes[labels.name]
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
                    f"epsilon[{self._layout.dims[d]!r}] is past the limit of {MAX_EPSILON:,}; "
                    "lower it, or pass math.inf"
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


def patterns_query(
    frame: pl.DataFrame | pl.LazyFrame,
    epsilon: float | Mapping[str, float] = 0,
    min_size: int | Mapping[str, int] | None = None,
    *,
    max_size: int | Mapping[str, int] | None = None,
    min_cells: int | None = None,
    max_cells: int | None = None,
    include: Mapping[str, object] | None = None,
    symmetric: Sequence[str] | None = None,
    max_gap: Mapping[str, Gap] | None = None,
    where: Condition | None = None,
    skyline: Sequence[Measure] | None = None,
    top_k: int | None = None,
    by: Measure | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
) -> PatternsQuery:
    """Check the parameters of `closed_patterns` against the frame's schema."""
    layout = layout_of(frame, value, dims)
    names = layout.dims
    if not 2 <= len(names) <= MAX_DIMS:
        raise TensorError(
            f"closed patterns need 2 to {MAX_DIMS} dimensions, got {list(names)}; "
            "name them with dims=[...]"
        )
    forbid_clash(names, list(_MEASURES))
    twins = twins_of(symmetric, names)
    groups = [twins if name in twins else (name,) for name in names]
    least, most = _sizes("min_size", min_size, names), _sizes("max_size", max_size, names)
    limits = Limits(
        _epsilons(epsilon, names),
        [max((least[n] for n in group if n in least), default=len(group)) for group in groups],
        [min((most[n] for n in group if n in most), default=MAX_SIZE) for group in groups],
        [sum(map(names.index, g)) - d if len(g) == 2 else d for d, g in enumerate(groups)],
        1 if min_cells is None else min(whole("min_cells", min_cells, 0), MAX_CELLS),
        MAX_CELLS if max_cells is None else min(whole("max_cells", max_cells, 1), MAX_CELLS),
    )
    _check_order(names, limits)
    goal = GoalQuery(_label_dtypes(layout, twins), where, skyline, top_k, by)
    return PatternsQuery(layout, twins, limits, include, max_gap, goal)


def slice_cells(sizes: Sequence[int], twin: Sequence[int], d: int) -> int:
    """The cells that can hold noise in a slice of a pattern of these sizes, so less self-loops."""
    cells = math.prod(size for j, size in enumerate(sizes) if j != d)
    return cells - sum(cells // sizes[j] for j, other in enumerate(twin) if other > j)


def empty_slice(query: PatternsQuery) -> tuple[str, int] | None:
    """A dimension in which the smallest pattern may have a label with no data, and its cells."""
    limits, names = query.limits, query.schema.names()
    absent = [epsilon // FULL_DEGREE for epsilon in limits.epsilon]
    for d, twin in enumerate(limits.twin):
        sizes = [1 if j == d else size - (j == twin) for j, size in enumerate(limits.min_size)]
        n_cells = slice_cells(limits.min_size, limits.twin, d)
        if n_cells and all(n_cells <= n * size for n, size in zip(absent, sizes, strict=True)):
            return names[d], n_cells
    return None


def notice_empty_slices(query: PatternsQuery) -> None:
    if found := empty_slice(query):
        dim, n_cells = found
        notify(
            f"epsilon admits labels of {dim!r} with no data at all: at min_size, such a "
            f"label has {n_cells:,} cell{'s' * (n_cells > 1)} in a pattern, and all may be "
            "absent. Lower epsilon, or raise min_size in the other dimensions"
        )


def twins_of(symmetric: Sequence[str] | None, names: Sequence[str]) -> tuple[str, ...]:
    """The symmetric dimensions, checked and in column order."""
    if symmetric is None:
        return ()
    is_list = isinstance(symmetric, Iterable) and not isinstance(symmetric, str)
    given = list(symmetric) if is_list else []
    require_names("symmetric", given, names)
    if len(given) != 2 or given[0] == given[1]:
        raise TensorError(f"symmetric must name two different dimensions, got {symmetric!r}")
    return tuple(name for name in names if name in given)


def _label_dtypes(layout: Layout, twins: tuple[str, ...]) -> dict[str, pl.DataType]:
    dtypes = {dim: layout.schema[dim] for dim in layout.dims}
    if twins:
        first, second = (dtypes[dim] for dim in twins)
        require_comparable(twins[0], first, second)
        dtypes |= dict.fromkeys(twins, common_dtype(first, second))
    return dtypes


def _epsilons(epsilon: float | Mapping[str, float], names: Sequence[str]) -> list[int]:
    given = one_or_by_dimension("epsilon", 0 if epsilon is None else epsilon, names)
    if missing := [name for name in names if name not in given]:
        raise TensorError(
            f"epsilon must name every dimension, since each noisy cell lies in a slice of all of "
            f"them, but lacks {missing}; math.inf means no limit"
        )
    millionths = []
    for name in names:
        if isinstance(given[name], float | np.floating) and given[name] == math.inf:
            millionths.append(UNLIMITED)
        elif (number := exact(f"epsilon[{name!r}]", given[name])) < 0:
            raise TensorError(f"epsilon[{name!r}] must not be negative, got {given[name]!r}")
        else:
            millionths.append(math.floor(number * FULL_DEGREE))
    return millionths


def _sizes(
    parameter: str, given: int | Mapping[str, int] | None, names: Sequence[str]
) -> dict[str, int]:
    sizes = one_or_by_dimension(parameter, given, names).items()
    return {name: min(whole(f"{parameter}[{name!r}]", n, 1), MAX_SIZE) for name, n in sizes}


def _check_order(names: Sequence[str], limits: Limits) -> None:
    for name, least, most in zip(names, limits.min_size, limits.max_size, strict=True):
        if least > most:
            raise TensorError(f"min_size[{name!r}] is {least}, above its max_size of {most}")
    if limits.min_cells > limits.max_cells:
        raise TensorError(f"min_cells is {limits.min_cells}, above max_cells, {limits.max_cells}")
