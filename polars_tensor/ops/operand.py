"""How every operator takes a frame in, checks it, and hands a frame back.

Between `read` and `Operand.result`, columns have internal names: `key(dim)` and `VALUE`. So no name
of the user's is taken for a pattern or meets a temporary, and operands still align by name.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal

import numpy as np
import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import (
    Frame,
    check_labels,
    forbid_clash,
    layout_of,
    repeated_cell,
    require_names,
)
from polars_tensor.core.names import KEY_PREFIX, key, keys, keys_of, plain

AnyFrame = pl.DataFrame | pl.LazyFrame
Names = str | Sequence[str]

VALUE = "value"


def as_shown(rows: pl.DataFrame) -> pl.DataFrame:
    """The dimensions under the user's names, for an error message."""
    names = [name for name in rows.columns if name.startswith(KEY_PREFIX)]
    return pl.DataFrame({name.removeprefix(KEY_PREFIX): rows[name] for name in names})


def name_list(
    parameter: str, given: Iterable[Names], known: Sequence[str], kind: str = "dimension"
) -> list[str]:
    """Distinct known names, from arguments that are each a name or a list of names."""
    names = [
        name
        for entry in given
        for name in (entry if isinstance(entry, list | tuple) else [str_only(parameter, entry)])
    ]
    require_names(parameter, [str_only(parameter, name) for name in names], known, kind)
    if len(set(names)) < len(names):
        raise TensorError(f"{parameter} names a {kind} twice: {names}")
    return names


def str_only(parameter: str, name: object) -> str:
    if not isinstance(name, str):
        raise TensorError(f"{parameter} takes column names, got {name!r}")
    return name


@dataclass(frozen=True)
class Operand(Generic[Frame]):
    """An operand: a plan under internal names, and the frame that it came from."""

    source: Frame
    rows: pl.LazyFrame
    dims: tuple[str, ...]
    value: str | None

    @property
    def eager(self) -> bool:
        return isinstance(self.source, pl.DataFrame)

    @property
    def keys(self) -> list[str]:
        return keys(self.dims)

    @property
    def value_name(self) -> str:
        """The name of the value column of a result."""
        return VALUE if self.value is None else self.value

    @property
    def left_order(self) -> Literal["left"] | None:
        """Eager joins keep their row order."""
        return "left" if self.eager else None

    def dtype(self, name: str) -> pl.DataType:
        return self.rows.collect_schema()[name]

    def dimension(self, parameter: str, name: object) -> str:
        """The one dimension that a parameter names."""
        return name_list(parameter, [str_only(parameter, name)], self.dims)[0]

    def others(self, dims: Sequence[str]) -> list[str]:
        """The dimensions that are not among these."""
        return [dim for dim in self.dims if dim not in dims]

    def with_rows(self, rows: pl.LazyFrame) -> "Operand[Frame]":
        return replace(self, rows=rows)

    def reused(self, first: "Operand[Any] | None" = None) -> "Operand[Frame]":
        """For rows that are used twice, since a lazy source may give them only once.

        If the `first` operand is in memory, the work takes several queries, which share no cache.
        """
        if self.eager:
            return self
        return self.with_rows(self.collect().lazy() if first and first.eager else self.rows.cache())

    def collect(self) -> pl.DataFrame:
        return self.rows.collect(engine="in-memory" if self.eager else "auto")

    def guarded(
        self, check: Callable[[pl.DataFrame], None], *, by_batch: bool = False
    ) -> "Operand[Frame]":
        """Run `check` on the rows: now if they are in memory, otherwise when the plan runs.

        A node of the plan, unlike an expression, survives any later `select`. Later filters on
        dimensions pass it, on to the scan: they keep or drop whole cells, so a fault that they hide
        cannot reach the result.
        """

        def passed(rows: pl.DataFrame) -> pl.DataFrame:
            check(rows)
            return rows

        if self.eager:
            return self.with_rows(passed(self.collect()).lazy())
        rows = self.rows.map_batches(passed, predicate_pushdown=True, streamable=by_batch)
        if VALUE in rows.collect_schema():
            # A filter on values could drop one row of a repeated cell. It stops at this copy.
            rows = rows.with_columns(pl.coalesce(VALUE, VALUE))
        if not by_batch:
            # Polars lets `head` through any node that filters may pass, but not through a filter.
            always = pl.nth(0).is_null() | pl.nth(0).is_not_null()
            rows = rows.with_columns(checked=always).filter("checked").drop("checked")
        return self.with_rows(rows)

    def with_labels_checked(self) -> "Operand[Frame]":
        """Refuse null labels. A lazy plan still streams, and reads no column only for this."""
        if self.eager:
            return self.guarded(_check_labels)

        def passed(rows: pl.DataFrame) -> pl.DataFrame:
            _check_labels(rows)
            return rows

        return self.with_rows(
            self.rows.map_batches(
                passed, predicate_pushdown=True, projection_pushdown=True, streamable=True
            )
        )

    def result(
        self, rows: pl.LazyFrame, dims: Sequence[str] | None = None, *, streaming: bool = False
    ) -> Frame:
        """These dimensions of `rows` and its value, if any, under the user's names."""
        dims = self.dims if dims is None else dims
        columns = [pl.col(key(dim)).alias(dim) for dim in dims]
        if VALUE in rows.collect_schema():
            forbid_clash(dims, [self.value_name])
            columns.append(pl.col(VALUE).alias(self.value_name))
        return like(self.source, rows.select(columns), streaming=streaming)


