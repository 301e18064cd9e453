"""Choosing exactly among the patterns that the kernel passes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.names import named
from polars_tensor.kernel.arrow import decode_lists
from polars_tensor.kernel.cells import FULL_DEGREE
from polars_tensor.kernel.cover import Boxes, Slices
from polars_tensor.kernel.patterns import PatternsProblem
from polars_tensor.kernel.search import Batch
from polars_tensor.patterns.exact import holds, ranks, unbeaten


@dataclass
class JudgedPatterns(PatternsProblem):
    """Candidates for a skyline or top_k keep their measures, and ids, which sort as labels do."""

    names: Sequence[str]
    #: The cells that are skipped, which the kernel takes for ones.
    unknown: Slices | None

    def __post_init__(self) -> None:
        self.selective = bool(self.goal.skyline or self.goal.top_k)

    def decode(self, batch: Batch) -> pl.DataFrame:
        rows = super().decode(batch)
        if self.unknown is not None:
            rows = self._less_unknown(rows, batch, self.unknown)
        if self.goal.where:
            doubtful = rows.drop_in_place("doubtful").to_numpy()
            wanted = ~doubtful
            wanted[doubtful] = holds(self.goal, self._measures(rows).filter(doubtful))
            rows = rows.filter(wanted)
        return rows if self.selective else self._named(rows)

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        if not self.selective:
            return candidates
        if self.goal.skyline:  # its top_k must wait, since a later row can beat any of these
            return candidates.filter(unbeaten(self.goal, self._measures(candidates)))
        return self._best(candidates)

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.selective:
            return rows
        if self.goal.skyline:
            rows = self._best(rows)
        lists: list[pl.Series] = []
        for d, (labels, twin) in enumerate(zip(self.cells.labels, self.limits.twin, strict=True)):
            lists.append(lists[twin] if twin < d else decode_lists(rows[str(d)], labels))
        return self._named(rows.with_columns(**{str(d): own for d, own in enumerate(lists)}))

    def _less_unknown(self, rows: pl.DataFrame, batch: Batch, unknown: Slices) -> pl.DataFrame:
        n_dims, n_cells = len(self.cells.labels), rows["n_cells"].to_numpy()
        n_unknown = unknown.totals(Boxes.of([batch.lists(d) for d in range(n_dims)]))
        degrees = np.rint(rows["density"].to_numpy() * n_cells * FULL_DEGREE)
        with np.errstate(invalid="ignore", divide="ignore"):
            density = (degrees - n_unknown * FULL_DEGREE) / (n_cells - n_unknown) / FULL_DEGREE
        rows = rows.with_columns(density=pl.Series(density.clip(0, 1), nan_to_null=True))
        return rows.insert_column(n_dims + 2, pl.Series("n_unknown", n_unknown, pl.Int64))

    def _best(self, rows: pl.DataFrame) -> pl.DataFrame:
        if rows.height < 2:
            return rows
        by = (
            ranks(self.goal, self.goal.by, self._measures(rows))
            if self.goal.by
            else rows["n_cells"]
        )
        ranked = rows.with_columns(rank=pl.Series(by))
        k = min(self.goal.top_k or rows.height, rows.height)
        if k < rows.height:  # lists are slow to sort
            ranked = ranked.filter(pl.col("rank") >= pl.col("rank").top_k(k).min())
        lists = [str(d) for d, twin in enumerate(self.limits.twin) if twin >= d]
        descending = [True, True] + [False] * len(lists)
        return ranked.sort("rank", "n_cells", *lists, descending=descending).head(k).drop("rank")

    def _measures(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows[:, len(self.names) :]

    def _named(self, rows: pl.DataFrame) -> pl.DataFrame:
        return named(rows[:, : len(self.names)], self.names)
