"""The few sub-tensors that are further from expectation than chance allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped, exact, whole
from polars_tensor.core.settings import SETTINGS
from polars_tensor.core.spelling import either, spell, spell_any
from polars_tensor.engine.run import run
from polars_tensor.findings.mistakes import notice_measure_as_dimension
from polars_tensor.findings.observations import EVIDENCE, ObservationsQuery
from polars_tensor.kernel.problem import Problem
from polars_tensor.kernel.summary import HotspotsProblem
from polars_tensor.patterns.gaps import Gap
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
        "normal", which takes any measurements. Their spread and tails are estimated from the data.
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
    `mined_with`, for `with_text` and `score_patterns`.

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
        given = {name: getattr(self, name) for name in ("expected", "trials", "max_gap")}
        if self.max_gap:
            given["max_gap"] = {dim: _storable(gap) for dim, gap in self.max_gap.items()}
        reading = {"model": self.law, "direction": self.direction, "n_labels": counts}
        return {**self.settings(), **reading, **{name: it for name, it in given.items() if it}}

    def remembered(self) -> pl.DataFrame:
        """Nothing, since the column depends on the data and so is in the rows."""
        return pl.DataFrame()

    def result(self, rows: pl.DataFrame, segment: pl.DataFrame) -> pl.DataFrame:
        if segment.height == 1:
            segment = segment[[0] * rows.height]
        return pl.DataFrame({column.name: column for column in (*segment, *rows)})

    def prepare(self, frame: pl.DataFrame, control: Control) -> Problem:
        observations = self.observe(frame, control)
        if self.value is None and np.count_nonzero(observations.cells.degrees) < frame.height:
            tally = either(".tensor.tally(...)", "--tally")
            notify(
                f"some cells have several rows, which count once under {spell('value', None)}; "
                f"if each row is an event, count them with {tally}"
            )
        if self.value is not None and self.dims is None:
            notice_measure_as_dimension(frame, self.layout)
        memory = self._memory([len(labels) for labels in observations.cells.labels])
        k, least_evidence = self._k_and_least_evidence
        return HotspotsProblem(k, self.schema.names(), observations, least_evidence, memory)


def _storable(gap: Gap) -> float | str:
    """The same gap, in a form that any file can hold."""
    if isinstance(gap, timedelta):
        return f"{gap // timedelta(microseconds=1)}us"
    return gap if isinstance(gap, str) else float(gap)
