"""A goal over measures, as the kernel reads it, and the exact arithmetic that settles its doubts.

The kernel prunes on rounded intervals, so it may pass rows that are too close to call. Each row
carries the exact integers of its measures, from which those are decided here.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.kernel.native import Loan, ffi, lib

MAX_MEASURES: int = lib.PT_MAX_MEASURES
MAX_STACK: int = lib.PT_MAX_STACK

Number = Fraction | float  # a float only if infinite

#: Postfix code: the number of a measure, a constant, or the symbol of an operation.
Program = tuple[int | Fraction | str, ...]


def _add(a: Number, b: Number) -> Number:
    infinite = [x for x in (a, b) if isinstance(x, float)]
    if not infinite:
        return a + b
    return infinite[0] if infinite[0] == infinite[-1] else Fraction(0)


def _multiply(a: Number, b: Number) -> Number:
    if a == 0 or b == 0:
        return Fraction(0)
    if isinstance(a, float) or isinstance(b, float):
        return math.inf if (a > 0) == (b > 0) else -math.inf
    return a * b


def _divide(a: Number, b: Number) -> Number:
    return _multiply(a, Fraction(0) if isinstance(b, float) else 1 / b if b else math.inf)


_OPERATIONS: dict[str, tuple[int, Callable[[Number, Number], Number]]] = {
    "+": (lib.PT_ADD, _add),
    "-": (lib.PT_SUBTRACT, lambda a, b: _add(a, -b)),
    "*": (lib.PT_MULTIPLY, _multiply),
    "/": (lib.PT_DIVIDE, _divide),
    "<": (lib.PT_LESS, lambda a, b: Fraction(a < b)),
    "==": (lib.PT_EQUAL, lambda a, b: Fraction(a == b)),
    "&": (lib.PT_AND, min),
    "|": (lib.PT_OR, max),
}
_KINDS = {
    "size": lib.PT_SIZE,
    "total": lib.PT_TOTAL,
    "lowest": lib.PT_LOWEST,
    "highest": lib.PT_HIGHEST,
}


@dataclass(frozen=True)
class EncodedMeasure:
    kind: str
    dims: tuple[int, ...]
    #: For a total: its cells' ids by dimension, sorted by the first, and their integer weights.
    ids: tuple[npt.NDArray[np.int32], ...] = ()
    weights: npt.NDArray[np.int64] | None = None
    #: For lowest and highest: the labels, by id.
    labels: pl.Series | None = None

    def value(self, number: int) -> Fraction:
        """The exact value of what the kernel reports."""
        if self.labels is None:
            return Fraction(number)
        return Fraction(self.labels.slice(number, 1).cast(pl.String).item())

    def lend(self, loan: Loan, sizes: Sequence[int]) -> dict[str, Any]:
        fields = {"kind": _KINDS[self.kind], "n_dims": len(self.dims), "dims": list(self.dims)}
        if self.weights is not None:
            starts = np.searchsorted(self.ids[0], np.arange(sizes[self.dims[0]] + 1))
            fields["starts"] = loan.array("int64_t", starts)
            fields["ids"] = [loan.array("int32_t", ids) for ids in self.ids]
            fields["weights"] = loan.array("int64_t", self.weights)
        if self.labels is not None:
            near = self.labels.cast(pl.String).cast(pl.Float64).to_numpy()
            is_exact = self.labels.dtype.is_integer() & (abs(near) < 2**53)
            for name, direction in (("below", -np.inf), ("above", np.inf)):
                bound = np.where(is_exact, near, np.nextafter(near, direction))
                fields[name] = loan.array("double", bound)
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

    def evaluate(
        self, program: Program, numbers: pl.DataFrame
    ) -> tuple[list[Number], npt.NDArray[np.intp]]:
        """The values for the distinct rows of measures' numbers, and each row's place in those."""
        used = sorted({step for step in program if isinstance(step, int)})
        table = numbers.to_numpy()[:, used]
        distinct, places = np.unique(table, axis=0, return_inverse=True)
        values = []
        for row in distinct.tolist():
            known = {m: self.measures[m].value(n) for m, n in zip(used, row, strict=True)}
            values.append(_run(program, known))
        return values, places.ravel()

    def holds(self, numbers: pl.DataFrame) -> npt.NDArray[np.bool_]:
        truths, places = self.evaluate(self.where, numbers)
        return np.array(truths, np.bool_).take(places)

    def ranks(self, program: Program, numbers: pl.DataFrame) -> npt.NDArray[np.int64]:
        """Integers that order the rows as the program's exact values do."""
        match program:
            case (int(m),) | (int(m), Fraction(), "/") if len(program) == 1 or program[1] > 0:  # type: ignore[operator]
                return numbers.to_series(m).to_numpy()
        values, places = self.evaluate(program, numbers)
        rank_of = {value: rank for rank, value in enumerate(sorted(set(values)))}
        return np.array([rank_of[value] for value in values], np.int64).take(places)

    def unbeaten(self, numbers: pl.DataFrame) -> npt.NDArray[np.bool_]:
        """Which rows no other matches on every objective of the skyline and beats on one."""
        points = np.stack([self.ranks(program, numbers) for program in self.skyline], axis=1)
        distinct, places = np.unique(points, axis=0, return_inverse=True)
        kept = np.zeros(len(distinct), np.bool_)
        left = np.arange(len(distinct))
        while len(left):  # in this order, the last point left is beaten by none
            kept[left[-1]] = True
            left = left[(distinct[left] > distinct[left[-1]]).any(axis=1)]
        return kept.take(places.ravel())


def _run(program: Program, measures: dict[int, Fraction]) -> Number:
    stack: list[Number] = []
    for step in program:
        if not isinstance(step, str):
            stack.append(measures[step] if isinstance(step, int) else step)
        elif step == "~":
            stack[-1] = 1 - stack[-1]
        else:
            stack[-2:] = [_OPERATIONS[step][1](*stack[-2:])]
    return stack[0]


def _instruction(step: int | Fraction | str) -> dict[str, Any]:
    if isinstance(step, int):
        return {"opcode": lib.PT_MEASURE, "measure": step}
    if isinstance(step, str):
        return {"opcode": lib.PT_NOT if step == "~" else _OPERATIONS[step][0]}
    largest = Fraction(sys.float_info.max)
    near = float(max(min(step, largest), -largest))
    return {
        "opcode": lib.PT_CONSTANT,
        "below": near if near <= step else math.nextafter(near, -math.inf),
        "above": near if near >= step else math.nextafter(near, math.inf),
    }
