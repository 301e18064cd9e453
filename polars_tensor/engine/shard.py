"""Running a part of a search, for a job."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.kernel.native import Handle
from polars_tensor.kernel.problem import Problem, check_outcome
from polars_tensor.kernel.search import Search, Task


@dataclass(frozen=True)
class Outcome:
    """What a shard brings back."""

    #: The rows found, if any, in one fixed order.
    rows: pl.DataFrame | None
    leftovers: Sequence[Task]
    work: int
    #: The part of the work that went into reaching the tasks' subtrees.
    lead_in: int

    @property
    def n_bytes(self) -> int:
        return 0 if self.rows is None else int(self.rows.estimated_size())


def run_shard(
    problem: Problem, opened: Handle, tasks: Sequence[Task], budget: int, control: Control
) -> Outcome:
    """Run tasks on one thread for about `budget` units of work, each near a nanosecond.

    The rows of a selective problem are candidates: `select` from all shards' rows, then `finish`.
    """
    with Search(
        opened, control, ordered=True, id_bytes=problem.id_bytes, tasks=tasks, budget=budget
    ) as search:
        parts = [problem.decode(batch) for batch in search.batches() if batch.n_rows]
        check_outcome(search, control, problem.error)
        rows = problem.select(pl.concat(parts)) if parts else None
        return Outcome(rows, search.leftovers(), search.work, search.lead_in)
