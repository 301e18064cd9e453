"""The closed-pattern search, as the kernel reads it and hands it back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_tensor.errors import TensorError
from polars_tensor.kernel.cells import Cells
from polars_tensor.kernel.control import Control
from polars_tensor.kernel.goal import Goal
from polars_tensor.kernel.labels import Ids, decode_lists
from polars_tensor.kernel.native import Handle, Loan, ffi, lib, own_problem
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.run import complete
from polars_tensor.kernel.search import Batch, Status

MAX_SIZE = 2**31 - 1
MAX_CELLS = UNLIMITED = 2**63 - 1


@dataclass(frozen=True)
class Limits:
    """By dimension, as in `pt_pattern_query`."""

    epsilon: Sequence[int]
    min_size: Sequence[int]
    max_size: Sequence[int]
    twin: Sequence[int]
    min_cells: int
    max_cells: int

    def lend(self, loan: Loan, **more: object) -> Any:
        return loan.struct("pt_pattern_query", **vars(self), **more)


def peel(cells: Cells, limits: Limits, control: Control) -> Cells:
    """The labels that can be in a pattern, with their cells. The given arrays are used up."""
    ids = tuple(np.require(column, requirements=["C", "W"]) for column in cells.ids)
    kept = [np.empty(len(labels), np.int32) for labels in cells.labels]
    loan = Loan()
    lent = Cells(cells.labels, ids, cells.degrees).lend(loan)
    pointers = loan.sequence("int32_t *", [loan.array("int32_t", each) for each in kept])
    complete(own_problem(lib.pt_peel_new(lent, limits.lend(loan), pointers), loan), control)

    def shrunk(column: Ids) -> Ids:
        part = column[: lent.n_cells]
        return part.copy() if 2 * len(part) < len(column) else part

    return Cells(
        tuple(labels.gather(kept[d][: lent.sizes[d]]) for d, labels in enumerate(cells.labels)),
        tuple(map(shrunk, ids)),
        shrunk(cells.degrees),
    )


@dataclass(frozen=True)
class PatternsProblem(Problem):
    """Peeled cells and a query on their ids.

    Candidates for a skyline or top_k keep their measures, and ids, which sort as the labels do.
    """

    cells: Cells
    limits: Limits
    reach: Sequence[Ids | None]
    included: Sequence[Ids]
    goal: Goal
    names: Sequence[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "selective", bool(self.goal.skyline or self.goal.top_k))

    def open(self) -> Handle:
        loan = Loan()
        query = self.limits.lend(
            loan,
            reach=[ffi.NULL if ids is None else loan.array("int32_t", ids) for ids in self.reach],
            n_included=[len(ids) for ids in self.included],
            included=[loan.array("int32_t", ids) for ids in self.included],
            goal=self.goal.lend(loan, [len(labels) for labels in self.cells.labels]),
        )
        return own_problem(lib.pt_patterns_new(self.cells.lend(loan), query), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        columns = {
            str(d): batch.lists(d, None if self.selective else labels)
            for d, labels in enumerate(self.cells.labels)
        }
        columns["n_cells"] = pl.Series(batch.numbers(lib.PT_PATTERN_CELLS))
        columns["density"] = pl.Series(batch.numbers(lib.PT_PATTERN_DENSITY).view(np.float64))
        for m in range(len(self.goal.measures)):
            columns[f"measure {m}"] = pl.Series(batch.numbers(lib.PT_PATTERN_MEASURES + m))
        rows = pl.DataFrame(columns)
        if self.goal.where:
            doubtful = batch.numbers(lib.PT_PATTERN_DOUBTFUL).astype(np.bool_)
            wanted = ~doubtful
            wanted[doubtful] = self.goal.holds(self._measures(rows).filter(doubtful))
            rows = rows.filter(wanted)
        return rows if self.selective else self._named(rows)

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        if not self.selective:
            return candidates
        if self.goal.skyline:  # its top_k must wait, since a later row can beat any of these
            return candidates.filter(self.goal.unbeaten(self._measures(candidates)))
        return self._best(candidates)

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.selective:
            return rows
        if self.goal.skyline:
            rows = self._best(rows)
        lists = (decode_lists(rows[str(d)], labels) for d, labels in enumerate(self.cells.labels))
        return self._named(rows.with_columns(lists))

    def error(self, status: Status, detail: int) -> Exception:
        if status != Status.PAST_LIMIT:
            return super().error(status, detail)
        if detail == lib.PT_BAD_TASK:
            return TensorError("a saved shard is damaged, or belongs to another search")
        return TensorError(f"a pattern has {MAX_CELLS:,} cells or more; lower epsilon")

    def _best(self, rows: pl.DataFrame) -> pl.DataFrame:
        by = (
            self.goal.ranks(self.goal.by, self._measures(rows)) if self.goal.by else rows["n_cells"]
        )
        ranked = rows.with_columns(rank=pl.Series(by))
        k = min(self.goal.top_k or rows.height, rows.height)
        if k < rows.height:  # lists are slow to sort
            ranked = ranked.filter(pl.col("rank") >= pl.col("rank").top_k(k).min())
        lists = [str(d) for d in range(len(self.cells.labels))]
        descending = [True, True] + [False] * len(lists)
        return ranked.sort("rank", "n_cells", *lists, descending=descending).head(k).drop("rank")

    def _measures(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows[:, len(self.names) :]

    def _named(self, rows: pl.DataFrame) -> pl.DataFrame:
        named = rows[:, : len(self.names)]
        named.columns = list(self.names)
        return named
