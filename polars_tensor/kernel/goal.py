"""A goal over measures, as the kernel reads it."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.kernel.native import Loan, constant, ffi, lib

MAX_MEASURES: int = lib.PT_MAX_MEASURES
MAX_STACK: int = lib.PT_MAX_STACK


#: Postfix code: the number of a measure, a constant, or the symbol of an operation.
Program = tuple[int | Fraction | str, ...]
FloatBounds = tuple[npt.NDArray[np.float64], npt.NDArray[np.float64]]

_OPCODES = {"+": "ADD", "-": "SUBTRACT", "*": "MULTIPLY", "/": "DIVIDE", "<": "LESS", "==": "EQUAL"}
_OPCODES |= {"&": "AND", "|": "OR", "~": "NOT"}


@dataclass(frozen=True)
class EncodedMeasure:
    kind: str
    dims: tuple[int, ...]
    #: For a total: its cells' ids by dimension, sorted by the first, and their integer weights.
    ids: tuple[npt.NDArray[np.int32], ...] = ()
    weights: npt.NDArray[np.int64] | None = None
    #: For lowest and highest: the labels, by id.
    labels: pl.Series | None = None
    #: The same labels as floats that are surely not above them, and surely not below.
    bounds: FloatBounds | None = None

    def lend(self, loan: Loan, sizes: Sequence[int]) -> dict[str, Any]:
        fields = {"kind": constant(self.kind), "n_dims": len(self.dims), "dims": list(self.dims)}
        if self.weights is not None:
            starts = np.searchsorted(self.ids[0], np.arange(sizes[self.dims[0]] + 1))
            fields["starts"] = loan.array("int64_t", starts)
            fields["ids"] = [loan.array("int32_t", ids) for ids in self.ids]
            fields["weights"] = loan.array("int64_t", self.weights)
        if self.bounds is not None:
            fields["below"], fields["above"] = (loan.array("double", each) for each in self.bounds)
        return fields


@dataclass(frozen=True)
class Goal:
    """Which closed patterns are wanted. Without `by`, `top_k` ranks by the number of cells."""

    measures: tuple[EncodedMeasure, ...] = ()
    where: Program = ()
    skyline: tuple[Program, ...] = ()
    by: Program = ()
    top_k: int | None = None

    @property
    def has_program(self) -> bool:
        return bool(self.where or self.skyline or self.by)

    def lend(self, loan: Loan, sizes: Sequence[int]) -> dict[str, Any]:
        """The fields of a `pt_goal`. What a skyline leaves is ranked in Python alone."""
        objectives = self.skyline or ((self.by,) if self.by else ())
        program = sum(objectives, self.where or (Fraction(1),)) if self.has_program else ()
        measures = [measure.lend(loan, sizes) for measure in self.measures]
        return {
            "n_measures": len(measures),
            "n_instructions": len(program),
            "n_objectives": len(objectives),
            "measures": loan.sequence("pt_measure", measures) if measures else ffi.NULL,
            "program": loan.sequence("pt_instruction", list(map(_instruction, program))),
            "skyline": bool(self.skyline),
            "top_k": 0 if self.skyline else min(self.top_k or 0, sys.maxsize),
        }


def float_bounds(labels: pl.Series) -> FloatBounds:
    """For each numeric label, a float at or below it and one at or above it."""
    near = labels.cast(pl.String).cast(pl.Float64).to_numpy()
    is_exact = labels.dtype.is_integer() & (abs(near) < 2**53)
    below, above = np.nextafter(near, -np.inf), np.nextafter(near, np.inf)
    return np.where(is_exact, near, below), np.where(is_exact, near, above)


def _instruction(step: int | Fraction | str) -> dict[str, Any]:
    if isinstance(step, int):
        return {"opcode": lib.PT_MEASURE, "measure": step}
    if isinstance(step, str):
        return {"opcode": constant(_OPCODES[step])}
    largest = Fraction(sys.float_info.max)
    near = float(max(min(step, largest), -largest))
    return {
        "opcode": lib.PT_CONSTANT,
        "below": near if near <= step else math.nextafter(near, -math.inf),
        "above": near if near >= step else math.nextafter(near, math.inf),
    }
