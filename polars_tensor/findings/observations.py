"""Raw counts, rates and measurements: their model, and whether it can hold them."""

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
from polars_tensor.kernel.cells import encode_cells
from polars_tensor.kernel.summary import DIRECTIONS, Floats, Observations, Outline
from polars_tensor.patterns.shape import ShapedQuery

EVIDENCE = dict.fromkeys(("observed", "expected", "evidence", "p_value"), pl.Float64())

#: Sums of the squares of larger numbers would overflow.
_LARGEST = 1e140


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
        complete = self.law != "normal" and expected is None and trials is None
        counts = (values != 0 if complete else known) & (cells.degrees > 0)
        dims = range(len(cells.labels))
        return Observations(
            replace(cells, degrees=counts.astype(np.int32)),
            Outline(*self.sizes, self.reach(cells.labels), list(dims)),
            self.law,
            self.direction,
            values,
            expected,
            trials,
            complete,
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
        if self.law != "normal" and expected is not None:
            refuse(
                (expected == 0) & (values > 0),
                f"column {self.expected!r} has an expected 0 under an observed value",
                "that could never happen, so give such cells a small expected value",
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
                    "it must count successes, so keep it a little under the trials",
                )


def _numbers(frame: pl.DataFrame, name: str) -> Floats:
    """A null becomes NaN."""
    return series(frame, name).cast(pl.Float64).to_numpy()


def _numbers_or_none(frame: pl.DataFrame, name: str | None) -> Floats | None:
    return None if name is None else _numbers(frame, name)
