"""Expressions that turn numbers into membership degrees in [0, 1]."""

import polars as pl

from polars_tensor.core.errors import TensorError
from polars_tensor.core.parameters import exact
from polars_tensor.core.spelling import either


def logistic(expr: pl.Expr, midpoint: float, growth: float) -> pl.Expr:
    """Map numbers onto an S-curve that is 0.5 at `midpoint`.

    A negative `growth` makes small numbers the members. Null and NaN stay as they are.

    Examples
    --------
    >>> pl.DataFrame({"n": [0, 20, 40]}).select(
    ...     pl.col("n").tensor.logistic(20, 0.2).round(2)
    ... )["n"].to_list()
    [0.02, 0.5, 0.98]
    """
    centre, rate = float(exact("midpoint", midpoint)), float(exact("growth", growth))
    if rate == 0:
        raise TensorError("growth must not be 0, which would make every degree 0.5")
    return (((expr.cast(pl.Float64) - centre) * -rate).exp() + 1).pow(-1)


def ramp(expr: pl.Expr, low: float, high: float) -> pl.Expr:
    """Map numbers onto a straight line from 0 at `low` to 1 at `high`, flat beyond.

    A `high` below `low` makes small numbers the members. Null and NaN stay as they are.

    Examples
    --------
    >>> pl.DataFrame({"n": [0, 15, 40]}).select(pl.col("n").tensor.ramp(10, 20))["n"].to_list()
    [0.0, 0.5, 1.0]
    """
    start, end = float(exact("low", low)), float(exact("high", high))
    if start == end:
        sharp = either(f"step({low!r})", f"--threshold {low!r}")
        raise TensorError(f"low and high are both {low!r}; use {sharp} for a sharp threshold")
    # As a column, since Polars multiplies by a constant's reciprocal, which makes 49 / 49 below 1.
    width = expr.is_null().cast(pl.Float64) + (end - start)
    return ((expr.cast(pl.Float64) - start) / width).clip(0.0, 1.0).abs()


def step(expr: pl.Expr, threshold: float) -> pl.Expr:
    """Give 1 to numbers at or above `threshold`, and 0 to the others.

    Null and NaN stay as they are.

    Examples
    --------
    >>> pl.DataFrame({"n": [19, 20]}).select(pl.col("n").tensor.step(20))["n"].to_list()
    [0.0, 1.0]
    """
    exact("threshold", threshold)
    # Polars ranks NaN above every number. The second term is NaN there, and 0 elsewhere.
    return (expr >= threshold).cast(pl.Float64) + expr.cast(pl.Float64).clip(0.0, 1.0).abs() * 0
