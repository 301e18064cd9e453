"""The best candidates of a search that chooses among its rows."""

from collections.abc import Iterator

import polars as pl

from polars_tensor.core.errors import ResultTooLarge
from polars_tensor.core.memory import result_budget
from polars_tensor.kernel.problem import Problem


class Selection:
    """The best candidates so far. Selecting only when they have doubled keeps the cost linear."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._parts: list[pl.DataFrame] = []
        self._unselected = 0

    def add(self, candidates: pl.DataFrame) -> None:
        self._parts.append(candidates)
        self._unselected += candidates.height
        if self._unselected > max(self._parts[0].height, 50_000):
            self._parts = [self._problem.select(pl.concat(self._parts)).rechunk()]
            self._unselected = 0
            # The rows may double before the next look, and selecting copies them.
            if 4 * self._parts[0].estimated_size() > result_budget():
                raise ResultTooLarge("the best rows would not fit in memory; ask for fewer")

    def candidates(self) -> pl.DataFrame | None:
        return self._problem.select(pl.concat(self._parts)) if self._parts else None

    def rows(self) -> Iterator[pl.DataFrame]:
        if (candidates := self.candidates()) is not None:
            yield self._problem.finish(candidates)
