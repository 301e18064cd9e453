"""Scaling the labels of several dimensions until, in each, all have the same total.

Iterative proportional fitting is quick where the table is well mixed, but needs about n^2 rounds on
a chain of n labels, such as a rota. Newton's method on the factors' logarithms reaches the same
table, which minimizes the convex function sum(cells) - sum(target * log factor).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import numpy.typing as npt
import polars as pl

Floats = npt.NDArray[np.float64]

_TOLERANCE = 1e-12  # the relative difference under which totals count as equal
_PROPORTIONAL_ROUNDS = 50
_NEWTON_STEPS = 200
_PATIENCE = 25  # steps in which the error must halve
#: Near a solution steps vanish. Cells that would have to be emptied shrink by 1/e at each step.
_SETTLED_STEP = 0.05
_LONGEST_STEP = 4.0  # in a cell's logarithm, beyond which the quadratic model says little


def equalized(cells: Floats, labels: pl.DataFrame) -> Floats | None:
    """The positive cells, rescaled with the same grand total; None if no factors can do that."""
    ids = [column.rank("dense").to_numpy().astype(np.intp) - 1 for column in labels]
    sizes = [int(each.max()) + 1 for each in ids]
    starts = np.cumsum([0, *sizes])
    targets = np.repeat([cells.sum() / n for n in sizes], sizes)
    # Summing many cells leaves a rounding error of its own.
    goal = _TOLERANCE * max(1.0, math.sqrt(len(cells)) / 10)

    def margins(values: Floats) -> Floats:
        return np.concatenate([np.bincount(each, values) for each in ids], dtype=np.float64)

    def spread(of_labels: Floats) -> Floats:
        terms = (of_labels[start:][each] for start, each in zip(starts, ids, strict=False))
        return sum(terms, np.zeros(len(cells)))

    def curvature(values: Floats, damping: Floats, direction: Floats) -> Floats:
        return margins(values * spread(direction)) + damping * direction

    fitted = cells.copy()
    for _ in range(_PROPORTIONAL_ROUNDS):
        error = 0.0
        for each, start in zip(ids, starts, strict=False):
            factors = targets[start] / np.bincount(each, fitted)
            fitted *= factors[each]
            error = max(error, np.abs(factors - 1).max())
        if error < goal:
            return fitted

    errors: list[float] = []
    longest = 0.0
    for _ in range(_NEWTON_STEPS):
        totals = margins(fitted)
        errors.append(error := float(np.abs(totals / targets - 1).max()))
        if error < goal:
            return fitted if longest < _SETTLED_STEP else None
        if len(errors) > _PATIENCE and error > errors[-_PATIENCE] / 2:
            break
        damped = partial(curvature, fitted, min(error, 1) ** 2 * totals)
        step = _solve(damped, targets - totals, totals, goal / 8 * targets)
        changes = spread(step)
        longest = float(np.abs(changes).max())
        scale = min(1.0, _LONGEST_STEP / longest) if longest else 1.0
        # A step of at most 1 always lowers the function, since exp(x) <= 1 + x + x^2 there.
        while scale * longest > 1 and fitted @ np.expm1(scale * changes) > scale * targets @ step:
            scale /= 2
        fitted = fitted * np.exp(scale * changes)
    return None


def _solve(
    times: Callable[[Floats], Floats], right: Floats, diagonal: Floats, floor: Floats
) -> Floats:
    """Conjugate gradients, until the residual has fallen a thousandfold or is under `floor`."""
    solution, residual = np.zeros(len(right)), right.copy()
    direction = residual / diagonal
    size = first = float(residual @ direction)
    for _ in range(2 * len(right)):
        image = times(direction)
        if (bend := float(direction @ image)) <= 0:
            break
        solution += size / bend * direction
        residual -= size / bend * image
        size, before = float(residual @ (residual / diagonal)), size
        if size < first * 1e-6 or (np.abs(residual) < floor).all():
            break
        direction = residual / diagonal + size / before * direction
    return solution
