"""The search of `summarize`, as the kernel reads it and hands it back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.names import named
from polars_tensor.kernel.cells import FULL_DEGREE, Cells
from polars_tensor.kernel.cover import Boxes
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.native import Handle, Loan, ffi, lib, own_problem
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import Batch

UNKNOWN_DEGREE: int = lib.PT_UNKNOWN_DEGREE
#: More workers than a batch has seeds would only wait, each holding its own scratch space.
USEFUL_THREADS = 16
_MAX_K = 2**31 - 1
_MAX_CELLS = 2.0**63 - 1024  # the largest float that an Int64 holds


@dataclass(frozen=True)
class Outline:
    """By dimension: the limits of size, the reach of each label under a gap, and the twin."""

    fewest: Sequence[int]
    most: Sequence[int]
    reach: Sequence[Ids | None]
    twin: Sequence[int]

    def lend(self, loan: Loan) -> Any:
        reach = [ffi.NULL if ids is None else loan.array("int32_t", ids) for ids in self.reach]
        return loan.struct("pt_outline", **vars(self) | {"reach": reach})


def count_cells(lists: Sequence[pl.Series]) -> npt.NDArray[np.int64]:
    """The product of the lists' lengths, row by row."""
    n_cells = np.prod([each.list.len().to_numpy() for each in lists], 0, dtype=float)
    return np.asarray(n_cells.clip(max=_MAX_CELLS), np.int64)


def lend_boxes(loan: Loan, boxes: Boxes) -> Any:
    return loan.struct(
        "pt_fragments",
        n=len(boxes),
        offsets=[loan.array("int64_t", starts) for starts in boxes.starts],
        ids=[loan.array("int32_t", ids) for ids in boxes.ids],
    )


@dataclass(frozen=True)
class SummaryProblem(Problem):
    """Its rows are drafts, until the final ones come.

    The `fragments` have ascending ids, and no empty list.
    """

    k: int
    names: Sequence[str]
    cells: Cells
    outline: Outline
    fragments: Boxes | None
    min_density: float
    effort: float

    selective = True
    useful_threads = USEFUL_THREADS

    def open(self) -> Handle:
        loan = Loan()
        fragments = ffi.NULL if self.fragments is None else lend_boxes(loan, self.fragments)
        given = self.cells.lend(loan), self.outline.lend(loan), fragments, min(self.k, _MAX_K)
        return own_problem(lib.pt_summary_new(*given, self.min_density, self.effort), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        lists = {str(d): batch.lists(d, labels) for d, labels in enumerate(self.cells.labels)}
        figures = (lib.PT_BOX_SUM, lib.PT_BOX_SIZE, lib.PT_BOX_MERIT)
        total, n_known, explained = (batch.numbers(column).view(np.float64) for column in figures)
        n_cells, n_loops = count_cells(list(lists.values())), 0
        for d, twin in enumerate(self.outline.twin):
            if twin > d:
                n_loops = n_cells // lists[str(d)].list.len().to_numpy()
        density = (total + float(FULL_DEGREE) * n_loops) / (n_known + n_loops) / FULL_DEGREE
        return pl.DataFrame(
            {
                "is_final": batch.numbers(lib.PT_BOX_IS_FINAL),
                "rank": batch.numbers(lib.PT_BOX_RANK),
                **lists,
                "n_cells": n_cells,
                "density": density,
                "explained": explained,
                "n_unknown": n_cells - n_loops - n_known.astype(np.int64),
            }
        )

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return candidates.filter(pl.col("is_final") == pl.col("is_final").max()).sort("rank")

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        return named(rows[:, 2 : 2 + len(self.names)], self.names)
