"""Raw counts, rates and measurements: their model, and whether it can hold them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Layout, describe_row, layout_of, repeated_cell, require_names
from polars_tensor.core.names import series
from polars_tensor.core.parameters import is_several, require_choice
from polars_tensor.core.spelling import spell, spell_any
from polars_tensor.findings.fitting import Measurements
from polars_tensor.findings.mistakes import check_rates
from polars_tensor.findings.scores import are_amounts, restate
from polars_tensor.kernel.cells import Cells, encode_cells
from polars_tensor.kernel.encoding import Ids
from polars_tensor.kernel.summary import DIRECTIONS, Floats, Observations, Outline
from polars_tensor.patterns.shape import ShapedQuery

EVIDENCE = dict.fromkeys(("observed", "expected", "evidence", "p_value"), pl.Float64())

#: Sums of the squares of larger numbers would overflow.
_LARGEST = 1e140
_PILOT_BOXES = 4
#: Counts and degrees that are sparser than this keep their zeros implicit.
_CELLS_PER_ROW = 8


@dataclass(frozen=True)
class _LayoutWithMeasures(Layout):
    measures: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*super().columns, *self.measures)))


@dataclass(frozen=True, kw_only=True, eq=False)
class ObservationsQuery(ShapedQuery):
    """Sub-tensors of raw numbers, judged against chance."""

    expected: str | None = None
    trials: str | None = None
    model: str | None = None
    direction: str = "high"

    @cached_property
    def layout(self) -> Layout:
        given = {"expected": self.expected, "trials": self.trials}
        measures = {role: name for role, name in given.items() if name is not None}
        dims = list(self.dims) if is_several(self.dims) else self.dims
        for role, name in measures.items():
            require_names(role, [name], self.source.names(), "column")
            if not self.source[name].is_numeric():
                raise TensorError(
                    f"{spell(role)} names {name!r}, which is not a number; cast it to one"
                )
            if name == self.value or (isinstance(dims, list) and name in dims):
                raise TensorError(
                    f"{spell(role)} names {name!r}, which is the value or a dimension"
                )
        if isinstance(dims, list):
            dims = [dim for dim in dims if dim not in self.segmenting]
        others = pl.Schema({n: t for n, t in self.source.items() if n not in measures.values()})
        own = layout_of(others, self.value, dims)
        return _LayoutWithMeasures(own.dims, own.value, self.source, tuple(measures.values()))

    @cached_property
    def law(self) -> str:
        """The `model`, given or not."""
        require_choice("direction", self.direction, tuple(DIRECTIONS))
        require_choice("model", self.model, (None, "normal", "poisson", "binomial"))
        if self.trials is not None:
            if self.model not in (None, "binomial"):
                raise TensorError(
                    f"{spell('trials')} is for {spell('model', 'binomial')}, not {self.model!r}; "
                    "leave one of them out"
                )
            return "binomial"
        dtype = pl.Boolean() if self.value is None else self.source[self.value]
        return self.model or ("normal" if dtype.is_float() or dtype.is_decimal() else "poisson")

    def observe(self, frame: pl.DataFrame, control: Control) -> Observations:
        """Validate and encode one segment."""
        cells = encode_cells(frame, replace(self.layout, value=None), control)
        values, known = np.ones(frame.height), np.ones(frame.height, bool)
        if self.value is not None:
            if not cells.degrees.all():
                raise repeated_cell(frame, int(cells.degrees.argmin()))
            known = series(frame, self.value).is_not_null().to_numpy()
            values = _numbers(frame, self.value)
        expected, trials = (
            _numbers_or_none(frame, self.expected),
            _numbers_or_none(frame, self.trials),
        )
        self._check(frame, known, values, expected, trials)
        dims = list(range(len(cells.labels)))
        outline = Outline(*self.sizes, self.reach(cells.labels), dims)
        complete = self.law != "normal" and expected is None and trials is None
        has_counts = self.law == "poisson" and self.value is not None
        if (self.law == "normal" or has_counts) and known.any():
            table = _in_order(cells, values, expected, complete, control)
            if table and (self.law == "normal" or are_amounts(*table)):
                return self._restated(cells, outline, *table)
        of_degrees = complete and self.law == "binomial" and self.value is not None
        if of_degrees and (table := _in_order(cells, values, None, complete, control)):
            # With a row for each cell, levels multiply odds. Chances that multiply fit only if low.
            cells, values, complete = _cells_of(table[0], cells), table[0].values, False
            known, trials = np.ones(len(values), bool), np.ones(len(values))
        counts = (values != 0 if complete else known) & (cells.degrees > 0)
        cells = replace(cells, degrees=counts.astype(np.int32))
        return Observations(
            cells, outline, self.law, self.direction, values, expected, trials, complete
        )

    def _restated(
        self, cells: Cells, outline: Outline, table: Measurements, expected: Floats | None
    ) -> Observations:
        cells, sizes = _cells_of(table, cells), [len(labels) for labels in cells.labels]
        free = Outline([1] * len(sizes), sizes, [None] * len(sizes), outline.twin)

        def pilot(scores: Floats, centres: Floats | None) -> list[list[Ids]]:
            plain = Observations(cells, free, "normal", "both", scores, centres, None, False)
            return plain.search(_PILOT_BOXES, table.control)

        restated = restate(table, expected, len(table.values) == math.prod(sizes), pilot)
        complete = restated.law == "poisson" and expected is None
        return Observations(
            replace(cells, degrees=(table.values != 0).astype(np.int32)) if complete else cells,
            outline,
            restated.law,
            self.direction,
            restated.values,
            restated.expected,
            restated.trials,
            complete,
            None if restated.shown is None else table.values,
            restated.shown,
        )

    def _check(
        self,
        frame: pl.DataFrame,
        known: npt.NDArray[np.bool_],
        values: Floats,
        expected: Floats | None,
        trials: Floats | None,
    ) -> None:
        def refuse(wrong: npt.NDArray[np.bool_], fault: str, advice: str) -> None:
            if (wrong := wrong & known).any():
                row = describe_row(frame, int(wrong.argmax()))
                raise TensorError(f"{fault}, in the row ({row}); {advice}")

        columns = ((self.value, values), (self.expected, expected), (self.trials, trials))
        unknown = "correct it, or make the row's value null if it is not known"
        for name, numbers in columns:
            if name is None or numbers is None:
                continue
            kinds = "NaN" if name == self.value else "null, NaN"
            fault = f"column {name!r} has a number that is {kinds}, infinite or past {_LARGEST:g}"
            refuse(~(np.abs(numbers) <= _LARGEST), fault, unknown)
            if self.law != "normal":
                signed = f"correct it, or pass {spell('model', 'normal')} for signed measurements"
                advice = unknown if self.law == "binomial" else signed
                refuse(numbers < 0, f"column {name!r} has a negative count", advice)
        baseline = (
            "If it is another period's count, stack both periods with the period as a dimension, "
            f"and leave out {spell('expected')}"
        )
        if self.law != "normal" and expected is not None:
            refuse(
                (expected == 0) & (values > 0),
                f"column {self.expected!r} has an expected 0 under an observed value",
                "that could never happen, and a small number in its place would make the cell a "
                f"false finding. Drop all rows where it is 0. {baseline}",
            )
        if self.law == "binomial":
            most = 1 if trials is None else trials
            count = f"{spell_any('trials')} must name the number of tries"
            refuse(values > most, "there are more successes than trials", count)
            if expected is not None:
                refuse(
                    (expected > most) | ((expected == most) & (values < most)),
                    f"column {self.expected!r} expects more successes than trials, or no failure "
                    "where there was one",
                    "it must count successes. Drop all rows where it equals the trials. "
                    f"{baseline}",
                )
            if trials is not None and self.value is not None:
                given = None if expected is None else expected[known]
                check_rates(self.value, values[known], given, trials[known])


def _in_order(
    cells: Cells, values: Floats, expected: Floats | None, complete: bool, control: Control
) -> tuple[Measurements, Floats | None] | None:
    """The known cells in the order of their labels, since sums of floats depend on the order.

    If `complete`, they include the cells with no row; or there is None, if those are too many.
    """
    if complete:
        shape = [len(labels) for labels in cells.labels]
        if not 0 < math.prod(shape) <= _CELLS_PER_ROW * np.count_nonzero(values):
            return None
        every = np.zeros(shape)
        every[cells.ids] = values
        places = np.nonzero(~np.isnan(every))
        ids = [each.astype(np.int32) for each in places]
        return (Measurements(ids, every[places], control), None) if len(ids[0]) else None
    listed = pl.DataFrame({str(d): ids for d, ids in enumerate(cells.ids)})
    known = listed.with_row_index().filter(~np.isnan(values))
    rows = known.sort(listed.columns)["index"].to_numpy()
    table = Measurements([ids[rows] for ids in cells.ids], values[rows], control)
    return table, None if expected is None else expected[rows]


def _cells_of(table: Measurements, like: Cells) -> Cells:
    return Cells(like.labels, tuple(table.ids), np.ones(len(table.values), np.int32))


def _numbers(frame: pl.DataFrame, name: str) -> Floats:
    """A null becomes NaN."""
    return series(frame, name).cast(pl.Float64).to_numpy()


def _numbers_or_none(frame: pl.DataFrame, name: str | None) -> Floats | None:
    return None if name is None else _numbers(frame, name)
