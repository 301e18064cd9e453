"""The summary's search, as the kernel reads it and hands it back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_tensor.core.names import named
from polars_tensor.kernel.cells import FULL_DEGREE, Cells
from polars_tensor.kernel.native import Handle, Loan, ffi, lib, own_problem
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.search import Batch

MAX_K = 2**31 - 1


@dataclass(frozen=True)
class SummaryProblem(Problem):
    """`fragments` has, for each dimension, a non-empty and sorted List(Int32) of label ids."""

    cells: Cells
    fragments: pl.DataFrame | None
    k: int
    effort: float
    names: Sequence[str]

    selective = True
    #: More workers than a batch has seeds would only wait, each holding its own scratch space.
    useful_threads = 16

    def open(self) -> Handle:
        loan = Loan()
        fragments = ffi.NULL
        if self.fragments is not None:
            lists = self.fragments.get_columns()
            offsets = (np.append(0, ids.list.len().to_numpy().cumsum(dtype=int)) for ids in lists)
            fragments = loan.struct(
                "pt_fragments",
                n=self.fragments.height,
                offsets=[loan.array("int64_t", each) for each in offsets],
                ids=[loan.array("int32_t", ids.explode().to_numpy()) for ids in lists],
            )
        cells = self.cells.lend(loan)
        return own_problem(
            lib.pt_summary_new(cells, fragments, min(self.k, MAX_K), self.effort), loan
        )

    def decode(self, batch: Batch) -> pl.DataFrame:
        n_cells = batch.numbers(lib.PT_SUMMARY_CELLS)
        lists = {str(d): batch.lists(d, labels) for d, labels in enumerate(self.cells.labels)}
        return pl.DataFrame(
            {
                **lists,
                "n_cells": n_cells,
                "density": batch.numbers(lib.PT_SUMMARY_SUM) / n_cells / FULL_DEGREE,
                # Rounding may carry a perfect fit just past 1.
                "explained": batch.numbers(lib.PT_SUMMARY_EXPLAINED).view(np.float64).clip(max=1),
                "is_final": batch.numbers(lib.PT_SUMMARY_IS_FINAL),
                "rank": batch.numbers(lib.PT_SUMMARY_RANK),
            }
        )

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return candidates.filter(pl.col("is_final") == pl.col("is_final").max()).sort("rank")

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        return named(rows.drop("is_final", "rank"), self.names)
