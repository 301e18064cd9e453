"""Running a part of a search, for a job.

Polars can hang in a forked process. So the search itself uses only the kernel and NumPy, and its
rows become a DataFrame in a second step, which can run in another process.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.kernel.arrow import as_lists, decode_lists
from polars_tensor.kernel.native import Handle
from polars_tensor.kernel.problem import Problem, check_outcome
from polars_tensor.kernel.search import Batch, Search, Task


@dataclass(frozen=True)
class Outcome:
    """What a shard found, and what it left to do."""

    #: The rows found, if any, in one fixed order.
    rows: pl.DataFrame | None
    leftovers: Sequence[Task]
    work: int
    #: The part of the work that went into reaching the tasks' subtrees.
    lead_in: int

    @property
    def n_bytes(self) -> int:
        return 0 if self.rows is None else int(self.rows.estimated_size())


class _CopiedBatch(Batch):
    """A batch as NumPy arrays, which outlive the search and can be pickled."""

    def __init__(self, batch: Batch, search: Search) -> None:
        self.n_rows = batch.n_rows
        self._numbers = [batch.numbers(column) for column in range(search.n_numbers)]
        self._ids = [batch.ids(column) for column in range(search.n_lists)]

    def numbers(self, column: int) -> npt.NDArray[np.int64]:
        return self._numbers[column]

    def lists(self, column: int, labels: pl.Series | None = None) -> pl.Series:
        ids = as_lists(*self._ids[column])
        return ids if labels is None else decode_lists(ids, labels)


@dataclass(frozen=True)
class EncodedOutcome:
    """An `Outcome` whose rows are still the kernel's ids and numbers."""

    batches: Sequence[Batch]
    leftovers: Sequence[Task]
    work: int
    lead_in: int

    def decode(self, problem: Problem) -> Outcome:
        """A selective problem's rows are candidates: `select` from all shards', then `finish`."""
        parts = [problem.decode(batch) for batch in self.batches]
        rows = problem.select(pl.concat(parts)) if parts else None
        return Outcome(rows, self.leftovers, self.work, self.lead_in)


def search_shard(
    problem: Problem, opened: Handle, tasks: Sequence[Task], budget: int, control: Control
) -> EncodedOutcome:
    """Run tasks on one thread for about `budget` units of work, each near a nanosecond."""
    with Search(
        opened, control, ordered=True, id_bytes=problem.id_bytes, tasks=tasks, budget=budget
    ) as search:
        batches = [_CopiedBatch(batch, search) for batch in search.batches() if batch.n_rows]
        check_outcome(search, control, problem.error)
        return EncodedOutcome(batches, search.leftovers(), search.work, search.lead_in)


def run_shard(
    problem: Problem, opened: Handle, tasks: Sequence[Task], budget: int, control: Control
) -> Outcome:
    """Both steps, for a thread of the process that holds the labels."""
    return search_shard(problem, opened, tasks, budget, control).decode(problem)
