"""The few sub-tensors that are further from expectation than chance allows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError, notify
from polars_tensor.core.model import Frame
from polars_tensor.core.parameters import Piped, exact, whole
from polars_tensor.core.settings import SETTINGS, Settings
from polars_tensor.core.spelling import either, spell, spell_any
from polars_tensor.engine.progress import progress_bar
from polars_tensor.engine.run import run
from polars_tensor.findings.figures import FIGURES, describe, label_notes_schema
from polars_tensor.findings.mistakes import notice_measure_as_dimension
from polars_tensor.findings.observations import ObservationsQuery
from polars_tensor.kernel.hotspots import as_boxes
from polars_tensor.kernel.summary import count_cells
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

    Each is the best on the cells that no earlier one holds. The search is a heuristic, whose answer
    does not depend on the threads or the order of the rows. For a row per record, see `subgroups`.

    Parameters
    ----------
    frame
        Raw counts or measurements. Only rows with a value are observations, except that for counts
        with no `expected` and no `trials` a cell with no row is 0.
    k
        The most sub-tensors to return. There are none if nothing beats chance.
    expected
        A column of expected values, in the units of `value`. By default they are fitted from each
        label's own level, so that a busy user or a popular film is no finding. With one dimension
        there is one level for all. A count that was expected to be 0 is tested against 1.
    trials
        A column: each value is so many successes of so many trials.
    model
        By default "binomial" with `trials`; else "poisson" for integers and `value=None`; else
        "normal", which takes any measurements. The spread and the tails are estimated from the
        data. A model that is named is the one that runs, and `mined_with` holds the one that ran.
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
        Seconds after which to raise `SearchStopped`, whose `partial` has the rows found so far.

    Returns
    -------
    One row per sub-tensor, best first: a sorted list per dimension, which holds all the labels of
    one that does not matter; `n_cells`; the sums `observed` and `expected`; `evidence`, in nats,
    on the cells of no earlier row and less the cost of naming the labels; `p_value`, which allows
    for the whole search; and `mined_with`, for `with_text` and `score_patterns`.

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

    def check(self) -> None:
        super().check()
        whole("k", self.k, 1)
        if not 0 < exact("alpha", self.alpha) <= 1:
            raise TensorError(f"{spell('alpha')} must be above 0 and at most 1, got {self.alpha}")
        if self.model == "binomial" and self.trials is None:
            raise TensorError(
                f"{spell('model', 'binomial')} needs {spell_any('trials')}, a column with the "
                "number of tries"
            )

    @cached_property
    def schema(self) -> pl.Schema:
        memory = pl.Struct({**self._arguments().schema, **label_notes_schema(self.layout.dims)})
        measures = {"n_cells": pl.Int64(), **FIGURES, SETTINGS: memory}
        return lists_schema(self.dtypes, measures, fewest=1)

    def _arguments(self) -> pl.DataFrame:
        """One row of the fields of `mined_with` that are the same for all hotspots."""
        gaps = {dim: _storable(gap) for dim, gap in (self.max_gap or {}).items()}
        given = {"expected": self.expected, "trials": self.trials, "max_gap": gaps or None}
        fields = {**super().settings(), "model": self.chosen_model, "direction": self.direction}
        return pl.DataFrame([fields | {name: it for name, it in given.items() if it is not None}])

    def settings(self) -> Settings:
        """Nothing, since the column depends on the data and so is in the rows."""
        return {}

    def result(self, rows: pl.DataFrame, segment: pl.DataFrame) -> pl.DataFrame:
        if segment.height == 1:
            segment = segment[[0] * rows.height]
        return pl.DataFrame({column.name: column for column in (*segment, *rows)})

    def answer_segment(self, frame: pl.DataFrame, control: Control) -> Iterator[pl.DataFrame]:
        cells = self.encode(frame, control)
        if not cells.degrees.all():
            tally = either(".tensor.tally(...)", "--tally")
            notify(
                f"some cells have several rows, which count once under {spell('value', None)}; "
                f"if each row is an event, count them with {tally}"
            )
        if self.value is not None and self.dims is None:
            notice_measure_as_dimension(frame, self.layout)
        scan, alpha = self.scan(frame, cells, control), exact("alpha", self.alpha)
        if scan.table.n_used > 1 and not scan.table.shows_spread:
            so = "no finding is likely" if scan.model == "normal" else "the law's own is assumed"
            notify(f"there are too few cells to estimate their spread, so {so}")
        found = scan.hotspots(math.log(alpha.denominator) - math.log(alpha.numerator))
        labels = dict(zip(self.layout.dims, cells.labels, strict=True))
        k = whole("k", self.k, 1)
        with progress_bar(control, self.noun) as show:
            for n_found, hotspot in enumerate(found, 1):
                lists = [
                    own.gather(ids).implode()
                    for own, ids in zip(cells.labels, hotspot.box, strict=False)
                ]
                figures, notes = describe(
                    scan,
                    hotspot.means,
                    as_boxes([hotspot.box]),
                    np.array([hotspot.evidence]),
                    labels,
                    list(labels),
                )
                memory = self._arguments().hstack(notes).to_struct()
                columns = [*lists, pl.Series(count_cells(lists)), *figures, memory]
                yield pl.DataFrame(dict(zip(self.schema, columns, strict=True)))
                show(n_found / k, n_found)
                if n_found == k:
                    break


def _storable(gap: Gap) -> float | str:
    """The same gap, in a form that any file can hold."""
    if isinstance(gap, timedelta):
        return f"{gap // timedelta(microseconds=1)}us"
    return gap if isinstance(gap, str) else float(gap)