def like(frame: Frame, plan: pl.LazyFrame, *, streaming: bool = False) -> Frame:
    """The plan itself for a LazyFrame, and its result for a DataFrame.

    The streaming engine joins and groups faster, but its sums of floats vary in their last bits.
    """
    if isinstance(frame, pl.DataFrame):
        return plan.collect(engine="streaming" if streaming else "in-memory")
    return plan


def read_unchecked(frame: Frame, value: str | None, dims: Names | None) -> Operand[Frame]:
    """A frame's dimensions and value, under internal names."""
    layout = layout_of(frame, value, dims)
    if not layout.columns:
        raise TensorError("a tensor with value=None needs at least one dimension")
    names = keys_of(layout.dims) | ({} if value is None else {value: VALUE})
    return Operand(frame, plain(frame, names), layout.dims, value)


def read(
    frame: Frame, value: str | None, dims: Names | None, validate: bool = False
) -> Operand[Frame]:
    """A frame's cells, with no null label and, if `validate`, no repeated cell."""
    cells = read_unchecked(frame, value, dims)
    if not validate or value is None:
        return cells.with_labels_checked()

    def check(rows: pl.DataFrame) -> None:
        _check_labels(rows)
        if (row := first_repeat(rows, cells.keys)) is not None:
            shown = {**as_shown(rows).to_dict(), value: rows[VALUE]}
            raise repeated_cell(pl.DataFrame(shown), row)

    return cells.guarded(check)


def read_valued(
    frame: Frame, value: str | None, dims: Names | None, validate: bool = False
) -> Operand[Frame]:
    """Like `read`, but with `value=None` each distinct row gets the value 1."""
    cells = read(frame, value, dims, validate)
    if value is not None:
        return cells
    distinct = cells.rows.unique(maintain_order=cells.eager)
    return cells.with_rows(distinct.with_columns(pl.lit(1, pl.Int64).alias(VALUE)))


def _check_labels(rows: pl.DataFrame) -> None:
    # Counting nulls is free, so a batch of sound labels costs no pass over the data.
    suspect = (labels for labels in rows if labels.name.startswith(KEY_PREFIX))
    if any(labels.has_nulls() or labels.dtype.is_float() for labels in suspect):
        shown = as_shown(rows)
        check_labels(shown, shown.columns)


def first_repeat(rows: pl.DataFrame, on: Sequence[str]) -> int | None:
    """The first row that has the same labels as another, in the internal columns `on`."""
    if rows.height < 2:
        return None
    if not on:
        return 0
    # Sorting one hash per row is several times cheaper than grouping by the labels.
    hashes = rows.select(on).hash_rows()
    ordered = np.sort(hashes.to_numpy())
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not shared.size:
        return None
    suspects = hashes.is_in(pl.Series(shared).implode()).arg_true()
    repeats = suspects.filter(rows.select(on)[suspects].is_duplicated())
    return int(repeats[0]) if len(repeats) else None
