"""A tensor of membership degrees, checked and encoded as the kernel reads it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.core.control import Control
from polars_tensor.core.errors import TensorError
from polars_tensor.core.model import Layout, check_labels, describe_row, repeated_cell
from polars_tensor.core.names import series
from polars_tensor.core.spelling import either, spell, with_flag
from polars_tensor.kernel.arrow import lend_column
from polars_tensor.kernel.encoding import Ids, encode_all, put_in_order
from polars_tensor.kernel.native import Loan, empty, ffi, lib, own_problem
from polars_tensor.kernel.problem import complete
from polars_tensor.kernel.search import Status

MAX_DIMS: int = lib.PT_MAX_DIMS
MAX_ROWS = 2**31 - 1
FULL_DEGREE: int = lib.PT_FULL_DEGREE
LISTED_BOTH_WAYS: int = lib.PT_LISTED_BOTH_WAYS
DUST: float = 1 / lib.PT_DUST_PER_UNIT


@dataclass(frozen=True)
class Cells:
    """For each dimension its labels and each row's id, and each row's degree in millionths."""

    labels: tuple[pl.Series, ...]
    ids: tuple[Ids, ...]
    degrees: npt.NDArray[np.int32]

    def in_order(self, control: Control) -> "Cells":
        """With the labels of `unordered` dimensions sorted. The ids are used up."""
        pairs = zip(self.ids, self.labels, strict=True)
        return replace(self, labels=tuple(put_in_order(*pair, control) for pair in pairs))

    def lend(self, loan: Loan) -> Any:
        """A `pt_cells` that points into the arrays."""
        return loan.struct(
            "pt_cells",
            n_dims=len(self.labels),
            sizes=[len(labels) for labels in self.labels],
            n_cells=len(self.degrees),
            ids=[loan.array("int32_t", ids) for ids in self.ids],
            degrees=loan.array("int32_t", self.degrees),
        )


def in_millionths(numbers: pl.Series) -> pl.Series:
    """Floats rounded as `encode_cells` rounds degrees, but of any size, and unchecked."""
    scaled = numbers * FULL_DEGREE
    whole = scaled.floor()
    return whole + (scaled - whole >= DUST).cast(pl.Float64)


def encode_cells(
    frame: pl.DataFrame,
    layout: Layout,
    control: Control,
    twins: Sequence[str] = (),
    *,
    unordered: Collection[str] = (),
    undirected: bool = False,
) -> Cells:
    """Validate and encode a tensor. The two `twins`, if given, share one set of labels.

    The labels of `unordered` dimensions are numbered in any order, which saves sorting them. An
    `undirected` link has its lower id first, and if it has a value, may be `LISTED_BOTH_WAYS`.
    """
    if frame.height > (most := MAX_ROWS // 2 if undirected else MAX_ROWS):
        raise TensorError(f"the frame has {frame.height:,} rows; the limit is {most:,}")
    check_labels(frame, layout.dims)
    columns = {dim: frame.get_column(dim) for dim in layout.dims if dim not in twins}
    if twins:
        columns[twins[0]] = series(frame, twins[0]).append(series(frame, twins[1]))
    ordered = [dim not in unordered for dim in columns]
    encoded = dict(zip(columns, encode_all(list(columns.values()), ordered, control), strict=True))
    if twins:
        both, labels = encoded[twins[0]]
        encoded[twins[0]] = both[: frame.height], labels
        encoded[twins[1]] = both[frame.height :], labels
    cells = Cells(
        tuple(encoded[dim][1] for dim in layout.dims),
        tuple(encoded[dim][0] for dim in layout.dims),
        empty(frame.height, np.int32),
    )
    loan = Loan()
    values = ffi.NULL
    if layout.value is not None:
        numbers = frame.get_column(layout.value).cast(pl.Float64)
        if numbers.has_nulls():
            numbers = numbers.fill_null(math.nan)  # which the kernel refuses
        values = loan.struct("pt_column", **lend_column(numbers, loan))

    def error(status: Status, row: int) -> TensorError:
        if status == Status.REPEATED_CELL:
            return repeated_cell(frame, row)
        if layout.value is not None and math.isnan(series(frame, layout.value)[row] or 0):
            return TensorError(
                f"column {layout.value!r} must hold degrees in [0, 1], but has the row "
                f"({describe_row(frame, row)}); if such cells were not measured, make them null"
                + either(" with fill_nan(None)", "")
                + with_flag("derive", "{1}=case when {0} <= 1 then {0} end", layout.value)
                + f", and pass {spell('unknown', 'skip')}"
            )
        return TensorError(
            f"column {layout.value!r} must hold degrees in [0, 1], but has the row "
            f"({describe_row(frame, row)}); turn raw numbers into degrees with "
            + either(".tensor.logistic, .ramp or .step", "--logistic, --ramp or --threshold")
        )

    ends = loan.sequence("int32_t", [*map(layout.dims.index, twins)]) if undirected else ffi.NULL
    opened = own_problem(lib.pt_degrees_new(cells.lend(loan), values, ends), loan)
    complete(opened, control, error, size=frame.height)
    return cells
