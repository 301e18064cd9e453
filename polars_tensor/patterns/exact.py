"""The exact arithmetic that settles what the kernel leaves in doubt.

The kernel prunes on rounded intervals, so it may pass rows that are too close to call. Each row
carries the exact integers of its measures, from which those are decided here.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_tensor.kernel.goal import EncodedMeasure, Goal, Program
from polars_tensor.patterns.front import on_front

Number = Fraction | float  # a float only if infinite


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


_OPERATIONS: dict[str, Callable[[Number, Number], Number]] = {
    "+": _add,
    "-": lambda a, b: _add(a, -b),
    "*": _multiply,
    "/": _divide,
    "<": lambda a, b: Fraction(a < b),
    "==": lambda a, b: Fraction(a == b),
    "&": min,
    "|": max,
}


def _run(program: Program, measures: dict[int, Fraction]) -> Number:
    stack: list[Number] = []
    for step in program:
        if not isinstance(step, str):
            stack.append(measures[step] if isinstance(step, int) else step)
        elif step == "~":
            stack[-1] = 1 - stack[-1]
        else:
            stack[-2:] = [_OPERATIONS[step](*stack[-2:])]
    return stack[0]


def _value(measure: EncodedMeasure, number: int) -> Fraction:
    """The exact value of what the kernel reports."""
    if measure.labels is None:
        return Fraction(number)
    return Fraction(measure.labels.slice(number, 1).cast(pl.String).item())


def _evaluate(
    goal: Goal, program: Program, numbers: pl.DataFrame
) -> tuple[list[Number], npt.NDArray[np.intp]]:
    """The values for the distinct rows of measures' numbers, and each row's place in those."""
    used = sorted({step for step in program if isinstance(step, int)})
    table = numbers.to_numpy()[:, used]
    distinct, places = np.unique(table, axis=0, return_inverse=True)
    values = []
    for row in distinct.tolist():
        known = {m: _value(goal.measures[m], n) for m, n in zip(used, row, strict=True)}
        values.append(_run(program, known))
    return values, places.ravel()


def holds(goal: Goal, numbers: pl.DataFrame) -> npt.NDArray[np.bool_]:
    truths, places = _evaluate(goal, goal.where, numbers)
    return np.array(truths, np.bool_).take(places)


def ranks(goal: Goal, program: Program, numbers: pl.DataFrame) -> npt.NDArray[np.int64]:
    """Integers that order the rows as the program's exact values do."""
    match program:
        case (int(m),) | (int(m), Fraction(), "/") if len(program) == 1 or program[1] > 0:  # type: ignore[operator]
            return numbers.to_series(m).to_numpy()
    values, places = _evaluate(goal, program, numbers)
    rank_of = {value: rank for rank, value in enumerate(sorted(set(values)))}
    return np.array([rank_of[value] for value in values], np.int64).take(places)


def unbeaten(goal: Goal, numbers: pl.DataFrame) -> npt.NDArray[np.bool_]:
    """Which rows no other matches on every objective of the skyline and beats on one."""
    points = np.stack([ranks(goal, program, numbers) for program in goal.skyline], axis=1)
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    return on_front(distinct).take(places.ravel())
