"""The few sub-tensors that are further from expectation than chance allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped, exact, whole
from polars_tensor.core.settings import SETTINGS
from polars_tensor.core.spelling import spell, spell_any
from polars_tensor.engine.run import run
from polars_tensor.findings.observations import EVIDENCE, ObservationsQuery
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.summary import HotspotsProblem
from polars_tensor.patterns.lists import lists_schema


def hotspots(
    frame: Frame,
    k: int = 10,
    *,
    expected: str | None = None,
    trials: str | None = None,
    model: Literal["normal", "poisson", "binomial"] | None = None,
    direction: Literal["high", "low", "both"] = "high",
    alpha: float = 0.05,
    min_size: int | Mapping[str, int] | None = None,
    max_size: int | Mapping[str, int] | None = None,
    max_gap: Mapping[str, Piped] | None = None,
    per: str | Sequence[str] | None = None,
    value: str | None = "value",
    dims: Sequence[str] | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> Frame:
    """Find at most `k` sub-tensors whose values are further from expectation than chance allows.

    The search is a heuristic, whose answer does not depend on the threads or the order of the rows.

    Parameters
    ----------
    frame
        Raw counts or measurements. Only rows with a value are observations, except that for counts
        with no `expected` and no `trials` a cell with no row is 0.
    k
        The most sub-tensors to return. There are none if nothing beats chance.
    expected
        A column of expected values, in the units of `value`. By default they are fitted from each
        label's own level, so that a busy user or a popular film is no finding.
    trials
        A column: each value is so many successes of so many trials.
    model
        By default "binomial" with `trials`; else "poisson" for integers and `value=None`; else
        "normal". The spread is estimated from the data.
    direction
        Whether to look for values above what is expected, below it, or both.
    alpha
        On data that the model fits, the chance of any finding is at most this.
    min_size, max_size
        Limits on the number of labels: one for all dimensions, or a dict by name.
    max_gap
        By dimension, how far apart consecutive labels may be: a number, or a duration.
    per
        Columns that split the data into segments, each of which is mined alone.
    value
        The column of observed values, or None if every row is a count of 1.
    dims
        The dimensions, by default all other columns.
    threads
        By default, the size of Polars' pool.
    progress
        Whether to show a bar; by default, if a person is watching and the search is slow.
    timeout
        Seconds after which to raise `SearchStopped`.

    Returns
    -------
    One row per sub-tensor, best first: a sorted list per dimension, which holds all the labels of
    one that does not matter; `n_cells`; the sums `observed` and `expected`; `evidence`, in nats,
    after the price of naming the labels; `p_value`, which allows for the whole search; and
    `mined_with`, for `with_text`.

    Examples
    --------
    >>> cells = pl.DataFrame({"app": list("aaabbb"), "city": list("xyzxyz"), "usual": 20.0})
    >>> cells = cells.with_columns(errors=pl.Series([19, 61, 22, 21, 59, 18]))
    >>> found = cells.tensor.hotspots(value="errors", expected="usual")
    >>> found.select("app", "city", "observed", "expected").rows()
    [(['a', 'b'], ['y'], 120.0, 40.0)]
    """
    return run(frame, HotspotsQuery.of(**locals()))


@dataclass(frozen=True, kw_only=True, eq=False)
class HotspotsQuery(ObservationsQuery):
    miner = "hotspots"
    noun = "hotspots"

    k: int = 10
    alpha: float = 0.05

    @cached_property
    def schema(self) -> pl.Schema:
        memory = pl.Series([self._memory([0] * len(self.dtypes))]).dtype
        return lists_schema(self.dtypes, {"n_cells": pl.Int64(), **EVIDENCE, SETTINGS: memory})

    @cached_property
    def _k_and_least_evidence(self) -> tuple[int, float]:
        if not 0 < (alpha := exact("alpha", self.alpha)) <= 1:
            raise TensorError(f"{spell('alpha')} must be above 0 and at most 1, got {self.alpha}")
        if self.law == "binomial" and self.trials is None:
            raise TensorError(
                f"{spell('model', 'binomial')} needs {spell_any('trials')}, a column with the "
                "number of tries"
            )
        return whole("k", self.k, 1), math.log(alpha.denominator) - math.log(alpha.numerator)

    def _memory(self, n_labels: Sequence[int]) -> dict[str, Any]:
        """By the numbers of labels, the text tells a dimension that does not matter."""
        counts = dict(zip(self.layout.dims, n_labels, strict=True))
        return {**self.settings(), "model": self.law, "n_labels": counts}

    def remembered(self) -> pl.DataFrame:
        """Nothing, since the column depends on the data and so is in the rows."""
        return pl.DataFrame()

    def result(self, rows: pl.DataFrame, segment: pl.DataFrame) -> pl.DataFrame:
        if segment.height == 1:
            segment = segment[[0] * rows.height]
        return pl.DataFrame({column.name: column for column in (*segment, *rows)})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        observations = self.observe(frame, control)
        memory = self._memory([len(labels) for labels in observations.cells.labels])
        k, least_evidence = self._k_and_least_evidence
        return HotspotsProblem(k, self.schema.names(), observations, least_evidence, memory)
