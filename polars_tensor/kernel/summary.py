"""The searches that climb, as the kernel reads them and hands them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.names import named
from polars_tensor.kernel.cells import FULL_DEGREE, Cells
from polars_tensor.kernel.cover import Boxes
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.native import Handle, Loan, constant, ffi, lib, own_problem
from polars_tensor.kernel.problem import Problem, check_outcome, complete, unexpected
from polars_tensor.kernel.search import Batch, Search

Floats = npt.NDArray[np.float64]

UNKNOWN_DEGREE: int = lib.PT_UNKNOWN_DEGREE
DIRECTIONS = {"high": 1, "low": -1, "both": 0}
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


def _lend_boxes(loan: Loan, boxes: Boxes) -> Any:
    return loan.struct(
        "pt_fragments",
        n=len(boxes),
        offsets=[loan.array("int64_t", starts) for starts in boxes.starts],
        ids=[loan.array("int32_t", ids) for ids in boxes.ids],
    )


@dataclass(frozen=True)
class _Climbing(Problem):
    """Its rows are drafts, until the final ones come."""

    k: int
    names: Sequence[str]

    selective = True
    #: More workers than a batch has seeds would only wait, each holding its own scratch space.
    useful_threads = 16

    @staticmethod
    def _read(batch: Batch, cells: Cells) -> tuple[dict[str, Any], Floats, Floats, Floats]:
        """The first columns, up to `n_cells`; and each row's sum, size and merit."""
        lists = {str(d): batch.lists(d, labels) for d, labels in enumerate(cells.labels)}
        n_cells = np.prod([each.list.len().to_numpy() for each in lists.values()], 0, dtype=float)
        columns = {
            "is_final": batch.numbers(lib.PT_BOX_IS_FINAL),
            "rank": batch.numbers(lib.PT_BOX_RANK),
            **lists,
            "n_cells": n_cells.clip(max=_MAX_CELLS).astype(np.int64),
        }
        figures = (lib.PT_BOX_SUM, lib.PT_BOX_SIZE, lib.PT_BOX_MERIT)
        total, size, merit = (batch.numbers(column).view(np.float64) for column in figures)
        return columns, total, size, merit

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return candidates.filter(pl.col("is_final") == pl.col("is_final").max()).sort("rank")

    def finish(self, rows: pl.DataFrame) -> pl.DataFrame:
        return named(rows[:, 2 : 2 + len(self.names)], self.names)


@dataclass(frozen=True)
class SummaryProblem(_Climbing):
    """The `fragments` have ascending ids, and no empty list."""

    cells: Cells
    outline: Outline
    fragments: Boxes | None
    min_density: float
    effort: float

    def open(self) -> Handle:
        loan = Loan()
        fragments = ffi.NULL if self.fragments is None else _lend_boxes(loan, self.fragments)
        given = self.cells.lend(loan), self.outline.lend(loan), fragments, min(self.k, _MAX_K)
        return own_problem(lib.pt_summary_new(*given, self.min_density, self.effort), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        columns, total, size, explained = self._read(batch, self.cells)
        n_cells, n_loops = columns["n_cells"], 0
        for d, twin in enumerate(self.outline.twin):
            if twin > d:
                n_loops = n_cells // columns[str(d)].list.len().to_numpy()
        columns["density"] = (total + float(FULL_DEGREE) * n_loops) / (size + n_loops) / FULL_DEGREE
        n_unknown = n_cells - n_loops - size.astype(np.int64)
        return pl.DataFrame({**columns, "explained": explained, "n_unknown": n_unknown})


@dataclass(frozen=True)
class Observations:
    """The rows whose degree is not 0. See `pt_observations`."""

    cells: Cells
    outline: Outline
    model: str
    direction: str
    values: Floats
    expected: Floats | None
    trials: Floats | None
    complete: bool
    shown_values: Floats | None = None
    shown_expected: Floats | None = None

    def lend(self, loan: Loan) -> Any:
        numbers = {name: it for name, it in vars(self).items() if isinstance(it, np.ndarray)}
        return loan.struct(
            "pt_observations",
            cells=self.cells.lend(loan),
            outline=self.outline.lend(loan),
            law=constant(self.model),
            direction=DIRECTIONS[self.direction],
            complete=self.complete,
            **{name: loan.array("double", it) for name, it in numbers.items()},
        )

    def score(self, boxes: Boxes, control: Control) -> Floats:
        """For each box of ascending ids, a row of observed, expected and evidence."""
        loan, scores = Loan(), np.empty((len(boxes), 3))
        given = self.lend(loan), _lend_boxes(loan, boxes), loan.array("double", scores)
        complete(own_problem(lib.pt_evidence_new(*given), loan), control)
        return scores

    def search(self, k: int, control: Control) -> list[list[Ids]]:
        """The ids of at most `k` boxes that have any evidence, in the order found."""
        loan, boxes = Loan(), {}
        opened = own_problem(lib.pt_hotspots_new(self.lend(loan), k, 0), loan)
        with Search(opened, replace(control, threads=1)) as search:
            for batch in filter(lambda batch: batch.n_rows, search.batches()):
                lists = [batch.lists(d) for d in range(len(self.cells.ids))]
                for rank, *box in zip(batch.numbers(lib.PT_BOX_RANK), *lists, strict=True):
                    boxes[rank] = [ids.to_numpy() for ids in box]
            check_outcome(search, control, unexpected)
        return [boxes[rank] for rank in sorted(boxes)]


def evidence_columns(observed: Floats, expected: Floats, evidence: Floats) -> dict[str, Floats]:
    p_value = np.exp(-evidence.clip(min=0))
    return {"observed": observed, "expected": expected, "evidence": evidence, "p_value": p_value}


@dataclass(frozen=True)
class HotspotsProblem(_Climbing):
    """`remembered` fills the last column."""

    observations: Observations
    least_evidence: float
    remembered: Mapping[str, Any]

    def open(self) -> Handle:
        loan = Loan()
        given = self.observations.lend(loan), min(self.k, _MAX_K), self.least_evidence
        return own_problem(lib.pt_hotspots_new(*given), loan)

    def decode(self, batch: Batch) -> pl.DataFrame:
        columns, *figures = self._read(batch, self.observations.cells)
        remembered = pl.Series([self.remembered] * batch.n_rows)
        return pl.DataFrame({**columns, **evidence_columns(*figures), "remembered": remembered})

    def select(self, candidates: pl.DataFrame) -> pl.DataFrame:
        return super().select(candidates).sort("evidence", descending=True, maintain_order=True)
